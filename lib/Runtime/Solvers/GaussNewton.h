//===- GaussNewton.h - Directions from the normal equations -----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_GAUSSNEWTON_H
#define CEL_LIB_RUNTIME_SOLVERS_GAUSSNEWTON_H

#include "Scaling.h"

namespace cel::runtime {

/// Solves the damped normal equations roughly, by conjugate gradients. Each of
/// their iterations is one run of the program from --cel-extract-normal.
class GaussNewton {
public:
  explicit GaussNewton(Problem &problem) : problem(problem) {}

  CelStatus allocate();

  /// Sets `direction`, which is 0 where the gradient presses against a bound.
  void solve(const Scaling &scaling, const Vector &gradient,
             const Vector &direction);

  /// Damps less after a step of full length, and more after a shorter one.
  void adapt(double length);

private:
  struct State {
    Vector step, residual, direction;
  };

  Problem &problem;
  /// `zero` is never written.
  Vector metric, zero;
  State now, next;
  /// Relative to the diagonal.
  double damping = 1;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_GAUSSNEWTON_H
