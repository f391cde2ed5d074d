//===- Exchange.h - Fields that ranks send and receive ----------*- C++ -*-===//

#ifndef CEL_LIB_DISTRIBUTE_EXCHANGE_H
#define CEL_LIB_DISTRIBUTE_EXCHANGE_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// The value of `cel.sends` or `cel.receives`: the round, the tag, the axis,
/// and then each part.
struct Exchange {
  /// Planes `[begin, end)` of the axis, which go to or come from one rank.
  struct Part {
    int64_t peer, begin, end;
  };

  static std::optional<Exchange> match(Attribute attribute) {
    auto list = dyn_cast_or_null<DenseI64ArrayAttr>(attribute);
    if (!list || list.empty() || list.size() % 3 != 0 || list[0] < 0 ||
        list[0] > INT32_MAX)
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

#endif // CEL_LIB_DISTRIBUTE_EXCHANGE_H
