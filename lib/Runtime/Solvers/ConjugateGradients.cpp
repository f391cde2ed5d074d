//===- ConjugateGradients.cpp - The method for quadratics -----------------===//
//
// The gradient of a quadratic is affine, so H d = g(d) - g(0), and the program
// that gives the gradient serves for the Hessian too. A direction's length is
// free. Each is made longer than the solution, so that nothing cancels.
//
//===----------------------------------------------------------------------===//

#include "Scaling.h"
#include "WeakDirections.h"

#include <algorithm>
#include <optional>
#include <utility>

using namespace cel::runtime;

namespace {

class ConjugateGradients {
public:
  explicit ConjugateGradients(Problem &problem)
      : problem(problem), scaling(problem), extents(problem.x.size()),
        steps(extents.size()), epsilon(problem.getEpsilon()),
        tolerance(problem.getTolerance()) {}

  CelStatus allocate();
  CelStop solve();

private:
  bool start();
  void measureScales();
  void restart();
  void setDirection();
  bool step();
  void evaluateValue();
  std::optional<CelStop> verify();
  std::optional<CelStop> confirm(CelStop stop);

  std::vector<double> measure(const Vector &gradient);
  double combine(const std::vector<double> &squares) const;
  double getResidual() const { return combine(residualSquares); }
  double getReference() const;
  bool isResidualSmall() const;
  bool isStepWithin(double fraction) const;

  Problem &problem;
  Scaling scaling;
  /// `residual` follows the gradient at x, up to the rounding that it gathers.
  Vector origin, residual, direction, product;
  std::vector<Extent> extents;
  /// For each variable; the squares are of gradients, in the metric.
  std::vector<double> steps, originSquares, firstSquares, residualSquares;
  const double epsilon, tolerance;

  /// The direction is `gain` times that of the textbook, whose squared norm in
  /// the inverse of the preconditioner is `directionSquared`.
  double gain = 0, directionSquared = 0;
  /// Squared residuals: for the direction, the least since the last restart,
  /// and the true one at that restart.
  double lastResidual = 0, leastResidual = 0, restartResidual = 0;
  /// Along the directions so far.
  double leastCurvature = INFINITY, largestCurvature = 0;
  double lastTrueValue = 0;
  bool isValueTrue = true;
  /// Whether the scale of a lone variable is still to be tried.
  bool isGuessed = false;
};

} // namespace

CelStatus ConjugateGradients::allocate() {
  if (CelStatus status = scaling.allocate())
    return status;
  return problem.space.allocate({&origin, &residual, &direction, &product});
}

std::vector<double> ConjugateGradients::measure(const Vector &gradient) {
  return problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *g = at(gradient), *m = scaling.getMetric(at);
    Total<T> gg{};
#pragma omp simd reduction(+ : gg)
    for (int i = 0; i < at.size; ++i)
      gg += times(g[i], g[i] * m[i]);
    out = gg;
  });
}

/// A squared gradient in the units of the objective, whatever the variables'.
double ConjugateGradients::combine(const std::vector<double> &squares) const {
  double sum = 0;
  for (size_t v = 0; v < squares.size(); ++v)
    sum += scaling.variables[v].scale * squares[v];
  return sum;
}

/// The squared gradient at zero. Without one, every scale of x is alike, and
/// only the start can give a size.
double ConjugateGradients::getReference() const {
  double atOrigin = combine(originSquares);
  return atOrigin > 0 ? atOrigin : combine(firstSquares);
}

/// The value's excess may be the squared residual over the least curvature.
bool ConjugateGradients::isResidualSmall() const {
  double share = tolerance;
  if (getWeakness(problem) == Weakness::Watched && largestCurvature > 0)
    share = std::min(share, leastCurvature / largestCurvature / 10);
  return getResidual() <= share * tolerance * getReference();
}

bool ConjugateGradients::isStepWithin(double fraction) const {
  for (size_t v = 0; v < steps.size(); ++v)
    if (!extents[v].dwarfs(steps[v], fraction))
      return false;
  return true;
}

