//===- Exponentials.h - exp and the functions made of it --------*- C++ -*-===//

#ifndef CEL_LIB_TARGET_DEVICEMATH_EXPONENTIALS_H
#define CEL_LIB_TARGET_DEVICEMATH_EXPONENTIALS_H

#include "Constants.h"

namespace cel::device {

/// Beyond this, `exp` is 0 or infinite with room to spare.
template <typename T> constexpr T maxExpArgument = T(0.9) * bias<T>;

/// `exp(x) = 2^exponent (1 + excess)`.
template <typename T> struct Power {
  T excess;
  int exponent;
};

template <typename T> Power<T> splitExp(T x) {
  using C = Constants<T>;
  Whole<T> n = roundProduct(x, C::log2e.high);
  T r = fma(n.value, -C::ln2.low, fma(n.value, -C::ln2.high, x));
  return {fma(evaluate(C::exp, r) * r, r, r), n.low};
}

/// `exp(x) 2^shift`.
template <typename T> T exp(T x, int shift = 0) {
  Power<T> power = splitExp(clamp(x, -maxExpArgument<T>, maxExpArgument<T>));
  return scale(1 + power.excess, power.exponent + shift);
}

/// Errs by less than 1 ulp, so that a result that a `T` can hold is exact.
template <typename T> T exp(Pair<T> x) {
  using C = Constants<T>;
  if (abs(x.high) > maxExpArgument<T>)
    x = {copySign(maxExpArgument<T>, x.high)};
  Whole<T> n = roundProduct(x.high, C::log2e.high);
  auto [r, rest] = addExactly(fma(n.value, -C::ln2.high, x.high),
                              fma(n.value, -C::ln2.low, x.low));
  auto [high, low] = addExactly(T(1), r);
  return scale(high + fma(evaluate(C::exp, r) * r, r, fma(rest, high, low)),
               n.low);
}

template <typename T> T exp2(T x) { return exp(Constants<T>::ln2 * x); }
template <typename T> T exp10(T x) { return exp(Constants<T>::ln10 * x); }

template <typename T> T expm1(T x) {
  constexpr T overflow = (bias<T> + T(1.25)) * Constants<T>::ln2.high;
  auto [excess, exponent] = splitExp(clamp(x, T(-40), overflow));
  // The whole power of two may overflow where the result does not.
  T half = powerOfTwo<T>(exponent - 1);
  return copySign(exponent ? 2 * fma(excess, half, half - T(0.5)) : excess, x);
}

template <typename T> T cosh(T x) {
  T half = exp(abs(x), -1);
  return half + T(0.25) / half;
}

template <typename T> T sinh(T x) {
  if (abs(x) < 1)
    return evaluateOdd(Constants<T>::sinh, x);
  T half = exp(abs(x), -1);
  return copySign(half - T(0.25) / half, x);
}

template <typename T> T tanh(T x) {
  auto [excess, exponent] = splitExp(2 * (abs(x) > 20 ? 20 : abs(x)));
  T power = powerOfTwo<T>(exponent);
  // Near 1, the distance from 1 is the more accurate quotient.
  bool isLarge = exponent > 1;
  T quotient = (isLarge ? 2 : fma(excess, power, power - 1)) /
               fma(excess, power, power + 1);
  return copySign(isLarge ? 1 - quotient : quotient, x);
}

/// `erfc(x)` for `x >= 1 / 2`.
template <typename T> T erfcTail(T x) {
  x = x > 28 ? 28 : x;
  T bell = exp(Pair<T>{-x} * x);
  T excess = evaluate(Constants<T>::erfc, (x - 4) / (x + 4));
  return fma(bell, excess, bell) / (1 + 2 * x);
}

template <typename T> T erf(T x) {
  if (abs(x) < 1)
    return fma(evaluate(Constants<T>::erf, x * x), x, x);
  return copySign(1 - erfcTail(abs(x)), x);
}

template <typename T> T erfc(T x) {
  if (abs(x) < T(0.5))
    return fma(evaluate(Constants<T>::erf, x * x), -x, 1 - x);
  T tail = erfcTail(abs(x));
  return x < 0 ? 2 - tail : tail;
}

} // namespace cel::device

#endif // CEL_LIB_TARGET_DEVICEMATH_EXPONENTIALS_H
