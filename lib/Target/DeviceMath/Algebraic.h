//===- Algebraic.h - Roots and remainders -----------------------*- C++ -*-===//

#ifndef CEL_LIB_TARGET_DEVICEMATH_ALGEBRAIC_H
#define CEL_LIB_TARGET_DEVICEMATH_ALGEBRAIC_H

#include "Numbers.h"

namespace cel::device {

template <typename T> T hypot(T x, T y) {
  T a = abs(x), b = abs(y), large = a > b ? a : b, small = a > b ? b : a;
  // Scaled so that the larger square neither overflows nor underflows.
  constexpr int safe = bias<T> * 2 / 5, shift = bias<T> * 3 / 4;
  int n = large > powerOfTwo<T>(safe)    ? shift
          : large < powerOfTwo<T>(-safe) ? -shift
                                         : 0;
  large *= powerOfTwo<T>(-n);
  small *= powerOfTwo<T>(-n);
  T result = sqrt(fma(large, large, small * small)) * powerOfTwo<T>(n);
  return a == infinity<T> || b == infinity<T> ? infinity<T> : result;
}

/// One step of Newton's method for `1 / cbrt(x)`, which needs no division.
template <typename T> T refineInverseCbrt(T guess, T x) {
  return fma(fma(-x * guess, guess * guess, T(1)), guess * T(1.0 / 3), guess);
}

template <typename T> T cbrt(T x) {
  auto [mantissa, exponent] = split(abs(x));
  T a = mantissa * powerOfTwo<T>(exponent % 3);
  // A number's bits are nearly linear in its logarithm: this is within 4%.
  constexpr auto origin = uint32_t((bias<float> - 0.05) * 4 / 3 * 0x1p23);
  float guess = fromBits<float>(origin - toBits(float(a)) / 3);
  T inverse = refineInverseCbrt(refineInverseCbrt(guess, float(a)), float(a));
  if (sizeof(T) > sizeof(float))
    inverse = refineInverseCbrt(inverse, a);
  T slope = inverse * inverse, root = a * slope;
  root = fma(fma(-root * root, root, a), slope * T(1.0 / 3), root);
  return isPositiveFinite(abs(x))
             ? copySign(root * powerOfTwo<T>(exponent / 3), x)
             : x;
}

/// Long division, in digits so short that no step rounds.
template <typename T> T fmod(T x, T y) {
  if (abs(x) < abs(y))
    return x;
  if (!isPositiveFinite(abs(x)) || !isPositiveFinite(abs(y)))
    return notANumber<T>;
  Split<T> top = split(abs(x)), bottom = split(abs(y));
  T rest = top.mantissa, inverse = 1 / bottom.mantissa;
  constexpr int digit = fractionBits<T> - 3;
  for (int left = top.exponent - bottom.exponent; left >= 0; left -= digit) {
    rest *= powerOfTwo<T>(left < digit ? left : digit);
    rest = fma(-roundProduct(rest, inverse).value, bottom.mantissa, rest);
  }
  if (rest < 0)
    rest += bottom.mantissa;
  return copySign(scale(rest, bottom.exponent), x);
}

} // namespace cel::device

#endif // CEL_LIB_TARGET_DEVICEMATH_ALGEBRAIC_H
