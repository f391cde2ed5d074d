//===- Check.h - What the emitter needs of a plan ---------------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_CHECK_H
#define CEL_DIALECT_PLAN_ANALYSIS_CHECK_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::plan {

/// Reports a plan, such as one written by hand, that cannot be emitted.
LogicalResult checkPlanned(func::FuncOp function);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_CHECK_H
