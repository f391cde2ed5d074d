//===- MeanDual.h - A lower bound from the mean of duals --------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_MEANDUAL_H
#define CEL_LIB_RUNTIME_SOLVERS_MEANDUAL_H

#include "Scaling.h"

namespace cel::runtime {

/// Each point and dual of a convex problem give a plane that lies under it, and
/// so does the mean of several. Without curvature the planes' slopes rock from
/// step to step, and only their mean shows whether a slight one is left.
class MeanDual {
public:
  MeanDual(Problem &problem, const Scaling &scaling)
      : problem(problem), scaling(scaling) {}

  CelStatus allocate() { return problem.space.allocate({&slope}); }
  void clear() { count = 0; }

  /// Adds the plane with `height` at `x` and the slope `gradient + pull`.
  /// Returns how far `value` can be above any point as near as `x` is large.
  double add(double weight, const Vector &x, double value, double height,
             const Vector &gradient, const Vector &pull,
             std::span<const double> scales);

private:
  Problem &problem;
  const Scaling &scaling;
  Vector slope;
  double heightAtZero = 0, totalWeight = 0;
  int64_t count = 0;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_MEANDUAL_H
