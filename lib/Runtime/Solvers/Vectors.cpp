//===- Vectors.cpp - The vectors of L-BFGS, and passes over them ----------===//

#include "Vectors.h"

#include <numeric>

using namespace cel::runtime;

static constexpr size_t fewPairs = 4;

Vectors::Vectors(Problem &problem, const Scaling &scaling)
    : problem(problem), scaling(scaling) {
  // More pairs save iterations, but once they leave the cache each one costs
  // more time than it saves.
  steps.resize(problem.countUnknowns() <= 16384 ? maxPairs : fewPairs);
  changes.resize(steps.size());
}

CelStatus Vectors::allocate() {
  std::vector<Vector *> all{&gradient, &trial};
  for (size_t slot = 0; slot < steps.size(); ++slot)
    all.insert(all.end(), {&steps[slot], &changes[slot]});
  return problem.space.allocate(all);
}

void Vectors::useSlots(std::span<const int> pairs, int borrowed) {
  pairSlots.assign(pairs.begin(), pairs.end());
  borrowedSlot = borrowed;
}

size_t Vectors::countPairs(size_t spareSlots) const {
  if (!problem.space.isOnDevice())
    return pairSlots.size();
  return (pairSlots.size() + spareSlots <= fewPairs ? fewPairs : maxPairs) -
         spareSlots;
}

VariableSums Vectors::combine(std::span<const Combination> weights) {
  return problem.space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &sums) {
    const Combination &weight = weights[at.block];
    const T *x = at(problem.x), *g = at(gradient), *m = scaling.getMetric(at);
    alignas(64) Scratch<T> sum;
    auto c = static_cast<T>(weight.gradient);
#pragma omp simd
    for (int i = 0; i < at.size; ++i)
      sum[i] = c * m[i] * g[i];
    for (size_t j = 0; j < countPairs(0); ++j) {
      const T *s = at(getPart(steps, j)), *y = at(getPart(changes, j));
      bool isPair = j < pairSlots.size();
      auto a = static_cast<T>(isPair ? weight.s[j] : 0);
      auto b = static_cast<T>(isPair ? weight.y[j] : 0);
#pragma omp simd
      for (int i = 0; i < at.size; ++i)
        sum[i] += a * s[i] + b * m[i] * y[i];
    }
    Box<T> box(problem.bounds, at);
    T *d = at(getDirection()), *to = at(trial);
    Total<T> slope{}, dd{}, ss{};
#pragma omp simd reduction(+ : slope, dd, ss)
    for (int i = 0; i < at.size; ++i) {
      T way = sum[i], from = x[i], gi = g[i];
      way = where(box.isBlocked(from, way, i), 0, way);
      way = where(box.isHeld(from, gi, i), 0, way);
      T next = box.clip(from + way, i);
      d[i] = way;
      to[i] = next;
      slope += times(gi, way);
      dd += square(way);
      ss += square(next - from);
    }
    sums.slope = slope;
    sums.directionSquared = dd;
    sums.stepSquared = ss;
  });
}

double Vectors::moveTrial(double t) {
  auto sums =
      problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
        Box<T> box(problem.bounds, at);
        const T *x = at(problem.x), *d = at(getDirection());
        T *to = at(trial), by = static_cast<T>(t);
        Total<T> ss{};
#pragma omp simd reduction(+ : ss)
        for (int i = 0; i < at.size; ++i) {
          T from = x[i], next = box.clip(from + by * d[i], i);
          to[i] = next;
          ss += square(next - from);
        }
        out = ss;
      });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void Vectors::zeroTrial() {
  problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    Box<T> box(problem.bounds, at);
    T *to = at(trial);
    for (int i = 0; i < at.size; ++i)
      to[i] = box.clip(0, i);
  });
}

double Vectors::measureSlope() {
  // With no bounds any finite point will do, and the direction is being read.
  const Vector &point = problem.hasBounds() ? trial : getDirection();
  auto sums =
      problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
        Box<T> box(problem.bounds, at);
        const T *x = at(point), *d = at(getDirection());
        const T *g = at(getTrialGradient());
        Total<T> slope{};
    // A product, not a select: any non-finite gradient must show.
#pragma omp simd reduction(+ : slope)
        for (int i = 0; i < at.size; ++i)
          slope += times(g[i], where(box.isBlocked(x[i], d[i], i), 0, d[i]));
        out = slope;
      });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

std::vector<double> Vectors::measureGradient(const Vector &point,
                                             const Vector &slopes) {
  return problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    Box<T> box(problem.bounds, at);
    const T *x = at(point), *g = at(slopes), *m = scaling.getMetric(at);
    Total<T> gg{};
#pragma omp simd reduction(+ : gg)
    for (int i = 0; i < at.size; ++i) {
      T gi = g[i], free = where(box.isBlocked(x[i], -gi, i), 0, gi);
      gg += times(free, free * m[i]);
    }
    out = gg;
  });
}

VariableSums Vectors::acceptTrial() {
  return problem.space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &sums) {
    Box<T> box(problem.bounds, at);
    const T *to = at(trial), *m = scaling.getMetric(at);
    T *x = at(problem.x), *g = at(gradient);
    T *step = at(getDirection()), *change = at(getTrialGradient());
    alignas(64) Scratch<T> freeG;
    Total<T> ss{}, yy{}, sy{}, xx{}, gg{}, sg{}, yg{}, size{};
#pragma omp simd reduction(+ : ss, size, yy, sy, xx, gg, sg, yg)
    for (int i = 0; i < at.size; ++i) {
      T next = to[i], gi = change[i], s = next - x[i], y = gi - g[i];
      auto held = box.isBlocked(next, -gi, i);
      // Leaving out what rests on a bound makes the pairs describe the
      // objective in the free elements alone.
      y = where(held && s == 0, 0, y);
      T free = where(held, 0, gi), my = m[i] * y, mg = m[i] * free;
      x[i] = next;
      g[i] = gi;
      step[i] = s;
      change[i] = y;
      freeG[i] = free;
      ss += square(s);
      size += times(s, s / m[i]);
      yy += times(my, y);
      sy += times(s, y);
      xx += square(next);
      gg += times(mg, free);
      sg += times(s, free);
      yg += times(my, free);
    }
    sums.stepSquared = ss;
    sums.stepSize = size;
    sums.changeSquared = yy;
    sums.curvature = sy;
    sums.xSquared = xx;
    sums.gradientSquared = gg;
    sums.stepDotGradient = sg;
    sums.changeDotGradient = yg;
    for (size_t j = 0; j < countPairs(1); ++j) {
      const T *s = at(getPart(steps, j)), *y = at(getPart(changes, j));
      sy = yy = sg = yg = Total<T>{};
#pragma omp simd reduction(+ : sy, yy, sg, yg)
      for (int i = 0; i < at.size; ++i) {
        T my = m[i] * y[i];
        sy += times(s[i], change[i]);
        yy += times(my, change[i]);
        sg += times(s[i], freeG[i]);
        yg += times(my, freeG[i]);
      }
      sums.pairs[j] = {sy, yy, sg, yg};
    }
  });
}
