//===- Butterfly.cpp - Short transforms as straight-line code -------------===//

#include "cel/Codegen/Vector/Butterfly.h"

#include "cel/Codegen/Vector/Arithmetic.h"

#include "cel/Dialect/Plan/IR/Plan.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numbers>
#include <numeric>

using namespace mlir;
using namespace mlir::plan;

std::complex<double> plan::getRootOfUnity(int64_t k, int64_t n, int sign) {
  k = llvm::mod(sign * k, n);
  // Whole quarter turns are taken out, and eighths get equal parts.
  int64_t quarters = 4 * k / n, rest = 4 * k % n;
  double angle =
      std::numbers::pi / 2 * static_cast<double>(rest) / static_cast<double>(n);
  std::complex<double> root(std::cos(angle),
                            2 * rest == n ? std::cos(angle) : std::sin(angle));
  for (; quarters > 0; --quarters)
    root = {-root.imag(), root.real()};
  return root;
}

namespace {
/// A vector times a constant that has not been applied yet. The next addition
/// absorbs it in a fused multiply-add, so no multiplication stands alone.
struct Scaled {
  Value value;
  double factor = 1;

  Scaled operator*(double other) const {
    return other == 0 ? Scaled() : Scaled{value, factor * other};
  }
};

struct Point {
  Scaled re, im;

  Point operator*(double factor) const { return {re * factor, im * factor}; }
  Point timesI() const { return {im * -1, re}; }
};
using Points = SmallVector<Point>;
using Get = function_ref<Point(int64_t)>;
using Put = function_ref<void(int64_t, Point)>;

class Butterfly {
public:
  Butterfly(KernelBuilder &b, int sign) : b(b), math(b), sign(sign) {}

  void transform(int64_t n, Get get, Put put) {
    int64_t prime = getLargestPrimeFactor(n), power = prime;
    if (n == 2) {
      Point x = get(0), y = get(1);
      Point sum = add(x, y), difference = add(x, y * -1);
      put(0, sum);
      return put(1, difference);
    }
    if (n == prime)
      return transformPrime(n, get, put);
    while (n % (power * prime) == 0)
      power *= prime;
    transformComposite(n, power < n ? power : prime, get, put);
  }

  Value apply(Scaled x) {
    if (!x.value || std::abs(x.factor) == 1)
      return x.factor < 0 ? math.neg(x.value) : x.value;
    return math.mul(x.value, b.splat(x.factor, getElementTypeOrSelf(x.value)));
  }

private:
  Scaled add(Scaled x, Scaled y) {
    if (!x.value || !y.value)
      return x.value ? x : y;
    // The sum keeps the factor of `x`, so that should be the simpler one.
    auto rank = [](double factor) {
      return std::tuple(std::abs(factor) == 1, std::abs(factor), factor);
    };
    if (rank(y.factor) > rank(x.factor))
      std::swap(x, y);
    double ratio = y.factor / x.factor;
    if (std::abs(ratio) == 1)
      return {ratio > 0 ? math.add(x.value, y.value)
                        : math.sub(x.value, y.value),
              x.factor};
    // One constant serves both signs.
    Value size = b.splat(std::abs(ratio), getElementTypeOrSelf(x.value));
    return {vector::FMAOp::create(b, ratio > 0 ? y.value : math.neg(y.value),
                                  size, x.value),
            x.factor};
  }

  Point add(Point x, Point y) { return {add(x.re, y.re), add(x.im, y.im)}; }

  Point rotate(Point x, int64_t k, int64_t n) {
    std::complex<double> root = getRootOfUnity(k, n, sign);
    return add(x * root.real(), x.timesI() * root.imag());
  }

  /// Pairs `j` with `n - j`, whose roots are conjugate.
  void transformPrime(int64_t n, Get get, Put put) {
    Points sums(n), differences(n);
    Point first = get(0), total = first;
    for (int64_t j = 1; 2 * j < n; ++j) {
      Point x = get(j), y = get(n - j);
      sums[j] = add(x, y);
      differences[j] = add(x, y * -1);
      total = add(total, sums[j]);
    }
    put(0, total);
    for (int64_t k = 1; 2 * k < n; ++k) {
      Point even = first, odd;
      for (int64_t j = 1; 2 * j < n; ++j) {
        std::complex<double> root = getRootOfUnity(j * k, n, sign);
        even = add(even, sums[j] * root.real());
        odd = add(odd, differences[j].timesI() * root.imag());
      }
      put(k, add(even, odd));
      put(n - k, add(even, odd * -1));
    }
  }

  /// `p` transforms of length `q`, then `q` of length `p`. Coprime lengths need
  /// no twiddles between them (Good and Thomas).
  void transformComposite(int64_t n, int64_t p, Get get, Put put) {
    int64_t q = n / p;
    bool coprime = std::gcd(p, q) == 1;
    Points inner(n);
    for (int64_t i : llvm::seq(p))
      transform(
          q,
          [&](int64_t j) { return get((p * j + (coprime ? q : 1) * i) % n); },
          [&](int64_t k, Point y) { inner[i * q + k] = y; });
    for (int64_t k : llvm::seq(q))
      transform(
          p,
          [&](int64_t i) {
            return rotate(inner[i * q + k], coprime ? 0 : i * k, n);
          },
          [&](int64_t m, Point y) {
            int64_t frequency = k + q * (coprime ? 0 : m);
            while (coprime && frequency % p != m)
              frequency += q;
            put(frequency, y);
          });
  }

  KernelBuilder &b;
  Arithmetic math;
  int sign;
};
} // namespace

void plan::emitButterfly(KernelBuilder &b, int64_t n, int sign, double scale,
                         GetLeg get, PutLeg put) {
  Butterfly butterfly(b, sign);
  butterfly.transform(
      n,
      [&](int64_t j) {
        Lanes x = get(j);
        return Point{{x.re}, {x.im}};
      },
      [&](int64_t k, Point y) {
        put(k, {butterfly.apply(y.re * scale), butterfly.apply(y.im * scale)});
      });
}
