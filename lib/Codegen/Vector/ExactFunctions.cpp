//===- ExactFunctions.cpp - Functions whose exact points matter -----------===//
//
// libmvec errs by up to 4 ulp, even at log10(1e7) or cbrt(27), and `floor` or a
// comparison makes a whole unit of that.
//
//===----------------------------------------------------------------------===//

#include "cel/Codegen/Vector/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;
using Test = arith::CmpFPredicate;

Lanes Arithmetic::repair(Lanes fast, Value mask, function_ref<Lanes()> slow) {
  auto list = [&](Lanes x) {
    return fast.im ? SmallVector<Value>{x.re, x.im} : SmallVector<Value>{x.re};
  };
  auto branch = scf::IfOp::create(
      b, ValueRange(list(fast)).getTypes(),
      vector::ReductionOp::create(b, vector::CombiningKind::OR, mask),
      /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, list(select(mask, slow(), fast)));
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, list(fast));
  return {branch.getResult(0), fast.im ? branch.getResult(1) : Value()};
}

/// While the quotient is exact, so is one fused multiply-add. The library has
/// only a scalar function.
Value Arithmetic::fmod(Value x, Value y, Type real) {
  auto test = [&](Test predicate, Value lhs, double rhs) -> Value {
    return arith::CmpFOp::create(b, predicate, lhs, b.splat(rhs, real));
  };
  Value top = math::AbsFOp::create(b, x), bottom = math::AbsFOp::create(b, y);
  Value quotient =
      math::FloorOp::create(b, arith::DivFOp::create(b, top, bottom));
  Value rest = math::FmaOp::create(b, neg(quotient), bottom, top);
  // The quotient may have been rounded up to a whole number.
  rest = select(test(Test::OLT, rest, 0), {add(rest, bottom)}, {rest}).re;
  Value inexact = arith::OrIOp::create(
      b, test(Test::UGE, quotient, real.isF32() ? 0x1p23 : 0x1p52),
      test(Test::UNO, rest, 0));
  return repair({math::CopySignOp::create(b, rest, x)}, inexact,
                [&] { return Lanes{call("fmod", {x, y}, real)}; })
      .re;
}

/// Takes the scalar function where the result just misses a whole number.
Value Arithmetic::log(StringRef name, Value x, Type real) {
  Value y = call(name, x, real);
  // Adding this rounds to a whole number.
  Value rounder = b.splat(real.isF32() ? 0x3p22 : 0x3p51, real);
  Value miss = math::AbsFOp::create(b, sub(y, sub(add(y, rounder), rounder)));
  Value margin = mul(math::AbsFOp::create(b, y),
                     b.splat(real.isF32() ? 0x1p-21 : 0x1p-50, real));
  Value near = both(arith::CmpFOp::create(b, Test::OGT, miss, b.splat(0, real)),
                    arith::CmpFOp::create(b, Test::OLT, miss, margin));
  auto laneByLane = [&] {
    func::FuncOp scalar =
        b.globals.getFunction((name + (real.isF32() ? "f" : "")).str(),
                              b.getFunctionType(real, real), b.getLoc());
    auto lanes = llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) {
      Value element = vector::ExtractOp::create(b, x, lane);
      return func::CallOp::create(b, scalar, element).getResult(0);
    });
    return Lanes{vector::FromElementsOp::create(b, x.getType(), lanes)};
  };
  return repair({y}, near, laneByLane).re;
}

/// The library is needed only where the squares overflow or underflow.
Value Arithmetic::hypot(Lanes z, Type real) {
  Value square = add(mul(z.re, z.re), mul(z.im, z.im));
  double limit = real.isF32() ? 0x1p100 : 0x1p960;
  auto test = [&](Test predicate, double bound) -> Value {
    return arith::CmpFOp::create(b, predicate, square, b.splat(bound, real));
  };
  Value isTiny = select(isZero(z), {}, {test(Test::OLT, 1 / limit)}).re;
  return repair({math::SqrtOp::create(b, square)},
                arith::OrIOp::create(b, test(Test::UGT, limit), isTiny),
                [&] { return Lanes{call("hypot", {z.re, z.im}, real)}; })
      .re;
}

/// One step of Newton's method, on a residual that has no rounding.
Value Arithmetic::cbrt(Value x, Type real) {
  Value y = call("cbrt", x, real);
  Value square = arith::MulFOp::create(b, y, y);
  Value lost = math::FmaOp::create(b, y, y, neg(square));
  Value excess = add(math::FmaOp::create(b, square, y, neg(x)), mul(lost, y));
  Value better =
      sub(y, arith::DivFOp::create(b, excess, mul(square, b.splat(3, real))));
  // The step is NaN at 0 and at infinity.
  return select(arith::CmpFOp::create(b, Test::ORD, better, better), {better},
                {y})
      .re;
}
