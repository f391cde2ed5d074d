//===- Dependence.cpp - Dependence tests and reductions -------------------===//

#include "cel/Dialect/Jit/Analysis/Dependence.h"

#include "cel/Dialect/Jit/Analysis/Facts.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::jit;

/// Every pair of accesses is tested, so their number bounds the compile time.
static constexpr size_t maxAccesses = 400;

/// The ZIV and strong SIV tests, which decide most pairs without a solver: both
/// subscripts are constants, or one multiple of a loop index plus constants.
static bool areIndependentSubscripts(const Form &first, const Form &second,
                                     ArrayRef<Distance> distances) {
  Form gap = first - second;
  if (!gap.isConstant() || first.terms.size() > 1)
    return false;
  if (first.isConstant())
    return gap.constant != 0;
  auto [atom, factor] = first.terms.front();
  return llvm::any_of(distances, [&](const Distance &distance) {
    int64_t steps = gap.constant / factor;
    return distance.loop.getIndex() == atom &&
           (steps < distance.least.value_or(steps) ||
            steps > distance.most.value_or(steps));
  });
}

bool jit::mayConflict(const Access &first, const Access &second,
                      Operation *scope, ArrayRef<Distance> distances) {
  if (first.memref != second.memref || !(first.writes || second.writes))
    return false;
  // Each iteration has its own copy of what it allocates.
  for (const Distance &distance : distances)
    if (isInside(first.memref, distance.loop) &&
        (distance.least.value_or(0) > 0 || distance.most.value_or(0) < 0))
      return false;
  for (auto [x, y] : llvm::zip(first.indices, second.indices))
    if (areIndependentSubscripts(x, y, distances))
      return false;
  Facts facts(scope);
  facts.reach(first.op, 0);
  facts.reach(second.op, 1);
  for (auto [x, y] : llvm::zip(first.indices, second.indices))
    facts.relate(x, y, /*equal=*/true);
  for (const Distance &distance : distances) {
    Form index = Form::atom(distance.loop.getIndex());
    if (distance.least)
      facts.relate(index * -1 - *distance.least, index * -1, /*equal=*/false);
    if (distance.most)
      facts.relate(index + *distance.most, index, /*equal=*/false);
  }
  return !facts.areContradictory();
}

bool jit::hasOrderedExit(Operation *root) {
  return root
      ->walk([](Operation *op) {
        auto index = dyn_cast<IndexOp>(op);
        return WalkResult(
            failure(isa<FailOp>(op) || (index && index.getOrdered())));
      })
      .wasInterrupted();
}

static std::string describe(const Access &first, const Access &second,
                            Loop loop) {
  std::string name = getName(first.memref);
  for (const Access *access : {&first, &second})
    for (const Form &index : access->indices)
      for (auto [atom, factor] : index.terms)
        if (!Loop::counting(atom) && !isFixedIn(atom, loop))
          return "iterations may share an element of " + name +
                 ", whose index is not linear or may be negative";
  if (first.writes && second.writes)
    return "several iterations write one element of " + name;
  return first.writes ? "an iteration reads an element of " + name +
                            " that an earlier one writes"
                      : "an iteration overwrites an element of " + name +
                            " that an earlier one reads";
}

/// Describes the first loop-carried dependence at a distance of up to `reach`,
/// ignoring the pairs whose order `isKept` says is preserved.
static std::string
findDependence(Loop loop, std::optional<int64_t> reach,
               function_ref<bool(const Access &, const Access &)> isKept) {
  if (hasOrderedExit(loop))
    return "it may raise an exception, which must come at the right iteration";
  SmallVector<Access, 0> accesses = Access::getAll(loop);
  llvm::erase_if(accesses, [&](const Access &access) {
    return !isWrittenIn(access.memref, loop);
  });
  if (accesses.size() > maxAccesses)
    return "it has too many accesses to analyse";
  // True dependences first, as they explain the most.
  for (auto [firstWrites, secondWrites] :
       {std::pair(true, false), {false, true}, {true, true}})
    for (const Access &first : accesses)
      for (const Access &second : accesses)
        if (first.writes == firstWrites && second.writes == secondWrites &&
            !isKept(first, second) &&
            mayConflict(first, second, loop, {{loop, 1, reach}}))
          return describe(first, second, loop);
  return "";
}

