//===- Passes.h - The planner -----------------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_TRANSFORMS_PASSES_H
#define CEL_DIALECT_PLAN_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::plan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_TRANSFORMS_PASSES_H
