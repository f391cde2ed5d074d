//===- Kernel.h - One function for a loop's chunks --------------*- C++ -*-===//

#ifndef CEL_CODEGEN_KERNELS_KERNEL_H
#define CEL_CODEGEN_KERNELS_KERNEL_H

#include "cel/Codegen/Vector/Builder.h"
#include "cel/Dialect/Plan/Analysis/Layout.h"

#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

/// A kernel takes the counters of `outerLoops`, the first and end tile of its
/// chunk, and its slot among partial sums. Then come `buffers`, the partial
/// sums of each of `sums`, and its local memory if it has any. On a GPU it
/// takes no counters.
struct Kernel {
  /// A `plan.loop` with chunks, or a stage outside of any.
  Operation *root;
  StringAttr name;
  SmallVector<LoopOp> outerLoops;
  llvm::MapVector<Value, SmallVector<Access>> buffers;
  SmallVector<Value> sums;
  /// How many operations of the stream call it or, on a GPU, its blocks.
  int64_t calls = 1;
  /// On a GPU, the threads of a block; else 0.
  int64_t threads = 0;
  int64_t localBytes = 0;
};

Kernel emitKernel(Operation *root, Globals &globals);

/// On a GPU, the local memory that a block needs to add its threads' sums.
int64_t getBlockSumBytes();

/// A row for each call, which holds its partial sum as `sum` holds the total.
Layout getPartialsLayout(const Kernel &kernel, Value sum);

/// Emits the kernel that adds partial sums in order. It takes those of each of
/// `kernel.sums`, followed by the sum itself, and on a GPU its local memory.
StringAttr emitTotals(const Kernel &kernel, Globals &globals);

} // namespace mlir::plan

#endif // CEL_CODEGEN_KERNELS_KERNEL_H
