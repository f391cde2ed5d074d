//===- Kernels.h - What becomes one function --------------------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_KERNELS_H
#define CEL_DIALECT_PLAN_ANALYSIS_KERNELS_H

#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

/// Whether `op` is a `plan.loop` with chunks, or a stage outside of any.
bool isKernel(Operation *op);
/// The kernel that is or holds `op`, or null.
Operation *findKernel(Operation *op);
/// The loops around a kernel, outermost first.
SmallVector<LoopOp> getOuterLoops(Operation *kernel);
/// How many operations of the stream call it.
int64_t countCalls(Operation *kernel);

/// The axes, in order, that a stage has loops of its own along.
SmallVector<int64_t> getLoopAxes(StageOp stage);
/// Whether one step of a stage has loops inside it.
bool loopsInStep(StageOp stage);

// Each says whether a choice of the schedule is legal.

/// Whether each call of its kernel can have a partial sum of its own.
bool canBePartial(AccumulateOp sum);
/// Whether its stores can bypass the cache.
bool canStream(WriteOp write);
/// Whether its kernel can run once for each band of the stage's first own axis.
bool canBeBanded(StageOp stage);
/// Whether one call of a kernel reads all strips along the lanes in a row.
bool canBeChained(AllocOp packed);
/// The space that a buffer's place and uses call for.
Space findSpace(AllocOp alloc);

/// Local memory that is live from one stage of a kernel to another.
struct Lifetime {
  int64_t bytes, first, last, offset = 0;
};
/// Sets the offsets, and returns the bytes that all need.
int64_t placeLifetimes(MutableArrayRef<Lifetime> lifetimes);

/// The axes that a stage sums to a field of several elements.
SmallVector<int64_t> getSummedAxes(StageOp stage);

constexpr int64_t warpThreads = 32;
/// The axis along which a GPU's neighbouring threads lie, or `noAxis`.
int64_t getWarpAxis(StageOp stage);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_KERNELS_H
