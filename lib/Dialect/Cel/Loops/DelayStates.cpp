//===- DelayStates.cpp - States that are a function of another field ------===//
//
// The adjoint of `(u, v) -> (f(u) - v, u)` yields `-a` for a state `a`. Passing
// on `a` itself, and negating it where it is read, saves writing a field.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/Loops/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_DELAYSTATESPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Bounds the pointwise arithmetic that moves into the next step.
static constexpr int maxDepth = 6;

/// Finds the stored field `x` for which `field = f(x)`, where `f` is pointwise,
/// uses only `fixed` fields besides, and has `f(0) = 0` exactly. Null if none.
static Value findBase(Value field, const DenseSet<Value> &fixed, int depth) {
  Operation *op = field.getDefiningOp();
  if (!op || isPatch(op))
    return fixed.contains(field) ? Value() : field;
  if (depth > maxDepth ||
      !isa<NegOp, ConjOp, AddOp, SubOp, MulOp, StrongMulOp, ProjectOp>(op))
    return {};
  Value base;
  for (Value operand : op->getOperands()) {
    std::optional<std::complex<double>> factor = matchConstant(operand);
    if (isa<MulOp>(op)
            ? factor && std::isfinite(std::abs(*factor))
            : isa<StrongMulOp, ProjectOp>(op) && fixed.contains(operand))
      continue;
    Value found = findBase(operand, fixed, depth + 1);
    if (!found || (base && base != found))
      return {};
    base = found;
  }
  return base;
}

/// Clones the ops that compute `field` from the values in `mapping`.
static Value copyFunction(OpBuilder &builder, Value field, IRMapping mapping) {
  llvm::SetVector<Operation *> needed;
  auto need = [&](Value operand) {
    if (!mapping.contains(operand) && operand.getDefiningOp())
      needed.insert(operand.getDefiningOp());
  };
  need(field);
  for (size_t i = 0; i < needed.size(); ++i)
    llvm::for_each(needed[i]->getOperands(), need);
  SmallVector<Operation *> ops = needed.takeVector();
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  return mapping.lookup(field);
}

static void replaceWithFunction(OpBuilder builder, Value carried, Value next,
                                Value base, IRMapping mapping) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(carried.getUses()));
  if (uses.empty())
    return;
  mapping.map(base, carried);
  Value field = copyFunction(builder, next, std::move(mapping));
  for (OpOperand *use : uses)
    use->set(field);
}

static void delayStates(IterateOp loop) {
  Block &step = loop.getStep();
  ValueRange captured =
      step.getArguments().take_back(loop.getCaptures().size());
  for (unsigned index = 0; index < loop.getNumStates(); ++index) {
    DenseSet<Value> fixed(captured.begin(), captured.end());
    addFixedFields(step, fixed);
    Value state = step.getArgument(index), next = loop.getYielded()[index];
    Value base = findBase(next, fixed, 0), first = loop.getStates()[index];
    auto negation = next.getDefiningOp<NegOp>();
    bool startsAtZero = matchConstant(first) == 0.0;
    if (!base || base == next || base == state ||
        base.getType() != next.getType() ||
        !(startsAtZero || (negation && negation.getInput() == base)) ||
        !llvm::all_of(state.getUsers(), [](Operation *user) {
          return user->hasTrait<Pointwise>() && !isPatch(user);
        }))
      continue;

    OpBuilder outside(loop);
    if (!startsAtZero)
      loop->setOperand(index, NegOp::create(outside, first.getLoc(), first));
    outside.setInsertionPointAfter(loop);
    IRMapping captures;
    captures.map(captured, loop.getCaptures());
    replaceWithFunction(outside, loop.getResult(index), next, base, captures);
    replaceWithFunction(OpBuilder::atBlockBegin(&step), state, next, base, {});
    step.back().setOperand(index, base);
  }
  eraseUnused(step);
}

namespace {
struct DelayStates : cel::impl::DelayStatesPassBase<DelayStates> {
  void runOnOperation() override {
    getOperation().walk([](IterateOp loop) {
      if (loop.getSteps() > 0)
        delayStates(loop);
    });
  }
};
} // namespace
