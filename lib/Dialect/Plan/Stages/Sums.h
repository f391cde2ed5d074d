//===- Sums.h - Sums in the form that stages need ---------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_STAGES_SUMS_H
#define CEL_LIB_DIALECT_PLAN_STAGES_SUMS_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// Turns dots into `cel.reduce`, and splits long sums and scatters in two steps
/// so that cores can share them.
void prepareSums(func::FuncOp function);

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_STAGES_SUMS_H
