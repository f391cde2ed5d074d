//===- Facts.cpp - Linear constraints that hold at an op ------------------===//

#include "cel/Dialect/Jit/Analysis/Facts.h"

#include "cel/Runtime/Loops.h"
#include "mlir/Analysis/Presburger/IntegerRelation.h"
#include "mlir/Analysis/Presburger/Simplex.h"

using namespace mlir;
using namespace mlir::jit;
using presburger::IntegerPolyhedron;
using Test = arith::CmpIPredicate;

// Limits on compile time. Past any of them a proof may fail, but none is wrong.

/// With more unknowns, a new one gets its interval but not its definition.
static constexpr size_t maxDefinedAtoms = 40;
/// The nesting of boolean ops that a branch condition is followed through.
static constexpr int maxConditionDepth = 8;
/// The nesting of pure ops that may be recomputed at the function's entry.
static constexpr int maxSymbolDepth = 10;
/// The exact test for integer points is exponential in the unknowns.
static constexpr unsigned maxExactUnknowns = 10;
/// Each `!=`, and each split of a minimum or a maximum, doubles the cases.
static constexpr size_t maxDisequalities = 4;
static constexpr int maxSplits = 3;
/// Each step of Fourier-Motzkin elimination can square the number of rows.
static constexpr ptrdiff_t maxEliminatedAtoms = 8;

// Limits that keep the coefficients of forms within 64 bits.
static constexpr int64_t maxCoefficient = int64_t(1) << 48;
static constexpr int64_t splitFactorLimit = 8;

/// Stands for every argument in a test of what holds for large ones.
static constexpr double largeArgument = 0x1p20;

void Facts::addTo(Row &row, const Form &form, int visit) {
  row.constant += form.constant;
  for (auto [atom, factor] : form.terms)
    row.terms.emplace_back(getColumn(atom, visit), factor);
}

void Facts::add(const Form &form, int visit) {
  Row row;
  addTo(row, form, visit);
  nonnegative.push_back(row);
}

void Facts::relate(const Form &first, const Form &second, bool equal) {
  Row row;
  addTo(row, first, 0);
  addTo(row, second * -1, 1);
  (equal ? zero : nonnegative).push_back(row);
}

unsigned Facts::getColumn(Value atom, int visit) {
  if (visit && isFixedIn(atom, scope))
    visit = 0;
  auto [it, added] = columns.try_emplace({atom, visit}, atoms.size());
  unsigned column = it->second;
  if (added) {
    atoms.push_back(atom);
    describe(atom, visit);
  }
  return column;
}

void Facts::describe(Value atom, int visit) {
  Form self = Form::atom(atom);
  if (Loop loop = Loop::counting(atom)) {
    add(self - loop.getLower(), visit);
    return add(loop.getUpper() - self - 1, visit);
  }
  // Wide bounds say little, and would slow the arithmetic down.
  Interval interval = getInterval(atom);
  constexpr int64_t limit = INT32_MAX;
  if (interval.low > -limit && interval.low < limit)
    add(self - int64_t(interval.low), visit);
  if (interval.high > -limit && interval.high < limit - 1)
    add(Form(int64_t(interval.high)) - self, visit);
  if (atoms.size() > maxDefinedAtoms)
    return;

  Operation *op = atom.getDefiningOp();
  if (!op) {
    auto argument = cast<BlockArgument>(atom);
    auto loop = dyn_cast<scf::WhileOp>(argument.getOwner()->getParentOp());
    if (loop && argument.getOwner() == loop.getAfterBody())
      for (int64_t sign : {1, -1})
        add((self -
             Form::of(
                 loop.getConditionOp().getArgs()[argument.getArgNumber()])) *
                sign,
            visit);
  } else if (isa<arith::MinSIOp, arith::MaxSIOp>(op)) {
    for (Value operand : op->getOperands())
      add((self - Form::of(operand)) * (isa<arith::MaxSIOp>(op) ? 1 : -1),
          visit);
  } else if (isa<IndexOp>(op) ||
             (isa<ModOp>(op) && getInterval(op->getOperand(1)).low >= 0)) {
    add(Form::of(op->getOperand(1)) - self - 1, visit);
  } else if (isa<arith::FloorDivSIOp, arith::DivUIOp, arith::ShRSIOp>(op)) {
    int64_t by = getConstantIntValue(op->getOperand(1)).value_or(-1);
    if (isa<arith::ShRSIOp>(op))
      by = by >= 0 && by < 31 ? int64_t(1) << by : 0;
    if (by <= 0 || by > limit ||
        (isa<arith::DivUIOp>(op) && getInterval(op->getOperand(0)).low < 0))
      return;
    Form remainder = Form::of(op->getOperand(0)) - self * by;
    add(remainder, visit);
    add(Form(by - 1) - remainder, visit);
  }
}

