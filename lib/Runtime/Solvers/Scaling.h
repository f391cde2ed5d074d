//===- Scaling.h - Puts unlike variables on one footing ---------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_SCALING_H
#define CEL_LIB_RUNTIME_SOLVERS_SCALING_H

#include "Problem.h"

namespace cel::runtime {

/// A diagonal guess at the inverse Hessian: a variable's scale, times its
/// metric if it has one.
class Scaling {
public:
  explicit Scaling(Problem &problem);

  CelStatus allocate();

  /// Takes scales from the Gauss-Newton diagonal at `x`, if the problem has
  /// one. With `byElement`, a variable whose elements differ widely also gets a
  /// metric. Returns whether any metric changed.
  bool useDiagonal(const Vector &x, bool byElement);

  /// Moves one variable alone from `x` against `way`, to see how fast its
  /// gradient changes. `value` only guides the first guess at how far.
  void measure(size_t variable, const Vector &x, const Vector &gradient,
               double value, const Vector &way, const Vector &trial,
               const Vector &trialGradient);

  template <typename T> const T *getMetric(Chunk<T> at) const {
    return at.template getOr<T{1}>(metric);
  }

  struct Variable {
    /// The inverse of its curvature, or 0 until that is known.
    double scale = 0;
    /// Whether the gradient changed when it was last measured.
    bool isCurved = false;
    bool isFromDiagonal = false;
  };
  std::vector<Variable> variables;

private:
  Problem &problem;
  Vector diagonal, metric;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_SCALING_H
