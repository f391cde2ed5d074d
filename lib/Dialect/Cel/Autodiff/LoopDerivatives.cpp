//===- LoopDerivatives.cpp - The derivatives of a time loop ---------------===//
//
// The differential of a loop is a linear loop that reads its histories, and the
// adjoint of that reads them backwards. Both are plain loops, so derivatives
// nest; whether a history is stored or recomputed is decided later.
//
//===----------------------------------------------------------------------===//

#include "LoopDerivatives.h"

#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

/// `field`, or if it is null, zeros shaped as `like`.
static Value orZeros(OpBuilder &builder, Value field, Value like) {
  return field ? field
               : createConstant(builder, like.getLoc(), like.getType(), 0);
}

/// Null for each state whose history `loop` does not give.
static SmallVector<Value> findHistories(IterateOp loop) {
  SmallVector<Value> histories(loop.getNumStates());
  for (Value result : loop.getResults())
    if (BlockArgument state = getRecordedState(result))
      histories[state.getArgNumber()] = result;
  return histories;
}

static IterateOp recordStates(IterateOp loop, DenseMap<Value, Value> &d) {
  if (!llvm::is_contained(findHistories(loop), Value()))
    return loop;
  LoopBuilder recording(loop);
  IRMapping mapping;
  for (OpOperand &operand : loop->getOpOperands())
    mapping.map(getArgument(operand),
                recording.add(getEntry(operand), operand.get()));
  SmallVector<Value> yielded(recording.copyStep(loop, mapping).getValues());
  SmallVector<Value> states;
  for (auto [index, field] : llvm::enumerate(yielded)) {
    if (index < loop.getNumStates()) {
      states.push_back(mapping.lookup(loop.getStep().getArgument(index)));
      recording.setNext(states.back(), field);
    } else {
      recording.addOutput(field);
    }
  }
  for (Value state : states)
    recording.addOutput(state);

  OpBuilder builder(loop);
  IterateOp recorded = recording.finish(builder);
  SmallVector<Value> results;
  for (auto [index, field] : llvm::enumerate(yielded))
    results.push_back(index < states.size() ? recording.getLast(states[index])
                                            : recording.getOutput(field));
  // A result may itself be the direction in which a derivative is taken.
  for (auto &[field, direction] : d)
    if (direction && direction.getDefiningOp() == loop)
      direction = results[cast<OpResult>(direction).getResultNumber()];
  loop.replaceAllUsesWith(results);
  loop.erase();
  return recorded;
}

static SmallVector<Operation *> getOpsBefore(YieldOp yield) {
  return SmallVector<Operation *>(llvm::make_pointer_range(
      llvm::make_range(yield->getBlock()->begin(), yield->getIterator())));
}

LogicalResult cel::pushThroughLoop(OpBuilder &builder, IterateOp loop,
                                   DenseMap<Value, Value> &d) {
  if (loop.getSteps() == 0) {
    for (auto [last, first] : llvm::zip(loop.getResults(), loop.getStates()))
      d.try_emplace(last, d.lookup(first));
    return success();
  }
  loop = recordStates(loop, d);
  SmallVector<Value> histories = findHistories(loop), sources;
  for (OpOperand &operand : loop->getOpOperands())
    if (d.lookup(operand.get()))
      sources.push_back(getArgument(operand));
  DenseSet<Value> moved = findMoved(loop, sources);

  LoopBuilder tangent(loop);
  IRMapping mapping;
  DenseMap<Value, Value> inner;
  for (OpOperand &operand : loop->getOpOperands()) {
    Entry entry = getEntry(operand);
    Value field = operand.get();
    Value point =
        entry == Entry::State
            ? tangent.add(Entry::Input, histories[operand.getOperandNumber()])
            : tangent.add(entry, field);
    mapping.map(getArgument(operand), point);
    if (moved.contains(getArgument(operand)))
      inner[point] =
          tangent.add(entry, orZeros(builder, d.lookup(field), field));
  }
  YieldOp yield = tangent.copyStep(loop, mapping);
  if (failed(pushForward(tangent.inside, getOpsBefore(yield), inner)))
    return failure();

  // For each result, the state or the row that gives its differential.
  SmallVector<Value> parts;
  for (auto [index, field] : llvm::enumerate(yield.getValues())) {
    bool isState = index < loop.getNumStates();
    parts.push_back(inner.lookup(
        isState ? mapping.lookup(loop.getStep().getArgument(index)) : field));
    if (parts.back() && isState)
      tangent.setNext(parts.back(),
                      orZeros(tangent.inside, inner.lookup(field), field));
    else if (parts.back())
      tangent.addOutput(parts.back());
  }
  if (llvm::count(parts, Value()) == std::ssize(parts))
    return success();
  tangent.finish(builder);
  for (auto [index, part] : llvm::enumerate(parts))
    if (part)
      d[loop.getResult(index)] = index < loop.getNumStates()
                                     ? tangent.getLast(part)
                                     : tangent.getOutput(part);
  return success();
}

