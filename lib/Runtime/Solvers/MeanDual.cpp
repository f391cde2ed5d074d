//===- MeanDual.cpp - A lower bound from the mean of duals ----------------===//

#include "MeanDual.h"

using namespace cel::runtime;

double MeanDual::add(double weight, const Vector &x, double value,
                     double height, const Vector &gradient, const Vector &pull,
                     std::span<const double> scales) {
  totalWeight = count++ > 0 ? totalWeight + weight : weight;
  double share = weight / totalWeight;
  struct Sums {
    double rise, meanRise, slope, x;
  };
  auto sums = problem.space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &out) {
    Box<T> box(problem.bounds, at);
    const T *point = at(x), *g = at(gradient), *p = at(pull);
    const T *m = scaling.getMetric(at);
    T *mean = at(slope), by = static_cast<T>(share);
    Total<T> rise{}, meanRise{}, ss{}, xx{};
#pragma omp simd reduction(+ : rise, meanRise, ss, xx)
    for (int i = 0; i < at.size; ++i) {
      T own = g[i] + p[i], next = (1 - by) * mean[i] + by * own;
      T free = where(box.isBlocked(point[i], -next, i), 0, next);
      mean[i] = next;
      rise += times(own, point[i]);
      meanRise += times(next, point[i]);
      ss += times(free, free * m[i]);
      xx += times(point[i], point[i] / m[i]);
    }
    out = {rise, meanRise, ss * scales[at.block], xx / scales[at.block]};
  });
  heightAtZero += share * (height - total(sums, &Sums::rise) - heightAtZero);
  double gap = value - heightAtZero - total(sums, &Sums::meanRise);
  double fall = std::sqrt(total(sums, &Sums::slope) * total(sums, &Sums::x));
  // Old planes help only while their slopes matter more than their depth.
  if (gap > fall || 3 * count > problem.iterations)
    clear();
  return std::max(gap, 0.0) + fall;
}
