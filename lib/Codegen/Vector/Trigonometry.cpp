//===- Trigonometry.cpp - Sine and cosine together, without a call --------===//
//
// A call spills every vector register, and the library would reduce the angle
// twice. It still serves f64, and the lanes whose angles are large.
//
//===----------------------------------------------------------------------===//

#include "cel/Codegen/Vector/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::plan;

/// Below this, a count of quarter turns has 13 bits. Its product with 11 bits
/// of pi / 2 is then exact, with or without a fused multiply-add.
static constexpr double maxAngle = 8192;
static constexpr int bitsPerPiece = 11;
/// Adding this rounds to an integer, which is left in the low bits.
static constexpr double rounder = 3 << 22;

/// Takes whole quarter turns off `angle`.
static Value reduce(KernelBuilder &b, Value angle, Value quarters) {
  Arithmetic math(b);
  long double rest = std::numbers::pi_v<long double> / 2;
  for (int piece = 0; piece < 4; ++piece) {
    long double unit = std::ldexp(1.0L, std::ilogb(rest) + 1 - bitsPerPiece);
    long double part = piece < 3 ? std::floor(rest / unit) * unit : rest;
    angle = math.sub(
        angle,
        math.mul(quarters, b.splat(static_cast<double>(part), b.getF32Type())));
    rest -= part;
  }
  return angle;
}

/// Taylor's series of `cos(r)` for `first` 0, or of `sin(r) / r` for 1.
static Value sumSeries(KernelBuilder &b, Value square, int first) {
  Arithmetic math(b);
  Value sum;
  for (int k = 5 - first; k >= 0; --k)
    sum = math.add(math.mul(sum, square),
                   b.splat((k % 2 ? -1 : 1) / std::tgamma(2 * k + first + 1),
                           b.getF32Type()));
  return sum;
}

static Lanes turnSmall(KernelBuilder &b, Value angle) {
  Arithmetic math(b);
  Type real = b.getF32Type(), integer = b.getI32Type();
  Value shifted = math.add(math.mul(angle, b.splat(2 / std::numbers::pi, real)),
                           b.splat(rounder, real));
  Value rest = reduce(b, angle, math.sub(shifted, b.splat(rounder, real)));
  Value square = math.mul(rest, rest);
  Lanes near{sumSeries(b, square, 0), math.mul(rest, sumSeries(b, square, 1))};

  Value quarters = arith::BitcastOp::create(b, b.vectorOf(integer), shifted);
  auto hasBit = [&](int bit) {
    return math.convert(
        arith::AndIOp::create(b, quarters, b.splat(bit, integer)).getResult(),
        b.getI1Type());
  };
  near = math.select(hasBit(1), {math.neg(near.im), near.re}, near);
  return math.select(hasBit(2), {math.neg(near.re), math.neg(near.im)}, near);
}

Lanes Arithmetic::turn(Value angle, Type real) {
  auto library = [&] {
    return Lanes{call("cos", angle, real), call("sin", angle, real)};
  };
  if (!real.isF32())
    return library();
  auto build = [&] {
    Lanes small = turnSmall(b, angle);
    Value large = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT,
                                        math::AbsFOp::create(b, angle),
                                        b.splat(maxAngle, real));
    return repair(small, large, library);
  };
  return b.remember({KernelBuilder::Turn,
                     reinterpret_cast<intptr_t>(angle.getAsOpaquePointer())},
                    build);
}
