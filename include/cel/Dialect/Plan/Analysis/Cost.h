//===- Cost.h - The planner's cost model ------------------------*- C++ -*-===//
//
// Costs are in simple arithmetic instructions for each element. They only rank
// alternatives, so they are the same on every CPU.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_COST_H
#define CEL_DIALECT_PLAN_ANALYSIS_COST_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// What one core can count on keeping in its own cache.
constexpr int64_t cacheBytes = int64_t{1} << 20;

/// No cache keeps a larger buffer from one kernel to the next.
constexpr int64_t streamingBytes = 32 * cacheBytes;

/// A prime factor above this is left to Bluestein's algorithm.
constexpr int64_t largestPrimeRadix = 31;

/// Whether `op` only changes which element of its input is read.
bool isView(Operation *op);

/// The cost of one element of `op`, without its operands.
double getCost(Operation *op);
/// The cost of a whole stage, over all tiles.
double getWork(StageOp stage);

/// The share of lanes in use along an axis.
double getLaneUse(int64_t extent, int64_t width);

int64_t getLargestPrimeFactor(int64_t n);
/// The radices of a transform's passes, in increasing order.
SmallVector<int64_t> chooseRadices(int64_t n, int64_t vectorRegisters);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_COST_H
