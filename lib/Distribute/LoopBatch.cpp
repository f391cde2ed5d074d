//===- LoopBatch.cpp - An axis along which a time loop divides ------------===//

#include "LoopBatch.h"

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/IR/Sampling.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;
using namespace mlir::cel;

/// Visits each field of a step, and each that gets its value from one, with the
/// number of leading axes that the second has more or fewer.
static void forEachFlow(IterateOp top,
                        function_ref<void(OpOperand &, Value, int64_t)> visit) {
  top.walk([&](IterateOp loop) {
    if (loop != top)
      for (OpOperand &operand : loop->getOpOperands())
        visit(operand, getArgument(operand),
              getEntry(operand) == Entry::Input ? -1 : 0);
    for (OpOperand &yielded : loop.getStep().back().getOpOperands()) {
      unsigned index = yielded.getOperandNumber();
      bool isState = index < loop.getNumStates();
      visit(yielded, loop.getResult(index), isState ? 0 : 1);
      if (isState)
        visit(yielded, loop.getStep().getArgument(index), 0);
    }
  });
}

namespace {
/// Numbers the axes of a loop's fields, and joins those that run together.
class AxisClasses {
public:
  explicit AxisClasses(IterateOp loop);

  unsigned get(Value field, int64_t axis) const {
    return classes.findLeader(firstAxes.lookup(field) + axis);
  }
  /// Nothing if the ranks would have to exchange fields during the loop.
  std::optional<LoopBatch> divide(unsigned batch) const;

private:
  unsigned addAxes(size_t count) {
    classes.grow(numAxes += count);
    return numAxes - count;
  }
  unsigned number(Value field, int64_t axis);
  void addOp(Operation *op);
  bool findPartials(unsigned batch, DenseSet<Value> &partials) const;

  IterateOp loop;
  llvm::IntEqClasses classes;
  unsigned numAxes = 0;
  llvm::MapVector<Value, unsigned> firstAxes;
  /// The first axis of each op's domain.
  llvm::MapVector<Operation *, unsigned> domains;
  /// The axes that some op mixes or shifts.
  SmallVector<unsigned> mixed;
};
} // namespace

unsigned AxisClasses::number(Value field, int64_t axis) {
  if (!firstAxes.contains(field))
    firstAxes[field] = addAxes(getShape(field).size());
  return firstAxes[field] + axis;
}

void AxisClasses::addOp(Operation *op) {
  AxisRule rule = getAxisRule(op);
  unsigned first = domains[op] = addAxes(rule.getRank());
  for (int64_t axis : llvm::seq(rule.getRank()))
    if (!rule.isBatch(axis) || (rule.kinds[axis] == AxisKind::Reduction &&
                                !isa<LinearOpInterface>(op)))
      mixed.push_back(first + axis);
  auto link = [&](Value field, int64_t axis, const AxisIndex &index,
                  bool isSame) {
    if (isSame)
      classes.join(number(field, axis), first + index.axis);
    else
      mixed.push_back(number(field, axis));
  };
  for (auto [operand, field] : llvm::enumerate(op->getOperands()))
    for (auto [axis, index] : llvm::enumerate(rule.operands[operand].indices))
      link(field, axis, index, rule.isIdentity(operand, axis));
  for (auto [axis, index] : llvm::enumerate(rule.result.indices))
    link(op->getResult(0), axis, index, index.isPlain());
}

AxisClasses::AxisClasses(IterateOp loop) : loop(loop) {
  for (Value argument : loop.getStep().getArguments())
    number(argument, 0);
  loop.walk([&](Operation *op) {
    if (hasAxisRule(op))
      addOp(op);
  });
  forEachFlow(loop, [&](OpOperand &from, Value to, int64_t shift) {
    if (shift != 0)
      mixed.push_back(number(shift > 0 ? to : from.get(), 0));
    for (int64_t axis : llvm::seq<int64_t>(shift < 0 ? 1 : 0,
                                           std::ssize(getShape(from.get()))))
      classes.join(number(from.get(), axis), number(to, axis + shift));
  });
}

