//===- SolverTest.cpp - L-BFGS on problems with known answers -------------===//

#include "TestProgram.h"

#include <cmath>
#include <cstring>
#include <thread>

using namespace cel::runtime;

namespace {

/// Minimizes a function written by hand. It sees the variables end to end.
template <typename T> struct Problem {
  using Vector = std::vector<T>;
  using Function = std::function<double(const Vector &x, Vector &gradient)>;

  Problem(Vector start, Function function)
      : x(std::move(start)), function(std::move(function)) {}

  CelMinimizeResult solve() {
    CelMinimizeResult result{};
    EXPECT_EQ(trySolve(result), CEL_OK) << celLastError();
    return result;
  }

  CelStatus trySolve(CelMinimizeResult &result) {
    size_t size = x.size() / numVariables, bytes = size * sizeof(T);
    ElementType type = sizeof(T) == 4 ? ElementType::F32 : ElementType::F64;
    TestProgram program;
    program.addBuffer(Role::Result, "", 8, ElementType::F64, 0);
    std::vector<void *> variables, lowers, uppers;
    for (size_t v = 0; v < numVariables; ++v) {
      program.addBuffer(Role::Variable, "x", bytes, type);
      program.addBuffer(Role::Result, "", bytes, type);
      variables.push_back(&x[v * size]);
      lowers.push_back(lower.empty() ? nullptr : &lower[v * size]);
      uppers.push_back(upper.empty() ? nullptr : &upper[v * size]);
    }
    program.addStream(cores, 1);
    program.addOp(0, [&](void *const *at) {
      Vector point(x.size()), gradient(x.size());
      for (size_t v = 0; v < numVariables; ++v)
        std::memcpy(&point[v * size], at[1 + 2 * v], bytes);
      *static_cast<double *>(at[0]) = function(point, gradient);
      for (size_t v = 0; v < numVariables; ++v)
        std::memcpy(at[2 + 2 * v], &gradient[v * size], bytes);
    });
    EXPECT_EQ(program.create(), CEL_OK);
    instance = program.instance;
    celInstanceSetInterrupt(
        instance, [](void *flag) -> int { return *static_cast<bool *>(flag); },
        &interrupt);
    options.lower = lowers.data();
    options.upper = uppers.data();
    options.user = this;
    options.callback = [](void *self, int64_t iteration, double value) -> int {
      auto &call = static_cast<Problem *>(self)->callback;
      return call && call(iteration, value);
    };
    return celInstanceMinimize(instance, variables.data(), &options, &result);
  }

  Vector x, lower, upper;
  Function function;
  std::function<bool(int64_t, double)> callback;
  size_t numVariables = 1;
  int cores = 1;
  bool interrupt = false;
  CelMinimizeOptions options{sizeof options, 0, 0, {}, {}, {}, {}};
  CelInstance *instance = nullptr;
};

template <typename T> Problem<T> scalar(T start, T (*f)(T), T (*slope)(T)) {
  return {{start}, [=](auto &x, auto &g) {
            g[0] = slope(x[0]);
            return f(x[0]);
          }};
}

/// Its minimum is `offset`, where every element is `unit`.
template <typename T>
Problem<T> rosenbrock(size_t n, T scale = 1, double offset = 0, T unit = 1) {
  std::vector<T> start(n, unit);
  for (size_t i = 0; i < n; i += 2)
    start[i] *= T(-1.2) + T(i % 7) / 10;
  return {start, [=](auto &x, auto &g) {
            double sum = 0;
            for (size_t i = 0; i < n; i += 2) {
              T a = x[i] / unit, bend = x[i + 1] / unit - a * a;
              sum += scale * (100 * bend * bend + (1 - a) * (1 - a));
              g[i] = scale / unit * (-400 * a * bend - 2 * (1 - a));
              g[i + 1] = scale / unit * 200 * bend;
            }
            return sum + offset;
          }};
}

/// Smooths a sine wave, whose second half is in units of `unit`.
template <typename T> Problem<T> smoothing(size_t n, T unit = 1) {
  return {std::vector<T>(n), [=](auto &x, auto &g) {
            auto size = [&](size_t i) { return i < n / 2 ? 1 : unit; };
            auto at = [&](size_t i) { return x[i % n] / size(i % n); };
            double sum = 0;
            for (size_t i = 0; i < n; ++i) {
              T miss = at(i) - std::sin(T(i) / 5), up = at(i + 1) - at(i);
              sum += miss * miss + 20 * up * up;
              g[i] = (2 * miss + 40 * (at(i) - at(i + n - 1) - up)) / size(i);
            }
            return sum;
          }};
}

template <typename T> class Solver : public testing::Test {};
using Precisions = testing::Types<float, double>;
TYPED_TEST_SUITE(Solver, Precisions);
#define T TypeParam

TYPED_TEST(Solver, IgnoresUnitsAndOffsets) {
  for (T scale : {T(1e-12), T(1), T(1e12)})
    for (double offset : {0.0, -5.0, 1e9})
      for (T unit : {T(1e-6), T(1), T(1e6)}) {
        auto problem = rosenbrock<T>(2, scale, offset * scale, unit);
        CelMinimizeResult result = problem.solve();
        SCOPED_TRACE(testing::Message()
                     << scale << ' ' << offset << ' ' << unit);
        EXPECT_TRUE(result.success) << result.message;
        EXPECT_LT(result.evaluations, 150);
        EXPECT_NEAR(problem.x[0] / unit, 1, sizeof(T) == 4 ? 1e-4 : 1e-7);
      }
}

TYPED_TEST(Solver, ScalesUnlikeVariables) {
  auto alike = smoothing<T>(200);
  CelMinimizeResult expected = alike.solve();
  for (T unit : {T(1e-5), T(1e5)}) {
    auto unlike = smoothing<T>(200, unit);
    unlike.numVariables = 2;
    CelMinimizeResult result = unlike.solve();
    EXPECT_TRUE(result.success) << result.message;
    EXPECT_LT(result.iterations, 1.5 * expected.iterations);
    EXPECT_NEAR(unlike.x[150] / unit, alike.x[150], 1e-4);
  }
}

TYPED_TEST(Solver, WakesAVariableWhoseGradientStartsAtZero) {
  Problem<T> problem({0, 0}, [](auto &x, auto &g) {
    T a = x[0] - 2, b = x[0] * x[1] - 6000;
    g = {2e6F * a + 2 * b * x[1], 2 * b * x[0]};
    return 1e6 * a * a + b * b;
  });
  problem.numVariables = 2;
  EXPECT_TRUE(problem.solve().success);
  EXPECT_NEAR(problem.x[1], 3000, 0.1);
}

TYPED_TEST(Solver, BacksAwayFromNaNButRefusesToStartThere) {
  for (T start : {10, 10000, -1}) {
    auto problem = scalar<T>(
        start, [](T x) { return x - std::log(x); },
        [](T x) { return 1 - 1 / x; });
    EXPECT_EQ(problem.solve().stop,
              start > 0 ? CEL_STOP_CONVERGED : CEL_STOP_NON_FINITE_START);
    EXPECT_NEAR(problem.x[0], start > 0 ? 1 : start, 1e-5);
  }
}

TYPED_TEST(Solver, DoesNotStopEarlyAfterABadStart) {
  auto problem = scalar<T>(
      40, [](T x) { return std::exp(x) - 2 * x; },
      [](T x) { return std::exp(x) - 2; });
  EXPECT_TRUE(problem.solve().success);
  EXPECT_NEAR(problem.x[0], std::log(2), 1e-5);
}

TYPED_TEST(Solver, ConvergesAtTheStartOnlyIfTheGradientIsZero) {
  for (T start : {T(0), T(1e-15)}) {
    auto problem =
        scalar<T>(start, [](T x) { return x * x; }, [](T x) { return 2 * x; });
    CelMinimizeResult result = problem.solve();
    EXPECT_EQ(result.stop, CEL_STOP_CONVERGED);
    EXPECT_EQ(result.iterations == 0, start == 0);
    EXPECT_LE(std::abs(problem.x[0]), 1e-20);
  }
}

TYPED_TEST(Solver, ReportsThePrecisionFloorAndStaysThere) {
  auto problem = smoothing<T>(300);
  problem.options.tolerance = 1e-30;
  CelMinimizeResult first = problem.solve();
  EXPECT_EQ(first.stop, CEL_STOP_PRECISION_FLOOR);
  problem.options.tolerance = 0;
  CelMinimizeResult again = problem.solve();
  EXPECT_TRUE(again.success) << again.message;
  EXPECT_LT(again.evaluations, 100);
  EXPECT_NEAR(again.value / first.value, 1, 1e-6);
}

TYPED_TEST(Solver, FailsWithoutAMinimumOrAtAKink) {
  auto line = scalar<T>(1, [](T x) { return x; }, [](T) { return T(1); });
  EXPECT_FALSE(line.solve().success);
  auto dome =
      scalar<T>(1, [](T x) { return -x * x; }, [](T x) { return -2 * x; });
  EXPECT_FALSE(dome.solve().success);
  auto kink = scalar<T>(
      5, [](T x) { return std::abs(x - 1); },
      [](T x) { return x < 1 ? T(-1) : T(1); });
  EXPECT_EQ(kink.solve().stop, CEL_STOP_NO_DESCENT);
  EXPECT_NEAR(kink.x[0], 1, 1e-4);
}

TYPED_TEST(Solver, MeetsTheOptimalityConditionsWithinBounds) {
  constexpr size_t n = 5000;
  auto problem = smoothing<T>(n);
  problem.lower.assign(n, T(0.1));
  problem.upper.assign(n, INFINITY);
  std::fill_n(problem.upper.begin(), n / 2, T(0.3));
  problem.upper[7] = problem.lower[7];
  CelMinimizeResult result = problem.solve();
  EXPECT_TRUE(result.success) << result.message;
  EXPECT_LT(result.evaluations, 150);
  std::vector<T> g(n), &x = problem.x;
  EXPECT_EQ(problem.function(x, g), result.value);
  for (size_t i = 0; i < n; ++i)
    ASSERT_NEAR(std::clamp(x[i] - g[i], problem.lower[i], problem.upper[i]),
                x[i], 1e-3);
  EXPECT_GT(std::ranges::count(x, T(0.1)), 100);
  EXPECT_GT(std::ranges::count(x, T(0.3)), 100);
}

TYPED_TEST(Solver, SlidesDownAPlaneToACorner) {
  Problem<T> problem({0, 0}, [](auto &x, auto &g) {
    g = {1, T(-1e-3)};
    return x[0] * g[0] + x[1] * g[1];
  });
  problem.lower = {-3, -3};
  problem.upper = {5000, 5000};
  EXPECT_EQ(problem.solve().stop, CEL_STOP_CONVERGED);
  EXPECT_EQ(problem.x, (std::vector<T>{-3, 5000}));
}

TYPED_TEST(Solver, GivesTheSameBitsOnAnyNumberOfThreads) {
  std::vector<T> expected;
  for (int cores : {1, 2, 3, 8, 64}) {
    auto problem = rosenbrock<T>(70002);
    problem.cores = cores;
    problem.numVariables = 3;
    problem.options.maxIterations = 8;
    EXPECT_EQ(problem.solve().stop, CEL_STOP_ITERATION_LIMIT);
    if (cores == 1)
      expected = problem.x;
    EXPECT_TRUE(problem.x == expected) << cores;
  }
}

#undef T

TEST(SolverCall, KeepsTheBestPointWhenStopped) {
  for (CelStop stop : {CEL_STOP_CALLBACK, CEL_STOP_INTERRUPTED}) {
    auto problem = rosenbrock<double>(2);
    std::vector<double> last, g(2);
    problem.callback = [&](int64_t iteration, double value) {
      EXPECT_EQ(problem.function(problem.x, g), value);
      last = problem.x;
      problem.interrupt = iteration == 3;
      if (problem.interrupt)
        std::this_thread::sleep_for(std::chrono::milliseconds(60));
      return problem.interrupt && stop == CEL_STOP_CALLBACK;
    };
    CelMinimizeResult result = problem.solve();
    EXPECT_EQ(result.stop, stop);
    EXPECT_FALSE(result.success);
    EXPECT_EQ(result.iterations, 3);
    EXPECT_EQ(problem.x, last);
    EXPECT_EQ(problem.function(last, g), result.value);
  }
}

TEST(SolverCall, ACallbackMayEvaluateButNotBind) {
  auto plain = rosenbrock<double>(2), problem = plain;
  problem.callback = [&](int64_t, double) {
    std::vector<double> origin(2), g(2);
    double value = 0;
    std::vector<void *> at{origin.data(), &value, g.data()};
    EXPECT_EQ(celInstanceRun(problem.instance, at.data(), &at[1]), CEL_OK);
    EXPECT_EQ(value, 1);
    EXPECT_TRUE(failsWith(celInstanceBind(problem.instance, "p", &value, 8),
                          "in the middle of a call"));
    return false;
  };
  EXPECT_EQ(problem.solve().evaluations, plain.solve().evaluations);
  EXPECT_EQ(problem.x, plain.x);
}

TEST(SolverCall, RefusesBadProblemsAndLeavesTheStartAlone) {
  auto problem = rosenbrock<double>(2);
  std::vector<double> start = problem.x;
  CelMinimizeResult result;
  problem.lower = {0, 2};
  for (double upper : {1.0, std::nan("")}) {
    problem.upper = {1, upper};
    EXPECT_TRUE(failsWith(problem.trySolve(result), "leave no finite value"));
  }
  problem.options.tolerance = -1;
  EXPECT_TRUE(failsWith(problem.trySolve(result), "between 0 and 1"));
  EXPECT_EQ(problem.x, start);

  TestProgram program;
  program.addStream(1, 1);
  ASSERT_EQ(program.create(), CEL_OK);
  EXPECT_TRUE(failsWith(
      celInstanceMinimize(program.instance, nullptr, nullptr, &result),
      "not an objective"));
}

} // namespace
