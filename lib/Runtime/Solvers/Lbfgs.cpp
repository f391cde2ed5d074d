//===- Lbfgs.cpp - L-BFGS with bounds -------------------------------------===//

#include "History.h"
#include "LineSearch.h"

#include <algorithm>
#include <bit>
#include <utility>

using namespace cel::runtime;

namespace {

class Lbfgs {
public:
  explicit Lbfgs(Problem &problem);

  CelStatus allocate();
  CelStop solve();

private:
  /// Norms of one variable, of its last step, and of its free gradient: now, at
  /// the start, and at the origin.
  struct Norms {
    Extent x;
    double step = 0, gradient = 0, firstGradient = 0, originGradient = 0;
  };

  bool start();
  bool step();
  void accept(double newValue);
  double evaluateTrial();
  void borrowSlot();

  double getScale(size_t v) const { return scaling.variables[v].scale; }
  void measureScale(size_t variable);
  void measureScales();
  void updateScales();
  void measureOrigin();

  double getNoise() const { return 2 * epsilon * std::abs(problem.value); }
  double getScaledSquare(double Norms::*gradient) const;
  bool isStationary() const;
  bool isStepWithin(double fraction) const;
  bool hasConverged();
  bool hasStalled();
  CelStop explainStall();

  Problem &problem;
  Scaling scaling;
  Vectors vectors;
  History history;
  std::vector<Norms> norms;
  std::vector<Combination> weights;
  const double epsilon, tolerance;
  int slot = 0;
  bool knowsOrigin = false;

  double recordValue = INFINITY, recordGradient = INFINITY;
  int sinceRecord = 0;
};

} // namespace

Lbfgs::Lbfgs(Problem &problem)
    : problem(problem), scaling(problem), vectors(problem, scaling),
      history(problem.x.size(), vectors.getNumSlots()), norms(problem.x.size()),
      weights(norms.size()), epsilon(problem.getEpsilon()),
      tolerance(problem.getTolerance()) {}

