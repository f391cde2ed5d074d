//===- Butterfly.cpp - Short transforms as straight-line code -------------===//

#include "Butterfly.h"

#include "Arithmetic.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numbers>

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

class Butterfly {
public:
  Butterfly(KernelBuilder &b, int sign) : b(b), math(b), sign(sign) {}

  Points transform(const Points &x) {
    int64_t n = std::ssize(x), prime = getLargestPrimeFactor(n), power = prime;
    if (n == 2)
      return {add(x[0], x[1]), add(x[0], x[1] * -1)};
    if (n == prime)
      return transformPrime(x);
    while (n % (power * prime) == 0)
      power *= prime;
    return transformComposite(x, power < n ? power : prime);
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
  Points transformPrime(const Points &x) {
    int64_t n = std::ssize(x);
    Points sums(n), differences(n), y(n);
    y[0] = x[0];
    for (int64_t j = 1; 2 * j < n; ++j) {
      sums[j] = add(x[j], x[n - j]);
      differences[j] = add(x[j], x[n - j] * -1);
      y[0] = add(y[0], sums[j]);
    }
    for (int64_t k = 1; 2 * k < n; ++k) {
      Point even = x[0], odd;
      for (int64_t j = 1; 2 * j < n; ++j) {
        std::complex<double> root = getRootOfUnity(j * k, n, sign);
        even = add(even, sums[j] * root.real());
        odd = add(odd, differences[j].timesI() * root.imag());
      }
      y[k] = add(even, odd);
      y[n - k] = add(even, odd * -1);
    }
    return y;
  }

  /// `p` transforms of length `q`, then `q` of length `p`. Coprime lengths need
  /// no twiddles between them (Good and Thomas).
  Points transformComposite(const Points &x, int64_t p) {
    int64_t n = std::ssize(x), q = n / p;
    bool coprime = q % p != 0 && p % getLargestPrimeFactor(q) != 0;
    SmallVector<Points> inner;
    for (int64_t i : llvm::seq(p))
      inner.push_back(
          transform(llvm::map_to_vector(llvm::seq(q), [&](int64_t j) {
            return x[(p * j + (coprime ? q : 1) * i) % n];
          })));
    Points y(n);
    for (int64_t k : llvm::seq(q)) {
      Points outer =
          transform(llvm::map_to_vector(llvm::seq(p), [&](int64_t i) {
            return rotate(inner[i][k], coprime ? 0 : i * k, n);
          }));
      for (int64_t m : llvm::seq(p))
        y[k + q * m] = outer[coprime ? (k + q * m) % p : m];
    }
    return y;
  }

  KernelBuilder &b;
  Arithmetic math;
  int sign;
};
} // namespace

void plan::emitButterfly(KernelBuilder &b, MutableArrayRef<Lanes> x, int sign,
                         double scale) {
  Butterfly butterfly(b, sign);
  Points points;
  for (Lanes lanes : x)
    points.push_back({{lanes.re}, {lanes.im}});
  for (auto [lanes, point] : llvm::zip(x, butterfly.transform(points)))
    lanes = {butterfly.apply(point.re * scale),
             butterfly.apply(point.im * scale)};
}
