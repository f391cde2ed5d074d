//===- Kernel.h - Loops as a runtime kernel ---------------------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_JITTOLLVM_KERNEL_H
#define CEL_LIB_CONVERSION_JITTOLLVM_KERNEL_H

#include "cel/Dialect/Jit/Analysis/Loop.h"

namespace mlir::jit {

/// Moves the body of `chunks` to a function, whose last argument is the chunk.
/// What it uses from outside becomes further operands of `chunks`.
func::FuncOp outline(ChunksOp chunks, SymbolTable &symbols);

/// Takes a function in `cf` form to pointers and the runtime's services, and
/// returns the `runtime::Kernel` that calls it. `streams` numbers the chunks.
func::FuncOp lowerToKernel(func::FuncOp function, bool isMain,
                           ArrayRef<StringRef> streams, SymbolTable &symbols);

} // namespace mlir::jit

#endif // CEL_LIB_CONVERSION_JITTOLLVM_KERNEL_H
