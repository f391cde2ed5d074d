//===- Axes.h - How an op uses each axis ------------------------*- C++ -*-===//
//
// An op runs over an iteration domain, and indexes each axis of its operands
// and of its result by a function of the position in that domain.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_DIALECT_CEL_IR_AXES_H
#define CEL_DIALECT_CEL_IR_AXES_H

#include "mlir/IR/Operation.h"

namespace mlir::cel {

constexpr int64_t noAxis = -1;

using Indices = SmallVector<int64_t>;

/// The half-open range `[begin, end)` of positions along an axis.
struct Span {
  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  explicit operator bool() const { return begin < end; }
  Span meet(Span other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  Span join(Span other) const {
    if (!*this || !other)
      return *this ? *this : other;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  Span operator-(int64_t origin) const {
    return {begin - origin, end - origin};
  }
  auto operator<=>(const Span &) const = default;

  int64_t begin = 0, end = 0;
};

/// The `i` in `[0, count)` that put `start + stride * i` in `range`.
Span findSteps(Span range, int64_t start, int64_t stride, int64_t count);

/// What an op does along one axis of its iteration domain.
enum class AxisKind : uint8_t {
  /// Each position can be computed alone.
  Parallel,
  /// The positions are combined, and the result lacks the axis.
  Reduction,
  /// Each position needs all the others, as in a Fourier transform.
  Whole
};

/// How one axis of an operand or of the result is indexed.
struct AxisIndex {
  enum Kind : uint8_t {
    /// Position `i` of domain axis `axis` has the taps `(offset + stride * i +
    /// k) / dilation`, for `0 <= k < width`. A tap that is no whole number, or
    /// lies outside the field, is zero. With `noAxis`, `i` is 0. The stride or
    /// the dilation is 1 or -1.
    Window,
    /// As `Window` with stride and dilation 1, but modulo the extent.
    Periodic,
    /// By splitting and merging axes in C order, as a reshape does. It moves in
    /// step with `axis` until it carries, and shares its leading digit with
    /// `leading`.
    Regrouped,
    /// By a field of positions, which varies fastest along `axis`.
    Data
  };

  /// Whether it is just the index of `axis`, given equal extents.
  bool isPlain() const {
    return kind == Window && axis != noAxis && offset == 0 && stride == 1 &&
           dilation == 1 && width == 1;
  }

  Kind kind = Window;
  int64_t axis = noAxis;
  int64_t offset = 0, stride = 1, dilation = 1, width = 1;
  int64_t leading = noAxis;
  /// A bit for each further axis of the domain that it depends on.
  uint64_t others = 0;
};

/// All that fusion, halos, guards, storage and sharding know of an op's axes.
struct AxisRule {
  struct Field {
    ArrayRef<int64_t> shape;
    SmallVector<AxisIndex, 4> indices;
  };

  /// A parallel domain of the shape of `domain`. Axis `i` of each operand and
  /// of the result has the index of axis `i`, for the op to change.
  AxisRule(Operation *op, ArrayRef<int64_t> domain);

  /// Makes `axes` reductions, and leaves the others to the result.
  void reduce(ArrayRef<int64_t> axes);
  /// Axis `i` of the operand has the index of `axes[i]`.
  void map(unsigned operand, ArrayRef<int64_t> axes);

  int64_t getRank() const { return std::ssize(shape); }
  Indices getAxes(AxisKind kind) const;
  bool has(AxisKind kind) const { return llvm::is_contained(kinds, kind); }

  /// The operand's axis along which a range of `axis` reads a range, or
  /// `noAxis` if it may read anywhere.
  int64_t getOperandAxis(unsigned operand, int64_t axis) const;
  /// The result's axis that has the index of `axis`, or `noAxis`.
  int64_t getResultAxis(int64_t axis) const;
  /// The range of `getOperandAxis` that `range` of `axis` reads. For a periodic
  /// window it has not been wrapped yet.
  Span getFootprint(unsigned operand, int64_t axis, Span range) const;
  /// About how many positions that range lies from its own part of the operand.
  int64_t getHalo(unsigned operand, int64_t axis) const;

  /// Whether the operand's axis has just the index, and the extent, of one of
  /// the domain's.
  bool isIdentity(unsigned operand, size_t operandAxis) const;
  /// Whether the op does the same to each part of `axis`, given only that part
  /// of each operand that has the axis.
  bool isBatch(int64_t axis) const;
  /// Whether some tap along the operand's axis is zero, or wraps around.
  bool hasEdge(unsigned operand, size_t operandAxis) const;
  bool hasEdges() const;
  /// A bit for each axis of the operand along which it may be read only in
  /// part.
  uint64_t getSkippedAxes(unsigned operand) const;
  /// Whether some element of the operand may be read more than once.
  bool repeats(unsigned operand) const;
  /// The taps of the operand at one position of the domain.
  double countTaps(unsigned operand) const;

  Indices shape;
  SmallVector<AxisKind, 8> kinds;
  SmallVector<Field, 2> operands;
  Field result;
};

/// Whether `op` is pointwise or has `AxisOpInterface`. There is no default: any
/// other op must be expanded before a pass can divide or fuse it.
bool hasAxisRule(Operation *op);
AxisRule getAxisRule(Operation *op);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_AXES_H
