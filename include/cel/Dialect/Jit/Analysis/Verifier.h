//===- Verifier.h - No overruns and no races --------------------*- C++ -*-===//
//
// The proofs read only the function, and use the AVOp verifier's arithmetic.
// They share no code with the analyses that the passes rely on.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_DIALECT_JIT_ANALYSIS_VERIFIER_H
#define CEL_DIALECT_JIT_ANALYSIS_VERIFIER_H

#include "cel/Dialect/Jit/IR/Jit.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::jit {

/// For the final, flat function. Fails, with an error, unless every lane of
/// every access is within its array on each axis that is not `jit.trusted`, and
/// no chunk can touch an element that another one writes.
LogicalResult verifyKernel(func::FuncOp function);

/// These two come before tiling. They use only what will still be evident in
/// vector code, so that `verifyKernel` can repeat their proofs.
void markTrustedAxes(func::FuncOp function);
bool areIndependent(ChunksOp chunks);

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_ANALYSIS_VERIFIER_H
