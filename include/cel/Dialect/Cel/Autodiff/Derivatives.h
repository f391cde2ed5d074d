//===- Derivatives.h - Forward and reverse derivatives of ops ---*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_AUTODIFF_DERIVATIVES_H
#define CEL_DIALECT_CEL_AUTODIFF_DERIVATIVES_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// The ops of `block` on a path from an input to an output, each after its
/// operands.
SmallVector<Operation *> findPath(Block *block, ValueRange outputs,
                                  ValueRange inputs);

/// Prepares each `cel.jvp` and `cel.vjp` that is differentiated again.
void addCurvatureAtKinks(ModuleOp module);

/// Builds the differentials of the results of `ops`, in which each follows its
/// operands, and adds them to `d`. What has no entry has the differential 0.
LogicalResult pushForward(OpBuilder &builder, ArrayRef<Operation *> ops,
                          DenseMap<Value, Value> &d);

/// Builds the gradient, in each of `differentials`, of the sum of
/// `dot(lefts[i], rights[i])`. `ops` compute the lefts, in order and linearly,
/// from the differentials. A null left or right stands for 0. If `guarded`, a 0
/// in a right hides whatever it meets, even NaN.
FailureOr<SmallVector<Value>>
pullBack(OpBuilder &builder, ArrayRef<Operation *> ops,
         ArrayRef<Value> differentials, ArrayRef<Value> lefts,
         ArrayRef<Value> rights, bool guarded = false);

/// These build the results of `cel.jvp` and `cel.vjp` out of plain ops. They
/// follow the outputs back through the block that the builder is in.
FailureOr<SmallVector<Value>> buildJvp(OpBuilder &builder, ValueRange outputs,
                                       ValueRange inputs, ValueRange tangents);
FailureOr<SmallVector<Value>> buildVjp(OpBuilder &builder, ValueRange outputs,
                                       ValueRange inputs,
                                       ValueRange cotangents);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_AUTODIFF_DERIVATIVES_H