/// A partial sum may only meet linear ops, and none that has the batch again.
bool AxisClasses::findPartials(unsigned batch,
                               DenseSet<Value> &partials) const {
  auto isPartial = [&](Value field) { return partials.contains(field); };
  for (size_t before = SIZE_MAX;
       std::exchange(before, partials.size()) != partials.size();) {
    for (auto [op, first] : domains) {
      AxisRule rule = getAxisRule(op);
      auto axes =
          llvm::filter_to_vector(llvm::seq(rule.getRank()), [&](int64_t axis) {
            return classes.findLeader(first + axis) == batch;
          });
      auto terms = llvm::count_if(op->getOperands(), isPartial);
      bool isLinear = isa<DivOp>(op)
                          ? !isPartial(op->getOperand(1))
                          : isa<LinearOpInterface, WhereOp>(op) &&
                                !(isProduct(op) && terms > 1) &&
                                llvm::none_of(getCoordinates(op), isPartial);
      if (axes.size() > 1 || (terms > 0 && (!isLinear || !axes.empty())))
        return false;
      if (terms > 0 ||
          (!axes.empty() && rule.kinds[axes[0]] == AxisKind::Reduction))
        partials.insert(op->getResult(0));
    }
    forEachFlow(loop, [&](OpOperand &from, Value to, int64_t) {
      if (isPartial(from.get()))
        partials.insert(to);
    });
    // A state's first value, its next and its last are alike.
    IterateOp(loop).walk([&](IterateOp inner) {
      for (size_t state : llvm::seq(inner.getNumStates()))
        if (isPartial(inner.getStep().getArgument(state)))
          partials.insert(inner.getResult(state));
    });
  }
  return true;
}

std::optional<LoopBatch> AxisClasses::divide(unsigned batch) const {
  LoopBatch found;
  for (Value field : firstAxes.keys())
    for (auto [axis, extent] : llvm::enumerate(getShape(field)))
      if (get(field, axis) == batch) {
        found.extent = extent;
        if (!found.axes.try_emplace(field, axis).second)
          return std::nullopt;
      }
  if (found.extent < 2 ||
      llvm::any_of(
          mixed,
          [&](unsigned axis) { return classes.findLeader(axis) == batch; }) ||
      !findPartials(batch, found.partials))
    return std::nullopt;
  return found;
}

int64_t LoopBatch::getAxis(OpOperand &operand) const {
  int64_t axis = getAxis(getArgument(operand));
  return axis != noAxis && getEntry(operand) == Entry::Input ? axis + 1 : axis;
}

LoopBatch LoopBatch::find(IterateOp loop, int64_t ranks,
                          function_ref<int64_t(Value)> divided) {
  AxisClasses classes(loop);
  llvm::SetVector<unsigned> candidates;
  for (Value argument : loop.getStep().getArguments())
    for (int64_t axis : llvm::seq<int64_t>(std::ssize(getShape(argument))))
      candidates.insert(classes.get(argument, axis));

  LoopBatch best;
  std::pair<int, double> bestScore{0, -1};
  for (unsigned candidate : candidates) {
    std::optional<LoopBatch> batch = classes.divide(candidate);
    if (!batch ||
        llvm::none_of(
            loop.getStep().getArguments().take_front(loop.getNumStates()),
            [&](Value state) { return batch->axes.contains(state); }))
      continue;
    std::pair<int, double> score;
    for (OpOperand &operand : loop->getOpOperands())
      score.first += batch->getAxis(operand) != noAxis &&
                     batch->getAxis(operand) == divided(operand.get());
    int64_t elements = 0;
    for (Value field : batch->axes.keys())
      if (field.getDefiningOp() != loop)
        elements += getFieldType(field).getNumElements() / batch->extent;
    score.second =
        static_cast<double>(elements) *
        static_cast<double>(batch->extent -
                            llvm::divideCeilSigned(batch->extent, ranks));
    if (score > bestScore)
      std::tie(best, bestScore) = std::pair(std::move(*batch), score);
  }
  return best;
}

IterateOp LoopBatch::build(OpBuilder &builder, IterateOp loop,
                           ValueRange operands, int64_t count,
                           bool isFirst) const {
  IRMapping copies;
  auto copy = cast<IterateOp>(builder.clone(*loop, copies));
  copy->setOperands(operands);
  for (auto [field, axis] : axes) {
    Indices shape(getShape(field));
    shape[axis] = count;
    copies.lookup(field).setType(getFieldType(field).clone(shape));
  }
  if (isFirst)
    return copy;

  auto countOnce = [&](OpOperand &use, Value sum) {
    if (!partials.contains(sum) || partials.contains(use.get()) ||
        isDiscrete(use.get()))
      return;
    Operation *user = copies.lookup(use.getOwner());
    OpBuilder inside(user);
    user->setOperand(
        use.getOperandNumber(),
        createConstant(inside, user->getLoc(), use.get().getType(), 0));
  };
  forEachFlow(loop,
              [&](OpOperand &from, Value to, int64_t) { countOnce(from, to); });
  loop.walk([&](Operation *op) {
    if (op->hasTrait<Pointwise>() && !isProduct(op) && !isa<DivOp>(op))
      for (OpOperand &use : op->getOpOperands())
        countOnce(use, op->getResult(0));
  });
  return copy;
}
