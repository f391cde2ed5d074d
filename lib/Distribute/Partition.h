//===- Partition.h - Builds one rank's part of each field -------*- C++ -*-===//

#ifndef CEL_LIB_DISTRIBUTE_PARTITION_H
#define CEL_LIB_DISTRIBUTE_PARTITION_H

#include "Router.h"

namespace mlir::cel {

/// Holds one rank's ops for both the main and the setup function.
class Partition {
public:
  Partition(func::FuncOp function, const Sharding &sharding, int64_t ranks,
            int64_t rank);

  /// An argument of `block` that stands for planes of one of the model's.
  struct Share {
    Value value;
    BlockArgument source;
    int64_t axis;
    Span range;
  };

  Block block;
  OpBuilder builder;
  Router router;
  /// A variable or a result of which this rank has nothing is null.
  SmallVector<Share> variables, parameters;
  SmallVector<Value> results;
  /// This rank's scalar sums that need no variable.
  SmallVector<Value> constantSums;

private:
  Spread spreadEvenly(Value field, int64_t axis) const {
    return Spread::evenly(getShape(field), axis, ranks);
  }
  Local get(Value field, const Spread &wanted);
  Local getOperand(OpOperand &operand, const Spread &wanted);
  Local readParameter(BlockArgument parameter, const Spread &wanted);
  Local getWrapped(Value field, const Spread &wanted);
  Local computeView(Operation *op, const AxisRule &rule, const Spread &wanted);
  Local computeWindows(Operation *op, const AxisRule &rule,
                       const Spread &wanted);
  Local compute(Operation *op, const Spread &wanted);
  Placement place(Operation *op, Sharding::Choice choice);
  Placement placeTransform(Operation *op, Sharding::Choice choice);
  std::optional<Placement> placePartialScalar(Operation *op);
  void placeLoop(IterateOp loop, const LoopBatch &batch);
  bool isPartial(Value field) const;
  /// All of a field, for the first rank alone.
  Spread getFirstRank() const;
  Placement makePartial(Value scalar);

  const Sharding &sharding;
  int64_t ranks, rank;
  DenseMap<Value, Placement> placements;
  /// Partial placements, once they are added up and spread along an axis.
  DenseMap<std::pair<Value, int64_t>, Placement> totals;
  std::map<std::pair<void *, Spread>, Local> known;
};

} // namespace mlir::cel

#endif // CEL_LIB_DISTRIBUTE_PARTITION_H
