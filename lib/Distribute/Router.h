//===- Router.h - Moves planes to the ranks that need them ------*- C++ -*-===//
//
// Every rank takes the same steps for all ranks' ranges, so all number their
// tags and rounds alike. Each builds ops only for its own.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_DISTRIBUTE_ROUTER_H
#define CEL_LIB_DISTRIBUTE_ROUTER_H

#include "Sharding.h"
#include "cel/Dialect/Cel/IR/Exchange.h"

namespace mlir::cel {

/// Planes `[begin, end)` of one axis.
struct Planes {
  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  explicit operator bool() const { return begin < end; }
  Planes meet(Planes other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  Planes join(Planes other) const {
    if (!*this || !other)
      return *this ? *this : other;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  Planes operator-(int64_t origin) const {
    return {begin - origin, end - origin};
  }
  auto operator<=>(const Planes &) const = default;

  int64_t begin = 0, end = 0;
};

/// Each rank's range of an axis. For `whole`, any range stands for the field.
struct Spread {
  /// In rank order, the longer ranges first. `whole` gives all ranks all.
  static Spread evenly(ArrayRef<int64_t> shape, int64_t axis, int64_t ranks);
  /// `shape`, with this rank's extent.
  Indices getShape(ArrayRef<int64_t> shape, int64_t rank) const;
  auto operator<=>(const Spread &) const = default;

  int64_t axis;
  std::vector<Planes> ranges;
};

/// This rank's part of a field, which is null if its range is empty.
struct Local {
  Value value;
  /// How many rounds of transfers some rank's part depends on.
  int64_t round = 0;
};

/// A field, and where it is computed.
struct Home {
  /// In the model.
  Value field;
  Spread spread;
  Local local;
  /// Whether it is the sum of whole fields, one on each rank that has a range.
  bool partial = false;
  /// Whether moving it is work for the setup function.
  bool constant = false;
};

/// A field that this rank sends, or the argument that it receives one in.
struct Message {
  Value value;
  Exchange exchange;
  bool constant;
};

/// An exchange of a field that depends on a variable, as all ranks see it.
struct Traffic {
  Value field;
  int64_t round;
  /// Of the largest buffer on any rank. Halos count as nothing.
  double bytes;
};

class Router {
public:
  /// Builds at the end of `block`, and adds arguments to it.
  Router(Block &block, OpBuilder &builder, const Sharding &sharding,
         int64_t rank)
      : block(block), builder(builder), sharding(sharding), rank(rank) {}

  /// From a home that is not partial.
  Local fetch(const Home &home, const Spread &wanted);
  /// Adds up a partial home, and leaves it spread evenly along `axis`.
  Home sum(const Home &home, int64_t axis);

  std::vector<Message> sent, received;
  std::vector<Traffic> traffic;
  /// Whether any rank moves a constant field.
  bool needsSetup = false;

private:
  Exchange open(const Home &home, int64_t axis, double bytes);
  Term getTerm(const Home &home) {
    return {builder, home.field.getLoc(), home.local.value};
  }
  Value receive(const Home &home, Type type, Exchange exchange);
  Value collect(const Home &home, ArrayRef<int64_t> shape, Exchange exchange,
                Planes span);
  Local fetchHalos(const Home &home, const Spread &wanted);
  Local transpose(const Home &home, const Spread &wanted);
  void scatter(const Home &home, Exchange exchange, const Spread &wanted);

  Block &block;
  OpBuilder &builder;
  const Sharding &sharding;
  int64_t rank, nextTag = 0;
};

/// What the busiest rank has of `field`, when they divide `axis`.
double getShareBytes(Value field, int64_t axis, int64_t ranks);
/// The result of a copy of `op`, with other operands and another shape.
Value cloneWith(OpBuilder &builder, Operation *op, ValueRange operands,
                ArrayRef<int64_t> shape);
/// Those planes of `field` along `axis`.
Term takePlanes(Term field, int64_t axis, Planes planes);
/// `field` from plane `begin` of `extent` along `axis`, and zeros around it.
Term placePlanes(Term field, int64_t axis, int64_t begin, int64_t extent);

} // namespace mlir::cel

#endif // CEL_LIB_DISTRIBUTE_ROUTER_H
