//===- ProximalControl.cpp - Step sizes and stopping for FISTA ------------===//

#include "Proximal.h"
#include "WeakDirections.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <bit>
#include <ranges>

using namespace cel::runtime;

/// A larger problem is probed only before it stops, and only for a gross
/// spread.
static constexpr int64_t largeProblem = 1 << 16;
static constexpr double wideSpread = 30, grossSpread = 1e4;
static constexpr int maxDoubts = 3, settlingSteps = 20;
/// Until then a field keeps one scale. A metric from random probes would slow
/// the early iterations, which are all that most reconstructions take.
static constexpr int64_t slowSolve = 512;

//===----------------------------------------------------------------------===//
// Step sizes
//===----------------------------------------------------------------------===//

Scaling::Balance Proximal::equilibrate(bool toStop) {
  Scaling::Balance balance = Scaling::Balance::Even;
  bool isLarge = problem.countUnknowns() > largeProblem;
  auto isDue = [&](size_t v) {
    return toStop || problem.iterations >= slowSolve ||
           problem.space.getSize(v) <= longestList;
  };
  if (problem.structure.prox ||
      std::ranges::none_of(std::views::iota(size_t{0}, scales.size()), isDue) ||
      (isLarge && (!toStop || problem.getTolerance() >= 1e-4)))
    return balance;
  // Momentum is dropped after that, so the point before is free to overwrite.
  if (isLarge)
    forces = ahead.x;
  Scaling::Probe probe{current.x, current.gradient, trial.x, trial.gradient,
                       isLarge ? grossSpread : wideSpread};
  if (problem.penalty) {
    double cost = penalty.evaluate(current.x).value;
    probe.energy = (cost + std::abs(current.smooth)) /
                   penalty.measureForces(current.x, forces);
    probe.forces = probe.energy > 0 ? &forces : nullptr;
  }
  for (size_t v = 0; v < scales.size(); ++v)
    if (isDue(v))
      balance = std::max(balance, scaling.equilibrate(v, probe));
  // The probes have overwritten what the inner loop goes on from.
  if (!exact && problem.iterations > 0)
    penalty.resume(current.x);
  dualRun = 0;
  return balance;
}

/// Whether some elements have so little curvature that short steps say nothing
/// about them.
bool Proximal::findUnevenness() {
  Scaling::Probe probe{current.x, current.gradient, trial.x, trial.gradient,
                       grossSpread};
  for (size_t v = 0; v < scales.size(); ++v)
    isUneven |= prober->equilibrate(v, probe) == Scaling::Balance::Changed;
  prober.reset();
  return isUneven;
}

