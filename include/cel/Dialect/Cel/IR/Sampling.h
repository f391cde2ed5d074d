//===- Sampling.h - What interpolating and spreading share ------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_SAMPLING_H
#define CEL_DIALECT_CEL_IR_SAMPLING_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// On a `cel.interpolate` of a padded, centred transform: it gives the Fourier
/// sums of what was padded, times a taper. The first of two kernels is the
/// filter whose spectrum is that taper. The second is for gridding to full
/// precision.
constexpr StringLiteral fourierAttrName = "cel.fourier";

/// A polynomial for each tap along one axis of a grid.
struct Polynomials {
  double get(int64_t tap, int64_t power) const {
    return coefficients[tap * terms + power];
  }
  int64_t taps, terms;
  SmallVector<double> coefficients;
};

/// `cel.interpolate` and `cel.spread` alike.
struct Sampling {
  static std::optional<Sampling> match(Operation *op);

  bool spreads() const { return isa<SpreadOp>(op); }
  bool isSortedByCell() const;
  Value getInput() const { return op->getOperand(0); }
  /// The number of the grid's axes, and of the axes before them.
  int64_t getRank() const { return std::ssize(kernels); }
  int64_t getLeading() const { return std::ssize(gridded) - getRank(); }
  ArrayRef<int64_t> getGrid() const { return gridded.take_back(getRank()); }
  ArrayRef<int64_t> getSamples() const {
    return sampled.drop_front(getLeading());
  }
  /// The axes of `sampled` that positions and fractions have.
  Indices getCoordinateAxes() const;
  Polynomials getKernel(int64_t axis) const;
  int64_t getTaps(int64_t axis) const;
  /// How many positions along an axis of the grid have a tap inside it.
  int64_t countPositions(int64_t axis) const {
    return getGrid()[axis] + (periodic ? 0 : getTaps(axis) - 1);
  }

  Operation *op;
  ValueRange positions, fractions;
  /// Null unless the samples are sorted.
  Value starts;
  ArrayAttr kernels;
  ArrayRef<int64_t> batch;
  bool periodic;
  /// The whole shapes of the field on the grid, and of that at the samples.
  ArrayRef<int64_t> gridded, sampled;
};

/// The positions and fractions of a sampling op, in which it is not linear.
/// Any other op has none.
inline OperandRange getCoordinates(Operation *op) {
  return op->getOperands().drop_front(
      isa<InterpolateOp, SpreadOp>(op) ? 1 : op->getNumOperands());
}

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_SAMPLING_H
