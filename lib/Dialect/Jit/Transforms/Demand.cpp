//===- Demand.cpp - Demanded bits of integers, and dead flags -------------===//

#include "Detail.h"

namespace mlir::jit {
#define GEN_PASS_DEF_WRAPPASS
#define GEN_PASS_DEF_SETTLEFLAGSPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// A constant with more bits marks a hash or a random number generator, whose
/// sums are expected to overflow.
static constexpr unsigned maxOrdinaryConstantBits = 48;
/// Bounds the recursion through nested selects.
static constexpr int maxSelectDepth = 3;

SmallVector<Value> jit::getSources(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  if (!op->getNumRegions())
    return op->getOperands();
  unsigned k = argument ? argument.getArgNumber()
                        : cast<OpResult>(value).getResultNumber();
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return {branch.thenYield().getOperand(k), branch.elseYield().getOperand(k)};
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (argument && argument.getOwner() == loop.getBeforeBody())
      return {loop.getInits()[k], loop.getYieldOp().getOperand(k)};
    return {loop.getConditionOp().getArgs()[k]};
  }
  Loop loop = op;
  if (!loop || value == loop.getIndex())
    return {};
  k -= bool(argument);
  return {loop.getInits()[k], loop.getYield()->getOperand(k)};
}

/// The values that the function's results, side effects and control flow use.
static SetVector<Value> getRoots(func::FuncOp function) {
  SetVector<Value> roots;
  function.walk([&](Operation *op) {
    if (isa<scf::IfOp, scf::ConditionOp>(op))
      roots.insert(op->getOperand(0));
    else if (Loop(op))
      roots.insert_range(op->getOperands().drop_back(op->getNumResults()));
    else if (isa<func::ReturnOp>(op) ||
             !(op->getNumRegions() || isMemoryEffectFree(op) ||
               isa<ExactOp, FitsOp>(op)))
      roots.insert_range(op->getOperands());
  });
  return roots;
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

/// The sources whose low 64 bits decide those of `value`.
static SmallVector<Value> getCongruent(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() ||
      isa<ExactOp, LowOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return getSources(value);
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return {select.getTrueValue(), select.getFalseValue()};
  if (auto fits = dyn_cast<FitsOp>(op))
    return {fits.getValue()};
  return {};
}

/// The values whose bits are all demanded, and those of which only the low 64
/// are.
static std::pair<SetVector<Value>, SetVector<Value>>
findDemand(func::FuncOp function) {
  SetVector<Value> whole = getRoots(function), masked;
  for (size_t i = 0, k = 0; i < whole.size() || k < masked.size();) {
    bool isWhole = i < whole.size();
    Value value = isWhole ? whole[i++] : masked[k++];
    SmallVector<Value> congruent = getCongruent(value);
    bool passesAll = isWhole && !value.getDefiningOp<LowOp>();
    if (!passesAll)
      masked.insert_range(congruent);
    if (passesAll || !value.getDefiningOp<FitsOp>())
      for (Value source : getSources(value))
        if (passesAll || !llvm::is_contained(congruent, source))
          whole.insert(source);
  }
  masked.set_subtract(whole);
  return {whole, masked};
}

/// Whether `op` is likely to exceed 64 bits. A plain sum is not, and keeps its
/// overflow check so that it can still be matched as a reduction.
static bool mayBeLong(ExactOp op) {
  SetVector<Value> terms;
  terms.insert(op);
  for (size_t i = 0; i < terms.size(); ++i) {
    auto exact = terms[i].getDefiningOp<ExactOp>();
    if (terms[i].getDefiningOp<FitsOp>() ||
        (exact && exact.getKind() == Arithmetic::mul &&
         !getUnwrappedInterval(exact)->fitsIn(exact.getType())))
      return true;
    if (auto known = getConstantIntValue(terms[i]);
        known && !llvm::isInt<maxOrdinaryConstantBits>(*known))
      return true;
    if (!terms[i].getDefiningOp<LowOp>())
      terms.insert_range(getCongruent(terms[i]));
  }
  return false;
}

static void wrap(func::FuncOp function) {
  SetVector<Value> whole, masked;
  std::tie(whole, masked) = findDemand(function);
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    auto exact = dyn_cast<ExactOp>(op);
    if (isa<LowOp, FitsOp>(op) ||
        (exact && masked.contains(exact) && mayBeLong(exact)))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value result = op->getOperands().back();
    if (auto exact = dyn_cast<ExactOp>(op)) {
      // On i64, as the analyses trust an index never to wrap.
      Value x = arith::IndexCastOp::create(b, b.getI64Type(), exact.getLhs());
      Value y = arith::IndexCastOp::create(b, b.getI64Type(), exact.getRhs());
      Value wrapped = exact.getKind() == Arithmetic::mul
                          ? Value(arith::MulIOp::create(b, x, y))
                          : buildArithmetic(b, exact.getKind(), x, y).first;
      result = arith::IndexCastOp::create(b, b.getIndexType(), wrapped);
    } else if (auto fits = dyn_cast<FitsOp>(op); fits && whole.contains(fits)) {
      result = CheckOp::create(b, fits.getCondition(), result, fits.getSite());
    }
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }
}

//===----------------------------------------------------------------------===//
// Flags
//===----------------------------------------------------------------------===//