CelStatus Lbfgs::allocate() {
  CelStatus status = scaling.allocate();
  return status ? status : vectors.allocate();
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

double Lbfgs::evaluateTrial() {
  return problem.evaluate(vectors.trial, vectors.getTrialGradient());
}

void Lbfgs::borrowSlot() {
  slot = history.getNextSlot();
  history.freeNextSlot();
  vectors.useSlots(history.getSlots(), slot);
}

void Lbfgs::accept(double newValue) {
  problem.value = newValue;
  VariableSums sums = vectors.acceptTrial();
  history.update(sums, slot);
  for (size_t v = 0; v < norms.size(); ++v) {
    norms[v].x.set(sums[v].xSquared);
    norms[v].gradient = std::sqrt(sums[v].gradientSquared);
  }
}

/// Returns whether all is finite.
bool Lbfgs::start() {
  problem.space.copy(problem.x, vectors.trial);
  problem.value = evaluateTrial();
  // The direction is still zero, so the slope is too, or else NaN.
  if (!std::isfinite(problem.value + vectors.measureSlope()))
    return false;
  if (problem.maxIterations > 0)
    scaling.useDiagonal(problem.x, /*byElement=*/true);
  accept(problem.value);
  knowsOrigin = true;
  for (Norms &variable : norms) {
    if (!std::isfinite(variable.x.norm + variable.gradient))
      return false;
    variable.firstGradient = variable.gradient;
    knowsOrigin &= variable.x.norm == 0;
  }
  return true;
}

bool Lbfgs::step() {
  if (problem.interrupted)
    return false;
  std::vector<double> scales;
  for (const Scaling::Variable &variable : scaling.variables)
    scales.push_back(variable.scale);
  history.getDirection(scales, weights);
  vectors.useSlots(history.getSlots(), history.getNextSlot());
  VariableSums sums = vectors.combine(weights);
  borrowSlot();
  for (size_t v = 0; v < norms.size(); ++v)
    norms[v].step = std::sqrt(sums[v].directionSquared);
  double slope = total(sums, &Sums::slope);
  if (!(slope < 0))
    return false;

  double trialAt = 1, moved = total(sums, &Sums::stepSquared);
  auto along = [&](double t) -> std::optional<LinePoint> {
    if (std::exchange(trialAt, t) != t)
      moved = vectors.moveTrial(t);
    if (moved == 0 && t < 1)
      return std::nullopt;
    if (moved == 0 || !std::isfinite(moved))
      return LinePoint{t, moved == 0 ? problem.value : NAN, slope};
    double trialValue = evaluateTrial();
    if (problem.interrupted)
      return std::nullopt;
    return LinePoint{t, trialValue, vectors.measureSlope()};
  };
  std::optional<LinePoint> point =
      searchLine(along, {0, problem.value, slope}, getNoise());
  if (!point)
    return false;
  for (Norms &variable : norms)
    variable.step *= std::max(point->t, 1.0);
  accept(point->value);
  ++problem.iterations;
  return true;
}

//===----------------------------------------------------------------------===//
// Scaling
//===----------------------------------------------------------------------===//

/// The pairs cannot tell a variable's scale: in them all move at once.
void Lbfgs::measureScale(size_t variable) {
  if (norms[variable].gradient == 0)
    return;
  borrowSlot();
  scaling.measure(variable, problem.x, vectors.gradient, problem.value,
                  vectors.gradient, vectors.trial, vectors.getTrialGradient());
}

void Lbfgs::measureScales() {
  for (size_t v = 0; v < norms.size(); ++v)
    measureScale(v);
}

/// Curvature changes quickly at first and slowly later.
void Lbfgs::updateScales() {
  auto done = static_cast<size_t>(problem.iterations);
  bool due = std::has_single_bit(done) && !problem.structure.quadratic;
  if (due && scaling.useDiagonal(problem.x, /*byElement=*/true)) {
    history.clear();
    auto squares = vectors.measureGradient(problem.x, vectors.gradient);
    for (size_t v = 0; v < norms.size(); ++v)
      norms[v].gradient = std::sqrt(squares[v]);
  }
  // With one variable, the pairs give its scale.
  due &= norms.size() > 1 && done >= 2 * norms.size();
  for (size_t v = 0; v < norms.size(); ++v)
    if (getScale(v) == 0 || (due && !scaling.variables[v].isFromDiagonal))
      measureScale(v);
}

//===----------------------------------------------------------------------===//
// Stopping
//===----------------------------------------------------------------------===//

/// A good start has a small gradient, and should not have to beat it by as much
/// as a start from zero does. Curvature limits what a pole there can claim.
void Lbfgs::measureOrigin() {
  knowsOrigin = true;
  // A start that rounding has already pinned goes on to say so.
  if (std::ranges::all_of(norms, [&](const Norms &v) {
        return getScale(&v - norms.data()) * v.firstGradient <=
               10 * epsilon * v.x.norm;
      }))
    return;
  borrowSlot();
  vectors.zeroTrial();
  if (!std::isfinite(evaluateTrial()))
    return;
  auto squares =
      vectors.measureGradient(vectors.trial, vectors.getTrialGradient());
  for (size_t v = 0; v < norms.size(); ++v)
    if (std::isfinite(squares[v]) && getScale(v) > 0)
      norms[v].originGradient =
          std::min(std::sqrt(squares[v]), norms[v].x.norm / getScale(v));
}

/// A squared gradient in the units of the objective, whatever the variables'.
double Lbfgs::getScaledSquare(double Norms::*gradient) const {
  double sum = 0;
  for (size_t v = 0; v < norms.size(); ++v)
    sum += getScale(v) * square(norms[v].*gradient);
  return sum;
}

bool Lbfgs::isStationary() const {
  return std::ranges::all_of(norms,
                             [](const Norms &v) { return v.gradient == 0; });
}

bool Lbfgs::isStepWithin(double fraction) const {
  for (size_t v = 0; v < norms.size(); ++v)
    if (!norms[v].x.dwarfs(norms[v].step, fraction) ||
        (getScale(v) == 0 && norms[v].gradient > 0))
      return false;
  return true;
}

/// The gradient alone would pass too soon after a very bad start, and the step
/// alone in a narrow valley.
bool Lbfgs::hasConverged() {
  if (problem.iterations == 0 || !isStepWithin(tolerance))
    return false;
  auto hasFallenFrom = [&](double Norms::*reference) {
    return getScaledSquare(&Norms::gradient) <=
           square(tolerance) * getScaledSquare(reference);
  };
  if (hasFallenFrom(&Norms::firstGradient))
    return true;
  if (!knowsOrigin)
    measureOrigin();
  return hasFallenFrom(&Norms::originGradient);
}

/// Whether neither value nor gradient has set a record for a long time.
bool Lbfgs::hasStalled() {
  double gradient = getScaledSquare(&Norms::gradient);
  ++sinceRecord;
  if (problem.value < recordValue - getNoise() ||
      gradient < recordGradient / 2) {
    recordValue = std::min(recordValue, problem.value);
    recordGradient = gradient;
    sinceRecord = 0;
  }
  return sinceRecord >= (isStepWithin(100 * epsilon) ? 10 : 100);
}

/// Rounding is to blame only if the step that the curvature calls for would be
/// lost in the value or in the variables. At a kink it would not.
CelStop Lbfgs::explainStall() {
  bool curved = true;
  for (size_t v = 0; v < norms.size(); ++v) {
    curved &= scaling.variables[v].isCurved || norms[v].gradient == 0;
    norms[v].step = getScale(v) * norms[v].gradient;
  }
  bool lost = getScaledSquare(&Norms::gradient) <= 10 * getNoise() ||
              isStepWithin(100 * epsilon);
  return curved && lost ? CEL_STOP_PRECISION_FLOOR : CEL_STOP_NO_DESCENT;
}

CelStop Lbfgs::solve() {
  if (!start())
    return CEL_STOP_NON_FINITE_START;
  while (!isStationary()) {
    if (problem.iterations >= problem.maxIterations)
      return CEL_STOP_ITERATION_LIMIT;
    updateScales();
    bool moved = step();
    if (!moved && !problem.interrupted && !hasConverged()) {
      history.clear();
      measureScales();
      moved = step();
    }
    if (problem.interrupted)
      return CEL_STOP_INTERRUPTED;
    if (moved && problem.report(problem.iterations, problem.value))
      return CEL_STOP_CALLBACK;
    if (hasConverged())
      break;
    if (!moved)
      return explainStall();
    if (hasStalled()) {
      measureScales();
      return explainStall();
    }
  }
  return CEL_STOP_CONVERGED;
}

CelStatus cel::runtime::solveByLbfgs(Problem &problem) {
  Lbfgs method(problem);
  if (CelStatus status = method.allocate())
    return status;
  problem.stop = method.solve();
  return CEL_OK;
}
