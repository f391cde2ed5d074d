//===- Sharding.h - The axis that ranks divide, for each field --*- C++ -*-===//

#ifndef CEL_LIB_DISTRIBUTE_SHARDING_H
#define CEL_LIB_DISTRIBUTE_SHARDING_H

#include "LoopBatch.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::cel {

/// In place of an axis: all of a field.
constexpr int64_t whole = noAxis;

struct Sharding {
  struct Choice {
    /// Of the op's domain.
    int64_t axis = whole;
    /// For a transform along `axis`: the one that its input is divided on.
    int64_t middle = whole;
  };

  /// The fields that need no variable.
  DenseSet<Value> constants;
  /// Ops with no choice, such as views, are computed wherever they are used.
  DenseMap<Operation *, Choice> choices;
  DenseMap<Operation *, LoopBatch> loops;
  /// Of the variables and results.
  DenseMap<ArrayRef<int64_t>, int64_t> axes;
  /// The earliest round in which a batch of a field may be sent.
  DenseMap<Value, int64_t> firstRounds;
};

/// `fixed` has axes for the first variables.
Sharding chooseSharding(func::FuncOp function, int64_t ranks,
                        ArrayRef<int64_t> fixed);

} // namespace mlir::cel

#endif // CEL_LIB_DISTRIBUTE_SHARDING_H
