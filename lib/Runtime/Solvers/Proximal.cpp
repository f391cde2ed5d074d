//===- Proximal.cpp - FISTA, and the nested primal-dual method ------------===//
//
// Both minimize s(x) + h(x) within bounds. From a point that momentum has put
// ahead of the last, they step down the gradient of s and apply the proximal
// map of h. Where that map has no closed form, an inner loop of accelerated
// steps in the dual comes as near to it as the outer step needs.
//
//===----------------------------------------------------------------------===//

#include "Penalty.h"
#include "Scaling.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <bit>
#include <utility>

using namespace cel::runtime;

static constexpr int maxDualSteps = 20;

static double getMomentum(int64_t run) {
  return static_cast<double>(run) / static_cast<double>(run + 3);
}

namespace {

/// A point, with the value and gradient of the smooth part.
struct Point {
  Vector x, gradient;
  double smooth = 0;
};

class Proximal {
public:
  explicit Proximal(Problem &problem)
      : problem(problem), scaling(problem), penalty(problem),
        extents(problem.x.size()), scales(extents.size()),
        stepNorms(extents.size()), epsilon(problem.getEpsilon()) {}

  CelStatus solve();

private:
  void chooseSteps();
  bool needsNewSteps() const;
  bool lookAhead();
  void place(double pullWeight, double momentum);
  void applyProximalMap();
  bool step();
  void keep(const Point &point, double pointValue);

  double getNoise() const {
    return 2 * epsilon * (std::abs(current.smooth) + dualSums.value);
  }
  bool isStepWithin(double fraction) const;
  std::optional<CelStop> judge();
  CelStop iterate();

  Problem &problem;
  Scaling scaling;
  Penalty penalty;
  /// Between steps, `ahead` holds the point before `current`.
  Point current, ahead, trial;
  double value = NAN, lowest = NAN;
  std::vector<Extent> extents;
  /// A variable's step is `length` times its scale. The smooth part allows
  /// lengths up to `ceiling`; shorter ones make the inner loop easier.
  std::vector<double> scales, stepNorms;
  double length = 1, ceiling = 1;
  const double epsilon;
  bool exact = false;
  /// The steps since momentum was last dropped, in the variables and the duals.
  int64_t run = 0, dualRun = 0;

  /// Of the trial point. The first two are from `ahead`, the distance squared
  /// and over the steps; `steepness` is the gradient's square times the steps.
  double slope = 0, distance = 0, steepness = 0;
  Penalty::Sums dualSums{};
  int dualSteps = 0;
  bool unfinished = false;
  /// Whether the trial point is the plain gradient step from `ahead`.
  bool isTrialPlain = false;
  /// What the last step says about the length of the next.
  bool mayLengthen = false, isInnerBehind = false;

  double firstDistance = 0, recordValue = INFINITY, recordDistance = INFINITY;
  int sinceRecord = 0;
};

} // namespace

//===----------------------------------------------------------------------===//
// Step sizes
//===----------------------------------------------------------------------===//

void Proximal::chooseSteps() {
  Space &space = problem.space;
  double cost = penalty.evaluate(current.x).value;
  std::vector<double> pulls = space.dot(penalty.pull, penalty.pull);
  std::vector<double> slopes = space.dot(current.gradient, current.gradient);
  scaling.useDiagonal(current.x, /*byElement=*/false);
  bool curved = false;
  for (size_t v = 0; v < scales.size(); ++v) {
    Scaling::Variable &variable = scaling.variables[v];
    if (!variable.isFromDiagonal) {
      variable.scale = 0;
      scaling.measure(v, current.x, current.gradient, value,
                      slopes[v] > pulls[v] / 100 ? current.gradient
                                                 : penalty.pull,
                      trial.x, trial.gradient);
    }
    curved |= variable.isCurved;
    // With no curvature, go as far as would use up the value.
    double guess = (cost > 0 ? cost : std::abs(value)) / (pulls[v] + slopes[v]);
    scales[v] = variable.isCurved                   ? variable.scale
                : guess > 0 && std::isfinite(guess) ? guess
                                                    : 0;
  }
  double fallback = std::ranges::max(scales);
  std::ranges::replace(scales, 0.0, fallback > 0 ? fallback : 1.0);
  length = 1;
  ceiling = curved ? 1 : 1e6;

  bool orthogonal = penalty.chooseSteps(scales, trial.x);
  exact = orthogonal && (!problem.penalty || !problem.hasBounds() ||
                         problem.structure.separable);
  CelMethod &method = problem.structure.method;
  if (method == CEL_METHOD_AUTOMATIC)
    method = exact ? CEL_METHOD_FISTA : CEL_METHOD_PRIMAL_DUAL;
  exact &= method == CEL_METHOD_FISTA || !problem.penalty;
  if (!exact)
    penalty.resume(current.x);
  run = dualRun = 0;
}

