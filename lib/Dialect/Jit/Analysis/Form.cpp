//===- Form.cpp - Integers as linear forms --------------------------------===//
//
// Intervals are computed on demand, as the passes ask between their rewrites.
// MLIR's integer range analysis would lose bounds that remove checks: those of
// a loop-carried counter, and of a quotient whose divisor may be 0.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Jit/Analysis/Form.h"

#include "cel/Dialect/Jit/Analysis/Loop.h"

using namespace mlir;
using namespace mlir::jit;

/// The ops that one query may visit. Shared operands are visited once for each
/// use, which could take exponential time.
static constexpr int maxVisits = 200;
/// No array is longer, as x86-64 gives a process 56 bits of address at most.
static constexpr int64_t maxArraySize = int64_t(1) << 56;
/// A product that grows faster counts as nonlinear, so that sums of growths
/// cannot overflow.
static constexpr double maxGrowth = 0x1p40;

static Interval getLimits(Type type) {
  __int128 half = __int128(1) << (std::min(getBits(type), 64u) - 1);
  return {-half, half - 1};
}

bool Interval::fitsIn(Type type) const {
  Interval limits = getLimits(type);
  return isWithin(limits.low, limits.high);
}

static std::optional<Arithmetic> getArithmetic(Operation *op) {
  if (auto exact = dyn_cast<ExactOp>(op))
    return exact.getKind();
  if (isa<arith::AddIOp>(op))
    return Arithmetic::add;
  if (isa<arith::SubIOp>(op))
    return Arithmetic::sub;
  return isa<arith::MulIOp>(op) ? std::optional(Arithmetic::mul) : std::nullopt;
}

/// The operand that `op` returns unchanged.
static Value getPassed(Operation *op) {
  if (auto check = dyn_cast<CheckOp>(op))
    return check.getValue();
  if (auto index = dyn_cast<IndexOp>(op); index && index.getNonnegative())
    return index.getValue();
  if (isa<arith::IndexCastOp, arith::ExtSIOp>(op) &&
      getBits(op->getResult(0).getType()) >=
          getBits(op->getOperand(0).getType()))
    return op->getOperand(0);
  return nullptr;
}

namespace {
struct Bounder {
  Interval get(Value value);
  Interval getArgument(BlockArgument argument);
  Interval getResult(Operation *op);
  Interval getUnwrapped(Operation *op, Arithmetic kind);
  Interval get(const Form &form);
  std::optional<Interval> getGain(Value value, Value base);
  std::optional<Interval> getGain(Loop loop, unsigned position);
  Interval getCarried(Loop loop, unsigned position, Interval limits);
  int budget = maxVisits;
};
} // namespace

Interval Bounder::get(const Form &form) {
  Interval sum{form.constant, form.constant};
  for (auto [atom, factor] : form.terms) {
    Interval x = get(atom);
    sum.low += factor * (factor > 0 ? x.low : x.high);
    sum.high += factor * (factor > 0 ? x.high : x.low);
  }
  return sum;
}

static bool isSmall(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  return function &&
         function.getArgAttr(argument.getArgNumber(), smallAttrName);
}

/// The interval of `value - base`, if `value` is `base` plus other terms.
std::optional<Interval> Bounder::getGain(Value value, Value base) {
  Operation *op = value.getDefiningOp();
  if (value == base)
    return Interval{0, 0};
  if (!op || --budget < 0)
    return std::nullopt;
  auto add = [](std::optional<Interval> x, std::optional<Interval> y) {
    return x && y ? std::optional(Interval{x->low + y->low, x->high + y->high})
                  : std::nullopt;
  };
  auto either = [&](Value yes, Value no) -> std::optional<Interval> {
    std::optional<Interval> x = getGain(yes, base), y = getGain(no, base);
    if (!x || !y)
      return std::nullopt;
    return Interval{std::min(x->low, y->low), std::max(x->high, y->high)};
  };
  unsigned position = cast<OpResult>(value).getResultNumber();
  if (Loop loop = op)
    return add(getGain(loop.getInits()[position], base),
               getGain(loop, position));
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return either(branch.thenYield().getOperand(position),
                  branch.elseYield().getOperand(position));
  if (isa<arith::SelectOp>(op))
    return either(op->getOperand(1), op->getOperand(2));
  if (getArithmetic(op) == Arithmetic::add)
    for (unsigned side : {0, 1})
      if (std::optional<Interval> gain = getGain(op->getOperand(side), base))
        return add(gain, get(op->getOperand(1 - side)));
  return std::nullopt;
}

