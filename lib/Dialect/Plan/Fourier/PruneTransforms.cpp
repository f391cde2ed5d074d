//===- PruneTransforms.cpp - Skip lines that are dropped or zero ----------===//
//
// Narrowing an axis and widening it again both commute with a transform along
// another axis. Narrowing only moves towards the arguments and widening only
// towards the results, so one walk over the function is enough.
//
//===----------------------------------------------------------------------===//

#include "../Stages/Storage.h"
#include "Selection.h"

#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_PRUNETRANSFORMSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// How many ops may lie between a selection and the transform that it prunes.
static constexpr int reach = 12;

static bool hasOtherAxis(const Selection &selection, int64_t axis) {
  return selection.size() > selection.count(axis);
}

/// Whether a zero in `operand` gives a zero in the result.
static bool keepsZeros(OpOperand &operand) {
  Operation *op = operand.getOwner();
  return isa<cel::MulOp, cel::StrongMulOp, cel::NegOp, cel::ConjOp, cel::RealOp,
             cel::ImagOp, cel::ConvertOp>(op) ||
         (isa<cel::ProjectOp>(op) && operand.getOperandNumber() == 1);
}

/// Whether `use` leads to a transform that `selection` leaves zero lines for.
static bool feedsTransform(OpOperand &use, const Selection &selection,
                           int steps = reach) {
  if (auto transform = Transform::match(use.getOwner()))
    return hasOtherAxis(selection, transform->getAxis());
  return steps > 0 && keepsZeros(use) &&
         llvm::any_of(use.getOwner()->getUses(), [&](OpOperand &next) {
           return feedsTransform(next, selection, steps - 1);
         });
}

namespace {
class Pruner {
public:
  explicit Pruner(func::FuncOp function)
      : function(function), b(function.getLoc(), function.getContext()),
        fields(findDependences(function)) {}

  void run() {
    for (Operation *op : llvm::to_vector(
             llvm::make_pointer_range(function.front().without_terminator()))) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      if (op->getNumResults() == 1)
        simplify(op);
    }
    for (Operation *op : dead)
      op->erase();
    if (pruned > 0)
      function->setAttr(prunedAttrName, b.getI64IntegerAttr(pruned));
  }

private:
  /// Whether `field` comes from a transform that is wanted for nothing else.
  bool followsTransform(Value field, const Selection &selection,
                        int steps = reach) const {
    Operation *op = field.getDefiningOp();
    if (!op || !field.hasOneUse() || steps == 0)
      return false;
    if (auto known = fields.find(field);
        known != fields.end() && !known->second.variable)
      return false; // It runs in `prepare`.
    if (auto transform = Transform::match(op))
      return hasOtherAxis(selection, transform->getAxis());
    return op->hasTrait<cel::Pointwise>() &&
           llvm::any_of(op->getOperands(), [&](Value operand) {
             return followsTransform(operand, selection, steps - 1);
           });
  }

  Value cloneNarrow(Operation *op, ValueRange operands,
                    const Selection &selection) {
    Operation *clone = b.clone(*op);
    Value result = clone->getResult(0);
    clone->setOperands(operands);
    if (!isa<cel::DotOp>(op))
      result.setType(getNarrowType(result, selection));
    if (Transform::match(op))
      pruned += getSize(op->getResult(0)) - getSize(result);
    return result;
  }