/// Backtracking follows a change in the curvature of one variable, but not in
/// the balance between several.
bool Proximal::needsNewSteps() const {
  auto done = static_cast<size_t>(problem.iterations);
  if (scales.size() == 1 || !std::has_single_bit(done))
    return false;
  if (!problem.structure.quadratic)
    return done >= 4;
  return done <= 2 &&
         !std::ranges::all_of(scaling.variables, &Scaling::Variable::isCurved);
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

/// Returns whether the smooth part is finite there. The gradient of a quadratic
/// needs no evaluation: it moves ahead as the point does.
bool Proximal::lookAhead() {
  bool quadratic = problem.structure.quadratic != 0;
  // Thresholding starts from the plain step, which this pass can take for it.
  isTrialPlain = run > 0 && quadratic && exact && problem.penalty;
  if (run == 0) {
    problem.space.copy(current.x, ahead.x);
    problem.space.copy(current.gradient, ahead.gradient);
    ahead.smooth = current.smooth;
    return true;
  }
  auto rises =
      problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
        Box<T> box(problem.bounds, at);
        const T *x = at(current.x), *g = at(current.gradient);
        T *to = at(ahead.x), *toG = at(ahead.gradient);
        auto beta = static_cast<T>(getMomentum(run));
        bool free = quadratic;
        double rise = 0;
#pragma omp simd reduction(+ : rise)
        for (int i = 0; i < at.size; ++i) {
          T move = beta * (x[i] - to[i]), change = beta * (g[i] - toG[i]);
          T next = x[i] + move, clipped = box.clip(next, i);
          to[i] = free ? next : clipped;
          toG[i] = g[i] + change;
          rise += times(move, g[i] + change / 2);
        }
        out = rise;
        if (!isTrialPlain)
          return;
        T *plain = at(trial.x), t = static_cast<T>(length * scales[at.block]);
#pragma omp simd
        for (int i = 0; i < at.size; ++i)
          plain[i] = to[i] - t * toG[i];
      });
  ahead.smooth = current.smooth;
  for (double rise : rises)
    ahead.smooth += rise;
  if (!quadratic)
    ahead.smooth = problem.evaluate(ahead.x, ahead.gradient);
  return std::isfinite(ahead.smooth);
}

/// Sets the trial point to the best one for the present dual, moved ahead by
/// `momentum`. With a `pullWeight` of 0 it is the plain gradient step.
void Proximal::place(double pullWeight, double momentum) {
  struct Sums {
    double slope, distance, steepness;
  };
  Bounds none{Vector(scales.size()), Vector(scales.size())};
  const Vector &pull = pullWeight > 0 ? penalty.pull : ahead.gradient;
  const Vector &lastPull = momentum > 0 ? penalty.lastPull : pull;
  auto sums = problem.space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &out) {
    Box<T> box(pullWeight > 0 ? problem.bounds : none, at);
    const T *x = at(ahead.x), *g = at(ahead.gradient);
    const T *p = at(pull), *lastP = at(lastPull);
    double step = length * scales[at.block], gs = 0, ss = 0, gg = 0;
    T *to = at(trial.x), t = static_cast<T>(step);
    auto tp = static_cast<T>(step * pullWeight);
    auto beta = static_cast<T>(momentum);
    constexpr T rounding = 8 * std::numeric_limits<T>::epsilon();
#pragma omp simd reduction(+ : gs, ss, gg)
    for (int i = 0; i < at.size; ++i) {
      T plain = x[i] - t * g[i];
      T next = plain - tp * (p[i] + beta * (p[i] - lastP[i]));
      // What cancels to rounding was meant to be an exact zero.
      next = std::abs(next) <= rounding * std::abs(plain) ? 0 : next;
      next = box.clip(next, i);
      to[i] = next;
      gs += times(g[i], next - x[i]);
      ss += square(next - x[i]);
      gg += square(g[i]);
    }
    out = {gs, ss / step, gg * step};
  });
  slope = total(sums, &Sums::slope);
  distance = total(sums, &Sums::distance);
  steepness = total(sums, &Sums::steepness);
}

