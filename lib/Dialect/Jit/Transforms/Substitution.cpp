//===- Substitution.cpp - Blocked forward and back substitution -----------===//
//
// Each iteration of a triangular solve reduces over the results of all earlier
// ones. Within a block of iterations, most of those terms come from before the
// block. They are reduced first, in a nest that is rectangular and parallel.
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_BLOCKSUBSTITUTIONPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// Fills a few vectors, and leaves few terms to scalar code.
static constexpr int64_t blockTrips = 16;
static constexpr double minTrips = 4 * blockTrips;

/// Null for the kinds that have no use here.
static TypedAttr getIdentity(Reduction::Kind kind, Type type) {
  bool isFloat = isa<FloatType>(type);
  if (kind == Reduction::Add)
    return isFloat ? TypedAttr(FloatAttr::get(type, -0.0))
                   : IntegerAttr::get(type, 0);
  if (kind != Reduction::Min && kind != Reduction::Max)
    return nullptr;
  if (isFloat)
    return FloatAttr::get(type, kind == Reduction::Min ? INFINITY : -INFINITY);
  return IntegerAttr::get(type, kind == Reduction::Min
                                    ? APInt::getSignedMaxValue(getBits(type))
                                    : APInt::getSignedMinValue(getBits(type)));
}

/// Whether `terms` is a reduction that could run ahead of the rest of `steps`.
static bool canRunEarly(scf::ForOp terms, Loop steps) {
  if (!terms.getNumResults() ||
      llvm::any_of(Access::getAll(terms),
                   [&](const Access &load) { return load.isCheckedIn(steps); }))
    return false;
  for (OpResult result : terms.getResults())
    if (result.getType().isInteger(1) ||
        !getIdentity(
            Reduction::match(Loop(terms), result.getResultNumber()).kind,
            result.getType()))
      return false;
  SetVector<Operation *> ops(llvm::from_range,
                             llvm::make_pointer_range(*terms.getBody()));
  for (size_t i = 0; i < ops.size(); ++i) {
    if (ops[i]->getNumRegions() ||
        !(isPure(ops[i]) ||
          (isa<memref::LoadOp>(ops[i]) && ops[i]->getParentOp() == terms)))
      return false;
    for (Value operand : ops[i]->getOperands())
      if (operand.getDefiningOp() && isInside(operand, steps))
        ops.insert(operand.getDefiningOp());
  }
  return true;
}

static void block(scf::ForOp terms) {
  auto loop = dyn_cast<scf::ForOp>(terms->getParentOp());
  if (!loop || loop.getNumResults() || loop->hasAttr(coldAttrName))
    return;
  Loop steps(loop), around = loop->getParentOfType<scf::ForOp>().getOperation();
  Form step = Form::atom(steps.getIndex());
  // The terms grow by one with each step, at the top or else at the bottom.
  bool growsUp = isOutside(Loop(terms).getLower(), steps);
  Form fixed = growsUp ? Loop(terms).getLower() : Loop(terms).getUpper();
  Form moving = growsUp ? Loop(terms).getUpper() : Loop(terms).getLower();
  if (!isOutside(fixed, steps) ||
      !isOutside(moving + step * (growsUp ? -1 : 1), steps) ||
      guessTrips(steps) < minTrips || !canRunEarly(terms, steps) ||
      findOrder(steps).empty() || (around && findOrder(around).empty()))
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto parts = llvm::map_to_vector(terms.getResultTypes(), [&](Type type) {
    return memref::AllocOp::create(b, MemRefType::get(blockTrips, type));
  });
  Form done =
      Form::atom(enterLoop(b, makeIndex(b, 0),
                           buildBlockCount(b, steps.getTrips(), blockTrips))
                     .getInductionVar()) *
      blockTrips;
  Operation *blocks = b.getBlock()->getParentOp();
  blocks->setLoc(b.getUnknownLoc());
  Form first = steps.getLower() + done;
  Value count = arith::MinSIOp::create(b, (steps.getTrips() - done).build(b),
                                       makeIndex(b, blockTrips));
  Value border = moving.replace(steps.getIndex(), first).build(b);
  Value other = fixed.build(b);

  scf::ForOp early = enterLoop(b, makeIndex(b, 0), count);
  early->setLoc(terms.getLoc());
  IRMapping map;
  map.map(steps.getIndex(),
          (first + Form::atom(early.getInductionVar())).build(b));
  for (Operation &op : *terms.getBody())
    for (Value operand : op.getOperands())
      if (!isInside(operand, terms))
        recompute(b, operand, steps, map);
  auto far = cast<scf::ForOp>(b.clone(*terms, map));
  far.setLowerBound(growsUp ? other : border);
  far.setUpperBound(growsUp ? border : other);
  SmallVector<Reduction> reductions;
  for (auto [i, part] : llvm::enumerate(parts)) {
    reductions.push_back(Reduction::match(Loop(terms), i));
    ImplicitLocOpBuilder before(b.getLoc(), far);
    far.getInitArgsMutable()[i].set(arith::ConstantOp::create(
        before, getIdentity(reductions[i].kind, far.getResult(i).getType())));
    memref::StoreOp::create(b, far.getResult(i), part, early.getInductionVar());
  }

  b.setInsertionPointAfter(early);
  IRMapping copies;
  Value begin = first.build(b), end = (first + Form::of(count)).build(b);
  auto late = cast<scf::ForOp>(b.clone(*loop, copies));
  late.setLowerBound(begin);
  late.setUpperBound(end);
  for (const Access &store : Access::getAll(late))
    for (const Access &load : Access::getAll(far))
      if (mayConflict(store, load, blocks, {{blocks, 0, 0}})) {
        blocks->erase();
        for (Operation *part : parts)
          part->erase();
        return;
      }

  auto near = cast<scf::ForOp>(copies.lookup(terms.getOperation()));
  near->setAttr(coldAttrName, b.getUnitAttr());
  b.setInsertionPoint(near);
  if (growsUp)
    near.setLowerBound(arith::MaxSIOp::create(b, border, other));
  else
    near.setUpperBound(arith::MinSIOp::create(b, border, other));
  Value place = (Form::atom(late.getInductionVar()) - first).build(b);
  for (auto [init, part, reduction] :
       llvm::zip(near.getInitArgsMutable(), parts, reductions))
    init.set(reduction.combine(b, init.get(),
                               memref::LoadOp::create(b, part, place)));
  explain(terms, "runs ahead for blocks of " + Twine(blockTrips) +
                     " iterations of the loop around it");
  loop.erase();
}

namespace {
struct BlockSubstitution
    : ReorderingPass<jit::impl::BlockSubstitutionPassBase<BlockSubstitution>> {
  void reorder(func::FuncOp function) override {
    function.walk([](scf::ForOp loop) {
      if (SmallVector<Loop> children = getChildren(loop); children.size() == 1)
        if (auto terms = dyn_cast<scf::ForOp>(*children[0]);
            terms && terms->getParentOp() == loop)
          block(terms);
    });
  }
};
} // namespace
