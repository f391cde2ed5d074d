//===- FalseMinima.cpp - Stationary points that are no minima -------------===//
//
// A gradient also vanishes at a saddle, where a symmetric start such as zero
// leads, and far out on a plateau. The methods' own tests cannot tell.
//
//===----------------------------------------------------------------------===//

#include "FalseMinima.h"

#include "WeakDirections.h"

#include <algorithm>
#include <numeric>

using namespace cel::runtime;

static constexpr int maxEscapes = 10, maxLengthenings = 20;
/// An element that has grown by this factor may have run away.
static constexpr double farGrowth = 1e3;

namespace {

/// Looks around the problem's point. Directions are in units of `sizes`.
class Survey {
public:
  explicit Survey(Problem &problem)
      : problem(problem), space(problem.space), epsilon(problem.getEpsilon()),
        noise(10 * epsilon * std::abs(problem.value)) {}

  CelStatus allocate() {
    return space.allocate(
        {&gradient, &trial, &trialGradient, &residual, &direction});
  }
  bool hasRunAway(const std::vector<double> &startSizes);
  /// Moves to a lower point if it finds negative curvature.
  bool escape();
  /// The same for slight curvature, where `escape` has seen signs of any.
  bool leaveValley();

private:
  /// Of a move: its square, and its product with the change in the gradient.
  struct Move {
    double length, bend, change;
  };
  Move moveTrial(double t);
  bool findNegativeCurvature();
  bool descend(double sign);

  Problem &problem;
  Space &space;
  const double epsilon, noise;
  Vector gradient, trial, trialGradient, residual, direction;
  std::vector<double> sizes;
  double value = NAN, trialValue = NAN, shortStep = 0, largestCurvature = 0;
  bool isWellConditioned = false;
};

} // namespace

/// The root mean square of each variable.
static std::vector<double> measureSizes(Problem &problem) {
  std::vector<double> sizes = problem.space.dot(problem.x, problem.x);
  for (size_t v = 0; v < sizes.size(); ++v)
    sizes[v] =
        std::sqrt(sizes[v] / static_cast<double>(problem.space.getSize(v)));
  return sizes;
}

static double add(const std::vector<double> &terms) {
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

/// Doubles the elements that have grown far. At a minimum that would go uphill.
bool Survey::hasRunAway(const std::vector<double> &startSizes) {
  for (size_t v = 0; v < startSizes.size(); ++v) {
    if (!(startSizes[v] > 0))
      continue;
    double count = space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
      Box<T> box(problem.bounds, at);
      const T *x = at(problem.x);
      T *to = at(trial);
      Total<T> far{};
      for (int i = 0; i < at.size; ++i) {
        auto isFar = at.block == v && abs(x[i]) > farGrowth * startSizes[v] &&
                     box.clip(2 * x[i], i) == 2 * x[i];
        to[i] = where(isFar, 2 * x[i], x[i]);
        far += isFar;
      }
      out = far;
    })[v];
    if (count == 0 ||
        !(problem.evaluate(trial, trialGradient) <= problem.value + noise))
      continue;
    double slope = space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
      const T *x = at(problem.x), *to = at(trial), *g = at(trialGradient);
      Total<T> rise{};
      for (int i = 0; i < at.size; ++i)
        rise += times(g[i], to[i] - x[i]);
      out = rise;
    })[v];
    if (slope <= 0)
      return true;
  }
  return false;
}

/// Leaves the change in the gradient, times `sizes`, in `trialGradient`.
/// Elements that the gradient presses against a bound take no part.
Survey::Move Survey::moveTrial(double t) {
  space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    Box<T> box(problem.bounds, at);
    const T *x = at(problem.x), *g = at(gradient), *d = at(direction);
    T *to = at(trial), by = static_cast<T>(t * sizes[at.block]);
    for (int i = 0; i < at.size; ++i)
      to[i] =
          where(box.isHeld(x[i], g[i], i), x[i], box.clip(x[i] + by * d[i], i));
  });
  trialValue = problem.evaluate(trial, trialGradient);
  auto sums = space.sum<Move>([&]<typename T>(Chunk<T> at, Move &out) {
    Box<T> box(problem.bounds, at);
    const T *x = at(problem.x), *g = at(gradient), *to = at(trial);
    T *y = at(trialGradient);
    Wide<T> size = sizes[at.block];
    Total<T> ss{}, sy{}, yy{};
#pragma omp simd reduction(+ : ss, sy, yy)
    for (int i = 0; i < at.size; ++i) {
      Wide<T> step = (to[i] - x[i]) / size;
      Wide<T> change =
          where(box.isHeld(x[i], g[i], i), 0, (y[i] - g[i]) * size);
      y[i] = static_cast<T>(change);
      ss += square(step);
      sy += step * change;
      yy += square(change);
    }
    out = {ss, sy, yy};
  });
  return {total(sums, &Move::length), total(sums, &Move::bend),
          total(sums, &Move::change)};
}