/// Sets the trial point, and `dualSums.value` to the penalty there.
void Proximal::applyProximalMap() {
  if (exact) {
    if (problem.penalty) {
      if (!std::exchange(isTrialPlain, false))
        place(0, 0);
      dualSums = penalty.solve(trial.x, length);
    }
    place(1, 0);
    // The new dual is a subgradient at the new point, where the gap is 0.
    dualSums.value = problem.hasBounds()
                         ? penalty.evaluate(trial.x).value
                         : std::max(dualSums.pairing - dualSums.moved, 0.0);
    return;
  }
  if (!unfinished)
    dualRun = 0;
  unfinished = true;
  for (dualSteps = 0; unfinished && dualSteps < maxDualSteps; ++dualSteps) {
    place(1, getMomentum(dualRun));
    dualSums = penalty.iterate(trial.x, length, getMomentum(dualRun));
    dualRun = dualSums.turn <= 0 ? dualRun + 1 : 0;
    if (!std::isfinite(dualSums.size))
      return;
    double bound = ahead.smooth + slope + distance / 2 + dualSums.value;
    unfinished = dualSteps == 0 || dualSums.moved > distance / 10 ||
                 (bound > value && dualSums.getGap() > distance);
  }
}

void Proximal::keep(const Point &point, double pointValue) {
  problem.space.copy(point.x, problem.x);
  problem.value = pointValue;
  lowest = std::min(lowest, pointValue);
}

/// Shortens the step until the smooth part stays under its quadratic bound.
/// Returns false if no step is short enough.
bool Proximal::step() {
  if (!lookAhead()) {
    run = 0;
    lookAhead();
  }
  struct Sums {
    double curvature, turn, step, x;
  };
  for (int attempt = 0; attempt < 60 && !problem.interrupted; ++attempt) {
    applyProximalMap();
    trial.smooth = problem.evaluate(trial.x, trial.gradient);
    auto sums =
        problem.space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &out) {
          const T *x = at(current.x), *from = at(ahead.x), *to = at(trial.x);
          const T *g = at(ahead.gradient), *toG = at(trial.gradient);
          double sy = 0, turn = 0, ss = 0, xx = 0;
#pragma omp simd reduction(+ : sy, turn, ss, xx)
          for (int i = 0; i < at.size; ++i) {
            sy += times(to[i] - from[i], toG[i] - g[i]);
            turn += times(from[i] - to[i], to[i] - x[i]);
            ss += square(to[i] - x[i]);
            xx += square(to[i]);
          }
          out = {sy, turn / scales[at.block], ss, xx};
        });
    double trialValue = trial.smooth + dualSums.value;
    double curvature = total(sums, &Sums::curvature), rounding = 0;
    for (size_t v = 0; v < sums.size(); ++v)
      rounding += square(8 * epsilon) * sums[v].x / (length * scales[v]);
    // Gradients alone would miss a hump between the two points.
    double excess = trial.smooth - ahead.smooth - slope - distance / 2;
    if (!std::isfinite(trialValue + curvature + distance)) {
      ceiling = length /= 4;
      run = 0;
      lookAhead();
      continue;
    }
    bool rose = trialValue > value + getNoise();
    // Momentum may have run up against a pole that the solution avoids.
    if (!problem.structure.quadratic && run > 0 && rose) {
      run = 0;
      lookAhead();
      continue;
    }
    if (distance > rounding &&
        (curvature > 1.1 * distance ||
         (!problem.structure.quadratic &&
          excess > std::sqrt(epsilon) * std::abs(ahead.smooth) + distance))) {
      ceiling = length /= std::clamp(1.05 * curvature / distance, 1.2, 10.0);
      continue;
    }

    // A rise that the inner loop caused would otherwise feed on itself.
    run = rose || total(sums, &Sums::turn) > 0 ? 0 : run + 1;
    for (size_t v = 0; v < sums.size(); ++v) {
      stepNorms[v] = std::sqrt(sums[v].step);
      extents[v].set(sums[v].x);
    }
    std::swap(ahead, current);
    std::swap(current, trial);
    value = trialValue;
    if (value <= lowest + getNoise())
      keep(current, value);
    // Once the steps are lost in rounding, so is any sign of curvature.
    mayLengthen = !problem.structure.quadratic && length == ceiling &&
                  (curvature < distance / 2 || distance <= rounding);
    isInnerBehind = unfinished && rose;
    ++problem.iterations;
    return true;
  }
  return false;
}

