//===- Cost.h - The planner's cost model ------------------------*- C++ -*-===//
//
// Costs are in simple arithmetic instructions for each element. They only rank
// alternatives. Those that depend on the machine come from `target.machine`.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_COST_H
#define CEL_DIALECT_PLAN_ANALYSIS_COST_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// The sizes at which the planner changes its strategy. The machine's scale
/// divides each size, and its square root each length.
struct Thresholds {
  /// For the function that is or holds `op`.
  static Thresholds of(Operation *op);
  static Thresholds of(Value value) {
    return of(value.getParentBlock()->getParentOp());
  }

  /// What one core can count on keeping in its own cache.
  int64_t cacheBytes;
  /// A buffer of a few times that comes from the shared cache at each use.
  int64_t largeBytes;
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

/// Whether `sums` sums over `term`, which has that cost, are short of
/// arithmetic unless a block of them shares its loads.
bool isContraction(Value term, double cost, int64_t sums);
/// The products in each element of `term`, or else 1.
int64_t countProducts(Value term);
/// A contraction has at least this many terms in each sum.
constexpr int64_t minContractionTerms = 12;

/// Each part of a scatter has a whole result to clear and to add up.
constexpr int64_t minTermsPerBin = 2, maxScatterParts = 16;

inline target::CostsAttr getCosts(Operation *op) {
  return target::getMachine(op).getCosts();
}

/// Whether `op` reads its first operand through a window, or is a sum of taps.
bool hasTaps(Operation *op);
/// The cost of one element of `op`, without its operands.
double getCost(Operation *op);
/// The cost of a whole stage, over all tiles.
double getWork(StageOp stage);

/// The share of lanes in use along an axis.
double getLaneUse(int64_t extent, int64_t width);

/// Whether more than a quarter of a vector is in use along so short an axis.
/// Below that, gathers cost less than transposing mostly empty tiles.
inline bool fillsLanes(int64_t extent, int64_t width) {
  return 4 * extent > width;
}

/// Beside a sweep on a GPU, a sum to a field is a loop in each block. Whether
/// that would leave too few threads with too long a loop.
inline bool starvesSweep(int64_t terms, int64_t sums) {
  constexpr int64_t fewTerms = 32, manySums = 1 << 20;
  return sums > 1 && sums < manySums && terms > fewTerms * sums;
}

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_COST_H
