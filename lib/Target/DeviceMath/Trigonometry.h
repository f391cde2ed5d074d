//===- Trigonometry.h - Circular functions and their inverses ---*- C++ -*-===//

#ifndef CEL_LIB_TARGET_DEVICEMATH_TRIGONOMETRY_H
#define CEL_LIB_TARGET_DEVICEMATH_TRIGONOMETRY_H

#include "Constants.h"

namespace cel::device {

/// `quarters pi / 2 + rest`. Only the last two bits of `quarters` count.
template <typename T> struct Angle {
  T rest;
  int quarters;
};

inline uint64_t multiplyHigh(uint64_t x, uint64_t y) {
  return uint64_t(__uint128_t(x) * y >> 64);
}

/// Payne and Hanek's reduction, for `x >= 1`. It multiplies the mantissa by
/// only those bits of `1 / (2 pi)` that do not give whole turns.
[[gnu::noinline, gnu::const]] inline Angle<double> reduceHugeAngle(double x) {
  if (x == infinity<double>)
    return {notANumber<double>, 0};
  constexpr uint64_t unit = uint64_t(1) << 52;
  uint64_t mantissa = toBits(x) % unit + unit;
  unsigned skipped = unsigned(toBits(x) / unit) - bias<double> - 52 + 64;
  auto window = [&](unsigned k) {
    const uint64_t *word = turnsPerRadian + skipped / 64 + k;
    return word[0] << skipped % 64 | word[1] >> 1 >> (63 - skipped % 64);
  };
  // The fraction of a turn, in 128 bits.
  uint64_t middle = mantissa * window(1);
  uint64_t low = middle + multiplyHigh(mantissa, window(2));
  uint64_t high =
      mantissa * window(0) + multiplyHigh(mantissa, window(1)) + (low < middle);
  // Without its top two bits, and with a sign, it is the fraction of a quarter.
  // Up to 61 bits of that are zeros, so it is converted in three exact pieces.
  uint64_t second = (high % 512) << 44 | low >> 20;
  Pair<double> rest = addExactly(double(int64_t(high / 512 << 11)) * 0x1p-64,
                                 double(second) * 0x1p-106);
  rest.low += double(low % (1 << 20)) * 0x1p-126;
  rest = rest * Pair<double>{Constants<double>::halfPi[0],
                             Constants<double>::halfPi[1]};
  return {rest.high + rest.low, int(((high >> 61) + 1) / 2)};
}

/// Cody and Waite's reduction, for `x >= 0`.
template <typename T> Angle<T> reduceAngle(T x) {
  using C = Constants<T>;
  // The count of quarters must be so close that the polynomials cover the rest.
  if (x > powerOfTwo<T>(fractionBits<T> - 6)) [[unlikely]] {
    auto [rest, quarters] = reduceHugeAngle(x);
    return {T(rest), quarters};
  }
  Whole<T> n = roundProduct(x, T(1 / Constants<double>::halfPi[0]));
  for (T term : C::halfPi)
    x = fma(n.value, -term, x);
  return {x, n.low};
}

template <typename T> struct Turn {
  T cos, sin;
};

template <typename T> Turn<T> turn(T x) {
  using C = Constants<T>;
  auto [r, quarters] = reduceAngle(abs(x));
  T c = fma(evaluate(C::cos, r * r), r * r, T(1)), s = evaluateOdd(C::sin, r);
  Turn<T> half = quarters & 1 ? Turn<T>{-s, c} : Turn<T>{c, s};
  bool isOpposite = quarters & 2;
  return {isOpposite ? -half.cos : half.cos,
          isOpposite != hasSignBit(x) ? -half.sin : half.sin};
}

template <typename T> T cos(T x) { return turn(x).cos; }
template <typename T> T sin(T x) { return turn(x).sin; }

template <typename T> T tan(T x) {
  Turn<T> both = turn(x);
  return both.sin / both.cos;
}

/// `quarters pi / 2 - angle`.
template <typename T> T subtractFrom(T quarters, T angle) {
  using C = Constants<T>;
  return quarters * C::halfPi[0] - (angle - quarters * C::halfPi[1]);
}

/// `asin(a)` up to `a = 1 / 2`, and `acos(a)` beyond.
template <typename T> T nearerArc(T a) {
  bool isBeyond = a > T(0.5);
  T square = isBeyond ? fma(a, T(-0.5), T(0.5)) : a * a;
  T r = isBeyond ? 2 * sqrt(square) : a;
  return fma(evaluate(Constants<T>::asin, square) * square, r, r);
}

template <typename T> T asin(T x) {
  T arc = nearerArc(abs(x));
  return copySign(abs(x) > T(0.5) ? subtractFrom(T(1), arc) : arc, x);
}

template <typename T> T acos(T x) {
  T arc = nearerArc(abs(x));
  if (abs(x) > T(0.5))
    return x < 0 ? subtractFrom(T(2), arc) : arc;
  return subtractFrom(T(1), copySign(arc, x));
}

template <typename T> T atan(T x) {
  T a = abs(x), arc = evaluateOdd(Constants<T>::atan, a > 1 ? 1 / a : a);
  return copySign(a > 1 ? subtractFrom(T(1), arc) : arc, x);
}

template <typename T> T atan2(T y, T x) {
  T a = abs(y), b = abs(x);
  bool isSteep = a > b;
  T slope = (isSteep ? b : a) / (isSteep ? a : b);
  // Two zeros or two infinities have no quotient.
  T arc = evaluateOdd(Constants<T>::atan, a == b ? T(a != 0) : slope);
  if (isSteep)
    arc = subtractFrom(T(1), copySign(arc, x));
  else if (hasSignBit(x))
    arc = subtractFrom(T(2), arc);
  return copySign(arc, y);
}

} // namespace cel::device

#endif // CEL_LIB_TARGET_DEVICEMATH_TRIGONOMETRY_H
