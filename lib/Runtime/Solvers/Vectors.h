//===- Vectors.h - The vectors of L-BFGS, and passes over them --*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_VECTORS_H
#define CEL_LIB_RUNTIME_SOLVERS_VECTORS_H

#include "Scaling.h"

namespace cel::runtime {

inline constexpr int maxPairs = 16;

/// The direction is this combination of the free gradient and the pairs. An
/// element is free unless it is at a bound and its gradient pushes it outward.
struct Combination {
  double gradient = 0;
  std::array<double, maxPairs> s{}, y{};
};

/// Dot products. Each pass fills those that it names. Those between gradients,
/// or their changes, are in the metric.
struct Sums {
  double slope, directionSquared, stepSquared, changeSquared, curvature;
  /// The square of the step in the inverse of the metric.
  double stepSize;
  double xSquared, gradientSquared, stepDotGradient, changeDotGradient;
  struct Pair {
    double sDotChange, yDotChange, sDotGradient, yDotGradient;
  };
  std::array<Pair, maxPairs> pairs;
};

/// One entry for each variable.
using VariableSums = std::vector<Sums>;

/// The current point stays in the caller's arrays. Beside it are the gradient,
/// a trial point, and slots for pairs. The direction and the trial gradient
/// borrow the slot of the pair that they will become.
class Vectors {
public:
  Vectors(Problem &problem, const Scaling &scaling);

  CelStatus allocate();
  int getNumSlots() const { return static_cast<int>(steps.size()); }

  /// Says where the pairs are, oldest first, and which slot to borrow.
  void useSlots(std::span<const int> pairs, int borrowed);

  /// Sets the direction, which may take the place of one of the pairs. Gives
  /// `slope` along it and `directionSquared`, then does `moveTrial` for t = 1.
  VariableSums combine(std::span<const Combination> weights);

  /// Sets the trial point to x + t direction, within bounds. Gives the squared
  /// length of that step.
  double moveTrial(double t);

  /// Sets the trial point to zero, within bounds.
  void zeroTrial();

  /// The slope at the trial point, along the path that the bounds bend.
  double measureSlope();

  /// For each variable, the squared norm of the free part of a gradient.
  std::vector<double> measureGradient(const Vector &at, const Vector &gradient);

  /// Makes the trial point current, and turns the direction and trial gradient
  /// into a new pair: the step and the change in gradient. Gives every sum but
  /// the first two; those with the gradient take its free part.
  VariableSums acceptTrial();

  /// Where a direction can be put, for `combine` to take it as a pair's step.
  const Vector &getStep(int slot) const { return steps[slot]; }

  const Vector &getTrialGradient() const { return changes[borrowedSlot]; }

  Vector gradient, trial;

private:
  const Vector &getDirection() const { return steps[borrowedSlot]; }

  /// A device compiles a pass for each count, so there it is rounded up. The
  /// gradient, which is finite, stands in for the pairs that are missing.
  size_t countPairs(size_t spareSlots) const;
  const Vector &getPart(const std::vector<Vector> &parts, size_t pair) const {
    return pair < pairSlots.size() ? parts[pairSlots[pair]] : gradient;
  }

  Problem &problem;
  const Scaling &scaling;
  std::vector<Vector> steps, changes;
  std::vector<int> pairSlots;
  int borrowedSlot = 0;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_VECTORS_H
