//===- Lbfgs.cpp - L-BFGS with bounds -------------------------------------===//

#include "GaussNewton.h"
#include "History.h"
#include "LineSearch.h"
#include "WeakDirections.h"

#include <algorithm>
#include <bit>
#include <optional>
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
  void adoptMetric();
  void measureOrigin();

  double getNoise() const { return 2 * epsilon * std::abs(problem.value); }
  double getScaledSquare(double Norms::*gradient) const;
  bool isStationary() const;
  bool isStepWithin(double fraction) const;
  bool hasConverged();
  bool hasStalled();
  CelStop explainStall();
  std::optional<CelStop> judge(bool moved);

  Problem &problem;
  Scaling scaling;
  Vectors vectors;
  History history;
  std::optional<GaussNewton> newton;
  std::vector<Norms> norms;
  std::vector<Combination> weights;
  const double epsilon, tolerance;
  int slot = 0;
  bool knowsOrigin = false;
  double originValue = NAN;
  /// The fall that the last direction promised, to first order.
  double decrement = 0;
  /// Along the steps so far, in units of the scales.
  double leastCurvature = INFINITY;
  /// The iteration at which the scales were last measured.
  int64_t measuredAt = 0;
  /// For how many iterations on end the tests have passed.
  int passes = 0;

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
  if (CelStatus status =
          problem.normal ? newton.emplace(problem).allocate() : CEL_OK)
    return status;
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
  double size = 0;
  for (size_t v = 0; v < norms.size(); ++v) {
    size += getScale(v) > 0 ? sums[v].stepSize / getScale(v) : 0;
    norms[v].x.set(sums[v].xSquared);
    norms[v].gradient = std::sqrt(sums[v].gradientSquared);
  }
  if (double bend = total(sums, &Sums::curvature); bend > 0)
    leastCurvature = std::min(leastCurvature, bend / size);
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
  originValue = problem.value;
  for (Norms &variable : norms) {
    if (!std::isfinite(variable.x.norm + variable.gradient))
      return false;
    variable.originGradient = variable.firstGradient = variable.gradient;
    knowsOrigin &= variable.x.norm == 0;
  }
  return true;
}

bool Lbfgs::step() {
  if (problem.interrupted)
    return false;
  if (newton) {
    // The second slot holds the direction, as a pair with no change in slope.
    constexpr std::array<int, 1> held{1};
    newton->solve(scaling, vectors.gradient, vectors.getStep(held[0]));
    std::ranges::fill(weights, Combination{0, {1}, {}});
    vectors.useSlots(held, history.getNextSlot());
  } else {
    std::vector<double> scales;
    for (const Scaling::Variable &variable : scaling.variables)
      scales.push_back(variable.scale);
    history.getDirection(scales, weights);
    vectors.useSlots(history.getSlots(), history.getNextSlot());
  }
  VariableSums sums = vectors.combine(weights);
  borrowSlot();
  for (size_t v = 0; v < norms.size(); ++v)
    norms[v].step = std::sqrt(sums[v].directionSquared);
  double slope = total(sums, &Sums::slope);
  decrement = std::abs(slope);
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
  if (newton)
    newton->adapt(point ? point->t : 0);
  if (!point)
    return false;
  decrement *= std::max(point->t, 1.0);
  for (Norms &variable : norms)
    variable.step *= std::max(point->t, 1.0);
  accept(point->value);
  if (newton)
    history.clear();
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
  measuredAt = problem.iterations;
}

/// Forgets all that was measured in the last metric.
void Lbfgs::adoptMetric() {
  history.clear();
  leastCurvature = INFINITY;
  auto squares = vectors.measureGradient(problem.x, vectors.gradient);
  for (size_t v = 0; v < norms.size(); ++v)
    norms[v].gradient = std::sqrt(squares[v]);
  knowsOrigin = false;
}