  /// Narrows `field`, and as much of its computation as pays.
  Value computeNarrow(Value field, const Selection &selection) {
    Operation *op = field.getDefiningOp();
    if (selection.empty())
      return field;
    if (auto [widened, source] = matcher.matchWidened(field);
        widened == selection)
      return source;
    auto broadcast = dyn_cast_if_present<cel::BroadcastOp>(op);
    if (isa_and_present<cel::ConstantOp>(op))
      return cloneNarrow(op, {}, selection);
    if (broadcast) {
      Selection varying;
      for (auto [inner, outer] : llvm::enumerate(broadcast.getAxes()))
        if (getShape(broadcast.getInput())[inner] > 1 &&
            selection.contains(outer))
          varying.emplace(inner, selection.at(outer));
      return cloneNarrow(op, narrow(b, broadcast.getInput(), varying),
                         selection);
    }
    if (auto [earlier, source] = matcher.matchNarrowed(field);
        !earlier.empty() && field.hasOneUse()) {
      Selection both = selection;
      both.merge(earlier);
      if (earlier.empty())
        return computeNarrow(source, both);
    }
    if (!followsTransform(field, selection))
      return narrow(b, field, selection);
    auto transform = Transform::match(op);
    auto [own, others] =
        splitSelection(selection, transform ? transform->getAxis() : noAxis);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(computeNarrow(operand, others));
    return narrow(b, cloneNarrow(op, operands, others), own);
  }

  /// `op(widen(x)) -> widen(op(x))`, and `dot(widen(x), y) -> dot(x,
  /// narrow(y))`.
  Value sinkWidening(OpOperand &use) {
    Operation *op = use.getOwner();
    auto [selection, source] = matcher.matchWidened(use.get());
    auto transform = Transform::match(op);
    // A lookup is never worth repeating; padding is, unless a transform gains.
    bool looksUp = llvm::any_of(
        selection, [](const auto &entry) { return entry.second.ranks; });
    bool passes = keepsZeros(use) || isa<cel::DotOp>(op);
    if (selection.empty() ||
        !((looksUp && passes) || feedsTransform(use, selection)))
      return nullptr;
    auto [own, others] =
        splitSelection(selection, transform ? transform->getAxis() : noAxis);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(operand == use.get() ? widen(b, source, own)
                                              : computeNarrow(operand, others));
    Value result = cloneNarrow(op, operands, others);
    return isa<cel::DotOp>(op) ? result : widen(b, result, others);
  }

  Value rewrite(Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (Value result = sinkWidening(use))
        return result;
    if (auto project = dyn_cast<cel::ProjectOp>(op)) {
      int64_t axis = SelectionMatcher::matchMask(project.getMask());
      if (axis == noAxis || !followsTransform(project.getInput(), {{axis, {}}}))
        return nullptr;
      Selection selection = matcher.getSelection(project.getMask());
      return widen(b, computeNarrow(project.getInput(), selection), selection);
    }
    auto [selection, source] = matcher.matchNarrowed(op->getResult(0));
    return !selection.empty() && followsTransform(source, selection)
               ? computeNarrow(source, selection)
               : nullptr;
  }

  /// Dead ops let go of their operands at once, since use counts guide pruning.
  void retire(Operation *root) {
    SmallVector<Operation *> pending{root};
    while (!pending.empty()) {
      Operation *op = pending.pop_back_val();
      if (!op || !op->use_empty() || !dead.insert(op))
        continue;
      // Index tables stay, as the matcher may hand them out again.
      for (Value operand : op->getOperands().drop_back(isa<cel::TakeOp>(op)))
        pending.push_back(operand.getDefiningOp());
      op->dropAllReferences();
    }
  }

  void simplify(Operation *op) {
    Value result = rewrite(op);
    if (!result)
      return;
    op->getResult(0).replaceAllUsesWith(result);
    retire(op);
    // A projection that a widening has passed may now reach a transform.
    if (auto project = matcher.matchWidened(result)
                           .second.getDefiningOp<cel::ProjectOp>()) {
      b.setInsertionPoint(project);
      simplify(project);
    }
  }

  func::FuncOp function;
  ImplicitLocOpBuilder b;
  DenseMap<Value, FieldInfo> fields;
  SelectionMatcher matcher;
  llvm::SetVector<Operation *> dead;
  int64_t pruned = 0;
};

struct PruneTransforms : plan::impl::PruneTransformsPassBase<PruneTransforms> {
  void runOnOperation() override {
    if (failed(checkSplit(getOperation())))
      return signalPassFailure();
    Pruner(getOperation()).run();
    llvm::for_each(getOperation().getArguments(), inlineKnownMask);
  }
};
} // namespace
