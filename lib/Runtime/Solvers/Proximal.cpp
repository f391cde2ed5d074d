//===- Proximal.cpp - FISTA, and the nested primal-dual method ------------===//
//
// Both minimize s(x) + h(x) within bounds. From a point that momentum has put
// ahead of the last, they step down the gradient of s and apply the proximal
// map of h. Where that map has no closed form, an inner loop of accelerated
// steps in the dual comes as near to it as the outer step needs.
//
//===----------------------------------------------------------------------===//

#include "Proximal.h"

#include <algorithm>
#include <utility>

using namespace cel::runtime;

static double getMomentum(int64_t run) {
  return static_cast<double>(run) / static_cast<double>(run + 3);
}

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
        Total<T> rise{};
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
        const T *m = scaling.getMetric(at);
#pragma omp simd
        for (int i = 0; i < at.size; ++i)
          plain[i] = to[i] - t * (m[i] * toG[i]);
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
    const T *p = at(pull), *lastP = at(lastPull), *m = scaling.getMetric(at);
    double step = length * scales[at.block];
    Total<T> gs{}, ss{}, gg{};
    T *to = at(trial.x), t = static_cast<T>(step);
    auto tp = static_cast<T>(step * pullWeight);
    auto beta = static_cast<T>(momentum);
    constexpr auto rounding = 8 * std::numeric_limits<Plain<T>>::epsilon();
#pragma omp simd reduction(+ : gs, ss, gg)
    for (int i = 0; i < at.size; ++i) {
      T plain = x[i] - t * (m[i] * g[i]);
      T next = plain - tp * (m[i] * (p[i] + beta * (p[i] - lastP[i])));
      // What cancels to rounding was meant to be an exact zero.
      next = where(abs(next) <= rounding * abs(plain), 0, next);
      next = box.clip(next, i);
      to[i] = next;
      gs += times(g[i], next - x[i]);
      ss += times(next - x[i], (next - x[i]) / m[i]);
      gg += times(g[i], g[i] * m[i]);
    }
    out = {gs, ss / step, gg * step};
  });
  slope = total(sums, &Sums::slope);
  distance = total(sums, &Sums::distance);
  steepness = total(sums, &Sums::steepness);
}

/// The map works in the caller's arrays, which then get the best point back.
void Proximal::applyUsersMap() {
  std::vector<double> steps;
  for (double scale : scales)
    steps.push_back(length * scale);
  place(0, 0);
  problem.space.copy(trial.x, problem.x);
  problem.interrupted =
      problem.structure.prox(problem.structure.user, steps.data()) != 0;
  struct Sums {
    double slope, distance;
  };
  auto sums = problem.space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &out) {
    Box<T> box(problem.bounds, at);
    const T *from = at(ahead.x), *g = at(ahead.gradient), *best = at(current.x);
    T *mapped = at(problem.x), *to = at(trial.x);
    Total<T> gs{}, ss{};
    for (int i = 0; i < at.size; ++i) {
      to[i] = box.clip(std::exchange(mapped[i], best[i]), i);
      gs += times(g[i], to[i] - from[i]);
      ss += square(to[i] - from[i]) / steps[at.block];
    }
    out = {gs, ss};
  });
  slope = total(sums, &Sums::slope);
  distance = total(sums, &Sums::distance);
}

/// Sets the trial point, and `dualSums.value` to the penalty there.
void Proximal::applyProximalMap() {
  if (problem.structure.prox)
    return applyUsersMap();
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
  int64_t most =
      std::clamp<int64_t>(2 * problem.iterations, usualDualSteps, maxDualSteps);
  bool isBehind = false;
  for (dualSteps = 0;
       unfinished && dualSteps < (isBehind ? most : usualDualSteps);
       ++dualSteps) {
    place(1, getMomentum(dualRun));
    dualSums = penalty.iterate(trial.x, length, getMomentum(dualRun));
    dualRun = dualSums.turn <= 0 ? dualRun + 1 : 0;
    if (!std::isfinite(dualSums.size))
      return;
    double bound = ahead.smooth + slope + distance / 2 + dualSums.value;
    double gap = dualSums.getGap();
    isBehind = gap > distance &&
               (bound > value || (curved && problem.iterations >= strictFrom));
    unfinished = dualSteps == 0 || dualSums.moved > distance / 10 || isBehind;
    isBehind &= gap > getRounding();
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
          const T *g = at(ahead.gradient), *toG = at(trial.gradient),
                  *m = scaling.getMetric(at);
          Total<T> sy{}, turn{}, ss{}, xx{};
#pragma omp simd reduction(+ : sy, turn, ss, xx)
          for (int i = 0; i < at.size; ++i) {
            sy += times(to[i] - from[i], toG[i] - g[i]);
            T inverse = 1 / m[i], move = to[i] - x[i];
            turn += times(from[i] - to[i], move * inverse);
            ss += times(move, move * inverse);
            xx += times(to[i], to[i] * inverse);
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
      metEdge = true;
      run = 0;
      lookAhead();
      continue;
    }
    // The user's term has no value, so only the steps say what momentum did.
    bool hasValue = !problem.structure.prox;
    bool rose = hasValue && trialValue > value + getNoise();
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
    pointSize = 0;
    for (size_t v = 0; v < sums.size(); ++v) {
      pointSize += sums[v].x / scales[v];
      stepNorms[v] = std::sqrt(sums[v].step);
      extents[v].set(sums[v].x);
    }
    std::swap(ahead, current);
    std::swap(current, trial);
    value = trialValue;
    if (!hasValue || value <= lowest + getNoise())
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
