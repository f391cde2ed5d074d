//===- Scalar.cpp - What each pointwise op does to one element ------------===//

#include "cel/Dialect/Cel/IR/Scalar.h"

#include "cel/Dialect/Cel/IR/Cel.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::cel;

/// A formula in `a`, `b` and `c`, computed in the type `T` that is in scope.
#define FORMULA(...)                                                           \
  (+[](Scalar first, Scalar second, Scalar third) -> Scalar {                  \
    [[maybe_unused]] T a = narrow<T>(first), b = narrow<T>(second),            \
                       c = narrow<T>(third);                                   \
    return __VA_ARGS__;                                                        \
  })

template <typename T> static T narrow(Scalar value) {
  if constexpr (std::is_same_v<T, double>)
    return value.real();
  else
    return value;
}

static double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
static Scalar sign(Scalar z) { return z == 0.0 ? z : z / std::abs(z); }

static double power(double a, double b) { return std::pow(a, b); }
static Scalar power(Scalar a, Scalar b) {
  if (b == 0.0)
    return 1;
  return a == 0.0 && b.real() > 0 ? 0 : std::exp(b * std::log(a));
}

template <typename T> static ScalarFunction getNumeric(StringRef name) {
  return llvm::StringSwitch<ScalarFunction>(name)
      .Case("neg", FORMULA(-a))
      .Case("add", FORMULA(a + b))
      .Case("sub", FORMULA(a - b))
      .Case("mul", FORMULA(a * b))
      .Case("strong_mul", FORMULA(a == 0.0 || b == 0.0 ? T() : a * b))
      .Case("div", FORMULA(a / b))
      .Case("pow", FORMULA(power(a, b)))
      .Case("sign", FORMULA(sign(a)))
      .Case("abs", FORMULA(std::abs(a)))
      .Case("exp", FORMULA(std::exp(a)))
      .Case("log", FORMULA(std::log(a)))
      .Case("sqrt", FORMULA(std::sqrt(a)))
      .Case("sin", FORMULA(std::sin(a)))
      .Case("cos", FORMULA(std::cos(a)))
      .Case("sinh", FORMULA(std::sinh(a)))
      .Case("cosh", FORMULA(std::cosh(a)))
      .Case("conj", FORMULA(std::conj(a)))
      .Case("real", FORMULA(std::real(a)))
      .Case("imag", FORMULA(std::imag(a)))
      .Case("angle", FORMULA(std::arg(a)))
      .Case("convert", FORMULA(a))
      .Case("where", FORMULA(a != 0.0 ? b : c))
      .Case("project", FORMULA(a != 0.0 ? b : T()))
      .Default(nullptr);
}

static ScalarFunction getReal(StringRef name) {
  using T = double;
  return llvm::StringSwitch<ScalarFunction>(name)
      .Case("tan", FORMULA(std::tan(a)))
      .Case("tanh", FORMULA(std::tanh(a)))
      .Case("asin", FORMULA(std::asin(a)))
      .Case("acos", FORMULA(std::acos(a)))
      .Case("atan", FORMULA(std::atan(a)))
      .Case("asinh", FORMULA(std::asinh(a)))
      .Case("acosh", FORMULA(std::acosh(a)))
      .Case("atanh", FORMULA(std::atanh(a)))
      .Case("log1p", FORMULA(std::log1p(a)))
      .Case("log2", FORMULA(std::log2(a)))
      .Case("log10", FORMULA(std::log10(a)))
      .Case("cbrt", FORMULA(std::cbrt(a)))
      .Case("fmod", FORMULA(std::fmod(a, b)))
      .Case("expm1", FORMULA(std::expm1(a)))
      .Case("floor", FORMULA(std::floor(a)))
      .Case("atan2", FORMULA(std::atan2(a, b)))
      .Case("maximum", FORMULA(a > b || std::isnan(a) ? a : b))
      .Case("minimum", FORMULA(a < b || std::isnan(a) ? a : b))
      .Case("complex", FORMULA(Scalar(a, b)))
      .Case("not", FORMULA(a == 0))
      .Case("and", FORMULA(a != 0 && b != 0))
      .Case("or", FORMULA(a != 0 || b != 0))
      .Case("eq", FORMULA(a == b))
      .Case("ne", FORMULA(a != b))
      .Case("lt", FORMULA(a < b))
      .Case("le", FORMULA(a <= b))
      .Case("gt", FORMULA(a > b))
      .Case("ge", FORMULA(a >= b))
      .Default(getNumeric<double>(name));
}

template <typename Integer> static Scalar toPosition(Scalar a, Scalar, Scalar) {
  double limit = -static_cast<double>(std::numeric_limits<Integer>::min());
  return a.real() > -1 && a.real() < limit ? std::abs(std::trunc(a.real()))
                                           : -1;
}

ScalarFunction cel::getScalarFunction(Operation *op) {
  if (auto position = dyn_cast<ToPositionOp>(op))
    return position.getType().getElementType().isInteger(32)
               ? toPosition<int32_t>
               : toPosition<int64_t>;
  if (auto compare = dyn_cast<CompareOp>(op))
    return getReal(stringifyPredicate(compare.getPredicate()));
  StringRef name = op->getName().stripDialect();
  return isComplex(op->getOperands().back()) ? getNumeric<Scalar>(name)
                                             : getReal(name);
}
