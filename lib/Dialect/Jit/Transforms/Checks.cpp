//===- Checks.cpp - Check elimination and loop versioning -----------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Facts.h"

namespace mlir::jit {
#define GEN_PASS_DEF_GUARDCONVERSIONSPASS
#define GEN_PASS_DEF_PROVECHECKSPASS
#define GEN_PASS_DEF_VERSIONPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;

/// A counter starts within `maxCounterStart` of 0 and moves by `maxCounterStep`
/// at most. It would need 2^54 steps to overflow, so it is not checked.
static constexpr int64_t maxCounterStart = int64_t(1) << 62;
static constexpr int64_t maxCounterStep = 1 << 8;
/// Bounds the search through the values that feed a counter.
static constexpr size_t maxCounterChain = 64;

/// A shorter loop does not repay the tests before it, nor a second copy.
static constexpr double minVersionedTrips = 16;
/// An index must grow more slowly than this, so that its last value cannot wrap
/// back into range.
static constexpr int64_t versionedGrowthLimit = 64;

/// Whether `condition` holds if the float `x` is a number of small magnitude.
static bool holdsIfSmall(Value condition, Value x) {
  if (auto both = condition.getDefiningOp<arith::AndIOp>())
    return holdsIfSmall(both.getLhs(), x) && holdsIfSmall(both.getRhs(), x);
  auto compare = condition.getDefiningOp<arith::CmpFOp>();
  if (!compare || compare.getLhs() != x)
    return false;
  using enum arith::CmpFPredicate;
  arith::CmpFPredicate test = compare.getPredicate();
  FloatAttr limit;
  if (!matchPattern(compare.getRhs(), m_Constant(&limit)))
    return test == ORD && compare.getRhs() == x;
  return test == OLT ? limit.getValueAsDouble() >= smallFloatLimit
                     : (test == OGT || test == OGE) &&
                           limit.getValueAsDouble() <= -smallFloatLimit;
}

static bool isSmall(Value x, Operation *at) {
  auto bounds = getFloatBounds(x, at);
  return bounds && bounds->first > -smallFloatLimit &&
         bounds->second < smallFloatLimit;
}

static bool alwaysHolds(Value condition, Operation *at) {
  if (auto compare = condition.getDefiningOp<arith::CmpFOp>())
    return isSmall(compare.getLhs(), at) &&
           holdsIfSmall(condition, compare.getLhs());
  if (auto both = condition.getDefiningOp<arith::AndIOp>())
    return alwaysHolds(both.getLhs(), at) && alwaysHolds(both.getRhs(), at);
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare)
    return false;
  Test test = compare.getPredicate();
  Form excess = Form::of(compare.getLhs()) - Form::of(compare.getRhs());
  return (llvm::is_contained({Test::sge, Test::sgt, Test::ne}, test) &&
          proveNonnegative(excess - (test != Test::sge), at)) ||
         (llvm::is_contained({Test::sle, Test::slt, Test::ne}, test) &&
          proveNonnegative(excess * -1 - (test != Test::sle), at));
}

/// If one operand of a sum or difference is a small step, the other operand.
static Value getStepped(ExactOp op) {
  if (op.getKind() == Arithmetic::mul)
    return nullptr;
  if (getInterval(op.getRhs()).isWithin(-maxCounterStep, maxCounterStep))
    return op.getLhs();
  return getInterval(op.getLhs()).isWithin(-maxCounterStep, maxCounterStep)
             ? op.getRhs()
             : nullptr;
}

/// Whether `op` is a bounded start plus any number of small steps.
static bool isCounter(ExactOp op) {
  SetVector<Value> chain;
  chain.insert(op);
  for (size_t i = 0; i < chain.size(); ++i) {
    if (getInterval(chain[i]).isWithin(-maxCounterStart, maxCounterStart))
      continue;
    Operation *source = chain[i].getDefiningOp();
    SmallVector<Value> next;
    if (auto exact = dyn_cast_if_present<ExactOp>(source)) {
      if (Value stepped = getStepped(exact))
        next = {stepped};
    } else if (!source || source->getNumRegions() ||
               isa<arith::SelectOp, arith::MinSIOp, arith::MaxSIOp>(source)) {
      next = getSources(chain[i]);
    }
    if (next.empty() || chain.size() > maxCounterChain)
      return false;
    chain.insert_range(next);
  }
  return true;
}