/// A sum to one element is kept in f64, as in `cel.reduce`.
static Type getSumType(Value capture) {
  RankedTensorType type = getFieldType(capture);
  if (type.getNumElements() > 1)
    return type;
  Type wide = type.clone(Float64Type::get(type.getContext()));
  return isComplex(capture) ? getComplexType(wide) : wide;
}

FailureOr<SmallVector<Value>>
cel::pullThroughLoop(OpBuilder &builder, IterateOp loop,
                     const DenseSet<Value> &tangents, ArrayRef<Value> rights) {
  // Stands in for the differentials, which the adjoint does not use.
  Block absent;
  LoopBuilder adjoint(loop);
  adjoint.reverse = !adjoint.reverse;
  IRMapping mapping;
  SmallVector<OpOperand *> active;
  SmallVector<Value> differentials;
  for (OpOperand &operand : loop->getOpOperands()) {
    BlockArgument argument = getArgument(operand);
    if (getEntry(operand) != Entry::State &&
        !tangents.contains(operand.get())) {
      mapping.map(argument, adjoint.add(getEntry(operand), operand.get()));
      continue;
    }
    active.push_back(&operand);
    differentials.push_back(
        absent.addArgument(argument.getType(), argument.getLoc()));
    mapping.map(argument, differentials.back());
  }
  SmallVector<Value> seeds;
  for (auto [index, right] : llvm::enumerate(rights)) {
    if (index < loop.getNumStates())
      seeds.push_back(adjoint.add(
          Entry::State, orZeros(builder, right, loop.getResult(index))));
    else
      seeds.push_back(right ? adjoint.add(Entry::Input, right) : Value());
  }
  YieldOp yield = adjoint.copyStep(loop, mapping);
  // Any later step may have dropped an element, so all products are strong.
  auto parts = pullBack(adjoint.inside, getOpsBefore(yield), differentials,
                        llvm::to_vector_of<Value>(yield.getValues()), seeds,
                        /*guarded=*/true);
  if (failed(parts))
    return failure();

  for (auto [operand, part] : llvm::zip(active, *parts)) {
    if (getEntry(*operand) == Entry::Input) {
      adjoint.addOutput(part);
    } else if (getEntry(*operand) == Entry::State) {
      Value state = seeds[operand->getOperandNumber()];
      adjoint.setNext(state, std::exchange(part, state));
    } else {
      Value zeros = createConstant(builder, loop.getLoc(), getSumType(part), 0);
      Term sum(adjoint.inside, loop.getLoc(), adjoint.add(Entry::State, zeros));
      adjoint.setNext(sum, sum + sum.with(part).convert(
                                     getFieldType(sum).getElementType()));
      part = sum;
    }
  }
  adjoint.finish(builder);

  SmallVector<Value> cotangents(loop.getNumOperands());
  for (auto [operand, part] : llvm::zip(active, *parts)) {
    if (!tangents.contains(operand->get()))
      continue;
    Term result(builder, loop.getLoc(),
                getEntry(*operand) == Entry::Input ? adjoint.getOutput(part)
                                                   : adjoint.getLast(part));
    cotangents[operand->getOperandNumber()] =
        result.convert(getFieldType(operand->get()).getElementType());
  }
  return cotangents;
}
