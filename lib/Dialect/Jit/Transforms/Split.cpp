//===- Split.cpp - Index-set splitting ------------------------------------===//
//
// A loop is cut into consecutive ranges, so the order of its iterations stays.
// The ranges that hold most of them are simpler than the whole.
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"
#include "cel/Dialect/Jit/Analysis/Facts.h"

namespace mlir::jit {
#define GEN_PASS_DEF_SPLITPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;

/// A shorter loop does not repay its copies.
static constexpr double minSplitTrips = 32;
/// The share of the iterations that may be left to scalar code, at each end.
static constexpr double maxBorderShare = 0.125;
/// Bounds the compile time, as each split triples a loop's code.
static constexpr int64_t maxSplitOps = 400;

//===----------------------------------------------------------------------===//
// Borders
//===----------------------------------------------------------------------===//

namespace {
/// The range of a loop in which its clamps, wraps and tests of position all go
/// one way.
class Interior {
public:
  explicit Interior(Loop loop) : loop(loop) {}
  /// Simplifies `op`, if that costs the range few iterations.
  bool simplify(Operation *op);

  /// The range is from the greatest of `lowers` to the least of `uppers`.
  SmallVector<Form> lowers, uppers;

private:
  /// Narrows the range until all of `forms` are nonnegative in it.
  bool require(ArrayRef<Form> forms);
  std::optional<bool> decide(arith::CmpIOp compare);

  Loop loop;
};
} // namespace

bool Interior::require(ArrayRef<Form> forms) {
  SmallVector<Form> from, to;
  double border = maxBorderShare * guessTrips(loop);
  for (Form form : forms) {
    // The worst case over the inner loops, which come before their parents.
    for (Loop inner : getLoops(loop))
      if (int64_t factor = form[inner.getIndex()]; factor && inner != loop)
        form =
            form.replace(inner.getIndex(),
                         factor > 0 ? inner.getLower() : inner.getUpper() - 1);
    int64_t slope = form[loop.getIndex()];
    form = form.replace(loop.getIndex(), 0);
    if (std::abs(slope) != 1 || !isOutside(form, loop) ||
        !form.getInterval().isWithin(INT64_MIN / 4, INT64_MAX / 4))
      return false;
    Form end = slope > 0 ? form * -1 : form + 1;
    Form lost = slope > 0 ? end - loop.getLower() : loop.getUpper() - end;
    if (!lost.isConstant() || double(lost.constant) > border)
      return false;
    if (lost.constant > 0)
      (slope > 0 ? from : to).push_back(end);
  }
  lowers.append(from);
  uppers.append(to);
  return true;
}

std::optional<bool> Interior::decide(arith::CmpIOp compare) {
  Form excess = Form::of(compare.getLhs()) - Form::of(compare.getRhs());
  Test test = compare.getPredicate();
  if (test == Test::eq || test == Test::ne)
    return require(excess - 1) || require(excess * -1 - 1)
               ? std::optional(test == Test::ne)
               : std::nullopt;
  if (!llvm::is_contained({Test::slt, Test::sle, Test::sgt, Test::sge}, test))
    return std::nullopt;
  Form margin =
      (test == Test::sgt || test == Test::sge ? excess : excess * -1) -
      (test == Test::sgt || test == Test::slt);
  if (require(margin))
    return true;
  return require(margin * -1 - 1) ? std::optional(false) : std::nullopt;
}

bool Interior::simplify(Operation *op) {
  if (!isa<arith::CmpIOp, arith::MinSIOp, arith::MaxSIOp, IndexOp, ModOp>(op))
    return false;
  Value x = op->getOperand(0), y = op->getOperand(1), simpler;
  Form excess = Form::of(x) - Form::of(y);
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    if (std::optional<bool> truth = decide(compare))
      simpler = makeInteger(b, b.getI1Type(), -int(*truth));
  } else if (isa<IndexOp, ModOp>(op)) {
    if (require({Form::of(x), excess * -1 - 1}))
      simpler = x;
    else if (auto index = dyn_cast<IndexOp>(op);
             index && !index.getNonnegative() && require(Form::of(x)))
      return index.setNonnegative(true), true;
  } else if (require(excess)) {
    simpler = isa<arith::MaxSIOp>(op) ? x : y;
  } else if (require(excess * -1)) {
    simpler = isa<arith::MaxSIOp>(op) ? y : x;
  }
  if (simpler) {
    op->getResult(0).replaceAllUsesWith(simpler);
    op->erase();
  }
  return bool(simpler);
}

static void markCold(scf::ForOp root) {
  for (Loop loop : getLoops(root))
    loop->setAttr(coldAttrName, UnitAttr::get(root.getContext()));
}

