//===- ByteSet.h - A union of boxes -----------------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_BYTESET_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_BYTESET_H

#include "Comb.h"

#include <map>

namespace mlir::avop {

/// An exact set of a buffer's bytes. The buffer is cut into rows as long as the
/// greatest stride of its boxes, those into rows of the next, and so on. Equal
/// neighbours are stored once, so a box costs the same however many rows it
/// has.
class ByteSet {
public:
  /// Call this for all boxes before the first `insert`. It only affects speed.
  void expect(const Shape &shape);

  /// These fail if strides are so unrelated that millions of rows differ.
  LogicalResult insert(Comb comb);
  /// Some bytes of `comb` that are not in the set; empty if it has them all.
  FailureOr<Interval> findMissing(Comb comb) const;

  void clear() { root = {}; }

private:
  struct Rows;
  /// A row: every byte of it, or some runs of its shorter rows.
  struct Node {
    bool operator==(const Node &) const;

    bool full = false;
    /// By first row. None is empty.
    std::map<int64_t, Rows> runs;
  };
  struct Rows {
    bool operator==(const Rows &) const = default;

    int64_t end;
    Node node;
  };
  class Walk;

  /// Decreasing, and the last is 1.
  SmallVector<int64_t, 4> periods{1};
  Node root;
};

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_BYTESET_H
