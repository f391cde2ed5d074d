//===- Router.h - Moves planes to the ranks that need them ------*- C++ -*-===//
//
// Every rank takes the same steps for all ranks' ranges, so all number their
// tags and rounds alike. Each builds ops only for its own.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_DISTRIBUTE_ROUTER_H
#define CEL_LIB_DISTRIBUTE_ROUTER_H

#include "Exchange.h"
#include "Sharding.h"

namespace mlir::cel {

/// Each rank's range of an axis. For `whole`, any range stands for the field.
struct Spread {
  /// In rank order, the longer ranges first. `whole` gives all ranks all.
  static Spread evenly(ArrayRef<int64_t> shape, int64_t axis, int64_t ranks);
  /// `shape`, with this rank's extent.
  Indices getShape(ArrayRef<int64_t> shape, int64_t rank) const;
  auto operator<=>(const Spread &) const = default;

  int64_t axis;
  std::vector<Span> ranges;
};

/// This rank's part of a field, which is null if its range is empty.
struct Local {
  Value value;
  /// How many rounds of transfers some rank's part depends on.
  int64_t round = 0;
};

/// A field, and where it is computed.
struct Placement {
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

  /// From a placement that is not partial.
  Local fetch(const Placement &placed, const Spread &wanted);
  /// Adds up a partial placement, and leaves it spread evenly along `axis`.
  Placement sum(const Placement &placed, int64_t axis);

  std::vector<Message> sent, received;
  std::vector<Traffic> traffic;
  /// Whether any rank moves a constant field.
  bool needsSetup = false;

private:
  Exchange open(const Placement &placed, int64_t axis, double bytes);
  Term getTerm(const Placement &placed) {
    return {builder, placed.field.getLoc(), placed.local.value};
  }
  Value receive(const Placement &placed, Type type, Exchange exchange);
  Value collect(const Placement &placed, ArrayRef<int64_t> shape,
                Exchange exchange, Span span);
  Local fetchHalos(const Placement &placed, const Spread &wanted);
  Local transpose(const Placement &placed, const Spread &wanted);
  void scatter(const Placement &placed, Exchange exchange,
               const Spread &wanted);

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
Term takePlanes(Term field, int64_t axis, Span planes);
/// `field` from plane `begin` of `extent` along `axis`, and zeros around it.
Term placePlanes(Term field, int64_t axis, int64_t begin, int64_t extent);

} // namespace mlir::cel

#endif // CEL_LIB_DISTRIBUTE_ROUTER_H
