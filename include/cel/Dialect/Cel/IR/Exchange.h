//===- Exchange.h - Fields that ranks send and receive ----------*- C++ -*-===//
//
// One rank's share of a model is an ordinary function. What it sends are extra
// results, and what it receives are extra variables.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_DIALECT_CEL_IR_EXCHANGE_H
#define CEL_DIALECT_CEL_IR_EXCHANGE_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// On a result and on an argument: an `Exchange`.
constexpr StringLiteral sendsAttrName = "cel.sends";
constexpr StringLiteral receivesAttrName = "cel.receives";
/// On an argument that is received: the caller keeps it, as a result.
constexpr StringLiteral keptAttrName = "cel.kept";
/// On a stand-in for an argument or a result of which this rank has no share:
/// the shape, with no elements, that the caller passes.
constexpr StringLiteral emptyAttrName = "cel.empty";

/// As an attribute: the round, the tag, the axis, and then each part.
struct Exchange {
  /// Planes `[begin, end)` of the axis, which go to or come from one rank.
  struct Part {
    int64_t peer, begin, end;
  };

  static std::optional<Exchange> match(Attribute attribute) {
    auto list = dyn_cast_or_null<DenseI64ArrayAttr>(attribute);
    if (!list || list.empty() || list.size() % 3 != 0)
      return std::nullopt;
    Exchange exchange{list[0], list[1], list[2], {}};
    for (int64_t i = 3; i < list.size(); i += 3)
      exchange.parts.push_back({list[i], list[i + 1], list[i + 2]});
    return exchange;
  }

  Attribute getAttr(MLIRContext *context) const {
    SmallVector<int64_t> list{round, tag, axis};
    for (Part part : parts)
      list.append({part.peer, part.begin, part.end});
    return DenseI64ArrayAttr::get(context, list);
  }

  /// What is sent in a round depends only on what earlier ones received. All
  /// ranks number the rounds alike, which is what rules out deadlock.
  int64_t round;
  int64_t tag, axis;
  /// With none, the field that is received is the sum of all that are sent.
  SmallVector<Part> parts;
};

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_EXCHANGE_H
