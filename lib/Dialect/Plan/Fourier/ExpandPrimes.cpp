//===- ExpandPrimes.cpp - Awkward lengths as convolutions -----------------===//

#include "../Stages/Storage.h"
#include "Selection.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <numbers>

namespace mlir::plan {
#define GEN_PASS_DEF_EXPANDPRIMESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

static constexpr int64_t largestCheapRadix = 5;

namespace {
struct Bluestein {
  Value transform(Value input, int64_t axis, bool inverse, int64_t lanes) {
    return createTransform(b, b.getLoc(), input, axis, inverse, false, lanes);
  }

  /// `scale * exp(sign * i pi (k - center)^2 / period)` for `k < length`.
  Value chirp(Type element, int64_t length, int64_t center, int64_t period,
              double sign, double scale) {
    SmallVector<std::complex<double>> values;
    for (int64_t k = -center; k < length - center; ++k) {
      auto turn = static_cast<double>(__int128{k} * k % (__int128{2} * period));
      values.push_back(std::polar(scale, sign * std::numbers::pi * turn /
                                             static_cast<double>(period)));
    }
    auto type = RankedTensorType::get(length, ComplexType::get(b.getF64Type()));
    Value table = createTable(b, type.getElementType(), ArrayRef(values));
    return element == type.getElementType()
               ? table
               : cel::ConvertOp::create(b, type.clone(element), table);
  }

  Value multiplyAlong(Value field, Value line, int64_t axis) {
    return cel::MulOp::create(
        b, field,
        cel::BroadcastOp::create(b, field.getType(), line, ArrayRef(axis)));
  }

  Value padAlong(Value field, int64_t axis, int64_t extent) {
    return widen(b, field, {{axis, Pick{getShape(field)[axis], extent}}});
  }

  /// Bluestein: `2jk = j^2 + k^2 - (k - j)^2` makes the transform a
  /// convolution, which may be padded to any convenient length.
  Value convolve(const Transform &prime) {
    Value input = prime.getInput();
    int64_t axis = prime.getAxis();
    int64_t n = getShape(input)[axis], m = 2 * n - 1;
    while (getLargestPrimeFactor(m) > largestCheapRadix)
      ++m;
    double sign = prime.inverse ? 1 : -1;
    double scale = std::sqrt(static_cast<double>(m) / static_cast<double>(n));
    Type element = getElementType(input);
    Value twist = chirp(element, n, prime.centered ? n / 2 : 0, n, sign, 1);
    Value kernel = chirp(element, 2 * n - 1, n - 1, n, -sign, scale);
    kernel = transform(padAlong(kernel, 0, m), 0, false, noAxis);

    Value y = padAlong(multiplyAlong(input, twist, axis), axis, m);
    y = multiplyAlong(transform(y, axis, false, prime.getLanes()), kernel,
                      axis);
    y = transform(y, axis, true, prime.getLanes());
    y = narrow(b, y, {{axis, Pick{n, m, /*start=*/n - 1}}});
    return multiplyAlong(y, twist, axis);
  }

  ImplicitLocOpBuilder b;
};

struct ExpandPrimes : plan::impl::ExpandPrimesPassBase<ExpandPrimes> {
  void runOnOperation() override {
    if (failed(checkSplit(getOperation())))
      return signalPassFailure();
    getOperation().walk([](Operation *op) {
      auto transform = Transform::match(op);
      if (!transform || getLargestPrimeFactor(getShape(
                            transform->getResult())[transform->getAxis()]) <=
                            largestPrimeRadix)
        return;
      transform->getResult().replaceAllUsesWith(
          Bluestein{{op->getLoc(), op}}.convolve(*transform));
      op->erase();
    });
  }
};
} // namespace
