//===- Penalty.h - Weighted lengths, through their duals --------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_PENALTY_H
#define CEL_LIB_RUNTIME_SOLVERS_PENALTY_H

#include "Scaling.h"

#include <optional>

namespace cel::runtime {

/// h(x), the sum of the weighted lengths of u = K x + b, is the largest
/// dot(y, u) over duals y that are no longer than the weights. The program from
/// --cel-extract-penalty takes one projected step in y. Without a program,
/// h is 0.
class Penalty {
public:
  /// In the order of the program's results. The step is from y0 to y1, y0 is
  /// ahead of the last dual y by the momentum, and norms are in 1 / step.
  struct Sums {
    double value;    ///< h(x)
    double pairing;  ///< dot(y1, u)
    double moved;    ///< |y1 - y0|^2
    double turn;     ///< dot(y0 - y1, y1 - y), positive if y has overshot
    double size;     ///< |y1|^2
    double negative; ///< Not 0 if a weight is negative.

    /// Bounds the duality gap between x, if it is the best for y0, and y1.
    double getGap() const { return value - pairing + moved / 2; }
  };

  Penalty(Problem &problem, const Scaling &scaling)
      : problem(problem), scaling(scaling) {}

  CelStatus allocate();

  /// h(x). Also sets `pull` to a subgradient.
  Sums evaluate(const Vector &x);

  /// Finds the longest dual steps that suit these steps in the variables.
  /// Returns whether K is orthogonal, so that one step is the proximal map.
  bool chooseSteps(std::span<const double> primalSteps, const Vector &scratch);

  /// Sets how hard the penalty can pull on each element, and returns the number
  /// of its duals.
  double measureForces(const Vector &x, const Vector &forces);
  /// The `size` of duals that are as long as the weights, for a `length` of 1.
  double measureWeights(const Vector &x, uint32_t seed = 0);

  /// One step from zero, for primal steps that are `length` times those given.
  Sums solve(const Vector &x, double length);

  /// Takes up the duals that the caller or the last `iterate` left.
  void resume(const Vector &x);
  /// One step from those duals.
  Sums iterate(const Vector &x, double length, double momentum);
  /// Leaves the duals in the caller's arrays, if there are any.
  void save();

  /// The adjoint of K on the latest dual, and on the one before.
  Vector pull, lastPull;

private:
  enum class Mode { Linear, Projected };

  CelStatus readSignature();
  Sums run(const Vector &x, const Vector &from, const Vector &before,
           double stepFactor, double momentum, Mode mode);
  std::vector<double> dotByTerm(const Vector &a, const Vector &b);
  void resetGains();
  void chooseGains(std::span<const double> roots, const Vector &scratch);
  bool testOrthogonality(std::span<const double> primalSteps,
                         const Vector &scratch);

  Problem &problem;
  const Scaling &scaling;
  std::optional<Space> duals;
  /// For each block of the duals, its term; for each term, its step.
  std::vector<size_t> terms;
  std::vector<double> steps;
  /// `zero` is never written. The others take turns.
  Vector zero, dual, lastDual, nextDual, callers;
  /// Factors on the step of each dual, in the blocks that take them.
  Vector gains;
  std::vector<bool> hasGain;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_PENALTY_H