void Proximal::chooseSteps() {
  Space &space = problem.space;
  double cost = penalty.evaluate(current.x).value;
  auto measure = [&](const Vector &force) {
    scaling.apply(force, std::vector<double>(scales.size(), 1), /*root=*/true,
                  trial.x);
    return space.dot(trial.x, trial.x);
  };
  std::vector<double> pulls = measure(penalty.pull);
  std::vector<double> slopes = measure(current.gradient);
  scaling.useDiagonal(current.x, /*byElement=*/false);
  curved = metEdge = false;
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
  weightSize = exact ? 0 : penalty.measureWeights(current.x);
  if (!exact)
    penalty.resume(current.x);
  meanDual.clear();
  run = dualRun = 0;
  recordDistance = INFINITY;
  sinceRecord = passes = 0;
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
// Stopping
//===----------------------------------------------------------------------===//

bool Proximal::isStepWithin(double fraction) const {
  for (size_t v = 0; v < extents.size(); ++v)
    if (!extents[v].dwarfs(stepNorms[v], fraction))
      return false;
  return true;
}

/// How far rounding in the point, and in the pull, can move the value.
double Proximal::getRounding() const {
  return getNoise() +
         epsilon * std::sqrt(weightSize) *
             (std::sqrt(pointSize) + std::sqrt(length * dualSums.size));
}

/// The value exceeds its minimum by at most the duality gap, plus the residual
/// force times the way that is left. `distance` is that force's square times
/// the step, so no test may pass just because steps have been shortened.
bool Proximal::hasConverged() const {
  double tolerance = getTolerance();
  if (!isStepWithin(tolerance))
    return false;
  double residual = distance / length;
  if (problem.structure.prox)
    return distance <= (isUneven ? 0 : square(tolerance) * pointSize / length);
  if (dualSums.size == 0)
    return residual <= square(tolerance) * firstDistance;
  double stake = dualSums.value + (curved ? steepness / length * ceiling : 0);
  bool isNear = (curved && residual * square(ceiling) <=
                               square(10 * tolerance) * pointSize) ||
                std::sqrt(residual * pointSize) <= 10 * tolerance * stake;
  return isNear && distance <= tolerance * dualSums.size &&
         (exact || dualSums.getGap() <= tolerance * stake);
}

/// Without curvature, a slight force may lead a long way, and one step's is
/// mostly noise from the inner loop.
bool Proximal::hasClosedGap() {
  double height = current.smooth + dualSums.pairing;
  double excess = meanDual.add(length, current.x, value, height,
                               current.gradient, penalty.pull, scales);
  return excess <= getTolerance() * dualSums.value;
}

/// Whether the same bound is within rounding. A force too weak to change the
/// point at this step length counts as if it were there.
bool Proximal::isAtFloor() const {
  double size = pointSize / length;
  double force = distance + square(epsilon) * size;
  double excess = std::sqrt(force * size);
  if (curved)
    excess = std::min(excess, force * ceiling / length);
  double allowed = 10 * getRounding();
  if (curved)
    allowed += square(30 * epsilon) * (pointSize / ceiling + dualSums.size);
  // At a kink in the smooth part the forces are still far from cancelling. So
  // they are with no minimum, where the value grows until it hides anything.
  bool cancels = distance <= (dualSums.size + steepness) / 100;
  if (problem.structure.quadratic || problem.structure.prox)
    cancels |= distance <= square(30 * epsilon) * size;
  else
    cancels = (cancels && distance > 0) ||
              steepness / length <= 100 * epsilon * firstDistance;
  return cancels && excess + (exact ? 0 : dualSums.getGap()) <= allowed;
}

std::optional<CelStop> Proximal::judge() {
  double residual = distance / length;
  if (problem.iterations == 1)
    firstDistance = residual;
  bool isFlat = !curved && !exact && dualSums.size > 0;
  bool isField = problem.countUnknowns() > longestList;
  bool isClosed = isFlat && hasClosedGap();
  if (isClosed && isStepWithin(getTolerance()))
    return CEL_STOP_CONVERGED;
  // A list can lie as far from its minimum as it is large, which that test
  // allows for. Of a field, only a small part is far off.
  passes = (isField || !isFlat) && hasConverged() ? passes + 1 : 0;
  // Steps are short for a while after momentum has been dropped.
  bool isSure =
      isField || distance * length <= square(10 * epsilon) * pointSize;
  if (passes >= (isSure ? 1 : 3))
    return CEL_STOP_CONVERGED;

  ++sinceRecord;
  if (value < recordValue - getNoise() || residual < recordDistance / 2) {
    recordValue = std::min(recordValue, value);
    recordDistance = std::min(recordDistance, residual);
    sinceRecord = 0;
  }
  if (!exact && sinceRecord >= settlingSteps)
    trackMean();
  if (sinceRecord >= (exact && isStepWithin(10 * epsilon) ? 20 : 50) &&
      (isClosed || isAtFloor()))
    return CEL_STOP_PRECISION_FLOOR;
  if (sinceRecord >= 300 && !problem.structure.quadratic)
    return CEL_STOP_NO_DESCENT;
  return std::nullopt;
}

void Proximal::trackMean() {
  double count = sinceRecord - settlingSteps;
  problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    const T *x = at(current.x), *before = at(ahead.x);
    T *offset = at(toMean), kept = static_cast<T>(count / (count + 1));
#pragma omp simd
    for (int i = 0; i < at.size; ++i)
      offset[i] = kept * (offset[i] + (before[i] - x[i]));
  });
}

