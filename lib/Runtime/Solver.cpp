//===- Solver.cpp - L-BFGS with bounds ------------------------------------===//

#include "Solver.h"

#include "History.h"
#include "LineSearch.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

using namespace cel::runtime;

namespace {

class Solver {
public:
  Solver(Vectors &vectors, double givenTolerance);

  CelStop solve(int64_t maxIterations, const Report &report);

  double value = NAN;
  int64_t iterations = 0, evaluations = 0;

private:
  /// Norms of one variable, and of the free part of its gradient.
  struct Norms {
    double x = 0, largestX = 0, gradient = 0, firstGradient = 0;
    bool hasCurvature = false;
  };

  std::optional<CelStop> start();
  bool step();
  void accept(double newValue);
  double evaluateTrial();
  void borrowSlot();

  void measureScales(bool all);
  void measureScale(size_t variable);

  double getNoise() const;
  double getScaledSquare(double Norms::*gradient) const;
  bool isStationary() const;
  bool isStepWithin(double fraction) const;
  bool hasConverged() const;
  bool hasStalled();
  CelStop explainStall();

  Vectors &vectors;
  History history;
  std::vector<Norms> norms;
  /// For each variable, the inverse of its curvature, or 0 until measured.
  std::vector<double> scales;
  std::vector<double> stepNorms;
  std::vector<Combination> weights;
  double epsilon = 0, tolerance;
  int slot = 0;
  bool interrupted = false;

  double recordValue = INFINITY, recordGradient = INFINITY;
  int sinceRecord = 0;
};

} // namespace

