# cel_dialect(FILE.td NAME PREFIX [Ops] [Attrs] [Enums])
function(cel_dialect source name prefix)
  set(Dialect dialect -dialect=${name})
  set(Ops op)
  set(Attrs attrdef -attrdefs-dialect=${name})
  set(Enums enum)
  foreach(part Dialect ${ARGN})
    list(POP_FRONT ${part} generator)
    list(APPEND outputs
      ${prefix}${part}.h.inc "-gen-${generator}-decls ${${part}}"
      ${prefix}${part}.cpp.inc "-gen-${generator}-defs ${${part}}")
  endforeach()
  cel_tablegen(${source} ${outputs})
endfunction()

function(cel_passes stem name)
  cel_tablegen(${stem}.td ${stem}.h.inc "-gen-pass-decls -name=${name}")
endfunction()

cel_dialect(Dialect/AVOp/IR/AVOpOps.td avop Dialect/AVOp/IR/AVOp Ops Attrs Enums)
cel_dialect(Dialect/Cel/IR/CelOps.td cel Dialect/Cel/IR/Cel Ops Enums)
cel_dialect(Dialect/Jit/IR/JitOps.td jit Dialect/Jit/IR/Jit Ops Enums)
cel_dialect(Dialect/Plan/IR/PlanOps.td plan Dialect/Plan/IR/Plan Ops Enums)
cel_dialect(Target/Machine.td target Target/Machine Attrs)
cel_tablegen(Dialect/Cel/IR/CelInterfaces.td
  Dialect/Cel/IR/CelInterfaces.h.inc -gen-op-interface-decls
  Dialect/Cel/IR/CelInterfaces.cpp.inc -gen-op-interface-defs)
add_mlir_pdll_library(cel-rules
  ${PROJECT_SOURCE_DIR}/lib/Dialect/Cel/IR/Rules.pdll Dialect/Cel/IR/Rules.h.inc)
add_dependencies(cel-headers cel-rules)

cel_passes(Conversion/Passes Conversion)
cel_passes(Dialect/AVOp/Transforms/AVOpPasses AVOp)
cel_passes(Dialect/Cel/Autodiff/Passes Autodiff)
cel_passes(Dialect/Cel/Loops/Passes Loop)
cel_passes(Dialect/Cel/Solver/Passes Solver)
cel_passes(Dialect/Cel/Transforms/Passes Cel)
cel_passes(Dialect/Jit/Transforms/JitPasses Jit)
cel_passes(Dialect/Plan/Transforms/Passes Plan)
cel_passes(Distribute/Passes Distribute)
cel_passes(Pipelines/Passes Pipelines)
cel_passes(Target/Passes Target)
