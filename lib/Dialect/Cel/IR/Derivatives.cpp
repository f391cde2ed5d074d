//===- Derivatives.cpp - The exterior derivative of each op ---------------===//
//
// A slope that can be infinite multiplies with `strong_mul`, so that a zero
// factor wins. Constant factors stand apart from the slope, where gradient
// extraction collects them into one.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Term.h"

#include "cel/Dialect/Cel/IR/Matrices.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <numbers>

using namespace mlir;
using namespace mlir::cel;

/// Defines `dy` for `y = Op(x)` by a formula.
#define UNARY(Op, ...)                                                         \
  Value Op::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {         \
    [[maybe_unused]] Term x = getTerm(builder, *this), dx = x.with(d[0]),      \
                          y = x.with(getResult());                             \
    return __VA_ARGS__;                                                        \
  }

/// Defines `dy` for `y = Op(a, b)` by a formula.
#define BINARY(Op, ...)                                                        \
  Value Op::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {         \
    [[maybe_unused]] Term a = getTerm(builder, *this), b = a.with(getRhs()),   \
                          da = a.with(d[0]), db = a.with(d[1]);                \
    return __VA_ARGS__;                                                        \
  }

static Term overSingular(Term dx, Term divisor) {
  return dx.strongMul(divisor.reciprocal());
}

static Term square(Term x) { return x * x; }

/// The product keeps the value accurate near 1, and the square the slope near
/// 0.
static Term oneMinusSquare(Term x) {
  Term one = x.constant(1);
  return square(x)
      .compare(Predicate::lt, 0.25)
      .apply<WhereOp>(one - square(x), (one - x) * (x + 1.0));
}

static bool isParameter(Value field) {
  if (auto broadcast = field.getDefiningOp<BroadcastOp>())
    field = broadcast.getInput();
  auto argument = dyn_cast<BlockArgument>(field);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  return function &&
         function.getArgAttr(argument.getArgNumber(), parameterAttrName);
}

/// Whether `field` is a weighted sum of squares, so that its slope is 0
/// wherever it is 0. Gives up on large sums, to keep the pass linear.
static bool isSumOfSquares(Value field) {
  SmallVector<Value> pending{field};
  for (int budget = 256; !pending.empty(); --budget) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!op || budget == 0)
      return false;
    if (auto constant = matchConstant(value)) {
      if (constant->real() < 0)
        return false;
    } else if (auto contract = dyn_cast<ContractOp>(op)) {
      // With a free axis there are cross terms.
      if (contract.getLhs() != contract.getRhs())
        llvm::copy_if(op->getOperands(), std::back_inserter(pending),
                      [](Value factor) { return !isParameter(factor); });
      else if (contract.getLhsAxes() != contract.getRhsAxes() ||
               !getShape(value).empty())
        pending.push_back(contract.getLhs());
    } else if (isa<MulOp, DotOp>(op)) {
      if (op->getOperand(0) != op->getOperand(1))
        llvm::copy_if(op->getOperands(), std::back_inserter(pending),
                      [](Value factor) { return !isParameter(factor); });
    } else if (isa<DivOp>(op) && (matchConstant(op->getOperand(1)) ||
                                  isParameter(op->getOperand(1)))) {
      pending.push_back(op->getOperand(0));
    } else if (op->hasTrait<SumOfTaps>() || isa<AddOp, ConvertOp>(op)) {
      llvm::append_range(pending, op->getOperands());
    } else {
      return false;
    }
  }
  return true;
}

// A length gets the slope 0 at 0 outright. Leaving that to `strong_mul` would
// give infinity where the squares underflow and their roots do not.
static Term differentiateRoot(Term x, Term y, Term dx) {
  if (isComplex(x) || !isSumOfSquares(x))
    return overSingular(dx, y) * 0.5;
  return dx * invertOrZero(y) * 0.5;
}

static Term differentiateMagnitude(Term z, Term length, Term dz) {
  if (!isComplex(z))
    return dz * z.apply<SignOp>();
  Term inverse = invertOrZero(length);
  Term along = dz.apply<RealOp>() * (z.apply<RealOp>() * inverse);
  return along + dz.apply<ImagOp>() * (z.apply<ImagOp>() * inverse);
}

static Term differentiateAngle(Term re, Term im, Term dre, Term dim) {
  Term inverse = invertOrZero(re.apply<ComplexOp>(im).apply<AbsOp>());
  Term turn = dim * (re * inverse);
  return (turn - dre * (im * inverse)) * inverse;
}

static Term differentiateAngle(Term z, Term dz) {
  return differentiateAngle(z.apply<RealOp>(), z.apply<ImagOp>(),
                            dz.apply<RealOp>(), dz.apply<ImagOp>());
}

static Term differentiateSign(Term z, Term y, Term dz) {
  if (!isComplex(z))
    return z.with({});
  Term turn = differentiateAngle(z, dz);
  return turn.constant(0).apply<ComplexOp>(turn) * y;
}

