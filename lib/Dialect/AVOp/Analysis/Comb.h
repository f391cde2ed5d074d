//===- Comb.h - The bytes of a box ------------------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_COMB_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_COMB_H

#include "cel/Dialect/AVOp/IR/AVOp.h"

namespace mlir::avop {

struct Axis {
  int64_t size;
  int64_t stride;
};

struct Interval {
  bool isEmpty() const { return begin >= end; }

  int64_t begin;
  int64_t end;
};

/// A contiguous run of bytes, repeated along `axes`, outermost first.
struct Comb {
  /// One step along the outermost axis.
  Comb getRow(int64_t row) const {
    auto [size, stride] = axes.front();
    return {begin + row * stride, end - (size - 1 - row) * stride,
            axes.drop_front()};
  }
  /// The last row to begin at or before an address in the hull.
  int64_t findRow(int64_t address) const {
    return address - begin < getStride() ? 0 : (address - begin) / getStride();
  }
  int64_t getStride() const { return axes.empty() ? 0 : axes.front().stride; }

  int64_t begin;
  int64_t end;
  ArrayRef<Axis> axes;
};

/// A box with as few axes as can describe it.
struct Shape {
  /// For a buffer that starts at `base`.
  explicit Shape(BoxAttr box, int64_t base = 0);
  explicit Shape(Interval bytes) : hull(bytes) {}

  Comb getComb() const { return {hull.begin, hull.end, axes}; }

  Interval hull;
  SmallVector<Axis, 3> axes;
};

/// Some bytes that are in both combs, if there are any.
std::optional<Interval> intersect(Comb a, Comb b);

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_COMB_H
