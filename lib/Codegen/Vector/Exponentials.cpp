//===- Exponentials.cpp - exp and log in f32, without a call --------------===//
//
// A call spills every vector register, and MLIR's polynomials mistake subnormal
// numbers. These err by at most 1.5 ulp, with or without a fused multiply-add.
//
//===----------------------------------------------------------------------===//

#include "cel/Codegen/Vector/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <bit>
#include <cfloat>
#include <numbers>

using namespace mlir;
using namespace mlir::plan;
using Test = arith::CmpFPredicate;

static constexpr int fractionBits = FLT_MANT_DIG - 1, bias = FLT_MAX_EXP - 1;

/// Minimax fits, in the relative error, of `(exp(r) - 1 - r) / r^2` for
/// `|r| <= log(2) / 2`, and of `(log(1 + r) - r) / r^2` for `1 + r` within a
/// factor of `sqrt(2)` of 1.
static constexpr float expTail[] = {0.49999994F, 0.16666521F, 0.041668266F,
                                    0.008368676F, 0.0013820736F};
static constexpr float logTail[] = {-0.4999999F,  0.33333948F,  -0.25001782F,
                                    0.19962151F,  -0.16570109F, 0.14916927F,
                                    -0.14309363F, 0.087394275F};

/// `r + r^2 tail(r)`. Terms go in pairs, which halves the chain of dependences.
static Value sumSeries(KernelBuilder &b, Value r, ArrayRef<float> tail) {
  Arithmetic math(b);
  auto get = [&](size_t k) {
    return k < tail.size() ? b.splat(tail[k], b.getF32Type()) : Value();
  };
  Value square = math.mul(r, r), sum;
  for (size_t k = llvm::alignTo(tail.size(), 2); k > 0; k -= 2) {
    Value pair = math.add(math.mul(get(k - 1), r), get(k - 2));
    sum = math.add(math.mul(sum, square), pair);
  }
  return math.add(math.mul(sum, square), r);
}

static Value test(KernelBuilder &b, Test predicate, Value x, double bound) {
  return arith::CmpFOp::create(b, predicate, x, b.splat(bound, b.getF32Type()));
}

static Value reinterpret(KernelBuilder &b, Value x, Type element) {
  return arith::BitcastOp::create(b, b.vectorOf(element), x);
}

/// `exp(x) = 2^n exp(r)`, where `x = n log(2) + r`.
Value Arithmetic::exp(Value x, Type real) {
  if (!real.isF32())
    return call("exp", x, real);
  Type integer = b.getI32Type();
  // The result is 0 and infinity at these ends. NaN passes both tests.
  for (auto [beyond, end] : {std::pair{Test::OLT, -104}, {Test::OGT, 89}})
    x = select(test(b, beyond, x, end), {b.splat(end, real)}, {x}).re;

  // Adding this rounds to an integer, and leaves `n + 2 bias` in the low bits.
  Value rounder = b.splat((3 << (fractionBits - 1)) + 2 * bias, real);
  Value shifted = add(mul(x, b.splat(std::numbers::log2e, real)), rounder);
  Value n = sub(shifted, rounder), r = x;
  // The first part has so few bits that its product is exact.
  constexpr double head = 0x1.62e4p-1;
  for (double part : {head, std::numbers::ln2 - head})
    r = sub(r, mul(n, b.splat(part, real)));

  // 2^n may be out of range, but its two halves are not.
  Value whole = reinterpret(b, shifted, integer);
  Value half = arith::ShRUIOp::create(b, whole, b.splat(1, integer));
  Value y = add(sumSeries(b, r, expTail), b.splat(1, real));
  for (Value power : {half, Value(arith::SubIOp::create(b, whole, half))}) {
    power = arith::ShLIOp::create(b, power, b.splat(fractionBits, integer));
    y = arith::MulFOp::create(b, y, reinterpret(b, power, real));
  }
  return y;
}

/// Splits a normal number into `m 2^n`, with `m` within a factor of `sqrt(2)`
/// of 1.
static Lanes split(KernelBuilder &b, Value x) {
  Type real = b.getF32Type(), integer = b.getI32Type();
  Value least = b.splat(
      std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2), integer);
  Value above = arith::SubIOp::create(b, reinterpret(b, x, integer), least);
  Value fraction = arith::AndIOp::create(
      b, above, b.splat((1 << fractionBits) - 1, integer));
  Value n = arith::ShRSIOp::create(b, above, b.splat(fractionBits, integer));
  return {reinterpret(b, arith::AddIOp::create(b, fraction, least), real),
          arith::SIToFPOp::create(b, x.getType(), n)};
}

Value Arithmetic::log(Value x, Type real) {
  if (!real.isF32())
    return call("log", x, real);
  // Where the logarithm is not finite, the exponent alone says so.
  auto splitAny = [&] {
    auto [m, n] = split(b, mul(x, b.splat(1 << fractionBits, real)));
    n = sub(n, b.splat(fractionBits, real));
    for (auto [predicate, bound, value] :
         {std::tuple{Test::OEQ, 0.0F, -INFINITY},
          {Test::OEQ, INFINITY, INFINITY},
          {Test::ULT, 0.0F, NAN}})
      n = select(test(b, predicate, x, bound), {b.splat(value, real)}, {n}).re;
    return Lanes{m, n};
  };
  Value isOdd = arith::OrIOp::create(b, test(b, Test::OLT, x, FLT_MIN),
                                     test(b, Test::UGT, x, FLT_MAX));
  auto [m, n] = repair(split(b, x), isOdd, splitAny);
  return add(mul(n, b.splat(std::numbers::ln2, real)),
             sumSeries(b, sub(m, b.splat(1, real)), logTail));
}