/// Whether the branches around `op` keep its result far from overflow.
static bool isGuarded(ExactOp op) {
  constexpr int64_t limit = int64_t(1) << 46;
  Form result = Form::of(op);
  return op->getParentOfType<scf::IfOp>() && !result[op] &&
         proveNonnegative(Form(limit) - result, op) &&
         proveNonnegative(result + limit, op);
}

/// An unchecked value that can replace `op`, or null.
static Value simplify(ImplicitLocOpBuilder &b, IndexOp op) {
  Form value = Form::of(op.getValue()), size = Form::of(op.getSize());
  if (value.getInterval().high < 0)
    return proveNonnegative(value + size, op, /*level=*/1)
               ? (value + size).build(b)
               : nullptr;
  bool below = proveNonnegative(size - value - 1, op, /*level=*/1);
  if (!op.getNonnegative() && proveNonnegative(value, op, /*level=*/2))
    op.setNonnegative(true);
  if (below && op.getNonnegative())
    return op.getValue();
  op.setOrdered(!below && isKnownAtEntry(size - value) &&
                isReachKnownAtEntry(op));
  return nullptr;
}

static Value simplify(ImplicitLocOpBuilder &b, Operation *op, bool counts) {
  if (auto index = dyn_cast<IndexOp>(op))
    return simplify(b, index);
  if (auto check = dyn_cast<CheckOp>(op))
    return alwaysHolds(check.getCondition(), op) ? check.getValue() : Value();
  if (!isa<ExactOp, ModOp, arith::FloorDivSIOp>(op))
    return nullptr;
  Value x = op->getOperand(0), y = op->getOperand(1);
  if (auto exact = dyn_cast<ExactOp>(op))
    return counts || getUnwrappedInterval(op)->fitsIn(x.getType()) ||
                   isGuarded(exact)
               ? buildArithmetic(b, exact.getKind(), x, y).first
               : nullptr;
  if (!x.getType().isIntOrIndex() || getInterval(x).low < 0 ||
      getInterval(y).low < 0)
    return nullptr;
  if (isa<arith::FloorDivSIOp>(op))
    return arith::DivUIOp::create(b, x, y);
  return proveNonnegative(Form::of(y) - Form::of(x) - 1, op) ? x : nullptr;
}

//===----------------------------------------------------------------------===//
// Loop versioning
//===----------------------------------------------------------------------===//

/// Whether `value` can be computed for the first iteration before the loop.
static bool dependsOnlyOnIndex(Value value, Loop loop) {
  if (value == loop.getIndex() || isFixedIn(value, loop))
    return true;
  Operation *op = value.getDefiningOp();
  return op && isRepeatable(op, loop) &&
         llvm::all_of(op->getOperands(),
                      [&](Value x) { return dependsOnlyOnIndex(x, loop); });
}