void Facts::addCondition(Value condition, bool truth, int visit, int depth) {
  Operation *op = condition.getDefiningOp();
  if (!op || depth > maxConditionDepth)
    return;
  auto also = [&](Value part, bool holds) {
    addCondition(part, holds, visit, depth + 1);
  };
  // If one arm of a select is the opposite constant, the other arm was taken.
  auto choose = [&](Value yes, Value no) {
    for (bool taken : {true, false})
      if (auto other = getConstantIntValue(taken ? no : yes);
          other && (*other != 0) != truth) {
        also(op->getOperand(0), taken);
        also(taken ? yes : no, truth);
      }
  };
  if (truth ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)) {
    for (Value part : op->getOperands())
      also(part, truth);
  } else if (isa<arith::XOrIOp>(op)) {
    if (auto flip = getConstantIntValue(op->getOperand(1)))
      also(op->getOperand(0), truth != (*flip != 0));
  } else if (isa<arith::SelectOp>(op)) {
    choose(op->getOperand(1), op->getOperand(2));
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned position = cast<OpResult>(condition).getResultNumber();
    choose(branch.thenYield().getOperand(position),
           branch.elseYield().getOperand(position));
  } else if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    Test test = compare.getPredicate();
    Form excess = Form::of(compare.getLhs()) - Form::of(compare.getRhs());
    test = truth ? test : arith::invertPredicate(test);
    if (test == Test::ne) {
      Row row;
      addTo(row, excess, visit);
      nonzero.push_back(row);
    }
    if (test == Test::eq || test == Test::sge || test == Test::sgt)
      add(excess - (test == Test::sgt), visit);
    if (test == Test::eq || test == Test::sle || test == Test::slt)
      add(excess * -1 - (test == Test::slt), visit);
  }
}

void Facts::reach(Operation *op, int visit) {
  for (; Operation *parent = op->getParentOp(); op = parent) {
    bool first = op->getParentRegion()->getRegionNumber() == 0;
    if (Loop loop = parent)
      getColumn(loop.getIndex(), visit);
    else if (auto branch = dyn_cast<scf::IfOp>(parent))
      addCondition(branch.getCondition(), first, visit);
    else if (auto loop = dyn_cast<scf::WhileOp>(parent); loop && !first)
      addCondition(loop.getConditionOp().getCondition(), true, visit);
    if (parent == scope && visit)
      return;
  }
}

template <typename Row>
static SmallVector<int64_t> getDense(const Row &row, size_t columns) {
  SmallVector<int64_t> dense(columns + 1);
  for (auto [column, factor] : row.terms)
    dense[column] += factor;
  dense.back() = row.constant;
  return dense;
}

