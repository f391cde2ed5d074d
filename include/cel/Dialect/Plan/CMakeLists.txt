cel_tablegen(IR/PlanOps.td
  IR/PlanDialect.h.inc "-gen-dialect-decls -dialect=plan"
  IR/PlanDialect.cpp.inc "-gen-dialect-defs -dialect=plan"
  IR/PlanOps.h.inc -gen-op-decls
  IR/PlanOps.cpp.inc -gen-op-defs)
cel_tablegen(Transforms/PlanPasses.td
  Transforms/PlanPasses.h.inc "-gen-pass-decls -name=Plan")
