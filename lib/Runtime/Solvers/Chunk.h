//===- Chunk.h - What a pass over vectors is written in ---------*- C++ -*-===//
//
// A pass is a generic function of a `Chunk<T>`. On the CPU, T is float or
// double. For a device it is `Traced`, and one element stands for a whole
// block. So a pass chooses between elements' values with `where`, and reads
// what it has written only through the pointer that it wrote through.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_CHUNK_H
#define CEL_LIB_RUNTIME_SOLVERS_CHUNK_H

#include "Trace.h"

#include <array>
#include <cmath>
#include <limits>

namespace cel::runtime {

/// Real numbers in a chunk. Fixed, so that sums ignore the thread count.
inline constexpr int chunkSize = 2048;

/// One array for each block of a space. Where a kernel allows it, a null array
/// stands for a default.
using Vector = std::vector<void *>;

/// Some consecutive real numbers of one block.
template <typename T> struct Chunk {
  T *operator()(const Vector &vector) const {
    return static_cast<T *>(vector[block]) + begin;
  }
  template <T Default> const T *getOr(const Vector &vector) const {
    static constexpr auto values = [] {
      std::array<T, chunkSize> array{};
      array.fill(Default);
      return array;
    }();
    return vector[block] ? (*this)(vector) : values.data();
  }

  size_t block;
  int64_t begin;
  int size;
};

template <typename T> struct Chunk<Traced<T>> {
  Traced<T> *operator()(const Vector &vector) const {
    return Trace::get().addArray<T>(vector[block]);
  }
  template <T Default> const Traced<T> *getOr(const Vector &vector) const {
    return vector[block] ? (*this)(vector) : Trace::get().addConstant(Default);
  }

  size_t block;
  static constexpr int size = 1;
};

/// A number for each element of a chunk.
template <typename T> using Scratch = std::array<T, Tracing<T> ? 1 : chunkSize>;
/// An element's number in f64.
template <typename T>
using Wide = std::conditional_t<Tracing<T>, Traced<double>, double>;
/// A sum over the elements. It is kept in f64, whatever its terms.
template <typename T>
using Total = std::conditional_t<Tracing<T>, TracedSum, double>;

using std::abs, std::sqrt;
inline double times(double a, double b) { return a * b; }
inline double square(double a) { return a * a; }

template <typename A, typename B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
auto where(bool condition, A a, B b) {
  return condition ? a : b;
}
template <typename A, typename B> auto lesser(A a, B b) {
  return where(b < a, b, a);
}

/// The bounds of each variable, where null is no bound.
struct Bounds {
  Vector lower, upper;
};

/// The bounds within one chunk.
template <typename T> struct Box {
  Box(const T *lower, const T *upper) : lower(lower), upper(upper) {}
  Box(const Bounds &bounds, Chunk<T> at)
      : lower(at.template getOr<-infinity>(bounds.lower)),
        upper(at.template getOr<infinity>(bounds.upper)) {}

  T clip(T value, int i) const {
    T low = lower[i], high = upper[i];
    value = where(value < low, low, value);
    return where(value > high, high, value);
  }

  /// Whether a bound stops element `i` from going that way from `value`.
  auto isBlocked(T value, T way, int i) const {
    T low = lower[i], high = upper[i];
    return where(way < 0, value <= low, value >= high);
  }

  /// Whether the gradient presses element `i` against a bound.
  auto isHeld(T value, T gradient, int i) const {
    return gradient != 0 && isBlocked(value, -gradient, i);
  }

  static constexpr auto infinity = std::numeric_limits<Plain<T>>::infinity();
  const T *lower, *upper;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_CHUNK_H
