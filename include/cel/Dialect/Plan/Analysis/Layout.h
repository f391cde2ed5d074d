//===- Layout.h - Where a buffer keeps each element -------------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_LAYOUT_H
#define CEL_DIALECT_PLAN_ANALYSIS_LAYOUT_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// The argument that `buffer` lies within, or else itself, and its offset there
/// in bytes.
std::pair<Value, int64_t> findHost(Value buffer);

/// Sizes and strides count scalars.
class Layout {
public:
  /// Of an argument, a `plan.alloc` or a `plan.table`.
  static Layout of(Value buffer);
  /// Of `length` complex vectors; its axes are the position and the lane.
  static Layout ofStrip(int64_t length, int64_t width, Type scalar);
  /// Of real numbers in C order.
  static Layout ofArray(ArrayRef<int64_t> shape, Type scalar);

  /// The pitch of a row of `elements` in a GPU's shared memory. An odd one
  /// spreads a column over all banks.
  static int64_t getBankedPitch(int64_t elements) {
    return elements >= 16 ? elements | 1 : elements;
  }

  int64_t getStart() const { return start; }
  int64_t getScalars() const { return size; }
  int64_t getBytes() const { return size * getScalarBytes(); }
  MemRefType getFlatType() const { return MemRefType::get(size, scalar); }
  /// How far along `axis` there is memory, counting padding to whole vectors.
  int64_t getPaddedExtent(size_t axis) const;
  /// Whether steps along `axis` go to the next vector in memory.
  bool isInnermost(size_t axis) const { return strides[axis] <= parts * width; }
  int64_t getStride(size_t axis) const { return strides[axis]; }
  int64_t getScalarBytes() const { return scalar.getIntOrFloatBitWidth() / 8; }
  /// Whether `axis` is cut into vectors.
  bool isBlocked(size_t axis) const;

  Type scalar;
  int64_t parts = 1, partStride = 1;
  SmallVector<int64_t> shape;
  /// The innermost axis of a packed buffer, else `noAxis`.
  int64_t packedAxis = noAxis;
  /// The lane axis, if the strips along it are packed end to end.
  int64_t chainedAxis = noAxis;

  /// How much of each axis is stored at a time.
  SmallVector<int64_t> window;
  /// For a blocked lane axis, the step from one vector to the next.
  SmallVector<int64_t> strides;
  int64_t lanes = noAxis, width = 1, size = 0;
  /// Where it starts within a larger buffer.
  int64_t start = 0;
  bool rows = false;
  /// Whether it is in a GPU's shared memory.
  bool banked = false;

private:
  void computeStrides(ArrayRef<int64_t> order);
};

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_LAYOUT_H
