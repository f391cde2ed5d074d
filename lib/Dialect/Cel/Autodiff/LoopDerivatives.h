//===- LoopDerivatives.h - The derivatives of a time loop -------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_AUTODIFF_LOOPDERIVATIVES_H
#define CEL_LIB_DIALECT_CEL_AUTODIFF_LOOPDERIVATIVES_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// Adds the differentials of the results of `loop` to `d`. May replace `loop`
/// with one that also gives its histories.
LogicalResult pushThroughLoop(OpBuilder &builder, IterateOp loop,
                              DenseMap<Value, Value> &d);

/// The cotangent of each operand of `loop` that is in `tangents`, and null for
/// the others. The loop is linear in its states and those operands. `rights`
/// has the cotangent of each result, where null stands for 0.
FailureOr<SmallVector<Value>> pullThroughLoop(OpBuilder &builder,
                                              IterateOp loop,
                                              const DenseSet<Value> &tangents,
                                              ArrayRef<Value> rights);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_AUTODIFF_LOOPDERIVATIVES_H
