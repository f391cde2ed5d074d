//===- LoopBatch.h - An axis along which a time loop divides ----*- C++ -*-===//

#ifndef CEL_LIB_DISTRIBUTE_LOOPBATCH_H
#define CEL_LIB_DISTRIBUTE_LOOPBATCH_H

#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {

/// An axis that every op of a loop's step treats as a batch, such as the shots
/// of a survey. The maps hold the loop's results and the fields of its step.
struct LoopBatch {
  /// Among those that need no message during the loop, prefers the axis that
  /// `divided` has for its operands, and then the one that saves most work.
  static LoopBatch find(IterateOp loop, int64_t ranks,
                        function_ref<int64_t(Value)> divided);

  int64_t getAxis(Value field) const { return axes.lookup_or(field, noAxis); }
  /// Of an operand of the loop.
  int64_t getAxis(OpOperand &operand) const;
  /// Copies the loop for `count` items of the batch. Only the first rank counts
  /// a term that all ranks have.
  IterateOp build(OpBuilder &builder, IterateOp loop, ValueRange operands,
                  int64_t count, bool isFirst) const;

  /// 0 if there is no such axis.
  int64_t extent = 0;
  DenseMap<Value, int64_t> axes;
  /// The fields that are sums over the batch, of which a rank has its own
  /// terms.
  DenseSet<Value> partials;
};

} // namespace mlir::cel

#endif // CEL_LIB_DISTRIBUTE_LOOPBATCH_H