/// Curvature changes quickly at first and slowly later.
void Lbfgs::updateScales() {
  auto done = static_cast<size_t>(problem.iterations);
  bool due = (std::has_single_bit(done) || (newton && done > 0)) &&
             !problem.structure.quadratic;
  if (due && scaling.useDiagonal(problem.x, /*byElement=*/true))
    adoptMetric();
  if (std::has_single_bit(done) && done >= 32 &&
      problem.countUnknowns() <= longestList) {
    borrowSlot();
    if (scaling.equilibrate(vectors.gradient, vectors.trial,
                            vectors.getTrialGradient()) !=
        Scaling::Balance::Even)
      adoptMetric();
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

/// The gradient at zero is a size of the problem that no start affects. Where
/// it is not finite, it sets no limit.
void Lbfgs::measureOrigin() {
  if (std::exchange(knowsOrigin, true))
    return;
  borrowSlot();
  vectors.zeroTrial();
  originValue = evaluateTrial();
  auto squares =
      vectors.measureGradient(vectors.trial, vectors.getTrialGradient());
  for (size_t v = 0; v < norms.size(); ++v)
    norms[v].originGradient = std::isfinite(originValue + squares[v])
                                  ? std::sqrt(squares[v])
                                  : INFINITY;
}

/// A squared gradient in the units of the objective, whatever the variables'.
double Lbfgs::getScaledSquare(double Norms::*gradient) const {
  double sum = 0;
  for (size_t v = 0; v < norms.size(); ++v)
    if (getScale(v) > 0)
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

/// The gradient and the decrement are compared with the point itself, through
/// the curvature there. The gradient at zero caps that, for a point that has
/// run far along a flat direction.
bool Lbfgs::hasConverged() {
  if (problem.iterations == 0 || !isStepWithin(tolerance))
    return false;
  if (!problem.structure.quadratic && 4 * measuredAt < 3 * problem.iterations) {
    for (size_t v = 0; v < norms.size(); ++v)
      if (!scaling.variables[v].isFromDiagonal)
        measureScale(v);
    measuredAt = problem.iterations;
  }
  measureOrigin();
  bool isOriginStationary = getScaledSquare(&Norms::originGradient) == 0;
  bool tendsToZero = isOriginStationary && originValue <= problem.value;
  double reference = 0;
  for (size_t v = 0; double size : scaling.measureSize(problem.x)) {
    const Norms &own = norms[v];
    // Without curvature, a scale is only a guess.
    if (own.gradient > 0 && !scaling.variables[v].isCurved)
      return false;
    tendsToZero &= own.x.norm <= square(tolerance) * own.x.largest;
    if (double scale = getScale(v++); scale > 0)
      reference +=
          isOriginStationary
              ? size / scale
              : std::min(size / scale, scale * square(own.originGradient));
  }
  return tendsToZero || std::max(getScaledSquare(&Norms::gradient),
                                 decrement) <= square(tolerance) * reference;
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
  for (size_t v = 0; v < norms.size(); ++v)
    curved &= scaling.variables[v].isCurved || norms[v].gradient == 0;
  double gradient = getScaledSquare(&Norms::gradient), energy = 0;
  for (size_t v = 0; double size : scaling.measureSize(problem.x))
    if (double scale = getScale(v++); scale > 0)
      energy += size / scale;
  bool lost =
      gradient <= 10 * getNoise() || gradient <= square(100 * epsilon) * energy;
  // With no minimum, x and the value grow until their rounding hides anything.
  measureOrigin();
  double atOrigin = getScaledSquare(&Norms::originGradient);
  bool small = gradient <= 100 * epsilon * atOrigin ||
               gradient <= 20 * epsilon * std::abs(originValue);
  return curved && lost && small ? CEL_STOP_PRECISION_FLOOR
                                 : CEL_STOP_NO_DESCENT;
}

std::optional<CelStop> Lbfgs::judge(bool moved) {
  // In a narrow valley steps are short until the pairs have found its way.
  int needed =
      moved && !newton && problem.countUnknowns() <= longestList ? 3 : 1;
  passes = hasConverged() ? passes + 1 : 0;
  CelStop stop = CEL_STOP_CONVERGED;
  if (passes < needed) {
    if (moved && !hasStalled())
      return std::nullopt;
    if (moved)
      measureScales();
    stop = explainStall();
  }
  if (stop != CEL_STOP_NO_DESCENT &&
      mayHideFall(problem, getScaledSquare(&Norms::gradient), leastCurvature,
                  std::abs(originValue) + std::abs(problem.value)))
    stop = CEL_STOP_SINGULAR;
  borrowSlot();
  switch (scaling.equilibrate(vectors.gradient, vectors.trial,
                              vectors.getTrialGradient())) {
  case Scaling::Balance::Even:
    return stop;
  case Scaling::Balance::Unknown:
    return CEL_STOP_NO_DESCENT;
  case Scaling::Balance::Changed:
    break;
  }
  adoptMetric();
  measureScales();
  passes = sinceRecord = 0;
  recordGradient = INFINITY;
  return std::nullopt;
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
    if (std::optional<CelStop> stop =
            isStationary() ? std::nullopt : judge(moved))
      return *stop;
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
