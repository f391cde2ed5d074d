//===- Polls.h - Lets long kernels be interrupted ---------------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_POLLS_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_POLLS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::avop {

/// Calls the runtime's poll in the affine loops that run for long.
void insertPolls(ModuleOp module);

/// In the LLVM dialect, makes a kernel return when a poll is nonzero. An early
/// return only removes accesses, so the verified footprint still holds.
void returnOnPolls(ModuleOp module);

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_POLLS_H