/// The interval of what any number of iterations adds to a carried value.
std::optional<Interval> Bounder::getGain(Loop loop, unsigned position) {
  std::optional<Interval> step = getGain(loop.getYield()->getOperand(position),
                                         loop.getCarried()[position]);
  Interval index = get(loop.getIndex());
  __int128 trips = index.high - index.low + 1;
  if (!step || !step->isWithin(INT64_MIN, INT64_MAX) || trips > INT64_MAX)
    return std::nullopt;
  Interval total{std::min<__int128>(step->low, 0) * trips,
                 std::max<__int128>(step->high, 0) * trips};
  return total.isWithin(INT64_MIN, INT64_MAX) ? std::optional(total)
                                              : std::nullopt;
}

Interval Bounder::getCarried(Loop loop, unsigned position, Interval limits) {
  if (!loop->getResult(position).getType().isIndex())
    return limits;
  std::optional<Interval> gain = getGain(loop, position);
  if (!gain)
    return limits;
  Interval start = get(loop.getInits()[position]);
  return {start.low + gain->low, start.high + gain->high};
}

Interval Bounder::getArgument(BlockArgument argument) {
  Operation *parent = argument.getOwner()->getParentOp();
  if (isSmall(argument))
    return {-INT32_MAX, INT32_MAX};
  if (auto loop = dyn_cast<scf::ForOp>(parent);
      loop && argument == loop.getInductionVar())
    return {get(loop.getLowerBound()).low, get(loop.getUpperBound()).high - 1};
  if (Loop loop = Loop::counting(argument))
    return {get(loop.getLower()).low, get(loop.getUpper()).high - 1};
  Interval limits = getLimits(argument.getType());
  if (Loop loop = parent)
    return getCarried(loop, argument.getArgNumber() - 1, limits);
  auto loop = dyn_cast<scf::WhileOp>(parent);
  if (!loop || !argument.getType().isIndex())
    return limits;
  OperandRange forwarded = loop.getConditionOp().getArgs();
  unsigned position = argument.getArgNumber();
  if (argument.getOwner() == loop.getAfterBody())
    return get(forwarded[position]);
  // A counter never falls below its start.
  for (auto [value, after] : llvm::zip(forwarded, loop.getAfterArguments()))
    if (auto gain = value == argument
                        ? getGain(loop.getYieldOp().getOperand(position), after)
                        : std::nullopt;
        gain && gain->low >= 0)
      limits.low = get(loop.getInits()[position]).low;
  return limits;
}

Interval Bounder::getUnwrapped(Operation *op, Arithmetic kind) {
  Interval x = get(op->getOperand(0)), y = get(op->getOperand(1));
  if (kind == Arithmetic::add)
    return {x.low + y.low, x.high + y.high};
  if (kind == Arithmetic::sub)
    return {x.low - y.high, x.high - y.low};
  auto [low, high] = std::minmax(
      {x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high});
  return {low, high};
}