/// The part of `da` that passes when `a` must beat `b`; a tie splits evenly.
static Term share(Predicate beats, Term a, Term b, Term da) {
  if (!da)
    return da;
  Term tie = a.constant(0.5).project(a.compare(Predicate::eq, b));
  return da.strongMul(a.compare(beats, b).apply<WhereOp>(a.constant(1), tie));
}

/// The mean of `dx` over the elements that tie for the largest.
static Term differentiateLargest(Term x, Term y, Term dx,
                                 ArrayRef<int64_t> axes) {
  ArrayRef<int64_t> shape = getShape(x);
  Term wins = x.compare(Predicate::eq,
                        y.broadcast(shape, getOtherAxes(axes, shape.size())));
  Term sum = dx.project(wins).reduce(axes);
  return sum * x.constant(1).project(wins).reduce(axes).reciprocal();
}

static Term differentiatePower(Term a, Term b, Term y, Term da, Term db) {
  if (da)
    da = da.strongMul(b.strongMul(a.apply<PowOp>(b + -1.0)));
  if (db)
    db = db.strongMul(y.strongMul(a.apply<LogOp>()));
  return da + db;
}

static Term getWholeQuotient(Term a, Term b, Value remainder) {
  return ((a - remainder) / b + 0.5).apply<FloorOp>();
}

/// The product rule, which gives a square one term and not two.
template <typename Op> static Term product(Term a, Term b, Term da, Term db) {
  if (Value(a) == Value(b))
    return da.apply<Op>(a) * 2.0;
  Term left = da ? da.apply<Op>(b) : da;
  return left + (db ? db.apply<Op>(a) : db);
}

UNARY(ExpOp, dx *y)
UNARY(Expm1Op, dx *x.apply<ExpOp>())
UNARY(LogOp, overSingular(dx, x))
UNARY(Log1pOp, overSingular(dx, x + 1.0))
UNARY(Log2Op, overSingular(dx, x) * std::numbers::log2e)
UNARY(Log10Op, overSingular(dx, x) * std::numbers::log10e)
UNARY(CbrtOp, overSingular(dx, y *y) * (1.0 / 3))
UNARY(SqrtOp, differentiateRoot(x, y, dx))

UNARY(SinOp, dx *x.apply<CosOp>())
UNARY(CosOp, -(dx *x.apply<SinOp>()))
UNARY(TanOp, dx *(y *y + 1.0))
UNARY(SinhOp, dx *x.apply<CoshOp>())
UNARY(CoshOp, dx *x.apply<SinhOp>())
// 1 - y^2 would cancel in the tails.
UNARY(TanhOp, dx *square(x.apply<CoshOp>().reciprocal()))

UNARY(AsinOp, overSingular(dx, oneMinusSquare(x).apply<SqrtOp>()))
UNARY(AcosOp, -overSingular(dx, oneMinusSquare(x).apply<SqrtOp>()))
UNARY(AtanOp, dx *(x *x + 1.0).reciprocal())
// In these two, x^2 would overflow long before the slope underflows.
UNARY(AsinhOp,
      dx *x.apply<ComplexOp>(x.constant(1)).apply<AbsOp>().reciprocal())
UNARY(AcoshOp,
      overSingular(dx, (x + -1.0).apply<SqrtOp>() * (x + 1.0).apply<SqrtOp>()))
UNARY(AtanhOp, overSingular(dx, oneMinusSquare(x)))

UNARY(FloorOp, x.with({}))
UNARY(KeepSignOp, dx)
UNARY(ReduceMaxOp, differentiateLargest(x, y, dx, getAxes()))

UNARY(AbsOp, differentiateMagnitude(x, y, dx))
UNARY(AngleOp, differentiateAngle(x, dx))
UNARY(SignOp, differentiateSign(x, y, dx))

BINARY(AddOp, da + db)
BINARY(SubOp, da - db)
BINARY(MulOp, product<MulOp>(a, b, da, db))
BINARY(StrongMulOp, product<StrongMulOp>(a, b, da, db))
BINARY(DotOp, product<DotOp>(a, b, da, db))
BINARY(DivOp, db ? overSingular(da - db * getResult(), b) : da *b.reciprocal())
BINARY(PowOp, differentiatePower(a, b, a.with(getResult()), da, db))
BINARY(Atan2Op, differentiateAngle(b, a, db, da))
BINARY(FmodOp, db ? da - db *getWholeQuotient(a, b, getResult()) : da)
BINARY(MaximumOp,
       share(Predicate::gt, a, b, da) + share(Predicate::gt, b, a, db))
BINARY(MinimumOp,
       share(Predicate::lt, a, b, da) + share(Predicate::lt, b, a, db))

Value WhereOp::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {
  Term mask = getTerm(builder, *this);
  Term taken = mask.with(d[1]).project(mask);
  return taken + mask.with(d[2]).project(mask.apply<NotOp>());
}

Value ContractOp::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {
  Term sum(builder, getLoc(), {});
  for (auto [index, differential] : llvm::enumerate(d))
    if (differential) {
      Operation *term = builder.clone(**this);
      term->setOperand(index, differential);
      sum = sum + term->getResult(0);
    }
  return sum;
}
