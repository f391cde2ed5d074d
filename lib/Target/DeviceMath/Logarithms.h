//===- Logarithms.h - log and the functions made of it ----------*- C++ -*-===//

#ifndef CEL_LIB_TARGET_DEVICEMATH_LOGARITHMS_H
#define CEL_LIB_TARGET_DEVICEMATH_LOGARITHMS_H

#include "Exponentials.h"

namespace cel::device {

/// The logarithm, in any base, of what is not positive and finite.
template <typename T> T logAtEdge(T x) {
  return x == 0 ? -infinity<T> : x < 0 ? notANumber<T> : x;
}

/// `log(2^exponent (1 + f))`, where `1 + f` is the mantissa of a `Split`.
template <typename T> T logOfParts(T f, int exponent) {
  using C = Constants<T>;
  // log(1 + f) = 2 atanh(r), and 2 r = f - r f.
  T r = f / (2 + f), square = r * r, n = T(exponent);
  T rest = fma(fma(evaluate(C::log, square), square, -f), r, f);
  return fma(n, C::ln2.high, fma(n, C::ln2.low, rest));
}

template <typename T> T log(T x) {
  auto [mantissa, exponent] = split(x);
  T result = logOfParts(mantissa - 1, exponent);
  return isPositiveFinite(x) ? result : logAtEdge(x);
}

/// `log(x)` with enough further bits for `pow`, for a positive finite number.
template <typename T> Pair<T> longLog(T x) {
  using C = Constants<T>;
  auto [mantissa, exponent] = split(x);
  T f = mantissa - 1, inverse = 1 / (2 + f), quotient = f * inverse;
  Pair<T> r{quotient, fma(-quotient, f, f - 2 * quotient) * inverse};
  Pair<T> square = r * r;
  Pair<T> tail =
      addExactly(C::twoThirds.high, fma(evaluate(C::longLog, square.high),
                                        square.high, C::twoThirds.low));
  return C::ln2 * T(exponent) +
         (Pair<T>{2 * r.high, 2 * r.low} + square * r * tail);
}

/// Rounds once, so that the powers of the base give whole numbers.
template <typename T> T logTimes(T x, Pair<T> factor) {
  auto [high, low] = longLog(x) * factor;
  return isPositiveFinite(x) ? high + low : logAtEdge(x);
}

template <typename T> T log2(T x) { return logTimes(x, Constants<T>::log2e); }
template <typename T> T log10(T x) { return logTimes(x, Constants<T>::log10e); }

template <typename T> T pow(T x, T y) {
  T size = abs(x);
  Pair<T> logarithm = longLog(size);
  if (!isPositiveFinite(size))
    logarithm.high = logAtEdge(size);
  T result = exp(logarithm * y);
  if (y == 0 || x == 1 || (x == -1 && abs(y) == infinity<T>))
    return 1;
  if (!hasSignBit(x))
    return result;
  if (floor(y) != y)
    return isPositiveFinite(size) ? notANumber<T> : result;
  return floor(y / 2) == y / 2 ? result : -result;
}

/// `log((1 + x) 2^shift)`.
template <typename T> T log1p(T x, int shift = 0) {
  T sum = 1 + x;
  auto [mantissa, exponent] = splitNormal(sum);
  T f = mantissa - 1;
  // Put back what the sum has lost.
  if (exponent <= fractionBits<T>)
    f = fma(x - (sum - 1), powerOfTwo<T>(-exponent), f);
  T result = copySign(logOfParts(f, exponent + shift), x);
  return isPositiveFinite(sum) ? result : logAtEdge(sum);
}

/// Beyond this, `asinh` and `acosh` are `log(2 x)`, and squares may overflow.
template <typename T> constexpr T farFromOne = powerOfTwo<T>(fractionBits<T>);

template <typename T> T asinh(T x) {
  T a = abs(x), near = fma(a / (1 + sqrt(fma(a, a, T(1)))), a, a);
  bool isFar = a > farFromOne<T>;
  return copySign(log1p(isFar ? a : near, isFar), x);
}

template <typename T> T acosh(T x) {
  T a = x - 1, near = a + sqrt(fma(a, a, 2 * a));
  bool isFar = a > farFromOne<T>;
  return a < 0 ? notANumber<T> : log1p(isFar ? a : near, isFar);
}

template <typename T> T atanh(T x) {
  T a = abs(x);
  return copySign(log1p(2 * a / (1 - a)) / 2, x);
}

} // namespace cel::device

#endif // CEL_LIB_TARGET_DEVICEMATH_LOGARITHMS_H