/// Conjugate gradients on a random right-hand side meet negative curvature
/// early. A large problem gets about a twentieth of the work that it has had.
bool Survey::findNegativeCurvature() {
  int64_t count = problem.countUnknowns();
  int64_t steps = count <= longestList
                      ? std::min<int64_t>(count, 32)
                      : std::clamp<int64_t>(problem.evaluations / 20, 3, 20);
  space.randomize(residual);
  space.copy(residual, direction);
  double left = add(space.dot(residual, residual)), first = left;
  double leastCurvature = INFINITY;
  largestCurvature = 0;
  isWellConditioned = false;
  for (; steps > 0 && left > epsilon * first; --steps) {
    double length = add(space.dot(direction, direction));
    shortStep =
        std::cbrt(epsilon) * std::sqrt(static_cast<double>(count) / length);
    Move move = moveTrial(shortStep);
    if (!(move.length > 0) || !std::isfinite(move.change))
      return false;
    largestCurvature =
        std::max(largestCurvature, std::sqrt(move.change / move.length));
    if (move.bend <= 0)
      return true;
    leastCurvature = std::min(leastCurvature, move.bend / move.length);
    double by = left * shortStep / move.bend;
    double next =
        add(space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
          const T *y = at(trialGradient);
          T *r = at(residual);
          Total<T> rr{};
          for (int i = 0; i < at.size; ++i) {
            r[i] = static_cast<T>(r[i] - by * y[i]);
            rr += square(r[i]);
          }
          out = rr;
        }));
    space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
      const T *r = at(residual);
      T *d = at(direction), kept = static_cast<T>(next / left);
      for (int i = 0; i < at.size; ++i)
        d[i] = r[i] + kept * d[i];
    });
    left = next;
  }
  isWellConditioned =
      left < first / 1e4 &&
      leastCurvature > 100 * problem.getTolerance() * largestCurvature;
  return false;
}

/// Goes as far along the direction as the value falls. Both the value and the
/// slopes must show it, as a valley of minima is flat only up to rounding.
bool Survey::descend(double sign) {
  double least = 10 * std::max(std::sqrt(epsilon), problem.getTolerance());
  double lowest = value - noise, best = 0, t = sign * shortStep;
  for (int i = 0; i < maxLengthenings; ++i, t *= 4) {
    Move move = moveTrial(t);
    if (trialValue < lowest &&
        (best != 0 || move.bend < -least * largestCurvature * move.length)) {
      lowest = trialValue;
      best = t;
    } else if (best != 0 || !(std::abs(trialValue - value) <= noise)) {
      break;
    }
  }
  if (best == 0 || !std::isfinite(lowest))
    return best != 0;
  moveTrial(best);
  if (problem.interrupted)
    return false;
  space.copy(trial, problem.x);
  problem.value = trialValue;
  return true;
}

bool Survey::escape() {
  value = problem.evaluate(problem.x, gradient);
  std::vector<double> own = measureSizes(problem);
  // A variable at zero gives no hint of its units.
  for (double guess : {1.0, 1e-6}) {
    sizes = own;
    std::ranges::replace(sizes, 0.0, guess);
    if (findNegativeCurvature() && (descend(1) || descend(-1)))
      return true;
    if (sizes == own)
      break;
  }
  return false;
}

bool Survey::leaveValley() {
  return !isWellConditioned && getWeakness(problem) == Weakness::Searched &&
         descendWeakDirections(problem, trial, trialGradient);
}

CelStatus cel::runtime::solveForMinimum(Problem &problem,
                                        CelStatus (*method)(Problem &)) {
  std::vector<double> startSizes = measureSizes(problem);
  for (int escapes = 0;; ++escapes) {
    if (CelStatus status = method(problem))
      return status;
    if (problem.stop > CEL_STOP_PRECISION_FLOOR || problem.maxIterations <= 0)
      return CEL_OK;
    problem.space.release();
    Survey survey(problem);
    if (CelStatus status = survey.allocate())
      return status;
    bool isQuadratic = problem.structure.quadratic != 0;
    bool isAway = !isQuadratic && survey.hasRunAway(startSizes);
    bool curvesDown = !isAway && survey.escape();
    if (!isAway && !curvesDown && !survey.leaveValley())
      return CEL_OK;
    // A quadratic that curves down falls for ever, unless bounds hold it.
    if (isAway || escapes == maxEscapes ||
        (curvesDown && isQuadratic && !problem.hasBounds())) {
      problem.stop = CEL_STOP_NO_DESCENT;
      return CEL_OK;
    }
    problem.space.release();
  }
}