//===----------------------------------------------------------------------===//
// Stopping
//===----------------------------------------------------------------------===//

bool Proximal::isStepWithin(double fraction) const {
  for (size_t v = 0; v < extents.size(); ++v)
    if (!extents[v].dwarfs(stepNorms[v], fraction))
      return false;
  return true;
}

/// `distance` is the square of what is left when the gradient and the pull of
/// the penalty have cancelled, so it is judged against their own squares.
std::optional<CelStop> Proximal::judge() {
  double tolerance = problem.getTolerance(1e-5, exact ? 1e-8 : 1e-6);
  double residual = distance / length;
  if (problem.iterations == 1)
    firstDistance = residual;
  double gap = exact ? 0 : dualSums.getGap();
  double stake = dualSums.value + steepness;
  bool balanced = dualSums.size > 0
                      ? distance <= tolerance * dualSums.size
                      : residual <= square(tolerance) * firstDistance;
  if (balanced && isStepWithin(tolerance) && gap <= tolerance * stake)
    return CEL_STOP_CONVERGED;

  ++sinceRecord;
  if (value < recordValue - getNoise() || residual < recordDistance / 2) {
    recordValue = std::min(recordValue, value);
    recordDistance = std::min(recordDistance, residual);
    sinceRecord = 0;
  }
  if (sinceRecord < (exact && isStepWithin(10 * epsilon) ? 20 : 100))
    return std::nullopt;
  // At a kink in the smooth part the forces are still far from cancelling.
  bool lost = problem.structure.quadratic ||
              (distance > 0 && distance <= (dualSums.size + steepness) / 100) ||
              steepness / length <= 100 * epsilon * firstDistance;
  return lost ? CEL_STOP_PRECISION_FLOOR : CEL_STOP_NO_DESCENT;
}

CelStop Proximal::iterate() {
  while (problem.iterations < problem.maxIterations) {
    if (needsNewSteps())
      chooseSteps();
    if (!step())
      return CEL_STOP_NO_DESCENT;
    if (problem.report(problem.iterations, problem.value))
      return CEL_STOP_CALLBACK;
    if (std::optional<CelStop> stop = judge()) {
      // The last point is nearer than values as noisy as these can show.
      if (value <= lowest + 30 * getNoise())
        keep(current, value);
      return *stop;
    }
    if (!exact && (isInnerBehind || sinceRecord >= 5) &&
        !isStepWithin(100 * epsilon))
      length *= 0.7;
    else if (mayLengthen)
      ceiling = length *= 1.2;
    else if (exact || dualSteps <= maxDualSteps / 2)
      length = std::min(1.2 * length, ceiling);
  }
  return CEL_STOP_ITERATION_LIMIT;
}

CelStatus Proximal::solve() {
  Space &space = problem.space;
  if (CelStatus status = penalty.allocate())
    return status;
  if (CelStatus status = scaling.allocate())
    return status;
  if (CelStatus status =
          space.allocate({&current.x, &current.gradient, &ahead.x,
                          &ahead.gradient, &trial.x, &trial.gradient}))
    return status;

  space.copy(problem.x, current.x);
  current.smooth = problem.evaluate(current.x, current.gradient);
  dualSums = penalty.evaluate(current.x);
  if (dualSums.negative < 0)
    return fail(CEL_NOT_CONVEX,
                "an absolute value or a length has a negative weight, so the "
                "objective is not convex there; use the method 'lbfgs'");
  problem.value = lowest = value = current.smooth + dualSums.value;
  double sum = value;
  for (double part : space.dot(current.gradient, current.gradient))
    sum += part;
  if (!std::isfinite(sum)) {
    problem.stop = CEL_STOP_NON_FINITE_START;
    if (problem.structure.method == CEL_METHOD_AUTOMATIC)
      problem.structure.method = CEL_METHOD_PRIMAL_DUAL;
    return CEL_OK;
  }
  chooseSteps();
  problem.stop = iterate();
  penalty.save();
  return CEL_OK;
}

CelStatus cel::runtime::solveByProximalSteps(Problem &problem) {
  return Proximal(problem).solve();
}