Interval Bounder::getResult(Operation *op) {
  Type type = op->getResult(0).getType();
  Interval limits = getLimits(type);
  auto operand = [&](unsigned i) { return get(op->getOperand(i)); };
  if (auto index = dyn_cast<IndexOp>(op))
    return {0, operand(1).high - 1};
  if (Value passed = getPassed(op))
    return get(passed);
  if (auto dim = dyn_cast<memref::DimOp>(op))
    return {0, isSmall(dim.getSource()) ? INT32_MAX : maxArraySize};
  if (std::optional<Arithmetic> kind = getArithmetic(op)) {
    Interval x = getUnwrapped(op, *kind);
    return type.isIndex() || x.fitsIn(type) ? x : limits;
  }
  if (isa<arith::TruncIOp, arith::ExtUIOp>(op)) {
    Interval x = operand(0);
    if (isa<arith::TruncIOp>(op))
      return x.fitsIn(type) ? x : limits;
    return x.low >= 0
               ? x
               : Interval{0,
                          getLimits(op->getOperand(0).getType()).high * 2 + 1};
  }
  if (isa<arith::FPToSIOp>(op))
    if (auto x = getFloatBounds(op->getOperand(0), op);
        x && std::max(std::abs(x->first), std::abs(x->second)) < 0x1p62)
      return {int64_t(x->first), int64_t(x->second)};
  if (isa<math::CtPopOp>(op))
    return {0, getBits(type)};
  if (isa<arith::SelectOp>(op)) {
    Interval x = operand(1), y = operand(2);
    return {std::min(x.low, y.low), std::max(x.high, y.high)};
  }
  if (!isa<arith::MinSIOp, arith::MaxSIOp, arith::AndIOp, ModOp,
           arith::FloorDivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp,
           arith::RemUIOp>(op))
    return limits;
  Interval x = operand(0), y = operand(1);
  if (isa<arith::MinSIOp>(op))
    return {std::min(x.low, y.low), std::min(x.high, y.high)};
  if (isa<arith::MaxSIOp>(op))
    return {std::max(x.low, y.low), std::max(x.high, y.high)};
  if (isa<arith::AndIOp>(op) && (x.low >= 0 || y.low >= 0))
    return {0, std::min(x.low >= 0 ? x.high : limits.high,
                        y.low >= 0 ? y.high : limits.high)};
  if (y.low < 0)
    return limits;
  if (isa<ModOp, arith::RemUIOp>(op))
    return {0, y.high - 1};
  if (isa<arith::DivUIOp, arith::ShRUIOp>(op) && x.low < 0)
    return limits;
  __int128 divisor = isa<arith::ShRSIOp, arith::ShRUIOp>(op)
                         ? __int128(1) << std::min<__int128>(y.low, 64)
                         : std::max<__int128>(y.low, 1);
  return {std::min<__int128>(x.low, 0),
          std::max<__int128>(x.high, 0) / divisor};
}

Interval Bounder::get(Value value) {
  Interval limits = getLimits(value.getType());
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return {*constant, *constant};
  if (--budget < 0)
    return limits;
  Operation *op = value.getDefiningOp();
  if (op && op->getNumRegions() && !Loop(op))
    return limits;
  Interval x =
      !op ? getArgument(cast<BlockArgument>(value))
      : Loop(op)
          ? getCarried(op, cast<OpResult>(value).getResultNumber(), limits)
          : getResult(op);
  // An empty interval means unreachable code, for which any answer is sound.
  x.low = std::clamp(x.low, limits.low, limits.high);
  x.high = std::clamp(x.high, x.low, limits.high);
  return x;
}

Interval jit::getInterval(Value value) { return Bounder().get(value); }
Interval Form::getInterval() const { return Bounder().get(*this); }

std::optional<Interval> jit::getUnwrappedInterval(Operation *op) {
  std::optional<Arithmetic> kind = getArithmetic(op);
  if (!kind || !op->getResult(0).getType().isIntOrIndex())
    return std::nullopt;
  return Bounder().getUnwrapped(op, *kind);
}

//===----------------------------------------------------------------------===//
// Forms
//===----------------------------------------------------------------------===//

/// Forms stay below this, so that sums of a few cannot overflow.
static constexpr double maxMagnitude = 0x1p48;

static double getMagnitude(const Form &form) {
  double largest = std::abs(double(form.constant));
  for (auto [atom, factor] : form.terms)
    largest = std::max(largest, std::abs(double(factor)));
  return largest;
}

static Form getForm(Value value, int &budget) {
  Form atom = Form::atom(value);
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return getMagnitude(*constant) < maxMagnitude ? *constant : atom;
  Operation *op = value.getDefiningOp();
  if (!op || --budget < 0)
    return atom;
  if (Value passed = getPassed(op))
    return getForm(passed, budget);
  Type type = value.getType();
  if ((isa<arith::TruncIOp>(op) &&
       getInterval(op->getOperand(0)).fitsIn(type)) ||
      (isa<arith::ExtUIOp>(op) && getInterval(op->getOperand(0)).low >= 0))
    return getForm(op->getOperand(0), budget);
  std::optional<Arithmetic> kind = getArithmetic(op);
  if (!kind || !(type.isIndex() || getUnwrappedInterval(op)->fitsIn(type)))
    return atom;
  Form x = getForm(op->getOperand(0), budget);
  Form y = getForm(op->getOperand(1), budget);
  if (kind != Arithmetic::mul) {
    Form sum = kind == Arithmetic::add ? x + y : x - y;
    return getMagnitude(sum) < maxMagnitude ? sum : atom;
  }
  if (x.isConstant())
    std::swap(x, y);
  return y.isConstant() && getMagnitude(x) * getMagnitude(y) < maxMagnitude
             ? x * y.constant
             : atom;
}

