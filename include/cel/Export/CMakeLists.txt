cel_tablegen(ExportPasses.td ExportPasses.h.inc "-gen-pass-decls -name=Export")
