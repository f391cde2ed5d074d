//===- Sampling.h - How stages interpolate and spread -----------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_SAMPLING_H
#define CEL_DIALECT_PLAN_ANALYSIS_SAMPLING_H

#include "cel/Dialect/Cel/IR/Sampling.h"
#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

using cel::Sampling;

/// The taps of one sample along the grid's axes from `first` on.
int64_t countTaps(const Sampling &sampling, int64_t first = 0);
/// Whether a sample has so few taps that lanes are best spent on samples.
bool isNarrow(const Sampling &sampling);
/// A leading axis, such as the coils, that shares the coordinates and fills
/// enough lanes; else `noAxis`.
int64_t findSharedLanes(const Sampling &sampling);
/// The lanes that the sampling in a stage calls for, or `noAxis`.
int64_t findSamplingLanes(StageOp stage);
/// Whether each lane of a stage samples a grid of its own, at the same places.
bool sharesCoordinates(StageOp stage);
/// Whether the buffer is a grid that is interpolated, or spread to.
bool isGrid(const Access &access);
/// For each element of the result.
double getSamplingCost(const Sampling &sampling);

/// `spread` or `sort`, if the stage holds such an op.
std::optional<StageKind> findWholeKind(StageOp stage);
/// The op whose result a stage of kind `spread` or `sort` writes, or null.
Operation *getWholeOp(StageOp stage);
/// How much of `axis` one step of that op's stage covers, or 0 if that is up
/// to the stage.
int64_t getWholeStep(Operation *op, int64_t axis);

/// On a GPU, a thread can own one index along an axis of the grid if positions
/// along that axis stay the same over long runs of samples, as they do down the
/// columns of a detector. One test then accepts or skips a whole run.
struct Ownership {
  static std::optional<Ownership> of(const Sampling &spread);

  int64_t axis;
  /// The axes of the samples that the position varies along, and the others.
  cel::Indices tested, runs;
};

/// The fields around sampling ops that dwarf what they are computed from, such
/// as the points along rays. To store them would be to store the matrix.
DenseSet<Value> findImplicitFields(func::FuncOp function);

/// Whether `buffer` is a huge parameter of a model that samples a grid. Beside
/// that work, to repack it tile by tile on each call costs little.
bool isRepackedOnEachCall(Value buffer);

/// The rows of the result of a `plan.sort`, in order. `Positions` is one row
/// for each operand.
enum class SortRow : uint8_t { Order, Ranks, Positions };
/// Where the starts of the bins begin in that result.
inline int64_t getBinsOffset(int64_t samples, int64_t axes) {
  return samples * (llvm::to_underlying(SortRow::Positions) + axes);
}
/// The number of bins along each axis.
cel::Indices countBins(ArrayRef<int64_t> limits, ArrayRef<int64_t> shifts);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_SAMPLING_H