/// Returns whether all is finite.
bool ConjugateGradients::start() {
  lastTrueValue = problem.value = problem.evaluate(problem.x, residual);
  bool isZero = true;
  double sum = problem.value;
  for (size_t v = 0; double squared : problem.space.dot(problem.x, problem.x)) {
    extents[v++].set(squared);
    isZero &= squared == 0;
    sum += squared;
  }
  if (isZero)
    problem.space.copy(residual, origin);
  else
    sum += problem.evaluate(direction, origin);
  if (problem.maxIterations > 0)
    scaling.useDiagonal(problem.x, /*byElement=*/true);
  originSquares = measure(origin);
  firstSquares = residualSquares = measure(residual);
  for (size_t v = 0; v < steps.size(); ++v)
    sum += originSquares[v] + firstSquares[v];
  // For a sum of squares this is at least the inverse of the curvature along
  // the gradient, and the first step will show whether it is near that.
  if (double &scale = scaling.variables.front().scale;
      isZero && steps.size() == 1 && scale == 0) {
    double guess = 2 * problem.value / firstSquares.front();
    isGuessed = guess > 0 && std::isfinite(guess);
    scale = isGuessed ? guess : 0;
  }
  return std::isfinite(sum);
}

/// Without a diagonal, a variable has no scale until it has a gradient.
void ConjugateGradients::measureScales() {
  for (size_t v = 0; v < steps.size(); ++v)
    if (scaling.variables[v].scale == 0 && residualSquares[v] > 0) {
      scaling.measure(v, problem.x, residual, problem.value, residual,
                      direction, product);
      restart();
    }
}

void ConjugateGradients::restart() {
  gain = 0;
  leastResidual = restartResidual = getResidual();
}

void ConjugateGradients::setDirection() {
  double now = getResidual(), beta = gain > 0 ? now / lastResidual : 0;
  directionSquared = now + square(beta) * directionSquared;
  double length = std::max(combine(originSquares), now);
  // The plain norm is no less than that in the metric, and is known already.
  std::vector<double> sizes;
  if (scaling.hasMetric() && problem.countUnknowns() <= longestList)
    sizes = scaling.measureSize(problem.x);
  for (size_t v = 0; v < steps.size(); ++v)
    if (double scale = scaling.variables[v].scale; scale > 0)
      length = std::max(
          length, (sizes.empty() ? square(extents[v].norm) : sizes[v]) / scale);
  double newGain = 16 * std::sqrt(length / directionSquared);
  double kept = gain > 0 ? beta * newGain / gain : 0;
  gain = newGain;
  lastResidual = now;
  problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    const T *r = at(residual), *m = scaling.getMetric(at);
    T *d = at(direction), b = static_cast<T>(kept);
    auto a = static_cast<T>(-gain * scaling.variables[at.block].scale);
#pragma omp simd
    for (int i = 0; i < at.size; ++i)
      d[i] = a * (m[i] * r[i]) + where(b == 0, 0, b * d[i]);
  });
}

/// Returns false, and stays put, if the direction has no curvature.
bool ConjugateGradients::step() {
  setDirection();
  problem.evaluate(direction, product);
  if (problem.interrupted)
    return false;
  struct Line {
    double slope, curvature, length;
  };
  auto line = problem.space.sum<Line>([&]<typename T>(Chunk<T> at, Line &out) {
    const T *d = at(direction), *r = at(residual);
    const T *g = at(product), *g0 = at(origin);
    Total<T> dr{}, dhd{}, dd{};
#pragma omp simd reduction(+ : dr, dhd, dd)
    for (int i = 0; i < at.size; ++i) {
      dr += times(d[i], r[i]);
      dhd += times(d[i], g[i] - g0[i]);
      dd += square(d[i]);
    }
    out = {dr, dhd, dd};
  });
  double slope = total(line, &Line::slope);
  double curvature = total(line, &Line::curvature);
  double relative = curvature / (square(gain) * directionSquared);
  if (std::exchange(isGuessed, false) && !(relative > 0.25 && relative < 100)) {
    scaling.variables.front().scale = 0;
    measureScales();
    return getResidual() > 0 && step();
  }
  largestCurvature = std::max(largestCurvature, relative);
  if (!(relative > epsilon / 8 * largestCurvature) || !std::isfinite(relative))
    return false;

  leastCurvature = std::min(leastCurvature, relative);
  double t = -slope / curvature;
  struct Norms {
    double x, residual;
  };
  auto norms =
      problem.space.sum<Norms>([&]<typename T>(Chunk<T> at, Norms &out) {
        const T *d = at(direction), *g = at(product), *g0 = at(origin);
        const T *m = scaling.getMetric(at);
        T *x = at(problem.x), *r = at(residual);
        Total<T> xx{}, rr{};
        Wide<T> by = t;
#pragma omp simd reduction(+ : xx, rr)
        for (int i = 0; i < at.size; ++i) {
          auto next = static_cast<T>(x[i] + by * d[i]);
          auto left = static_cast<T>(r[i] + by * (g[i] - g0[i]));
          x[i] = next;
          r[i] = left;
          xx += square(next);
          rr += times(left, left * m[i]);
        }
        out = {xx, rr};
      });
  for (size_t v = 0; v < steps.size(); ++v) {
    steps[v] = std::abs(t) * std::sqrt(line[v].length);
    extents[v].set(norms[v].x);
    residualSquares[v] = norms[v].residual;
  }
  leastResidual = std::min(leastResidual, getResidual());
  problem.value += t * slope / 2;
  isValueTrue = false;
  // The running value keeps the rounding error of the last true one.
  if (problem.value < lastTrueValue / 30 && lastTrueValue > 0)
    evaluateValue();
  ++problem.iterations;
  return true;
}