/// The last point is nearer than values as noisy as these can show. At the
/// precision floor its elements flicker in their last place, which a penalty on
/// differences counts in full, and their mean does not.
void Proximal::finish(CelStop stop) {
  bool flickers = !exact && stop == CEL_STOP_PRECISION_FLOOR;
  if (value <= lowest + 30 * getNoise() + (flickers ? getRounding() : 0))
    keep(current, value);
  if (!flickers)
    return;
  problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    Box<T> box(problem.bounds, at);
    const T *x = at(current.x), *offset = at(toMean);
    T *mean = at(trial.x);
    for (int i = 0; i < at.size; ++i)
      mean[i] = box.clip(x[i] + offset[i], i);
  });
  double meanValue = problem.evaluate(trial.x, trial.gradient) +
                     penalty.evaluate(trial.x).value;
  if (meanValue < problem.value)
    keep(trial, meanValue);
}

/// Shorter steps help the inner loop only until the point, over its step,
/// outweighs the duals over theirs.
void Proximal::adaptLength() {
  bool canShorten = pointSize / length < (curved ? 1 : 1e3) * dualSums.size;
  if (!exact && (isInnerBehind || sinceRecord >= 5) && canShorten)
    length *= 0.7;
  else if (mayLengthen)
    ceiling = length *= 1.2;
  else if (exact || dualSteps <= usualDualSteps / 2 ||
           (!canShorten && dualSums.getGap() < distance))
    length = std::min(1.2 * length, ceiling);
}

/// Whether a success was early, as a lower point lies along a weak direction.
/// Without a penalty, the caller looks for those.
bool Proximal::leaveValley() {
  if (!problem.penalty || !curved || problem.stop > CEL_STOP_PRECISION_FLOOR ||
      getWeakness(problem) != Weakness::Searched ||
      !descendWeakDirections(problem, trial.x, trial.gradient, &penalty))
    return false;
  problem.space.copy(problem.x, current.x);
  current.smooth = problem.evaluate(current.x, current.gradient);
  lowest = value = problem.value;
  return true;
}

CelStop Proximal::iterate() {
  for (int doubts = 0; problem.iterations < problem.maxIterations;) {
    auto done = static_cast<size_t>(problem.iterations);
    if ((done >= 16 && std::has_single_bit(done) &&
         equilibrate(/*toStop=*/false) == Scaling::Balance::Changed) ||
        needsNewSteps())
      chooseSteps();
    if (!step())
      return CEL_STOP_NO_DESCENT;
    if (problem.report(problem.iterations, problem.value))
      return CEL_STOP_CALLBACK;
    std::optional<CelStop> stop = judge();
    if (!stop) {
      adaptLength();
      continue;
    }
    finish(*stop);
    // Steps that an edge or a kink has cut short prove nothing, so the verdict
    // must also come with steps that are measured afresh.
    if (*stop != CEL_STOP_NO_DESCENT && (metEdge || ceiling < 1e-4)) {
      if (++doubts > maxDoubts)
        return CEL_STOP_NO_DESCENT;
      chooseSteps();
      continue;
    }
    if (prober && *stop == CEL_STOP_CONVERGED && findUnevenness())
      continue;
    Scaling::Balance balance = equilibrate(/*toStop=*/true);
    if (balance != Scaling::Balance::Changed) {
      problem.stop =
          balance == Scaling::Balance::Even ? *stop : CEL_STOP_NO_DESCENT;
      if (!leaveValley())
        return problem.stop;
    }
    chooseSteps();
  }
  return CEL_STOP_ITERATION_LIMIT;
}

CelStatus Proximal::solve() {
  Space &space = problem.space;
  if (CelStatus status = penalty.allocate())
    return status;
  if (CelStatus status = scaling.allocate())
    return status;
  if (CelStatus status = meanDual.allocate())
    return status;
  if (CelStatus status =
          problem.structure.prox ? prober.emplace(problem).allocate() : CEL_OK)
    return status;
  if (CelStatus status =
          space.allocate({&current.x, &current.gradient, &ahead.x,
                          &ahead.gradient, &trial.x, &trial.gradient, &toMean}))
    return status;
  if (CelStatus status = problem.countUnknowns() <= largeProblem
                             ? space.allocate({&forces})
                             : CEL_OK)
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
  if (problem.maxIterations > 0)
    equilibrate(/*toStop=*/false);
  chooseSteps();
  problem.stop = iterate();
  penalty.save();
  return CEL_OK;
}

CelStatus cel::runtime::solveByProximalSteps(Problem &problem) {
  return Proximal(problem).solve();
}