std::string jit::findOrder(Loop loop) {
  return findDependence(loop, std::nullopt,
                        [](const Access &, const Access &) { return false; });
}

std::string jit::findLaneOrder(Loop loop) {
  // All lanes finish a statement before any starts the next, and a scatter
  // writes its lanes in order. An inner loop repeats its statements.
  return findDependence(
      loop, maxLanes - 1, [&](const Access &first, const Access &second) {
        Operation *common = first.op;
        while (!common->isAncestor(second.op))
          common = common->getParentOp();
        for (Operation *op = common; op != loop; op = op->getParentOp())
          if (isa<LoopLikeOpInterface>(op))
            return false;
        // Both come from one list, in program order.
        return &first <= &second;
      });
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// Matches a minimum or a maximum written as `select(x < old, x, old)`. With
/// the branches swapped, a NaN in `x` would replace `old`, so order would
/// matter.
static Reduction::Kind matchExtreme(arith::SelectOp select, Value old) {
  auto compare = select.getCondition().getDefiningOp<arith::CmpFOp>();
  Value x = select.getTrueValue();
  if (!compare || !compare->hasOneUse() || select.getFalseValue() != old ||
      !llvm::is_contained(compare->getOperands(), x) ||
      !llvm::is_contained(compare->getOperands(), old))
    return Reduction::None;
  using enum arith::CmpFPredicate;
  bool less = llvm::is_contained({OLT, OLE}, compare.getPredicate());
  if (!less && !llvm::is_contained({OGT, OGE}, compare.getPredicate()))
    return Reduction::None;
  return less == (compare.getLhs() == x) ? Reduction::Min : Reduction::Max;
}

static Reduction::Kind matchCombiner(OpOperand &use) {
  using enum Reduction::Kind;
  bool left = use.getOperandNumber() == 0;
  return llvm::TypeSwitch<Operation *, Reduction::Kind>(use.getOwner())
      .Case<arith::AddFOp, arith::AddIOp>([](auto) { return Add; })
      .Case<arith::SubFOp, arith::SubIOp>(
          [&](auto) { return left ? Add : None; })
      .Case([&](ExactOp op) {
        return op.getKind() == Arithmetic::add ||
                       (left && op.getKind() == Arithmetic::sub)
                   ? ExactAdd
                   : None;
      })
      .Case([](arith::MulIOp) { return Mul; })
      .Case([](arith::AndIOp) { return And; })
      .Case([](arith::OrIOp) { return Or; })
      .Case([](arith::XOrIOp) { return Xor; })
      .Case<arith::MinSIOp, arith::MinimumFOp>([](auto) { return Min; })
      .Case<arith::MaxSIOp, arith::MaximumFOp>([](auto) { return Max; })
      .Case([](arith::MinUIOp) { return UnsignedMin; })
      .Case([](arith::MaxUIOp) { return UnsignedMax; })
      .Default(None);
}

Reduction Reduction::match(Loop loop, unsigned position) {
  Reduction found;
  // Every partial result, and the values that must turn out to be among them.
  SetVector<Value> partial;
  SmallVector<Value> required{loop.getYield()->getOperand(position)};
  DenseSet<Operation *> combiners;
  partial.insert(loop.getCarried()[position]);
  for (size_t i = 0; i < partial.size(); ++i) {
    Value value = partial[i];
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner(), *parent = user->getParentOp();
      unsigned number = use.getOperandNumber();
      if (user == loop.getYield()) {
        if (number != position)
          return {};
        continue;
      }
      if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(parent)) {
        partial.insert(parent->getResult(number));
        for (Region &region : parent->getRegions())
          required.push_back(
              region.front().getTerminator()->getOperand(number));
        continue;
      }
      if (Loop inner =
              user->hasTrait<OpTrait::IsTerminator>() ? parent : user) {
        int slot =
            int(number + inner->getNumResults() - user->getNumOperands());
        if (slot < 0)
          return {};
        partial.insert(inner.getCarried()[slot]);
        partial.insert(inner->getResult(slot));
        required.append(
            {inner.getInits()[slot], inner.getYield()->getOperand(slot)});
        continue;
      }

      Kind kind = matchCombiner(use);
      if (isa<arith::CmpFOp>(user) && user->hasOneUse()) {
        auto select = dyn_cast<arith::SelectOp>(*user->user_begin());
        if (!select || !matchExtreme(select, value))
          return {};
        continue;
      }
      if (auto select = dyn_cast<arith::SelectOp>(user); select && number) {
        kind = matchExtreme(select, value);
        if (!kind) {
          partial.insert(select);
          required.append({select.getTrueValue(), select.getFalseValue()});
          continue;
        }
      }
      if (auto exact = dyn_cast<ExactOp>(user))
        found.site = exact.getSite();
      // NumPy's minimum propagates NaN and Python's does not. On floats, the
      // unsigned kinds stand for NumPy's.
      if (isa<arith::MinimumFOp, arith::MaximumFOp>(user))
        kind = kind == Min ? UnsignedMin : UnsignedMax;
      if (!kind || (found.kind && found.kind != kind) ||
          !combiners.insert(user).second)
        return {};
      found.kind = kind;
      partial.insert(user->getResult(0));
    }
  }
  if (!llvm::all_of(required, [&](Value x) { return partial.contains(x); }))
    return {};
  return found;
}

