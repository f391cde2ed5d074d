//===- DeviceMathTest.cpp - The device's functions, built for the host ----===//

#include "Target/DeviceMath/Algebraic.h"
#include "Target/DeviceMath/Logarithms.h"
#include "Target/DeviceMath/Trigonometry.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <random>

using namespace cel;

namespace {

constexpr int numSamples = 5000;

/// Unary functions ignore their second operand.
template <typename T> struct Function {
  std::string name;
  bool isBinary;
  T (*actual)(T, T);
  long double (*expected)(long double, long double);
};

template <typename T> std::vector<Function<T>> listFunctions() {
#define UNARY(name)                                                            \
  {#name, false, [](T x, T) { return device::name(x); },                       \
   [](long double x, long double) { return name##l(x); }},
#define BINARY(name) {#name, true, device::name<T>, name##l},
  return {
#include "Target/DeviceMath/Functions.def"
  };
}

/// In ulp. Below 1, a result that a `T` can hold is exact.
double getTolerance(const std::string &name) {
  static const std::map<std::string, double> tighter = {
      {"cbrt", 0.9},   {"exp10", 0.9}, {"exp2", 0.9}, {"fmod", 0},
      {"log10", 0.51}, {"log2", 0.51}, {"pow", 0.99}};
  return tighter.contains(name) ? tighter.at(name) : 4;
}

/// In ulp. NaN and the signs of results must agree outright.
template <typename T> double measureError(T actual, long double expected) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(actual) || std::isnan(expected))
    return std::isnan(actual) && std::isnan(expected) ? 0 : HUGE_VAL;
  if (std::signbit(actual) != std::signbit(expected) ||
      (expected == 0 && actual != 0))
    return HUGE_VAL;
  if (std::isinf(expected))
    return std::isinf(actual) ? 0 : HUGE_VAL;
  // Infinity stands for the number after the largest.
  long double top = std::ldexp(1.0L, Limits::max_exponent);
  long double size = std::min(std::abs(expected), top);
  int exponent = std::max(std::ilogb(size), Limits::min_exponent - 1);
  long double miss = std::min<long double>(std::abs(actual), top) - size;
  return std::ldexp(std::abs(miss), Limits::digits - 1 - exponent);
}

template <typename T> class DeviceMath : public testing::Test {
protected:
  using Limits = std::numeric_limits<T>;
  using Points = std::vector<std::pair<T, T>>;

  /// Checks the functions with these names, or all of them.
  void check(const Points &points, std::vector<std::string> names = {}) {
    for (const Function<T> &function : listFunctions<T>()) {
      if (!names.empty() && !std::ranges::count(names, function.name))
        continue;
      std::tuple<double, T, T> worst;
      for (auto [x, y] : points)
        worst = std::max(worst, {measureError(function.actual(x, y),
                                              function.expected(x, y)),
                                 x, y});
      auto [error, x, y] = worst;
      EXPECT_LE(error, getTolerance(function.name))
          << function.name << std::hexfloat << " at " << x << ", " << y;
    }
  }

  Points sample(auto draw) {
    Points points(numSamples);
    std::ranges::generate(points, draw);
    return points;
  }

  T uniform(double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  }

  /// Of either sign, with a uniform exponent.
  T spread(int low, int high) {
    return std::ldexp(random() % 2 ? uniform(1, 2) : -uniform(1, 2),
                      std::uniform_int_distribution(low, high)(random));
  }

  T anyNumber() { return device::fromBits<T>(random()); }

  std::mt19937_64 random{1};
};

using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(DeviceMath, Reals);

TYPED_TEST(DeviceMath, AnyBits) {
  this->check(this->sample(
      [&] { return std::pair{this->anyNumber(), this->anyNumber()}; }));
}

TYPED_TEST(DeviceMath, OrdinaryNumbers) {
  this->check(this->sample(
      [&] { return std::pair{this->spread(-4, 4), this->spread(-4, 4)}; }));
  this->check(this->sample(
      [&] { return std::pair{this->spread(-60, 60), this->spread(-4, 4)}; }));
}

TYPED_TEST(DeviceMath, NearOne) {
  this->check(this->sample([&] {
    TypeParam x = 1 + this->spread(-TestFixture::Limits::digits, -1);
    return std::pair{this->random() % 2 ? x : -x, this->spread(0, 60)};
  }));
}

TYPED_TEST(DeviceMath, SpecialValues) {
  using Limits = TestFixture::Limits;
  TypeParam lastOdd = 2 / Limits::epsilon() - 1;
  std::vector<TypeParam> values = {0,
                                   Limits::denorm_min(),
                                   3 * Limits::denorm_min(),
                                   Limits::min(),
                                   0.5,
                                   1 - Limits::epsilon() / 2,
                                   1,
                                   1 + Limits::epsilon(),
                                   1.5,
                                   2,
                                   3,
                                   lastOdd,
                                   lastOdd + 1,
                                   Limits::max(),
                                   Limits::infinity(),
                                   Limits::quiet_NaN()};
  typename TestFixture::Points points;
  for (TypeParam x : values)
    for (TypeParam y : values)
      points.insert(points.end(), {{x, y}, {-x, y}, {x, -y}, {-x, -y}});
  this->check(points);
}

TYPED_TEST(DeviceMath, OverflowAndUnderflow) {
  using Limits = TestFixture::Limits;
  double top = Limits::max_exponent,
         bottom = Limits::min_exponent - Limits::digits;
  auto drawExponent = [&] {
    return this->random() % 2
               ? this->uniform(top - 2, top + 2)
               : this->uniform(bottom - 2, Limits::min_exponent + 2);
  };
  auto checkBase = [&](double base, std::vector<std::string> names) {
    this->check(this->sample([&] {
      return std::pair<TypeParam, TypeParam>(drawExponent() / std::log2(base),
                                             0);
    }),
                names);
  };
  checkBase(std::numbers::e, {"cosh", "exp", "expm1", "sinh"});
  checkBase(2, {"exp2"});
  checkBase(10, {"exp10"});
  // An error in the logarithm counts most here.
  this->check(this->sample([&] {
    TypeParam x = this->uniform(0.5, 2);
    return std::pair{x, drawExponent() / std::log2(x)};
  }),
              {"pow"});
  this->check(this->sample([&] {
    return std::pair{std::exp2(drawExponent()), std::exp2(drawExponent())};
  }));
}

TYPED_TEST(DeviceMath, NearQuarterTurns) {
  auto points = this->sample([&] {
    long double quarters =
        std::round(this->spread(0, TestFixture::Limits::digits));
    return std::pair<TypeParam, TypeParam>(
        quarters * std::numbers::pi_v<long double> / 2, 0);
  });
  // No number of its type is nearer to one.
  points.emplace_back(sizeof(TypeParam) == 4 ? 16367173 * 0x1p72
                                             : 6381956970095103 * 0x1p797,
                      0);
  this->check(points, {"cos", "sin", "tan"});
}

TYPED_TEST(DeviceMath, ExactPoints) {
  using T = TypeParam;
  for (int base = 2; base < 200; ++base) {
    EXPECT_EQ(device::cbrt(T(base * base * base)), base);
    T power = 1;
    for (int n = 0; power < 1 / TestFixture::Limits::epsilon();
         ++n, power *= base)
      EXPECT_EQ(device::pow(T(base), T(n)), power);
  }
  for (int n = -30; n <= 30; ++n) {
    EXPECT_EQ(device::log2(std::ldexp(T(1), n)), n);
    EXPECT_EQ(device::log10(T(exp10l(n))), n);
  }
  for (auto function : {device::cos<T>, device::cosh<T>})
    EXPECT_EQ(function(0), 1);
  EXPECT_EQ(device::exp(T(0)), 1);
  EXPECT_EQ(device::tanh(T(30)), 1);
  EXPECT_EQ(device::atan2(T(0), T(-1)), std::numbers::pi_v<T>);
  EXPECT_EQ(device::atan(T(1)), std::numbers::pi_v<T> / 4);
}

} // namespace
