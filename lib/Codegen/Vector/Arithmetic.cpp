//===- Arithmetic.cpp - Pointwise mathematics on vectors ------------------===//

#include "cel/Codegen/Vector/Arithmetic.h"

#include "cel/Target/VectorMath.h"

#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::plan;
using Test = arith::CmpFPredicate;

static constexpr auto contract = arith::FastMathFlags::contract;

Value Arithmetic::neg(Value x) { return x ? arith::NegFOp::create(b, x) : x; }

Value Arithmetic::add(Value x, Value y) {
  if (!x || !y)
    return x ? x : y;
  return arith::AddFOp::create(b, x, y, contract);
}

Value Arithmetic::sub(Value x, Value y) {
  if (!x || !y)
    return x ? x : neg(y);
  return arith::SubFOp::create(b, x, y, contract);
}

Value Arithmetic::mul(Value x, Value y) {
  return x && y ? arith::MulFOp::create(b, x, y, contract) : Value();
}

Lanes Arithmetic::mul(Lanes x, Lanes y) {
  Value rr = mul(x.re, y.re), ii = mul(x.im, y.im);
  Value ri = mul(x.re, y.im), ir = mul(x.im, y.re);
  return {sub(rr, ii), add(ri, ir)};
}

Value Arithmetic::convert(Value x, Type element) {
  if (!x || getElementTypeOrSelf(x) == element)
    return x;
  Type from = getElementTypeOrSelf(x), to = b.vectorOf(element);
  if (element.isInteger(1))
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, x,
                                 b.splat(0, from));
  if (from.isInteger(1))
    return arith::SelectOp::create(b, x, b.splat(1, element),
                                   b.splat(0, element));
  return element.isF64() ? Value(arith::ExtFOp::create(b, to, x))
                         : arith::TruncFOp::create(b, to, x);
}

Lanes Arithmetic::convert(Lanes x, Type element) {
  return {convert(x.re, element), convert(x.im, element)};
}

Value Arithmetic::addLanes(Value x) {
  for (int64_t step = b.width / 2; x && step > 0; step /= 2)
    x = add(x, vector::ShuffleOp::create(
                   b, x, x,
                   llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) {
                     return lane ^ step;
                   })));
  return x;
}

Value Arithmetic::both(Value mask, Value other) {
  if (!mask || !other)
    return mask ? mask : other;
  return arith::AndIOp::create(b, mask, other);
}

Lanes Arithmetic::select(Value mask, Lanes x, Lanes y) {
  for (int64_t part : {0, 1})
    if (Value any = x[part] ? x[part] : y[part]; any && mask) {
      Type element = getElementTypeOrSelf(any);
      x[part] = arith::SelectOp::create(b, mask, orZero(x[part], element),
                                        orZero(y[part], element));
    }
  return x;
}

/// The C library is accurate over the whole range, unlike MLIR's polynomials.
Value Arithmetic::call(StringRef name, ArrayRef<Value> operands, Type real) {
  auto arguments = llvm::map_to_vector(
      operands, [&](Value operand) { return orZero(operand, real); });
  func::FuncOp callee = b.globals.getFunction(
      cel::getVectorFunctionName((name + (real.isF32() ? "f" : "")).str(),
                                 b.width, operands.size()),
      b.getFunctionType(ValueRange(arguments).getTypes(), b.vectorOf(real)),
      b.getLoc());
  return func::CallOp::create(b, callee, arguments).getResult(0);
}

Value Arithmetic::isZero(Lanes x) {
  Value mask;
  for (Value part : {x.re, x.im})
    if (part)
      mask = both(
          mask, arith::CmpFOp::create(b, Test::OEQ, part,
                                      b.splat(0, getElementTypeOrSelf(part))));
  return mask;
}

Lanes Arithmetic::div(Lanes x, Lanes y, Type real) {
  auto over = [&](Value top, Value bottom) -> Value {
    return arith::DivFOp::create(b, orZero(top, real), orZero(bottom, real));
  };
  if (!y.im)
    return {over(x.re, y.re), x.im ? over(x.im, y.re) : Value()};
  // Scaled first, since |y|^2 overflows long before the quotient does.
  Value size =
      arith::MaximumFOp::create(b, math::AbsFOp::create(b, orZero(y.re, real)),
                                math::AbsFOp::create(b, y.im));
  Value scale = over(b.splat(1, real), size);
  Lanes unit = mul(Lanes{y.re, neg(y.im)}, Lanes{scale});
  Value norm = add(mul(unit.re, unit.re), mul(unit.im, unit.im));
  Value infinite = arith::CmpFOp::create(b, Test::OEQ, scale, b.splat(0, real));
  return select(infinite, mul(x, Lanes{scale}),
                mul(mul(x, unit), Lanes{over(scale, norm)}));
}

static bool isProduct(Value x) { return x && x.getDefiningOp<arith::MulFOp>(); }

/// Only the other operand can then be NaN, which saves x86 a test.
static bool hasNumberOnRight(Operation *op) {
  auto constant = cel::matchConstant(op->getOperand(1));
  return constant && !std::isnan(constant->real());
}

/// Ops that share their name with a real function of the C library.
static bool isLibraryFunction(Operation *op) {
  using namespace cel;
  return isa<LogOp, SinOp, CosOp, SinhOp, CoshOp, TanOp, TanhOp, AsinOp, AcosOp,
             AtanOp, AsinhOp, AcoshOp, AtanhOp, Log1pOp, Expm1Op, PowOp,
             Atan2Op>(op);
}

