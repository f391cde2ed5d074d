//===- SimplifyLoops.cpp - Drops dead fields and sinks cheap ones ---------===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Loops/Passes.h"
#include "mlir/IR/Iterators.h"

namespace mlir::cel {
#define GEN_PASS_DEF_SIMPLIFYLOOPSPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Bounds the arithmetic that each step repeats to save reading a field.
static constexpr int maxRematerializedDepth = 4;

/// The fields of the step that some used result depends on.
static DenseSet<Value> findLive(IterateOp loop) {
  llvm::SetVector<Value> live;
  for (OpResult result : loop.getResults())
    if (unsigned index = result.getResultNumber(); !result.use_empty())
      live.insert(index < loop.getNumStates()
                      ? loop.getStep().getArgument(index)
                      : loop.getYielded()[index]);
  for (size_t i = 0; i < live.size(); ++i) {
    if (Operation *op = live[i].getDefiningOp())
      live.insert_range(op->getOperands());
    else if (unsigned index = cast<BlockArgument>(live[i]).getArgNumber();
             index < loop.getNumStates())
      live.insert(loop.getYielded()[index]);
  }
  return {live.begin(), live.end()};
}

/// Whether `field` is cheap to rematerialise in the step from smaller fields.
/// An input must allow that one row at a time.
static bool isCheapToRematerialize(Value field, Entry entry, int depth = 0) {
  Operation *op = field.getDefiningOp();
  if (!op || entry == Entry::State || depth > maxRematerializedDepth)
    return false;
  if (isa<ConstantOp, BroadcastOp>(op))
    return true;
  if (auto pad = dyn_cast<PadOp>(op))
    return entry == Entry::Capture ||
           (getShape(pad.getInput())[0] == getShape(pad)[0] &&
            pad.getStrides()[0] == 1);
  return isa<AddOp, SubOp, MulOp, StrongMulOp, NegOp, ProjectOp, ConvertOp,
             AndOp, OrOp, NotOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isCheapToRematerialize(operand, entry, depth + 1);
         });
}

static Value bringIn(LoopBuilder &loop, OpBuilder &outside, Value field,
                     Entry entry, int depth = 0);

static Value bringInRow(LoopBuilder &loop, OpBuilder &outside, BroadcastOp op,
                        int depth) {
  Term source = getTerm(outside, op);
  ArrayRef<int64_t> axes = op.getAxes();
  Entry entry = Entry::Capture;
  if (!axes.empty() && axes[0] == 0) {
    axes = axes.drop_front();
    if (getShape(source)[0] == getShape(op)[0])
      entry = Entry::Input;
    else
      source = source.reshape(getShape(source).drop_front());
  }
  return Term(loop.inside, op.getLoc(),
              bringIn(loop, outside, source, entry, depth + 1))
      .broadcast(getShape(op).drop_front(),
                 llvm::map_to_vector(axes, [](int64_t a) { return a - 1; }));
}

/// The value of `field` inside the step: rematerialised if that is cheap, and
/// otherwise a new argument.
static Value bringIn(LoopBuilder &loop, OpBuilder &outside, Value field,
                     Entry entry, int depth) {
  if (!isCheapToRematerialize(field, entry, depth))
    return loop.add(entry, field);
  Operation *op = field.getDefiningOp();
  if (auto broadcast = dyn_cast<BroadcastOp>(op);
      broadcast && entry == Entry::Input)
    return bringInRow(loop, outside, broadcast, depth);
  IRMapping mapping;
  for (Value operand : op->getOperands())
    mapping.map(operand, bringIn(loop, outside, operand, entry, depth + 1));
  Value copy = loop.inside.clone(*op, mapping)->getResult(0);
  if (entry == Entry::Input) {
    copy.setType(getFieldType(copy).clone(getShape(copy).drop_front()));
    if (auto pad = copy.getDefiningOp<PadOp>()) {
      pad.setStarts(pad.getStarts().drop_front());
      pad.setStrides(pad.getStrides().drop_front());
    }
  }
  return copy;
}

static void rebuild(IterateOp loop) {
  DenseSet<Value> live = findLive(loop);
  OpBuilder outside(loop);
  LoopBuilder simple(loop);
  IRMapping mapping;
  for (OpOperand &operand : loop->getOpOperands())
    if (live.contains(getArgument(operand)))
      mapping.map(getArgument(operand),
                  bringIn(simple, outside, operand.get(), getEntry(operand)));
  // Copies of dead ops still refer to the old step, until `finish` erases them.
  SmallVector<Value> parts(simple.copyStep(loop, mapping).getValues());
  for (auto [index, part] : llvm::enumerate(parts)) {
    if (index >= loop.getNumStates()) {
      if (!loop.getResult(index).use_empty())
        simple.addOutput(part);
    } else if (Value state =
                   mapping.lookupOrNull(loop.getStep().getArgument(index))) {
      simple.setNext(state, std::exchange(part, state));
    }
  }
  simple.finish(outside).setCheckpoints(loop.getCheckpoints());
  for (auto [index, result] : llvm::enumerate(loop.getResults()))
    if (!result.use_empty())
      result.replaceAllUsesWith(index < loop.getNumStates()
                                    ? simple.getLast(parts[index])
                                    : simple.getOutput(parts[index]));
}

static size_t countFields(Operation *op) {
  size_t count = 0;
  op->walk([&](IterateOp loop) {
    count += 1 + loop.getNumOperands() + loop.getNumResults();
  });
  return count;
}

/// Goes backwards, so that a loop is seen after those that read it.
static void simplify(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    auto loop = dyn_cast<IterateOp>(op);
    if (loop && loop.getSteps() == 0)
      loop.replaceAllUsesWith(loop.getStates());
    // The arguments of a step may be the inputs of a derivative inside it.
    else if (loop && !loop.use_empty() &&
             llvm::none_of(loop.getStep(), [](Operation &inner) {
               return isa<JvpOp, VjpOp>(inner);
             }))
      rebuild(loop);
    if (op->hasTrait<WithinLimits>() && isOpTriviallyDead(op))
      op->erase();
  });
}

namespace {
struct SimplifyLoops : cel::impl::SimplifyLoopsPassBase<SimplifyLoops> {
  void runOnOperation() override {
    // Repeats to a fixed point, as simplifying an outer loop can expose more in
    // an inner one.
    size_t before = 0;
    for (size_t now = countFields(getOperation()); now != before;
         before = std::exchange(now, countFields(getOperation())))
      simplify(getOperation());
  }
};
} // namespace
