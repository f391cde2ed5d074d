//===- Screen.cpp - Loops that seldom change what they carry --------------===//
//
// A search for the position of a minimum changes nothing in most iterations.
// So each strip of it is first screened: with the carried values held still, is
// the condition for a change ever true? That is a reduction. Only a strip that
// has a hit runs as it was written, so ties and NaN are treated as they were.
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_SCREENPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// Among n random strips, about log n hold a new record.
static constexpr int64_t stripTrips = 64;
static constexpr double minScreenedTrips = 16 * stripTrips;

/// The condition without which a carried value keeps its value. Null if none.
static Value findTrigger(Value old, Value next) {
  if (auto select = next.getDefiningOp<arith::SelectOp>())
    return select.getFalseValue() == old ? select.getCondition() : Value();
  if (auto branch = next.getDefiningOp<scf::IfOp>()) {
    unsigned position = cast<OpResult>(next).getResultNumber();
    return branch.elseYield().getOperand(position) == old
               ? branch.getCondition()
               : Value();
  }
  auto either = next.getDefiningOp<arith::OrIOp>();
  return either && old.getType().isInteger(1) && either.getLhs() == old
             ? either.getRhs()
             : Value();
}

static void screen(scf::ForOp loop) {
  if (!loop.getNumResults() || loop->hasAttr(coldAttrName) ||
      guessTrips(Loop(loop)) < minScreenedTrips ||
      findRecurrence(Loop(loop)).empty())
    return;
  Value trigger;
  DenseSet<Value> dependent(llvm::from_range, loop.getRegionIterArgs());
  for (auto [old, next] :
       llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    Value own = findTrigger(old, next);
    if (!own || own != (trigger = trigger ? trigger : own))
      return;
  }
  // After a hit the screen runs on stale values, which must not make it fail.
  for (Operation &op : loop.getBody()->without_terminator()) {
    bool isStale = usesAny(&op, dependent);
    if (isStale)
      dependent.insert_range(op.getResults());
    if (op.walk([&](Operation *inner) {
            return WalkResult(success(
                isa<scf::IfOp, scf::YieldOp>(inner) || isPure(inner) ||
                (!isStale && (Loop(inner) || isRepeatable(inner, loop)))));
          }).wasInterrupted())
      return;
  }
  // Otherwise hits do not become rare.
  if (!dependent.contains(trigger))
    return;

  explain(loop, "a search, screened in strips of " + Twine(stripTrips));
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Form lower = Loop(loop).getLower();
  Value count = buildQuotient(b, Loop(loop).getTrips(), stripTrips);
  Loop strips = Loop(loop).recreate(b, loop.getInitArgs());
  strips->setLoc(b.getUnknownLoc());
  b.setInsertionPoint(strips);
  strips->setOperand(0, makeIndex(b, 0));
  strips->setOperand(1, count);
  loop.setLowerBound(
      (lower + Form::of(buildAtLeastZero(b, count)) * stripTrips).build(b));
  loop.getInitArgsMutable().assign(strips->getResults());
  loop->setAttr(coldAttrName, b.getUnitAttr());

  b.setInsertionPointToStart(&strips.getBody());
  Form first = lower + Form::atom(strips.getIndex()) * stripTrips;
  Value begin = first.build(b), end = (first + stripTrips).build(b);
  ValueRange carried = strips.getCarried();
  auto any = scf::ForOp::create(b, begin, end, loop.getStep(),
                                makeInteger(b, b.getI1Type(), 0));
  auto branch = scf::IfOp::create(b, loop.getResultTypes(), any.getResult(0),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  scf::YieldOp::create(b, branch.getResults());
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b,
                       cloneRange(b, loop, begin, end, carried).getResults());
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, carried);

  b.setInsertionPointToEnd(any.getBody());
  IRMapping map;
  map.map(loop.getInductionVar(), any.getInductionVar());
  map.map(loop.getRegionIterArgs(), carried);
  for (Operation &op : loop.getBody()->without_terminator())
    b.clone(op, map);
  scf::YieldOp::create(b, Value(arith::OrIOp::create(b, any.getRegionIterArg(0),
                                                     map.lookup(trigger))));
}

namespace {
struct Screen : ReorderingPass<jit::impl::ScreenPassBase<Screen>> {
  void reorder(func::FuncOp function) override { function.walk(screen); }
};
} // namespace
