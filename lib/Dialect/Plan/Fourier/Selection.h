//===- Selection.h - Keeping some positions of some axes --------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_FOURIER_SELECTION_H
#define CEL_LIB_DIALECT_PLAN_FOURIER_SELECTION_H

#include "cel/Dialect/Plan/IR/Plan.h"

#include <map>

namespace mlir::plan {

/// Keeps `kept` of `extent` positions: evenly spaced ones, or those of a mask.
struct Pick {
  int64_t kept, extent;
  int64_t start = 0, stride = 1;
  /// The position of each kept element, and the inverse of that.
  Value positions = nullptr, ranks = nullptr;

  bool operator==(const Pick &) const = default;
};

/// By axis.
using Selection = std::map<int64_t, Pick>;

/// Splits off the part that concerns `axis`.
std::pair<Selection, Selection> splitSelection(Selection all, int64_t axis);
RankedTensorType getNarrowType(Value field, const Selection &selection);

/// Drops the other positions.
Value narrow(ImplicitLocOpBuilder &b, Value field, const Selection &selection);
/// The adjoint of `narrow`: puts zeros in the other positions.
Value widen(ImplicitLocOpBuilder &b, Value field, const Selection &selection);

/// Replaces a mask whose positions are promised by a table of its values.
void inlineKnownMask(BlockArgument mask);

/// Recognises the results of `narrow` and `widen`, and masks that amount to a
/// selection. The value is the field that the selection applies to.
class SelectionMatcher {
public:
  std::pair<Selection, Value> matchNarrowed(Value field) const;
  std::pair<Selection, Value> matchWidened(Value field) const;
  /// The axis of a one-dimensional mask that is known to drop enough of it.
  static int64_t matchMask(Value mask);
  /// Builds the index tables of such a mask, once.
  Selection getSelection(Value mask);

private:
  DenseMap<Value, Pick> picks;
};

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_FOURIER_SELECTION_H
