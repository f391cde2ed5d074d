//===- RetimeLoops.cpp - Other fields as a loop's states ------------------===//
//
// If a step is tail(head(s)), then n steps are the head, n - 1 steps of
// head(tail(u)), and the tail.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Loops/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::cel {
#define GEN_PASS_DEF_RETIMELOOPSPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// One step moves out of the loop, and is compiled again.
static constexpr int64_t minSteps = 8;

namespace {
class Retimer {
public:
  Retimer(IterateOp loop, const DenseSet<Value> &fixed);

  bool pays() const;
  void run();

private:
  /// Each clones its part of the step, given the step's arguments in `mapping`.
  SmallVector<Value> buildHead(OpBuilder &builder, IRMapping mapping,
                               ValueRange states) const;
  SmallVector<Value> buildTail(OpBuilder &builder, IRMapping mapping,
                               ValueRange carried) const;

  mutable IterateOp loop;
  /// What the step computes from its states and from fixed captures alone.
  DenseSet<Value> head;
  /// The part of that which needs no state.
  DenseSet<Value> constant;
  /// What the rest of the step needs of the other part.
  llvm::SetVector<Value> cut;
};
} // namespace

Retimer::Retimer(IterateOp loop, const DenseSet<Value> &fixed) : loop(loop) {
  Block &step = loop.getStep();
  for (OpOperand &capture : loop.getCapturesMutable())
    if (fixed.contains(capture.get()))
      constant.insert(getArgument(capture));
  head = constant;
  head.insert_range(step.getArguments().take_front(loop.getNumStates()));
  addFixedFields(step, constant);
  addFixedFields(step, head);
  for (Operation &op : step)
    if (op.getNumResults() == 0 || !head.contains(op.getResult(0)))
      for (Value operand : op.getOperands())
        if (head.contains(operand) && !constant.contains(operand))
          cut.insert(operand);
}

bool Retimer::pays() const {
  auto countBytes = [](auto &&fields) {
    return llvm::sum_of(llvm::map_range(fields, getFieldBytes));
  };
  return std::cmp_greater_equal(loop.getSteps(), minSteps) &&
         loop.getNumResults() == loop.getNumStates() &&
         countBytes(cut) <= countBytes(loop.getStates()) &&
         llvm::none_of(cut, isDiscrete) &&
         llvm::none_of(loop.getYielded(),
                       [&](Value next) { return head.contains(next); }) &&
         llvm::none_of(loop.getStep(),
                       llvm::IsaPred<JvpOp, VjpOp, WatchOp, IterateOp>) &&
         llvm::any_of(loop.getStep(), [&](Operation &op) {
           return isa<FtOp, IftOp>(op) && head.contains(op.getResult(0)) &&
                  !constant.contains(op.getResult(0));
         });
}

SmallVector<Value> Retimer::buildHead(OpBuilder &builder, IRMapping mapping,
                                      ValueRange states) const {
  mapping.map(loop.getStep().getArguments().take_front(states.size()), states);
  for (Operation &op : loop.getStep().without_terminator())
    if (head.contains(op.getResult(0)))
      builder.clone(op, mapping);
  return llvm::map_to_vector(
      cut, [&](Value field) { return mapping.lookup(field); });
}

SmallVector<Value> Retimer::buildTail(OpBuilder &builder, IRMapping mapping,
                                      ValueRange carried) const {
  mapping.map(cut, carried);
  for (Operation &op : loop.getStep().without_terminator())
    if (!head.contains(op.getResult(0)) || constant.contains(op.getResult(0)))
      builder.clone(op, mapping);
  return llvm::map_to_vector(loop.getYielded(),
                             [&](Value next) { return mapping.lookup(next); });
}

void Retimer::run() {
  OpBuilder builder(loop);
  auto steps = static_cast<int64_t>(loop.getSteps());
  loop.setSteps(steps - 1);
  LoopBuilder retimed(loop);
  IRMapping outside, inside;
  for (OpOperand &capture : loop.getCapturesMutable()) {
    outside.map(getArgument(capture), capture.get());
    inside.map(getArgument(capture),
               retimed.add(Entry::Capture, capture.get()));
  }
  for (OpOperand &input : loop.getInputsMutable()) {
    Term rows(builder, loop.getLoc(), input.get());
    auto take = [&](int64_t first, int64_t count) {
      Indices shape(getShape(rows)), starts(shape.size(), 0);
      std::tie(starts[0], shape[0]) = std::pair(first, count);
      return rows.slice(shape, starts);
    };
    inside.map(getArgument(input),
               retimed.add(Entry::Input, take(loop.getReverse(), steps - 1)));
    outside.map(getArgument(input),
                Value(take(loop.getReverse() ? 0 : steps - 1, 1)
                          .reshape(getShape(rows).drop_front())));
  }
  auto states = llvm::map_to_vector(
      buildHead(builder, outside, loop.getStates()),
      [&](Value first) { return retimed.add(Entry::State, first); });
  for (auto [state, next] :
       llvm::zip(states, buildHead(retimed.inside, inside,
                                   buildTail(retimed.inside, inside, states))))
    retimed.setNext(state, next);
  loop.replaceAllUsesWith(
      buildTail(builder, outside, retimed.finish(builder).getResults()));
  loop.erase();
}

namespace {
struct RetimeLoops : cel::impl::RetimeLoopsPassBase<RetimeLoops> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal() || !function->hasAttr(objectiveAttrName))
        continue;
      DenseSet<Value> fixed;
      for (BlockArgument argument : function.getArguments())
        if (function.getArgAttr(argument.getArgNumber(), parameterAttrName))
          fixed.insert(argument);
      addFixedFields(function.front(), fixed);
      for (IterateOp loop : llvm::to_vector(function.getOps<IterateOp>()))
        if (Retimer retimer(loop, fixed); retimer.pays())
          retimer.run();
    }
  }
};
} // namespace