static void splitBorders(scf::ForOp loop) {
  if (llvm::any_of(getLoops(loop), [&](Loop inner) {
        return inner != loop && guessTrips(inner) >= minSplitTrips;
      }))
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto middle = cast<scf::ForOp>(b.clone(*loop));
  Interior interior{Loop(middle)};
  bool changed = false;
  middle.walk([&](Operation *op) { changed |= interior.simplify(op); });
  if (!changed)
    return middle.erase();

  b.setInsertionPoint(middle);
  Value lower = loop.getLowerBound(), upper = loop.getUpperBound();
  // Each list differs only by constants.
  auto getConstant = [](const Form &form) { return form.constant; };
  if (!interior.lowers.empty()) {
    lower = std::ranges::max(interior.lowers, {}, getConstant).build(b);
    scf::ForOp head = cloneRange(b, loop, loop.getLowerBound(),
                                 b.createOrFold<arith::MinSIOp>(lower, upper),
                                 loop.getInitArgs());
    markCold(head);
    middle.getInitArgsMutable().assign(head.getResults());
    middle.setLowerBound(lower);
  }
  loop->replaceAllUsesWith(middle);
  if (interior.uppers.empty()) {
    loop.erase();
  } else {
    upper = std::ranges::min(interior.uppers, {}, getConstant).build(b);
    middle.setUpperBound(upper);
    loop.setLowerBound(b.createOrFold<arith::MaxSIOp>(lower, upper));
    middle->replaceAllUsesWith(loop);
    loop.getInitArgsMutable().assign(middle.getResults());
    markCold(loop);
  }
  if (!interior.lowers.empty() || !interior.uppers.empty())
    explain(middle, "split from its borders");
}

//===----------------------------------------------------------------------===//
// Pivots
//===----------------------------------------------------------------------===//

/// The one iteration that may write an element which all of them use.
static std::optional<Form> findPivot(Loop loop) {
  SmallVector<Access, 0> accesses = Access::getAll(loop);
  for (const Access &store : accesses)
    for (const Access &load : accesses) {
      if (!store.writes || load.writes || store.memref != load.memref)
        continue;
      for (auto [moving, fixed] : llvm::zip(store.indices, load.indices)) {
        Form pivot = fixed - moving + Form::atom(loop.getIndex());
        if (moving[loop.getIndex()] == 1 && isOutside(pivot, loop) &&
            pivot.getInterval().isWithin(INT64_MIN / 4, INT64_MAX / 4) &&
            mayConflict(store, load, loop, {{loop, 1, std::nullopt}}))
          return pivot;
      }
    }
  return std::nullopt;
}

static void splitAtPivot(scf::ForOp loop) {
  std::optional<Form> pivot =
      loop.getNumResults() ? std::nullopt : findPivot(Loop(loop));
  if (!pivot)
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value lower = loop.getLowerBound(), upper = loop.getUpperBound();
  Value at = pivot->build(b), next = (*pivot + 1).build(b);
  bool reaches = proveNonnegative(Form::of(upper) - *pivot, loop);
  bool follows = proveNonnegative(*pivot + 1 - Form::of(lower), loop);
  scf::ForOp before = cloneRange(
      b, loop, lower, reaches ? at : arith::MinSIOp::create(b, at, upper), {});
  scf::ForOp after = cloneRange(
      b, loop, follows ? next : arith::MaxSIOp::create(b, next, lower), upper,
      {});
  if (!findOrder(Loop(before)).empty() || !findOrder(Loop(after)).empty()) {
    before.erase();
    return after.erase();
  }
  explain(loop, "split at the iteration that writes what all of them read");
  b.setInsertionPoint(after);
  Value inside =
      arith::AndIOp::create(b, arith::CmpIOp::create(b, Test::sle, lower, at),
                            arith::CmpIOp::create(b, Test::slt, at, upper));
  b.setInsertionPointToStart(scf::IfOp::create(b, inside).thenBlock());
  IRMapping map;
  map.map(loop.getInductionVar(), at);
  for (Operation &op : loop.getBody()->without_terminator())
    b.clone(op, map);
  loop.erase();
}

/// Makes a sliding window count from 0, so that the loop around it can run the
/// same iterations in every lane.
static void rebase(scf::ForOp loop) {
  auto parent = loop->getParentOfType<scf::ForOp>();
  Form lower = Loop(loop).getLower(), trips = Loop(loop).getTrips();
  if (!parent || isOutside(lower, parent) || !isOutside(trips, parent))
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  loop.setLowerBound(makeIndex(b, 0));
  loop.setUpperBound(trips.build(b));
  b.setInsertionPointToStart(loop.getBody());
  auto index = arith::AddIOp::create(b, loop.getInductionVar(), lower.build(b));
  loop.getInductionVar().replaceAllUsesExcept(index, index);
}

namespace {
struct Split : ReorderingPass<jit::impl::SplitPassBase<Split>> {
  void reorder(func::FuncOp function) override {
    for (auto *split : {splitBorders, splitAtPivot})
      for (Loop loop : getLoops(function))
        if (isa<scf::ForOp>(*loop) && !loop->hasAttr(coldAttrName) &&
            guessTrips(loop) >= minSplitTrips && countOps(loop) <= maxSplitOps)
          split(cast<scf::ForOp>(*loop));
    function.walk(rebase);
  }
};
} // namespace
