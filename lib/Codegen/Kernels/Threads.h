//===- Threads.h - Loops that a GPU's threads share -------------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_THREADS_H
#define CEL_LIB_CODEGEN_KERNELS_THREADS_H

#include "cel/Codegen/Vector/Evaluator.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"

namespace mlir::plan {

/// How many blocks, of how many threads, run a loop of blocks or a lone stage.
avop::Launch chooseLaunch(Operation *root);

/// Emits an `avop.forall`, whose last counter is that of neighbouring threads.
void emitForall(KernelContext &context, avop::Level level,
                ArrayRef<int64_t> extents,
                function_ref<void(ArrayRef<Index>)> body);

/// Gives each thread a position in the current tile of `stage`, but for the
/// axes that it transforms or sums, and more counters. Those with the extents
/// `outer` come before its last such axis, and those with `inner` after it.
void forEachPosition(
    KernelContext &context, StageOp stage, ArrayRef<int64_t> outer,
    ArrayRef<int64_t> inner,
    function_ref<void(const Position &, ArrayRef<Index>)> body);

/// Emits all the work of a kernel, but for adding its threads' sums.
void emitOnThreads(KernelContext &context, Operation *root);

/// In a loop of blocks, adds all threads' `total` in a fixed order, through the
/// `local` memory. One thread then runs `finish` on the sum.
void addOverThreads(KernelContext &context, Value local,
                    function_ref<Value()> total,
                    function_ref<void(Value)> finish);

/// One thread's own loops along `axes` of `shape`. `position` has the other
/// indices.
void loopAlong(KernelContext &context, ArrayRef<int64_t> shape,
               ArrayRef<int64_t> axes, Position position,
               function_ref<void(const Position &)> body);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_THREADS_H