/// Tests the first and last index before an innermost loop, and branches to a
/// copy without checks. Only the indices of written memrefs are treated, as
/// their checks block the dependence analysis.
static void addVersion(Loop loop) {
  if (!getChildren(loop).empty() || guessTrips(loop) < minVersionedTrips)
    return;
  DenseSet<Value> varying = getVarying(loop);
  SmallVector<std::pair<IndexOp, int64_t>> checks;
  for (auto check : loop.getBody().getOps<IndexOp>()) {
    int64_t growth =
        getGrowth(check.getValue(), loop.getIndex(), varying, /*exact=*/true)
            .value_or(0);
    if (growth && std::abs(growth) < versionedGrowthLimit &&
        !check.getNonnegative() &&
        !isKnownAtEntry(Form::of(check.getValue())) &&
        isFixedIn(check.getSize(), loop) &&
        dependsOnlyOnIndex(check.getValue(), loop) &&
        llvm::any_of(check->getUsers(), [&](Operation *user) {
          std::optional<Access> access = Access::get(user);
          return access && isWrittenIn(access->memref, loop);
        }))
      checks.emplace_back(check, growth);
  }
  if (checks.empty())
    return;

  ImplicitLocOpBuilder b(loop->getLoc(), loop);
  auto branch = [&](Value condition) {
    return scf::IfOp::create(b, loop->getResultTypes(), condition,
                             /*addThenBlock=*/true, /*addElseBlock=*/true);
  };
  auto finish = [&](Block *block, ValueRange results) {
    b.setInsertionPointToEnd(block);
    scf::YieldOp::create(b, results);
  };
  Value lower = loop.getLower().build(b), upper = loop.getUpper().build(b);
  scf::IfOp any = branch(arith::CmpIOp::create(b, Test::slt, lower, upper));
  finish(any.elseBlock(), loop.getInits());
  b.setInsertionPointToEnd(any.thenBlock());
  // Computed on i64, as these may wrap.
  auto raw = [&](Value x) -> Value {
    return arith::IndexCastOp::create(b, b.getI64Type(), x);
  };
  Value steps =
      arith::SubIOp::create(b, arith::SubIOp::create(b, raw(upper), raw(lower)),
                            makeInteger(b, b.getI64Type(), 1));
  Value inside = makeInteger(b, b.getI1Type(), -1);
  IRMapping start;
  start.map(loop.getIndex(), lower);
  for (auto [check, growth] : checks) {
    Value first = raw(recompute(b, check.getValue(), loop, start));
    Value size = raw(recompute(b, check.getSize(), loop, start));
    Value last = arith::AddIOp::create(
        b, first,
        arith::MulIOp::create(b, steps,
                              makeInteger(b, b.getI64Type(), growth)));
    for (Value x : {first, last, steps})
      inside = arith::AndIOp::create(
          b, inside, arith::CmpIOp::create(b, Test::ult, x, size));
  }
  scf::IfOp choice = branch(inside);
  finish(any.thenBlock(), choice.getResults());
  b.setInsertionPointToEnd(choice.elseBlock());
  Operation *cold = b.clone(*loop);
  cold->setAttr(coldAttrName, b.getUnitAttr());
  finish(choice.elseBlock(), cold->getResults());
  loop->replaceAllUsesWith(any);
  loop->moveBefore(choice.thenBlock(), choice.thenBlock()->end());
  finish(choice.thenBlock(), loop->getResults());

  for (auto [check, growth] : checks) {
    b.setInsertionPoint(check);
    Form moved = (Form::atom(loop.getIndex()) - Form::of(lower)) * growth;
    check.replaceAllUsesWith(
        (Form::of(start.lookup(check.getValue())) + moved).build(b));
  }
  for (auto [check, growth] : checks)
    check.erase();
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

/// Puts the checks for NaN and for range behind one test of magnitude.
static void guardConversion(arith::FPToSIOp op) {
  auto second = op.getIn().getDefiningOp<CheckOp>();
  auto first = second ? second.getValue().getDefiningOp<CheckOp>() : nullptr;
  if (!first || first->getNextNode() != second)
    return;
  Value x = first.getValue();
  if (!holdsIfSmall(first.getCondition(), x) ||
      !holdsIfSmall(second.getCondition(), x))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), first);
  Value limit = arith::ConstantOp::create(
      b, b.getFloatAttr(x.getType(), smallFloatLimit));
  auto branch = scf::IfOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::UGE,
                               math::AbsFOp::create(b, x), limit));
  branch->setAttr(coldAttrName, b.getUnitAttr());
  for (CheckOp check : {first, second}) {
    check.replaceAllUsesWith(x);
    check->moveBefore(branch.thenYield());
  }
}

namespace {
struct GuardConversions
    : LoopPass<jit::impl::GuardConversionsPassBase<GuardConversions>> {
  void run(func::FuncOp function) override { function.walk(guardConversion); }
};

struct ProveChecks : LoopPass<jit::impl::ProveChecksPassBase<ProveChecks>> {
  void run(func::FuncOp function) override {
    SmallVector<std::pair<Operation *, bool>> ops;
    function.walk([&](Operation *op) {
      auto exact = dyn_cast<ExactOp>(op);
      ops.emplace_back(op, exact && isCounter(exact));
    });
    for (auto [op, counts] : ops) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      if (Value simpler = simplify(b, op, counts)) {
        op->getResult(0).replaceAllUsesWith(simpler);
        op->erase();
      }
    }
  }
};

struct Version : LoopPass<jit::impl::VersionPassBase<Version>> {
  void run(func::FuncOp function) override {
    llvm::for_each(getLoops(function), addVersion);
  }
};
} // namespace