void ConjugateGradients::evaluateValue() {
  double value = problem.evaluate(problem.x, product);
  if (problem.interrupted)
    return;
  lastTrueValue = problem.value = value;
  isValueTrue = true;
}

/// Looks at the true gradient, and starts again from it if that may help.
std::optional<CelStop> ConjugateGradients::verify() {
  evaluateValue();
  if (problem.interrupted)
    return CEL_STOP_INTERRUPTED;
  std::swap(residual, product);
  residualSquares = measure(residual);
  double now = getResidual();
  double reference = getReference();
  bool isSmall = isResidualSmall();
  if (now == 0)
    return CEL_STOP_CONVERGED;
  if (isSmall && isStepWithin(tolerance))
    return confirm(CEL_STOP_CONVERGED);
  if (now < restartResidual / 4) {
    restart();
    return std::nullopt;
  }
  if (isSmall && problem.iterations > 0)
    return confirm(CEL_STOP_CONVERGED);
  double rounding = reference;
  for (size_t v = 0; double size : scaling.measureSize(problem.x))
    if (double scale = scaling.variables[v++].scale; scale > 0)
      rounding += square(largestCurvature) * size / scale;
  // With no minimum, x runs away and the gradient stays as large as it was.
  bool lost = now <= square(100 * epsilon) * rounding &&
              now <= 100 * epsilon * reference;
  if (lost && mayHideFall(problem, now, leastCurvature, reference))
    return confirm(CEL_STOP_SINGULAR);
  return confirm(lost ? CEL_STOP_PRECISION_FLOOR : CEL_STOP_NO_DESCENT);
}

/// Starts again if the metric has been hiding some elements.
std::optional<CelStop> ConjugateGradients::confirm(CelStop stop) {
  Scaling::Balance balance = scaling.equilibrate(residual, direction, product);
  if (balance != Scaling::Balance::Changed)
    return balance == Scaling::Balance::Even ? stop : CEL_STOP_NO_DESCENT;
  originSquares = measure(origin);
  firstSquares = residualSquares = measure(residual);
  leastCurvature = INFINITY;
  largestCurvature = 0;
  restart();
  return std::nullopt;
}

CelStop ConjugateGradients::solve() {
  if (!start())
    return CEL_STOP_NON_FINITE_START;
  restart();
  CelStop stop = CEL_STOP_ITERATION_LIMIT;
  for (int streak = 0;;) {
    if (isValueTrue &&
        std::ranges::count(residualSquares, 0.0) == std::ssize(residualSquares))
      return CEL_STOP_CONVERGED;
    if (problem.iterations >= problem.maxIterations)
      break;
    measureScales();
    bool moved = getResidual() > 0 && step();
    if (problem.interrupted)
      return CEL_STOP_INTERRUPTED;
    if (moved && problem.report(problem.iterations, problem.value)) {
      stop = CEL_STOP_CALLBACK;
      break;
    }

    double now = getResidual(), atOrigin = combine(originSquares);
    double rounding = square(2 * epsilon) * std::max(atOrigin, restartResidual);
    // In a narrow valley steps are short until the directions have found it.
    streak = isResidualSmall() && isStepWithin(tolerance) ? streak + 1 : 0;
    bool passes = streak >= (problem.countUnknowns() <= longestList ? 3 : 1);
    // Rounding in the null space of the Hessian would make x run away.
    bool turns = leastResidual <= 1e3 * rounding && now > 10 * leastResidual;
    if (!moved || passes || turns || now <= rounding)
      if (std::optional<CelStop> verdict = verify())
        return *verdict;
  }
  if (!isValueTrue)
    evaluateValue();
  return stop;
}

CelStatus cel::runtime::solveByConjugateGradients(Problem &problem) {
  ConjugateGradients method(problem);
  if (CelStatus status = method.allocate())
    return status;
  problem.stop = method.solve();
  return CEL_OK;
}
