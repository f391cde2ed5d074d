//===- Equilibrate.cpp - A metric from the gradient alone -----------------===//
//
// A norm of the gradient says nothing about elements whose units make their
// slopes tiny. So before a solver believes its tests, it checks that the metric
// gives all elements about the same curvature.
//
//===----------------------------------------------------------------------===//

#include "Scaling.h"

#include <algorithm>

using namespace cel::runtime;

static constexpr int numProbes = 4, maxSweeps = 10, maxChanges = 30;
static constexpr int maxFailures = 12;
/// A list this short costs little to probe element by element.
static constexpr int64_t shortList = 32;
/// Spreads are the mean of the curvatures times that of their inverses. The
/// noise of the probes alone stays under the first.
static constexpr double evenSpread = 3, listSpread = 10, fieldSpread = 300;

/// Element `i` moved that far, or back if a bound leaves more room that way.
template <typename T>
static T displace(const Box<T> &box, int i, T from, Wide<T> by) {
  T ahead = box.clip(static_cast<T>(from + by), i);
  T back = box.clip(static_cast<T>(from - by), i);
  return where(abs(back - from) > 2 * abs(ahead - from), back, ahead);
}

/// The length of a move, which close bounds cut short.
template <typename T>
static Wide<T> getMove(const Box<T> &box, int i, double amplitude, T metric) {
  return lesser(amplitude * sqrt(metric), box.upper[i] - box.lower[i]);
}

/// Sets `response` to the mean change in each slope, over random moves of this
/// size in the metric. Shortens them until all is finite, if it can.
bool Scaling::respond(size_t variable, const Probe &probe, double &amplitude) {
  Space &space = problem.space;
  for (int done = 0, failures = 0; done < numProbes;) {
    space.randomize(probe.trial, done + 1);
    space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
      Box<T> box(problem.bounds, at);
      const T *x = at(probe.x), *m = getMetric(at);
      T *to = at(probe.trial);
      double by = at.block == variable ? amplitude : 0;
      for (int i = 0; i < at.size; ++i)
        to[i] = displace(box, i, x[i], by * sqrt(m[i]) * to[i]);
    });
    double value = problem.evaluate(probe.trial, probe.trialGradient);
    value += space.averageMagnitudes(probe.trialGradient, probe.gradient, done,
                                     response)[variable];
    done = std::isfinite(value) ? done + 1 : 0;
    if (done == 0 && (++failures > maxFailures || problem.interrupted))
      return false;
    amplitude /= done == 0 ? 100 : 1;
  }
  return true;
}

/// As `respond`, but each element of a list moves alone, which gives the
/// Hessian's diagonal itself. This works on the host.
template <typename T>
bool Scaling::respondInTurn(size_t variable, const Probe &probe,
                            double amplitude) {
  Space &space = problem.space;
  auto read = [&](const Vector &vector, T otherwise = 0) {
    return space.read(vector, variable, otherwise);
  };
  std::vector<T> lower = read(problem.bounds.lower, -INFINITY);
  std::vector<T> upper = read(problem.bounds.upper, INFINITY);
  std::vector<T> x = read(probe.x), g = read(probe.gradient);
  std::vector<T> m = read(metric, 1), to = x, changes(x.size());
  Box<T> box(lower.data(), upper.data());
  space.copy(probe.x, probe.trial);
  for (int i = 0; i < std::ssize(x); ++i) {
    double move = getMove(box, i, amplitude, m[i]), slope = NAN;
    double by =
        std::max(move, std::sqrt(problem.getEpsilon()) * std::abs(x[i]));
    for (int failures = 0; !std::isfinite(slope); ++failures, by /= 100) {
      if (failures > maxFailures || problem.interrupted)
        return false;
      to[i] = displace(box, i, x[i], by);
      space.write(to, probe.trial, variable);
      double value = problem.evaluate(probe.trial, probe.trialGradient);
      double change = read(probe.trialGradient)[i] - g[i];
      slope = 0 * value + (to[i] != x[i] ? change / (to[i] - x[i]) : 0);
    }
    to[i] = x[i];
    changes[i] = static_cast<T>(std::abs(slope) * move);
  }
  space.write(changes, response, variable);
  return true;
}

