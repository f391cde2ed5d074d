//===- Numbers.h - Bits, polynomials and pairs of numbers -------*- C++ -*-===//
//
// Every operation here is rounded as IEEE 754 says, so a host computes the same
// bits as a device. Only `fma` may fuse: pairs depend on the other roundings.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_TARGET_DEVICEMATH_NUMBERS_H
#define CEL_LIB_TARGET_DEVICEMATH_NUMBERS_H

#include <stdint.h>

namespace cel::device {

template <typename T> struct Format;
template <> struct Format<float> {
  using Bits = uint32_t;
  static constexpr int fractionBits = 23, bias = 127;
};
template <> struct Format<double> {
  using Bits = uint64_t;
  static constexpr int fractionBits = 52, bias = 1023;
};
template <typename T> using Bits = typename Format<T>::Bits;
template <typename T> constexpr int fractionBits = Format<T>::fractionBits;
template <typename T> constexpr int bias = Format<T>::bias;
template <typename T> constexpr T infinity = __builtin_inff();
template <typename T> constexpr T notANumber = __builtin_nanf("");

inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) {
  return __builtin_fma(x, y, z);
}
inline float sqrt(float x) { return __builtin_sqrtf(x); }
inline double sqrt(double x) { return __builtin_sqrt(x); }
inline float abs(float x) { return __builtin_fabsf(x); }
inline double abs(double x) { return __builtin_fabs(x); }
inline float floor(float x) { return __builtin_floorf(x); }
inline double floor(double x) { return __builtin_floor(x); }
inline float copySign(float x, float y) { return __builtin_copysignf(x, y); }
inline double copySign(double x, double y) { return __builtin_copysign(x, y); }

template <typename T> constexpr Bits<T> toBits(T x) {
  return __builtin_bit_cast(Bits<T>, x);
}

template <typename T> constexpr T fromBits(Bits<T> bits) {
  return __builtin_bit_cast(T, bits);
}

template <typename T> bool hasSignBit(T x) {
  return toBits(x) >> (8 * sizeof(T) - 1);
}

template <typename T> bool isPositiveFinite(T x) {
  return x > 0 && x < infinity<T>;
}

/// NaN passes through.
template <typename T> T clamp(T x, T low, T high) {
  return x < low ? low : x > high ? high : x;
}

/// `2^n`, which must be a normal number.
template <typename T> constexpr T powerOfTwo(int n) {
  return fromBits<T>((Bits<T>(n) + bias<T>) << fractionBits<T>);
}

/// `x 2^n`, for twice the exponents that `powerOfTwo` takes.
template <typename T> T scale(T x, int n) {
  return x * powerOfTwo<T>(n >> 1) * powerOfTwo<T>(n - (n >> 1));
}

template <typename T> struct Whole {
  T value;
  /// The value modulo `2^32`.
  int low;
};

/// The whole number nearest to `x y`, for `|x y| < 2^(fractionBits - 1)`.
template <typename T> Whole<T> roundProduct(T x, T y) {
  // Adding this leaves the whole number in the low bits.
  constexpr T rounder = 3 * powerOfTwo<T>(fractionBits<T> - 1);
  T shifted = fma(x, y, rounder);
  return {shifted - rounder, int(toBits(shifted) - toBits(rounder))};
}

/// `mantissa 2^exponent`, with a mantissa within a factor of `sqrt(2)` of 1.
template <typename T> struct Split {
  T mantissa;
  int exponent;
};

/// For a positive normal number.
template <typename T> Split<T> splitNormal(T x) {
  constexpr Bits<T> offset = toBits(T(1)) - toBits(T(0.70710678));
  int exponent = int((toBits(x) + offset) >> fractionBits<T>) - bias<T>;
  return {fromBits<T>(toBits(x) - (Bits<T>(exponent) << fractionBits<T>)),
          exponent};
}

/// For a positive finite number.
template <typename T> Split<T> split(T x) {
  bool isSubnormal = x < powerOfTwo<T>(1 - bias<T>);
  auto [mantissa, exponent] =
      splitNormal(isSubnormal ? x * powerOfTwo<T>(fractionBits<T>) : x);
  return {mantissa, isSubnormal ? exponent - fractionBits<T> : exponent};
}

/// Horner's rule, unrolled so that the coefficients become immediates.
template <int First = 0, typename T, int Size>
[[gnu::always_inline]] inline T evaluate(const T (&coefficients)[Size], T x) {
  if constexpr (First + 1 == Size)
    return coefficients[First];
  else
    return fma(evaluate<First + 1>(coefficients, x), x, coefficients[First]);
}

/// `r + r^3 tail(r^2)`.
template <typename T, int Size>
[[gnu::always_inline]] inline T evaluateOdd(const T (&tail)[Size], T r) {
  T square = r * r;
  return fma(evaluate(tail, square) * square, r, r);
}

/// `high + low`, which has about twice the precision of a `T`.
template <typename T> struct Pair {
  T high, low = 0;
};

/// Dekker's exact sum, for an `x` that is 0 or has no lower exponent than `y`.
template <typename T> Pair<T> addExactly(T x, T y) {
  T sum = x + y;
  return {sum, (x - sum) + y};
}

/// The high parts must be ordered as for `addExactly`.
template <typename T> Pair<T> operator+(Pair<T> x, Pair<T> y) {
  auto [high, low] = addExactly(x.high, y.high);
  return {high, low + (x.low + y.low)};
}

template <typename T> Pair<T> operator*(Pair<T> x, T y) {
  T high = x.high * y;
  return {high, fma(x.low, y, fma(x.high, y, -high))};
}

template <typename T> Pair<T> operator*(Pair<T> x, Pair<T> y) {
  auto [high, low] = x * y.high;
  return {high, fma(x.high, y.low, low)};
}

} // namespace cel::device

#endif // CEL_LIB_TARGET_DEVICEMATH_NUMBERS_H
