cel_tablegen(IR/CelOps.td
  IR/CelDialect.h.inc "-gen-dialect-decls -dialect=cel"
  IR/CelDialect.cpp.inc "-gen-dialect-defs -dialect=cel"
  IR/CelEnums.h.inc -gen-enum-decls
  IR/CelEnums.cpp.inc -gen-enum-defs
  IR/CelOps.h.inc -gen-op-decls
  IR/CelOps.cpp.inc -gen-op-defs)
cel_tablegen(IR/CelInterfaces.td
  IR/CelInterfaces.h.inc -gen-op-interface-decls
  IR/CelInterfaces.cpp.inc -gen-op-interface-defs)
cel_tablegen(Transforms/SolverPasses.td
  Transforms/SolverPasses.h.inc "-gen-pass-decls -name=Solver")
cel_tablegen(Transforms/Passes.td
  Transforms/Passes.h.inc "-gen-pass-decls -name=Cel")
cel_tablegen(Transforms/LoopPasses.td
  Transforms/LoopPasses.h.inc "-gen-pass-decls -name=Loop")
add_mlir_pdll_library(cel-rules
  ${PROJECT_SOURCE_DIR}/lib/Dialect/Cel/IR/Rules.pdll IR/Rules.h.inc)
add_dependencies(cel-headers cel-rules)
