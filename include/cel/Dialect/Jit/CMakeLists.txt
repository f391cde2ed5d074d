cel_tablegen(IR/JitOps.td
  IR/JitDialect.h.inc "-gen-dialect-decls -dialect=jit"
  IR/JitDialect.cpp.inc "-gen-dialect-defs -dialect=jit"
  IR/JitEnums.h.inc -gen-enum-decls
  IR/JitEnums.cpp.inc -gen-enum-defs
  IR/JitOps.h.inc -gen-op-decls
  IR/JitOps.cpp.inc -gen-op-defs)
cel_tablegen(Transforms/JitPasses.td
  Transforms/JitPasses.h.inc "-gen-pass-decls -name=Jit")
