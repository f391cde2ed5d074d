//===- Cost.h - Guesses at loops' cycles ------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_ANALYSIS_COST_H
#define CEL_DIALECT_JIT_ANALYSIS_COST_H

#include "cel/Dialect/Jit/Analysis/Loop.h"

namespace mlir::jit {

/// Up to this stride, a masked access and a shuffle beat a gather or a scatter.
constexpr int64_t maxMaskedStride = 4;

/// A size that is not known counts as a thousand.
double guessTrips(Loop loop);

/// Cycles for `op` without vectors, or with those that its marks ask for.
double guessCycles(Operation *op);

/// Cycles for all of `loop` on `lanes` lanes, if panels are packed outside
/// `scope`.
double guessVectorCycles(Loop loop, int64_t lanes, int64_t native,
                         Operation *scope);

/// The elements between the accesses of successive iterations, if constant.
std::optional<int64_t> getStride(const Access &access, Loop loop,
                                 const DenseSet<Value> &varying);

/// A load that is worth copying, before `scope`, to a buffer with one row of
/// lanes for each iteration of `axes`.
struct Panel {
  static std::optional<Panel> get(const Access &access, Loop lanes,
                                  Operation *scope,
                                  const DenseSet<Value> &varying);
  /// The loops around the load that it does, and does not, move with.
  SmallVector<Loop> axes, repeats;
};

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_ANALYSIS_COST_H