Value Reduction::buildStart(ImplicitLocOpBuilder &b, Value init) const {
  Type type = init.getType();
  if (kind == Add && isa<FloatType>(type))
    return arith::ConstantOp::create(b, b.getFloatAttr(type, -0.0));
  if (kind == Add || kind == ExactAdd || kind == Xor || kind == Mul)
    return makeInteger(b, type, kind != Mul ? 0 : type.isInteger(1) ? -1 : 1);
  return init;
}

Value Reduction::combine(ImplicitLocOpBuilder &b, Value x, Value y) const {
  if (isa<FloatType>(getElementTypeOrSelf(x))) {
    if (kind == Add)
      return arith::AddFOp::create(b, x, y);
    if (kind == UnsignedMin)
      return arith::MinimumFOp::create(b, x, y);
    if (kind == UnsignedMax)
      return arith::MaximumFOp::create(b, x, y);
    using enum arith::CmpFPredicate;
    return arith::SelectOp::create(
        b, arith::CmpFOp::create(b, kind == Min ? OLT : OGT, y, x), y, x);
  }
  if (kind == ExactAdd)
    return ExactOp::create(b, b.getIndexType(), Arithmetic::add, x, y, site);
  static constexpr StringLiteral names[] = {"",      "addi",  "",     "muli",
                                            "andi",  "ori",   "xori", "minsi",
                                            "maxsi", "minui", "maxui"};
  return b
      .OpBuilder::create(b.getLoc(), b.getStringAttr("arith." + names[kind]),
                         {x, y}, x.getType())
      ->getResult(0);
}

/// Whether `store` puts back what `load` read, with something added.
static bool isIncrement(const Access &load, const Access &store) {
  if (load.writes || !store.writes || !load.isSameElement(store) ||
      load.op->getBlock() != store.op->getBlock() || !load.op->hasOneUse())
    return false;
  OpOperand &use = *load.op->use_begin();
  auto sum = dyn_cast<OpResult>(store.op->getOperand(0));
  if (!sum || sum.getOwner() != use.getOwner() || !sum.hasOneUse())
    return false;
  Loop inner = sum.getOwner();
  return inner ? inner.getInits()[sum.getResultNumber()] == use.get() &&
                     Reduction::match(inner, sum.getResultNumber()).kind ==
                         Reduction::Add
               : matchCombiner(use) == Reduction::Add;
}

SetVector<Value> jit::findSharedSums(Loop loop) {
  llvm::MapVector<Value, SmallVector<Access, 0>> arrays;
  for (const Access &access : Access::getAll(loop))
    arrays[access.memref].push_back(access);
  SetVector<Value> sums;
  for (auto &[memref, accesses] : arrays) {
    if (findDependence(loop, std::nullopt,
                       [&](const Access &first, const Access &) {
                         return first.memref != memref;
                       })
            .empty())
      continue;
    for (size_t i = 0; i < accesses.size(); i += 2)
      if (i + 1 == accesses.size() || hasOrderedExit(loop) ||
          !isIncrement(accesses[i], accesses[i + 1]))
        return {};
    sums.insert(memref);
  }
  return sums;
}

std::string jit::findRecurrence(Loop loop) {
  for (unsigned position : llvm::seq(loop->getNumResults()))
    if (!Reduction::match(loop, position).kind)
      return getName(loop.getYield()->getOperand(position)) +
             " passes from one iteration to the next, and is not a sum, a "
             "minimum or a maximum";
  return "";
}