static bool isEmpty(const IntegerPolyhedron &set,
                    ArrayRef<SmallVector<int64_t>> nonzero) {
  if (set.isEmptyByGCDTest() || presburger::Simplex(set).isEmpty())
    return true;
  if (!nonzero.empty())
    return llvm::all_of(ArrayRef<int64_t>({1, -1}), [&](int64_t sign) {
      auto row = llvm::map_to_vector(nonzero.front(),
                                     [&](int64_t x) { return x * sign; });
      --row.back();
      IntegerPolyhedron side = set;
      side.addInequality(row);
      return isEmpty(side, nonzero.drop_front());
    });
  // A rational solution exists. The costly search for an integer one is tried
  // only if some equality has a coefficient above 1.
  bool strided = false;
  for (unsigned i : llvm::seq(set.getNumEqualities()))
    for (const DynamicAPInt &factor : set.getEquality(i).drop_back())
      strided |= abs(factor) > 1;
  return strided && set.getNumVars() <= maxExactUnknowns &&
         set.isIntegerEmpty();
}

bool Facts::areContradictory() const {
  IntegerPolyhedron set(presburger::PresburgerSpace::getSetSpace(atoms.size()));
  for (const Row &row : nonnegative) {
    // Rounds the constant, as every unknown is an integer.
    SmallVector<int64_t> dense = getDense(row, atoms.size());
    int64_t common = 0;
    for (int64_t factor : ArrayRef(dense).drop_back())
      common = std::gcd(common, factor);
    if (common > 1)
      dense.back() -= llvm::mod(dense.back(), common);
    set.addInequality(dense);
  }
  for (const Row &row : zero)
    set.addEquality(getDense(row, atoms.size()));
  SmallVector<SmallVector<int64_t>> cases;
  for (const Row &row : ArrayRef(nonzero).take_front(maxDisequalities))
    cases.push_back(getDense(row, atoms.size()));
  return isEmpty(set, cases);
}

SmallVector<Form> Facts::project(function_ref<bool(Value)> keep) const {
  if (llvm::count_if(atoms, [&](Value atom) { return !keep(atom); }) >
      maxEliminatedAtoms)
    return {};
  IntegerPolyhedron set(presburger::PresburgerSpace::getSetSpace(atoms.size()));
  for (const Row &row : nonnegative)
    set.addInequality(getDense(row, atoms.size()));
  SmallVector<Value> kept(atoms);
  for (unsigned column : llvm::reverse(llvm::seq<unsigned>(atoms.size())))
    if (!keep(atoms[column])) {
      set.projectOut(column);
      kept.erase(kept.begin() + column);
    }
  SmallVector<Form> forms;
  for (unsigned i : llvm::seq(set.getNumInequalities())) {
    ArrayRef<DynamicAPInt> row = set.getInequality(i);
    if (llvm::any_of(row, [](auto &x) { return abs(x) > maxCoefficient; }))
      continue;
    Form form(int64_t(row.back()));
    for (auto [atom, factor] : llvm::zip(kept, row))
      form = form + Form::atom(atom) * int64_t(factor);
    forms.push_back(form);
  }
  return forms;
}

/// Splits `form` at a minimum or a maximum, into two forms that are both
/// nonnegative exactly when it is.
static SmallVector<Form, 2> getCases(const Form &form) {
  for (auto [atom, factor] : form.terms)
    if (Operation *choice = atom.getDefiningOp();
        std::abs(factor) < splitFactorLimit &&
        (factor > 0 ? isa_and_present<arith::MinSIOp>(choice)
                    : isa_and_present<arith::MaxSIOp>(choice)))
      return {form.replace(atom, Form::of(choice->getOperand(0))),
              form.replace(atom, Form::of(choice->getOperand(1)))};
  return {};
}

static bool assume(const Form &form, Operation *op, int level);

static bool establish(const Form &form, Operation *op, int level, int splits) {
  if (form.getInterval().low >= 0)
    return true;
  Facts facts;
  facts.reach(op);
  facts.add(form * -1 - 1);
  if (facts.areContradictory())
    return true;
  SmallVector<Form, 2> cases = getCases(form);
  if (cases.empty())
    return level && assume(form, op, level);
  return splits && llvm::all_of(cases, [&](const Form &part) {
           return establish(part, op, level, splits - 1);
         });
}