Form Form::atom(Value value) {
  Form form;
  form.terms.emplace_back(value, 1);
  return form;
}

Form Form::of(Value value) {
  int budget = maxVisits;
  return getForm(value, budget);
}

Form Form::of(AffineExpr expr, AffineMap map, ValueRange operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return of(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return of(operands[map.getNumDims() + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Form x = of(binary.getLHS(), map, operands);
  Form y = of(binary.getRHS(), map, operands);
  return expr.getKind() == AffineExprKind::Add ? x + y : x * y.constant;
}

int64_t Form::operator[](Value atom) const {
  for (auto [value, factor] : terms)
    if (value == atom)
      return factor;
  return 0;
}

Form Form::operator+(const Form &other) const {
  Form sum(constant + other.constant);
  for (auto [atom, factor] : terms)
    if (int64_t total = factor + other[atom])
      sum.terms.emplace_back(atom, total);
  for (auto [atom, factor] : other.terms)
    if (!(*this)[atom])
      sum.terms.emplace_back(atom, factor);
  return sum;
}

Form Form::operator*(int64_t factor) const {
  Form product(constant * factor);
  for (auto [atom, own] : terms)
    if (factor)
      product.terms.emplace_back(atom, own * factor);
  return product;
}

bool Form::operator==(const Form &other) const {
  return constant == other.constant && (*this - other).isConstant();
}

Form Form::replace(Value value, const Form &by) const {
  return *this + (by - atom(value)) * (*this)[value];
}

Value Form::build(ImplicitLocOpBuilder &b) const {
  Value sum = makeIndex(b, 0);
  for (auto [atom, factor] : terms) {
    Value term = atom;
    if (!term.getType().isIndex())
      term = b.createOrFold<arith::IndexCastOp>(b.getIndexType(), term);
    sum = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(term, makeIndex(b, factor)), sum);
  }
  return b.createOrFold<arith::AddIOp>(sum, makeIndex(b, constant));
}

static std::optional<int64_t> findGrowth(Value value, Value index,
                                         const DenseSet<Value> &varying,
                                         bool exact, int &budget) {
  if (value == index || !varying.contains(value))
    return value == index;
  Operation *op = value.getDefiningOp();
  if (!op || --budget < 0 || !value.getType().isIntOrIndex() ||
      (exact && getBits(value.getType()) != 64))
    return std::nullopt;
  auto operand = [&](unsigned i) {
    return findGrowth(op->getOperand(i), index, varying, exact, budget);
  };
  if (isa<arith::IndexCastOp>(op) ||
      (!exact && isa<arith::ExtSIOp, arith::TruncIOp>(op)))
    return operand(0);
  if (!exact && isa<CheckOp>(op))
    return operand(1);
  if (!exact && isa<IndexOp, ModOp>(op))
    return operand(1) == 0 ? operand(0) : std::nullopt;
  std::optional<Arithmetic> kind = getArithmetic(op);
  if (!kind)
    return std::nullopt;
  std::optional<int64_t> x = operand(0), y = operand(1);
  if (!x || !y)
    return std::nullopt;
  if (kind != Arithmetic::mul)
    return kind == Arithmetic::add ? *x + *y : *x - *y;
  std::optional<int64_t> factor = getConstantIntValue(op->getOperand(*y == 0));
  if (!factor || std::abs(double(*x + *y) * double(*factor)) > maxGrowth)
    return std::nullopt;
  return (*x + *y) * *factor;
}

std::optional<int64_t> jit::getGrowth(Value value, Value index,
                                      const DenseSet<Value> &varying,
                                      bool exact) {
  int budget = maxVisits;
  return findGrowth(value, index, varying, exact, budget);
}