Scaling::Balance Scaling::equilibrate(size_t variable, const Probe &probe) {
  Space &space = problem.space;
  auto size = static_cast<double>(space.getSize(variable));
  struct Sums {
    /// Of elements with curvature, and of those with a slope but none.
    double seen, blind, sum, inverses;
  };
  Balance balance = Balance::Even;
  for (int sweep = 0; sweep < maxSweeps && size > 1; ++sweep) {
    double amplitude = std::sqrt(measureSize(probe.x)[variable] / size);
    amplitude = amplitude > 0 ? amplitude : 1;
    if (!problem.structure.quadratic)
      amplitude *= std::cbrt(space.getEpsilon(variable));
    bool inTurn =
        !problem.objective.executor.transport &&
        space.getSize(variable) <= (sweep == 0 ? shortList : longestList);
    if (!(!inTurn ? respond(variable, probe, amplitude)
          : space.getEpsilon(variable) > 1e-10
              ? respondInTurn<float>(variable, probe, amplitude)
              : respondInTurn<double>(variable, probe, amplitude)))
      return Balance::Unknown;

    // Visits each element with its curvature in the metric, or -1 if it is
    // blind.
    auto visit = [&](const auto &use) {
      return space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &sums) {
        if (at.block != variable)
          return;
        Box<T> box(problem.bounds, at);
        const T *x = at(probe.x), *g = at(probe.gradient), *y = at(response);
        const T *m = getMetric(at);
        std::array<Total<T>, 4> totals{};
        for (int i = 0; i < at.size; ++i) {
          Wide<T> move = getMove(box, i, amplitude, m[i]);
          Wide<T> curvature = where(move > 0, y[i] / move * m[i], 0);
          if (probe.forces)
            curvature += m[i] * square(at(*probe.forces)[i]) / probe.energy;
          auto slopes = g[i] != 0 && move > 0 && !box.isBlocked(x[i], -g[i], i);
          use(where(curvature == 0 && slopes, -1, curvature), Wide<T>(m[i]),
              at(diagonal)[i], totals);
        }
        sums = {totals[0], totals[1], totals[2], totals[3]};
      })[variable];
    };
    Sums sums = visit([](auto curvature, auto, auto &, auto &totals) {
      auto &[seen, blind, sum, inverses] = totals;
      auto isSeen = curvature > 0;
      seen += isSeen;
      blind += curvature < 0;
      sum += where(isSeen, curvature, 0);
      inverses += where(isSeen, 1 / curvature, 0);
    });
    double limit = sweep == 0 ? probe.limit : evenSpread;
    if (sums.seen == 0 || (sums.blind == 0 && sums.sum * sums.inverses <=
                                                  limit * square(sums.seen)))
      break;

    // Dividing by the harmonic mean of the new metric keeps it in range.
    double mean = sums.sum / sums.seen;
    auto update = [&](auto curvature, auto m) {
      return m * where(curvature > 0, lesser(mean / curvature, 1e8),
                       where(curvature < 0, 1e4, 1));
    };
    double norm = visit([&](auto curvature, auto m, auto &, auto &totals) {
                    totals.back() += 1 / update(curvature, m);
                  }).inverses /
                  size;
    visit([&]<typename T>(auto curvature, auto m, T &stored, auto &) {
      stored = static_cast<T>(lesser(norm * update(curvature, m), 1e30));
    });
    metric[variable] = diagonal[variable];
    variables[variable].scale = 1 / (mean * norm);
    for (Variable &other : variables)
      other.isFromDiagonal = false;
    isEquilibrated = true;
    balance = Balance::Changed;
  }
  return balance == Balance::Changed &&
                 ++changes > maxChanges * std::ssize(variables)
             ? Balance::Unknown
             : balance;
}

Scaling::Balance Scaling::equilibrate(const Vector &gradient,
                                      const Vector &trial,
                                      const Vector &trialGradient) {
  Balance balance = Balance::Even;
  for (size_t v = 0; v < variables.size(); ++v) {
    // A loose tolerance asks to leave the weak parts of a field alone.
    bool isList = problem.space.getSize(v) <= longestList;
    if (isList ||
        (!variables[v].isFromDiagonal && problem.getTolerance() < 1e-4))
      balance = std::max(
          balance, equilibrate(v, {problem.x, gradient, trial, trialGradient,
                                   isList ? listSpread : fieldSpread}));
  }
  return balance;
}
