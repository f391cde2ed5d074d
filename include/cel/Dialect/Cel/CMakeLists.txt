cel_tablegen(IR/CelOps.td
  IR/CelDialect.h.inc "-gen-dialect-decls -dialect=cel"
  IR/CelDialect.cpp.inc "-gen-dialect-defs -dialect=cel"
  IR/CelEnums.h.inc -gen-enum-decls
  IR/CelEnums.cpp.inc -gen-enum-defs
  IR/CelOps.h.inc -gen-op-decls
  IR/CelOps.cpp.inc -gen-op-defs)
cel_tablegen(Transforms/Passes.td
  Transforms/Passes.h.inc "-gen-pass-decls -name=Cel")