bool Arithmetic::canEmit(Operation *op) {
  return op->hasTrait<cel::Pointwise>() &&
         !((isLibraryFunction(op) || isa<cel::SqrtOp, cel::SignOp>(op)) &&
           cel::isComplex(op->getResult(0)));
}

Lanes Arithmetic::emit(Operation *op, ArrayRef<Lanes> operands, Type real) {
  using namespace cel;
  Lanes x = operands.front(), y = operands.back();
  auto number = [&](Lanes z) { return orZero(z.re, real); };
  auto flag = [&](Lanes z) { return orZero(z.re, b.getI1Type()); };
  auto compare = [&](Test test, Lanes lhs, Lanes rhs) -> Value {
    return arith::CmpFOp::create(b, test, number(lhs), number(rhs));
  };
  return llvm::TypeSwitch<Operation *, Lanes>(op)
      .Case([&](NegOp) { return Lanes{neg(x.re), neg(x.im)}; })
      .Case([&](ConjOp) { return Lanes{x.re, neg(x.im)}; })
      .Case([&](RealOp) { return Lanes{x.re}; })
      .Case([&](ImagOp) { return Lanes{x.im}; })
      .Case([&](ComplexOp) { return Lanes{x.re, y.re}; })
      .Case([&](ConvertOp) { return convert(x, real); })
      .Case([&](AddOp) { return add(x, y); })
      .Case([&](SubOp) {
        // Fusing one of two equal products would leave the other's rounding.
        if (!x.im && !y.im && isProduct(x.re) && isProduct(y.re))
          return Lanes{arith::SubFOp::create(b, x.re, y.re)};
        return Lanes{sub(x.re, y.re), sub(x.im, y.im)};
      })
      .Case([&](LogOp) { return Lanes{log(number(x), real)}; })
      .Case([&](Log2Op) { return Lanes{log("log2", number(x), real)}; })
      .Case([&](Log10Op) { return Lanes{log("log10", number(x), real)}; })
      .Case([&](CbrtOp) { return Lanes{cbrt(number(x), real)}; })
      .Case([&](FmodOp) { return Lanes{fmod(number(x), number(y), real)}; })
      .Case([&](MulOp) { return mul(x, y); })
      .Case([&](DivOp) { return div(x, y, real); })
      .Case([&](StrongMulOp) {
        Lanes product = select(isZero(x), {}, mul(x, y));
        return select(isZero(y), {}, product);
      })
      .Case([&](SqrtOp) { return Lanes{math::SqrtOp::create(b, number(x))}; })
      .Case([&](FloorOp) { return Lanes{math::FloorOp::create(b, number(x))}; })
      .Case([&](AbsOp) {
        return Lanes{x.im ? hypot(x, real)
                          : math::AbsFOp::create(b, number(x))};
      })
      .Case([&](AngleOp) { return Lanes{call("atan2", {x.im, x.re}, real)}; })
      .Case([&](SignOp) {
        Lanes rest = select(compare(Test::OLT, x, {}), {b.splat(-1, real)}, x);
        return select(compare(Test::OGT, x, {}), {b.splat(1, real)}, rest);
      })
      .Case([&](ExpOp) {
        Lanes size{x.re ? exp(x.re, real) : b.splat(1, real)};
        if (!x.im)
          return size;
        // On the real axis the imaginary part is 0, even if the size overflows.
        Lanes power = mul(size, turn(x.im, real));
        return Lanes{power.re, select(isZero({x.im}), {x.im}, {power.im}).re};
      })
      .Case([&](CosOp) { return Lanes{turn(number(x), real).re}; })
      .Case([&](SinOp) { return Lanes{turn(number(x), real).im}; })
      .Case([&](MaximumOp) {
        return hasNumberOnRight(op)
                   ? select(compare(Test::OLE, x, y), y, x)
                   : Lanes{arith::MaximumFOp::create(b, number(x), number(y))};
      })
      .Case([&](MinimumOp) {
        return hasNumberOnRight(op)
                   ? select(compare(Test::OGT, x, y), y, x)
                   : Lanes{arith::MinimumFOp::create(b, number(x), number(y))};
      })
      .Case([&](CompareOp comparison) {
        static constexpr Test tests[] = {Test::OEQ, Test::UNE, Test::OLT,
                                         Test::OLE, Test::OGT, Test::OGE};
        return Lanes{compare(
            tests[llvm::to_underlying(comparison.getPredicate())], x, y)};
      })
      .Case([&](ToPositionOp) {
        double limit =
            std::ldexp(1, static_cast<int>(real.getIntOrFloatBitWidth()) - 1);
        Type from = x.re ? getElementTypeOrSelf(x.re) : b.getF32Type();
        Value given = orZero(x.re, from), outside = b.splat(-1, from);
        Value fits = both(
            arith::CmpFOp::create(b, Test::OGT, given, outside),
            arith::CmpFOp::create(b, Test::OLT, given, b.splat(limit, from)));
        return Lanes{arith::FPToSIOp::create(
            b, b.vectorOf(real), select(fits, {given}, {outside}).re)};
      })
      .Case([&](AndOp) { return Lanes{both(flag(x), flag(y))}; })
      .Case([&](OrOp) {
        return Lanes{arith::OrIOp::create(b, flag(x), flag(y))};
      })
      .Case([&](NotOp) {
        return Lanes{
            arith::XOrIOp::create(b, flag(x), b.splat(-1, b.getI1Type()))};
      })
      .Case([&](WhereOp) { return select(flag(x), operands[1], y); })
      .Case([&](ProjectOp) { return select(flag(x), y, {}); })
      .Default([&](Operation *) {
        return Lanes{call(op->getName().stripDialect(),
                          llvm::map_to_vector(operands, number), real)};
      });
}
