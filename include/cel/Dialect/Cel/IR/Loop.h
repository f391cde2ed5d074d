//===- Loop.h - Builds and inspects time loops ------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_LOOP_H
#define CEL_DIALECT_CEL_IR_LOOP_H

#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::cel {

/// How an operand enters a loop.
enum class Entry : uint8_t { State, Input, Capture };
Entry getEntry(OpOperand &operand);

/// The argument of its loop's step that stands for `operand`.
BlockArgument getArgument(OpOperand &operand);

/// The state whose history `field` is, if it is one.
BlockArgument getRecordedState(Value field);
/// Whether `field` is a history that is only ever the input of loops.
bool isOnlyScanned(Value field);
/// Whether `field` is a history that is recomputed, and never stored.
bool isCheckpointed(Value field);

/// Whether `op` adds a pad to a field in place.
bool isPatch(Operation *op);
/// What `op` reads from memory: a patch needs only the input of its pad.
SmallVector<Value> getNeededFields(Operation *op);

int64_t getFieldBytes(Value field);

/// Adds all that plain ops of `block` compute from `fixed` alone.
void addFixedFields(Block &block, DenseSet<Value> &fixed);

void eraseUnused(Block &step);

/// The arguments of the step that depend on `sources`, in any step, and all
/// that it computes from them. Nothing depends on a mask.
DenseSet<Value> findMoved(IterateOp loop, ArrayRef<Value> sources);

/// Collects the parts of a loop in any order. Equal inputs, captures and
/// outputs are shared.
class LoopBuilder {
public:
  /// Takes the steps, direction, budget and location of `like`.
  explicit LoopBuilder(IterateOp like);

  /// Returns what stands for `field` inside the step.
  Value add(Entry entry, Value field);
  void setNext(Value state, Value field) { next[state] = field; }
  void addOutput(Value row) { rows.insert(row); }

  /// Copies the step of `loop`, whose arguments are in `mapping`. The copied
  /// `cel.yield` follows any later replacements, and `finish` erases it.
  YieldOp copyStep(IterateOp loop, IRMapping &mapping);

  /// Builds the loop, without any op that it does not use.
  IterateOp finish(OpBuilder &outside);
  Value getLast(Value state);
  Value getOutput(Value row);

  /// Builds inside the step.
  OpBuilder inside;
  bool reverse;

private:
  Location loc;
  IntegerAttr steps, memory;
  Region region;
  std::array<SmallVector<Value>, 3> operands;
  DenseMap<std::pair<Value, unsigned>, Value> shared;
  DenseMap<Value, Value> next;
  llvm::SetVector<Value> rows;
  IterateOp built;
};

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_LOOP_H