bool jit::proveNonnegative(const Form &form, Operation *op, int level) {
  return establish(form, op, level, maxSplits);
}

/// Whether `value` can be computed at the entry of its function.
static bool isSymbol(Value value, int depth = 0) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return isa<func::FuncOp>(value.getParentBlock()->getParentOp());
  return depth < maxSymbolDepth && op->getNumRegions() == 0 && isPure(op) &&
         llvm::all_of(
             op->getOperands(),
             [&](Value x) { return isSymbol(x, depth + 1); });
}

bool jit::isKnownAtEntry(const Form &form) {
  return llvm::all_of(form.terms, [](auto term) {
    if (Loop loop = Loop::counting(term.first))
      return isKnownAtEntry(loop.getLower()) && isKnownAtEntry(loop.getUpper());
    Operation *op = term.first.getDefiningOp();
    return isSymbol(term.first) ||
           (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op) &&
            isKnownAtEntry(Form::of(op->getOperand(0))) &&
            isKnownAtEntry(Form::of(op->getOperand(1))));
  });
}

bool jit::isReachKnownAtEntry(Operation *op) {
  while (!isa<func::FuncOp>(op = op->getParentOp()))
    if (Loop loop = op;
        loop ? !isKnownAtEntry(Form::atom(loop.getIndex()))
             : !isa<scf::IfOp>(op) || !isSymbol(op->getOperand(0)))
      return false;
  return true;
}

/// Tries to make `form >= 0` hold at `op` by a check at the function's entry.
static bool assume(const Form &form, Operation *op, int level) {
  auto allowed = op->getParentOfType<ModuleOp>()->getAttrOfType<IntegerAttr>(
      assumeAttrName);
  if (!allowed || allowed.getInt() < level || !isKnownAtEntry(form) ||
      (level == 1 && !isReachKnownAtEntry(op)))
    return false;
  Facts facts;
  facts.reach(op);
  facts.add(form * -1 - 1);
  SmallVector<Form> violation =
      facts.project([](Value atom) { return isSymbol(atom); });
  llvm::erase_if(violation, [](const Form &part) {
    Interval interval = part.getInterval();
    return interval.low >= 0 || !interval.isWithin(INT64_MIN, INT64_MAX);
  });
  // An index that is negative even for large arguments counts from the end on
  // purpose, so the check would always fail.
  auto holdsWhenLarge = [](const Form &part) {
    double sum = part.constant;
    for (auto [atom, factor] : part.terms)
      sum += largeArgument * double(factor);
    return sum >= 0;
  };
  if (violation.empty() ||
      (level > 1 && llvm::all_of(violation, holdsWhenLarge)))
    return false;

  Block &entry = op->getParentOfType<func::FuncOp>().front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(op->getLoc(), &entry);
  IRMapping map;
  for (BlockArgument argument : entry.getArguments())
    map.map(argument, argument);
  Value violated = makeInteger(b, b.getI1Type(), -1);
  for (Region *region = op->getParentRegion(); region != entry.getParent();
       region = region->getParentRegion())
    if (auto branch = dyn_cast<scf::IfOp>(region->getParentOp());
        branch && isSymbol(branch.getCondition()))
      violated = arith::AndIOp::create(
          b, violated,
          arith::XOrIOp::create(
              b, recompute(b, branch.getCondition(), entry.getParentOp(), map),
              makeInteger(b, b.getI1Type(), -int(region->getRegionNumber()))));
  for (Form &part : violation) {
    for (auto &[atom, factor] : part.terms)
      atom = recompute(b, atom, entry.getParentOp(), map);
    violated = arith::AndIOp::create(
        b, violated,
        arith::CmpIOp::create(b, Test::sge, part.build(b), makeIndex(b, 0)));
  }
  b.setInsertionPointToStart(scf::IfOp::create(b, violated).thenBlock());
  FailOp::create(b, ValueRange(), ::cel::runtime::failedAssumption);
  return true;
}
