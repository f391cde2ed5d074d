cel_tablegen(IR/AVOpOps.td
  IR/AVOpDialect.h.inc "-gen-dialect-decls -dialect=avop"
  IR/AVOpDialect.cpp.inc "-gen-dialect-defs -dialect=avop"
  IR/AVOpEnums.h.inc -gen-enum-decls
  IR/AVOpEnums.cpp.inc -gen-enum-defs
  IR/AVOpAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=avop"
  IR/AVOpAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=avop"
  IR/AVOpOps.h.inc -gen-op-decls
  IR/AVOpOps.cpp.inc -gen-op-defs)
cel_tablegen(Transforms/AVOpPasses.td
  Transforms/AVOpPasses.h.inc "-gen-pass-decls -name=AVOp")
