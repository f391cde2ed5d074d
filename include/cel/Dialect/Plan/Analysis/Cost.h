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

/// The sizes at which the planner changes its strategy. The target's scale, in
/// `plan.scale`, divides each size, and its square root each length.
struct Thresholds {
  /// For the function that is or holds `op`.
  static Thresholds of(Operation *op);
  static Thresholds of(Value value) {
    return of(value.getParentBlock()->getParentOp());
  }

  /// What one core can count on keeping in its own cache.
  int64_t cacheBytes;
  /// No cache keeps a larger buffer from one kernel to the next.
  int64_t streamingBytes;
  /// Above this size, memory matters more than arithmetic.
  int64_t hugeBytes;
  /// A chunk should take some microseconds, in vector instructions.
  double minChunkWork;
  /// A chunk's partial sum of a field is worth clearing and adding for this
  /// many terms.
  int64_t minPartialTerms;
  /// A sum across the lanes ends each row, which is no burden at this length.
  int64_t longRow;
  /// Shorter transforms take less time than the copies that folding adds.
  int64_t minFoldedLength;
  /// Longer sums of fields are kept in f64.
  int64_t maxNarrowTerms;
  /// As in BLAS, a block of this many terms is summed in the field's precision.
  int64_t maxBlockTerms;
};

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
