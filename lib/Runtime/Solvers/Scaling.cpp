//===- Scaling.cpp - Puts unlike variables on one footing -----------------===//

#include "Scaling.h"

#include <algorithm>

using namespace cel::runtime;

/// Below this product of the diagonal's mean and its inverse's, elements share
/// a scale. Iterates then stay in the span of the gradients, so that an
/// underdetermined fit ends at its least norm.
static constexpr double wideSpread = 10;

Scaling::Scaling(Problem &problem)
    : variables(problem.x.size()), problem(problem), metric(variables.size()) {}

CelStatus Scaling::allocate() {
  return problem.space.allocate({&diagonal, &response});
}

bool Scaling::useDiagonal(const Vector &x, bool byElement) {
  Space &space = problem.space;
  if (!problem.diagonal || isEquilibrated ||
      !problem.run(*problem.diagonal, x, diagonal))
    return false;
  auto means = space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *d = at(diagonal);
    Total<T> sum{};
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < at.size; ++i)
      sum += d[i];
    out = sum / static_cast<double>(space.getSize(at.block));
  });
  for (size_t v = 0; v < variables.size(); ++v) {
    variables[v].isFromDiagonal = means[v] > 0 && std::isfinite(means[v]);
    if (variables[v].isFromDiagonal)
      variables[v] = {1 / means[v], true, true};
  }
  if (!byElement)
    return false;

  auto spreads = space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    // Where a nonlinear model barely sees a field, as with velocity in air, the
    // long steps that the diagonal calls for would leave the linear range.
    bool floored =
        !problem.structure.quadratic && space.getSize(at.block) > longestList;
    T *d = at(diagonal), mean = static_cast<T>(means[at.block]);
    auto ceiling = static_cast<T>(floored ? 100 : 1e30);
    Total<T> sum{};
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < at.size; ++i) {
      T ratio = mean / d[i];
      ratio = where(ratio < ceiling, ratio, ceiling);
      ratio = where(d[i] > 0, ratio, 1);
      d[i] = ratio;
      sum += ratio;
    }
    out = sum / static_cast<double>(space.getSize(at.block));
  });
  bool changed = false;
  for (size_t v = 0; v < variables.size(); ++v) {
    bool wide = variables[v].isFromDiagonal && spreads[v] > wideSpread;
    changed |= wide || metric[v];
    metric[v] = wide ? diagonal[v] : nullptr;
  }
  return changed;
}

void Scaling::measure(size_t variable, const Vector &x, const Vector &gradient,
                      double value, const Vector &way, const Vector &trial,
                      const Vector &trialGradient) {
  // All three are squared, and in the metric.
  struct Norms {
    double x, way, step;
  };
  auto move = [&](double by) {
    return problem.space.sum<Norms>([&]<typename T>(Chunk<T> at, Norms &out) {
      Box<T> box(problem.bounds, at);
      const T *from = at(x), *g = at(way), *m = getMetric(at);
      T *to = at(trial), t = static_cast<T>(at.block == variable ? by : 0);
      Total<T> xx{}, gg{}, ss{};
#pragma omp simd reduction(+ : xx, gg, ss)
      for (int i = 0; i < at.size; ++i) {
        T gi = g[i], free = where(box.isBlocked(from[i], -gi, i), 0, gi);
        to[i] = box.clip(from[i] - t * m[i] * free, i);
        xx += times(from[i], from[i] / m[i]);
        gg += times(free, free * m[i]);
        ss += times(to[i] - from[i], (to[i] - from[i]) / m[i]);
      }
      out = {xx, gg, ss};
    })[variable];
  };
  auto measureChange = [&] {
    return problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
      Box<T> box(problem.bounds, at);
      const T *from = at(x), *g = at(way), *m = getMetric(at);
      const T *before = at(gradient), *after = at(trialGradient);
      Total<T> yy{};
#pragma omp simd reduction(+ : yy)
      for (int i = 0; i < at.size; ++i) {
        T change = after[i] - before[i];
        change = where(box.isBlocked(from[i], -g[i], i), 0, change);
        yy += times(change, change * m[i]);
      }
      out = yy;
    })[variable];
  };

  Norms norms = move(0);
  double size = std::sqrt(norms.x), slope = std::sqrt(norms.way);
  if (!(slope > 0))
    return;
  Variable &own = variables[variable];
  // Only a first guess, which the loop corrects.
  double length = own.scale > 0 ? own.scale * slope / 4
                  : size > 0    ? size / 100
                  : value != 0  ? std::abs(value) / slope / 100
                                : 1;
  // Any shorter, and the change could be all rounding.
  double shortest = std::sqrt(problem.space.getEpsilon(variable)) * size;
  length = std::max(length, shortest);

  own.isCurved = false;
  bool overshot = false;
  for (int attempt = 0; attempt < 16 && !problem.interrupted; ++attempt) {
    double moved = std::sqrt(move(length / slope).step);
    double trialValue = problem.evaluate(trial, trialGradient);
    double change = std::sqrt(measureChange());
    if (!std::isfinite(moved + trialValue + change)) {
      overshot = true;
      length /= 100;
      continue;
    }
    if (change > 0 && moved > 0) {
      own.scale = moved / change;
      own.isCurved = true;
    } else if (!own.isCurved) {
      own.scale = length / slope;
    }

    double ratio = change / slope;
    if (ratio > 2 && length > 2 * shortest) {
      overshot = true;
      length = std::max(length * std::max(0.25 / ratio, 1e-3), shortest);
    } else if (ratio < 1e-3 && !overshot && moved > length / 2) {
      length *= std::min(0.1 / ratio, 1e3);
    } else {
      return;
    }
  }
}

std::vector<double> Scaling::measureSize(const Vector &x) const {
  return problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *from = at(x), *m = getMetric(at);
    Total<T> xx{};
#pragma omp simd reduction(+ : xx)
    for (int i = 0; i < at.size; ++i)
      xx += square(from[i]) / m[i];
    out = xx;
  });
}

void Scaling::apply(const Vector &from, std::span<const double> factors,
                    bool root, const Vector &to) const {
  if (!hasMetric())
    return problem.space.scale(from, factors, to);
  problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    const T *in = at(from), *m = getMetric(at);
    T *out = at(to);
    for (int i = 0; i < at.size; ++i)
      out[i] = static_cast<T>(factors[at.block] * in[i] *
                              (root ? sqrt(m[i]) : m[i]));
  });
}

void Scaling::getPreconditioner(const Vector &gradient,
                                const Vector &to) const {
  problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    Box<T> box(problem.bounds, at);
    const T *x = at(problem.x), *g = at(gradient), *m = getMetric(at);
    T *out = at(to), scale = static_cast<T>(variables[at.block].scale);
#pragma omp simd
    for (int i = 0; i < at.size; ++i)
      out[i] = where(box.isHeld(x[i], g[i], i), 0, scale * m[i]);
  });
}

bool Scaling::hasMetric() const {
  return std::ranges::any_of(metric, [](void *m) { return m != nullptr; });
}
