//===- Proximal.h - FISTA, and the nested primal-dual method ----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_PROXIMAL_H
#define CEL_LIB_RUNTIME_SOLVERS_PROXIMAL_H

#include "MeanDual.h"
#include "Penalty.h"

namespace cel::runtime {

class Proximal {
public:
  explicit Proximal(Problem &problem)
      : problem(problem), scaling(problem), penalty(problem, scaling),
        meanDual(problem, scaling), extents(problem.x.size()),
        scales(extents.size()), stepNorms(extents.size()),
        epsilon(problem.getEpsilon()) {}

  CelStatus solve();

private:
  /// A point, with the value and gradient of the smooth part.
  struct Point {
    Vector x, gradient;
    double smooth = 0;
  };

  /// The inner loop takes more than the usual steps only while it holds the
  /// outer one back.
  static constexpr int usualDualSteps = 20, maxDualSteps = 200;
  /// From this iteration on, it must also close the duality gap.
  static constexpr int64_t strictFrom = 100;

  Scaling::Balance equilibrate(bool toStop);
  bool findUnevenness();
  void chooseSteps();
  bool needsNewSteps() const;
  bool lookAhead();
  void place(double pullWeight, double momentum);
  void applyUsersMap();
  void applyProximalMap();
  bool step();
  void keep(const Point &point, double pointValue);

  double getNoise() const {
    return 2 * epsilon * (std::abs(current.smooth) + dualSums.value);
  }
  double getRounding() const;
  bool isStepWithin(double fraction) const;
  double getTolerance() const {
    return problem.getTolerance(1e-5, exact ? 1e-8 : 1e-6);
  }
  bool hasConverged() const;
  bool hasClosedGap();
  bool isAtFloor() const;
  void trackMean();
  void finish(CelStop stop);
  void adaptLength();
  std::optional<CelStop> judge();
  bool leaveValley();
  CelStop iterate();

  Problem &problem;
  Scaling scaling;
  /// The user's map takes one step for a whole variable, so with it curvatures
  /// are only probed, once.
  std::optional<Scaling> prober;
  Penalty penalty;
  MeanDual meanDual;
  /// Between steps, `ahead` holds the point before `current`.
  Point current, ahead, trial;
  Vector forces;
  /// From the current point to the mean of those since progress ended.
  Vector toMean;
  double value = NAN, lowest = NAN;
  std::vector<Extent> extents;
  /// A variable's step is `length` times its scale. The smooth part allows
  /// lengths up to `ceiling`; shorter ones make the inner loop easier.
  std::vector<double> scales, stepNorms;
  double length = 1, ceiling = 1;
  const double epsilon;
  bool exact = false, curved = false, isUneven = false;
  /// Whether NaN or overflow has cut a step short since the steps were chosen.
  bool metEdge = false;
  /// The squares of the point and of the weights, over their steps at length 1.
  double pointSize = 0, weightSize = 0;
  /// The steps since momentum was last dropped, in the variables and the duals.
  int64_t run = 0, dualRun = 0;

  /// Of the trial point. The first two are from `ahead`, the distance squared
  /// and over the steps; `steepness` is the gradient's square times the steps.
  double slope = 0, distance = 0, steepness = 0;
  Penalty::Sums dualSums{};
  int dualSteps = 0;
  bool unfinished = false;
  /// Whether the trial point is the plain gradient step from `ahead`.
  bool isTrialPlain = false;
  /// What the last step says about the length of the next.
  bool mayLengthen = false, isInnerBehind = false;

  double firstDistance = 0, recordValue = INFINITY, recordDistance = INFINITY;
  int sinceRecord = 0, passes = 0;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_PROXIMAL_H