/// Rewrites `select(c, true, flag)` as `flag | c`, which may be a reduction.
static void raiseByOr(arith::SelectOp op) {
  bool ifTrue = matchPattern(op.getTrueValue(), m_One());
  Value old = ifTrue ? op.getFalseValue() : op.getTrueValue();
  Operation *source = old.getDefiningOp();
  if (!op.getType().isInteger(1) ||
      !(ifTrue || matchPattern(op.getFalseValue(), m_One())) ||
      (source && !Loop(source) && !isa<arith::OrIOp>(source)))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value raised =
      ifTrue ? op.getCondition()
             : buildTest(b, arith::CmpIPredicate::eq, op.getCondition(), 0);
  op.replaceAllUsesWith(Value(arith::OrIOp::create(b, old, raised)));
  op.erase();
}

/// For a `value` that is about to be truncated, rewrites `select(c, ext(x), y)`
/// as `select(c, x, trunc(y))`. That arises where an f32 meets a Python float.
/// Null if `value` has another form.
static Value narrowChoice(ImplicitLocOpBuilder &b, Value value, int depth = 0) {
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    return widened.getIn();
  auto choice = value.getDefiningOp<arith::SelectOp>();
  if (!choice || depth > maxSelectDepth)
    return nullptr;
  Value yes = narrowChoice(b, choice.getTrueValue(), depth + 1);
  Value no = narrowChoice(b, choice.getFalseValue(), depth + 1);
  if (!yes && !no)
    return nullptr;
  Type type = (yes ? yes : no).getType();
  return arith::SelectOp::create(
      b, choice.getCondition(),
      yes ? yes : arith::TruncFOp::create(b, type, choice.getTrueValue()),
      no ? no : arith::TruncFOp::create(b, type, choice.getFalseValue()));
}

/// A float that became an integer comes back as its whole part, as in
/// `x - int(x)`. Adding zero makes -0.0 positive.
static void skipInteger(arith::SIToFPOp op) {
  Value integer = op.getIn();
  while (auto cast = integer.getDefiningOp<arith::IndexCastOp>())
    if (integer = cast.getIn();
        getBits(integer.getType()) != 64 || getBits(cast.getType()) != 64)
      return;
  auto source = integer.getDefiningOp<arith::FPToSIOp>();
  if (!source || source.getIn().getType() != op.getType())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op.replaceAllUsesWith(Value(arith::AddFOp::create(
      b, math::TruncOp::create(b, source.getIn()),
      arith::ConstantOp::create(b, b.getZeroAttr(op.getType())))));
}

/// Computes outside the loop each flag that every iteration sets to the same
/// value, as it depends only on whether the loop runs at all.
static void hoistFlags(Loop loop) {
  for (OpResult result : loop->getResults()) {
    if (!result.getType().isInteger(1) || result.use_empty())
      continue;
    unsigned k = result.getResultNumber();
    Value init = loop.getInits()[k], last = loop.getYield()->getOperand(k);
    ImplicitLocOpBuilder b(loop->getLoc(), loop);
    if (auto either = last.getDefiningOp<arith::OrIOp>())
      for (unsigned side : {0, 1})
        if (Value other = either->getOperand(1 - side);
            either->getOperand(side) == loop.getCarried()[k] &&
            !isInside(other, loop))
          last = b.createOrFold<arith::OrIOp>(init, other);
    if (isInside(last, loop))
      continue;
    Value runs = b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt,
                                               loop.getLower().build(b),
                                               loop.getUpper().build(b));
    result.replaceAllUsesWith(
        matchPattern(last, m_One())
            ? b.createOrFold<arith::OrIOp>(runs, init)
            : b.createOrFold<arith::SelectOp>(runs, last, init));
  }
}

/// Replaces dead loop-carried flags with false. They use each other in cycles,
/// which the canonicalizer does not remove.
static void dropFlags(func::FuncOp function) {
  SetVector<Value> used = getRoots(function);
  function.walk([&](ExactOp op) { used.insert(op); });
  for (size_t i = 0; i < used.size(); ++i)
    used.insert_range(getSources(used[i]));
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  Value unset = makeInteger(b, b.getI1Type(), 0);
  function.walk([&](LoopLikeOpInterface loop) {
    SmallVector<Value> carried(loop->getResults());
    for (Region &region : loop->getRegions())
      llvm::append_range(carried, region.getArguments());
    for (Value value : carried)
      if (value.getType().isInteger(1) && !used.contains(value))
        value.replaceAllUsesWith(unset);
  });
}

namespace {
struct Wrap : LoopPass<jit::impl::WrapPassBase<Wrap>> {
  void run(func::FuncOp function) override { wrap(function); }
};

struct SettleFlags : LoopPass<jit::impl::SettleFlagsPassBase<SettleFlags>> {
  void run(func::FuncOp function) override {
    function.walk(raiseByOr);
    function.walk(skipInteger);
    function.walk([](arith::TruncFOp op) {
      ImplicitLocOpBuilder b(op.getLoc(), op);
      if (Value narrow = narrowChoice(b, op.getIn());
          narrow && narrow.getType() == op.getType())
        op.replaceAllUsesWith(narrow);
    });
    llvm::for_each(getLoops(function), hoistFlags);
    dropFlags(function);
  }
};
} // namespace