Solver::Solver(Vectors &vectors, double givenTolerance)
    : vectors(vectors),
      history(vectors.getNumVariables(), vectors.getNumSlots()),
      norms(vectors.getNumVariables()), scales(norms.size()),
      stepNorms(norms.size()), weights(norms.size()) {
  for (size_t v = 0; v < norms.size(); ++v)
    epsilon = std::max(epsilon, vectors.getEpsilon(v));
  double defaultTolerance = epsilon > 1e-10 ? 1e-5 : 1e-8;
  tolerance = givenTolerance > 0 ? givenTolerance : defaultTolerance;
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

double Solver::evaluateTrial() {
  double trialValue = NAN;
  interrupted = interrupted || !vectors.evaluateTrial(trialValue);
  evaluations += !interrupted;
  return interrupted ? NAN : trialValue;
}

void Solver::borrowSlot() {
  slot = history.getNextSlot();
  history.freeNextSlot();
  vectors.useSlots(history.getSlots(), slot);
}

void Solver::accept(double newValue) {
  value = newValue;
  VariableSums sums = vectors.acceptTrial();
  history.update(sums, slot);
  for (size_t v = 0; v < norms.size(); ++v) {
    norms[v].x = std::sqrt(sums[v].xSquared);
    norms[v].largestX = std::max(norms[v].largestX, norms[v].x);
    norms[v].gradient = std::sqrt(sums[v].gradientSquared);
  }
}

std::optional<CelStop> Solver::start() {
  vectors.clipStart();
  value = evaluateTrial();
  if (interrupted)
    return CEL_STOP_INTERRUPTED;
  // The direction is still zero, so the slope is too, or else NaN.
  if (!std::isfinite(value + vectors.measureSlope()))
    return CEL_STOP_NON_FINITE_START;
  accept(value);
  for (Norms &variable : norms) {
    if (!std::isfinite(variable.x + variable.gradient))
      return CEL_STOP_NON_FINITE_START;
    variable.firstGradient = variable.gradient;
  }
  return std::nullopt;
}

bool Solver::step() {
  history.getDirection(scales, weights);
  vectors.useSlots(history.getSlots(), history.getNextSlot());
  VariableSums sums = vectors.combine(weights);
  borrowSlot();
  for (size_t v = 0; v < norms.size(); ++v)
    stepNorms[v] = std::sqrt(sums[v].directionSquared);
  double slope = total(sums, &Sums::slope);
  if (!(slope < 0))
    return false;

  double trialAt = 1, moved = total(sums, &Sums::stepSquared);
  auto along = [&](double t) -> std::optional<LinePoint> {
    if (std::exchange(trialAt, t) != t)
      moved = total(vectors.moveTrial(t), &Sums::stepSquared);
    if (moved == 0 && t < 1)
      return std::nullopt;
    if (moved == 0 || !std::isfinite(moved))
      return LinePoint{t, moved == 0 ? value : NAN, slope};
    double trialValue = evaluateTrial();
    if (interrupted)
      return std::nullopt;
    return LinePoint{t, trialValue, vectors.measureSlope()};
  };
  std::optional<LinePoint> point =
      searchLine(along, {0, value, slope}, getNoise());
  if (!point)
    return false;
  for (double &norm : stepNorms)
    norm *= std::max(point->t, 1.0);
  accept(point->value);
  ++iterations;
  return true;
}

//===----------------------------------------------------------------------===//
// Scaling
//===----------------------------------------------------------------------===//

/// Moves one variable alone down its gradient, to see how fast that changes.
/// The pairs cannot tell this: in them every variable moves at once.
void Solver::measureScale(size_t variable) {
  Norms &own = norms[variable];
  // Only a first guess, which the loop corrects.
  double length = scales[variable] > 0 ? scales[variable] * own.gradient / 4
                  : own.x > 0          ? own.x / 100
                  : value != 0         ? std::abs(value) / own.gradient / 100
                                       : 1;
  // Any shorter, and the change could be all rounding.
  double shortest = std::sqrt(vectors.getEpsilon(variable)) * own.x;
  length = std::max(length, shortest);

  borrowSlot();
  std::ranges::fill(weights, Combination{});
  weights[variable].gradient = -length / own.gradient;
  vectors.useSlots({}, slot);
  vectors.combine(weights);

  own.hasCurvature = false;
  bool overshot = false;
  double t = 1;
  for (int trial = 0; trial < 16 && !interrupted; ++trial) {
    double moved = std::sqrt(vectors.moveTrial(t)[variable].stepSquared);
    double trialValue = evaluateTrial();
    double change = std::sqrt(vectors.measureChange()[variable].changeSquared);
    if (!std::isfinite(moved + trialValue + change)) {
      overshot = true;
      t /= 100;
      continue;
    }
    if (change > 0 && moved > 0) {
      scales[variable] = moved / change;
      own.hasCurvature = true;
    } else if (!own.hasCurvature) {
      scales[variable] = t * length / own.gradient;
    }

    double ratio = change / own.gradient;
    if (ratio > 2 && t * length > 2 * shortest) {
      overshot = true;
      t = std::max(t * std::max(0.25 / ratio, 1e-3), shortest / length);
    } else if (ratio < 1e-3 && !overshot && moved > t * length / 2) {
      t *= std::min(0.1 / ratio, 1e3);
    } else {
      return;
    }
  }
}

void Solver::measureScales(bool all) {
  for (size_t v = 0; v < norms.size(); ++v)
    if (norms[v].gradient > 0 && (all || scales[v] == 0))
      measureScale(v);
}

//===----------------------------------------------------------------------===//
// Stopping
//===----------------------------------------------------------------------===//

/// How much of the value may be rounding.
double Solver::getNoise() const { return 2 * epsilon * std::abs(value); }

/// A squared gradient in the units of the objective, whatever the variables'.
double Solver::getScaledSquare(double Norms::*gradient) const {
  double sum = 0;
  for (size_t v = 0; v < norms.size(); ++v)
    sum += scales[v] * norms[v].*gradient * norms[v].*gradient;
  return sum;
}

bool Solver::isStationary() const {
  return std::ranges::all_of(norms,
                             [](const Norms &v) { return v.gradient == 0; });
}

/// A variable that tends to zero is compared with the size that it once had.
bool Solver::isStepWithin(double fraction) const {
  for (size_t v = 0; v < norms.size(); ++v)
    if (!(stepNorms[v] <=
          fraction * (norms[v].x + fraction * norms[v].largestX)) ||
        (scales[v] == 0 && norms[v].gradient > 0))
      return false;
  return true;
}

/// The gradient alone would pass too soon after a very bad start, and the step
/// alone in a narrow valley.
bool Solver::hasConverged() const {
  return iterations > 0 && isStepWithin(tolerance) &&
         getScaledSquare(&Norms::gradient) <=
             tolerance * tolerance * getScaledSquare(&Norms::firstGradient);
}

/// Whether neither value nor gradient has set a record for a long time.
bool Solver::hasStalled() {
  double gradient = getScaledSquare(&Norms::gradient);
  ++sinceRecord;
  if (value < recordValue - getNoise() || gradient < recordGradient / 2) {
    recordValue = std::min(recordValue, value);
    recordGradient = gradient;
    sinceRecord = 0;
  }
  return sinceRecord >= (isStepWithin(100 * epsilon) ? 10 : 100);
}

/// Rounding is to blame only if the step that the curvature calls for would be
/// lost in the value or in the variables. At a kink it would not.
CelStop Solver::explainStall() {
  bool curved = true;
  for (size_t v = 0; v < norms.size(); ++v) {
    curved &= norms[v].hasCurvature || norms[v].gradient == 0;
    stepNorms[v] = scales[v] * norms[v].gradient;
  }
  bool lost = getScaledSquare(&Norms::gradient) <= 10 * getNoise() ||
              isStepWithin(100 * epsilon);
  return curved && lost ? CEL_STOP_PRECISION_FLOOR : CEL_STOP_NO_DESCENT;
}

CelStop Solver::solve(int64_t maxIterations, const Report &report) {
  if (std::optional<CelStop> stop = start())
    return *stop;
  while (!isStationary()) {
    if (iterations >= maxIterations)
      return CEL_STOP_ITERATION_LIMIT;
    // Curvature changes quickly at first and slowly later. With one variable,
    // the pairs give its scale.
    auto done = static_cast<size_t>(iterations);
    measureScales(norms.size() > 1 && done >= 2 * norms.size() &&
                  std::has_single_bit(done));

    bool moved = !interrupted && step();
    if (!moved && !interrupted && !hasConverged()) {
      history.clear();
      measureScales(true);
      moved = !interrupted && step();
    }
    if (interrupted)
      return CEL_STOP_INTERRUPTED;
    if (moved && report(iterations, value))
      return CEL_STOP_CALLBACK;
    if (hasConverged())
      break;
    if (!moved)
      return explainStall();
    if (hasStalled()) {
      measureScales(true);
      return interrupted ? CEL_STOP_INTERRUPTED : explainStall();
    }
  }
  return CEL_STOP_CONVERGED;
}

//===----------------------------------------------------------------------===//
// Entry
//===----------------------------------------------------------------------===//

static const char *getMessage(CelStop stop) {
  switch (stop) {
  case CEL_STOP_CONVERGED:
    return "converged";
  case CEL_STOP_PRECISION_FLOOR:
    return "reached the precision floor: rounding hides any further progress";
  case CEL_STOP_ITERATION_LIMIT:
    return "reached the iteration limit";
  case CEL_STOP_NON_FINITE_START:
    return "non-finite start: the starting point, or the value or gradient "
           "there, is NaN or infinite";
  case CEL_STOP_NO_DESCENT:
    return "found no lower point, though the gradient is not small: the "
           "objective may have a kink here, or no minimum";
  case CEL_STOP_CALLBACK:
    return "stopped by the callback";
  case CEL_STOP_INTERRUPTED:
    return "interrupted";
  }
  return "";
}

static bool isObjective(const Instance &instance) {
  const Buffer *buffers = instance.program.buffers;
  auto results = instance.getRows(Role::Result);
  if (results.empty() || buffers[results[0]].type != ElementType::F64 ||
      buffers[results[0]].rank != 0)
    return false;
  return std::ranges::equal(
      instance.getRows(Role::Variable), results.subspan(1),
      [&](int64_t variable, int64_t gradient) {
        ElementType type = buffers[variable].type;
        return type >= ElementType::F32 && type <= ElementType::C128 &&
               type == buffers[gradient].type &&
               buffers[variable].bytes == buffers[gradient].bytes;
      });
}

CelStatus cel::runtime::minimize(Instance &instance, void *const *variables,
                                 const CelMinimizeOptions &options,
                                 const Report &report,
                                 CelMinimizeResult &result) {
  if (!isObjective(instance))
    return fail(CEL_INVALID_ARGUMENT,
                "the program is not an objective: its results are not a value "
                "and one gradient for each variable");
  if (!(options.tolerance >= 0 && options.tolerance < 1))
    return fail(CEL_INVALID_ARGUMENT,
                "the tolerance is relative, and must be between 0 and 1");
  if (CelStatus status = instance.checkBound())
    return status;
  if (CelStatus status = instance.attach(Role::Variable, variables))
    return status;
  if (CelStatus status = instance.checkDisjoint(Role::Variable))
    return status;

  Vectors vectors(instance, variables, options.lower, options.upper);
  if (CelStatus status = vectors.allocate())
    return status;
  if (CelStatus status = vectors.checkBounds())
    return status;

  Solver solver(vectors, options.tolerance);
  CelStop stop = solver.solve(
      options.maxIterations != 0 ? options.maxIterations : 1000, report);
  result = {stop,
            stop == CEL_STOP_CONVERGED || stop == CEL_STOP_PRECISION_FLOOR,
            getMessage(stop),
            solver.value,
            solver.iterations,
            solver.evaluations};
  return CEL_OK;
}
