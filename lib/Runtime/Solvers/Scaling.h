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

  /// What `equilibrate` looks at. A penalty that pulls on an element with the
  /// force `f` counts as the curvature `f^2 / energy`.
  struct Probe {
    const Vector &x, &gradient, &trial, &trialGradient;
    /// The spread of curvatures beyond which a variable gets a new metric.
    double limit;
    const Vector *forces = nullptr;
    double energy = 0;
  };
  enum class Balance { Even, Changed, Unknown };

  /// Moves the elements of one variable at random, to see whether the metric
  /// hides some of them. If so, it evens out their curvatures by Ruiz's method.
  Balance equilibrate(size_t variable, const Probe &probe);
  /// The same for each variable that the diagonal does not vouch for.
  Balance equilibrate(const Vector &gradient, const Vector &trial,
                      const Vector &trialGradient);

  /// For each variable, its squared norm in the inverse of the metric.
  std::vector<double> measureSize(const Vector &x) const;
  /// Multiplies by each variable's factor, and by the metric or by its root.
  void apply(const Vector &from, std::span<const double> factors, bool root,
             const Vector &to) const;
  /// Each scale times its metric, but 0 where a bound holds an element.
  void getPreconditioner(const Vector &gradient, const Vector &to) const;
  bool hasMetric() const;

  template <typename T> const T *getMetric(Chunk<T> at) const {
    return at.template getOr<Plain<T>{1}>(metric);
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
  bool respond(size_t variable, const Probe &probe, double &amplitude);
  template <typename T>
  bool respondInTurn(size_t variable, const Probe &probe, double amplitude);

  Problem &problem;
  /// A metric is stored in `diagonal`.
  Vector diagonal, metric, response;
  bool isEquilibrated = false;
  int changes = 0;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_SCALING_H
