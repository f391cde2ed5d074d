//===- Problem.h - What all the methods share -------------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_PROBLEM_H
#define CEL_LIB_RUNTIME_SOLVERS_PROBLEM_H

#include "Solver.h"
#include "Space.h"

#include <cmath>

namespace cel::runtime {

/// A variable with more real numbers is taken for a field, and not for a list
/// of unlike quantities.
inline constexpr int64_t longestList = 256;

/// A solve in progress. Between iterations `x`, which is the caller's memory,
/// holds the best point so far and `value` its value.
struct Problem {
  /// Runs a program, unless the solve is interrupted. Returns false if it is.
  /// Its arrays are on the program's device, except for those among `scalars`.
  bool run(Instance &program, const Vector &variables, const Vector &results,
           const Vector &scalars = {});

  /// The value of `objective`, or NaN if the solve is interrupted.
  double evaluate(const Vector &point, const Vector &gradient);

  bool hasBounds() const;
  /// The real numbers in all variables.
  int64_t countUnknowns() const;
  /// That of the least precise variable.
  double getEpsilon() const;
  /// The caller's, or else the default for that precision.
  double getTolerance(double forF32 = 1e-5, double forF64 = 1e-8) const;

  Instance &objective;
  Instance *penalty, *diagonal, *step, *normal;
  CelStructure &structure;
  Space space;
  Vector x;
  Bounds bounds;
  int64_t maxIterations;
  double givenTolerance;
  const Report &report;

  double value = NAN;
  int64_t iterations = 0, evaluations = 0;
  bool interrupted = false;
  CelStop stop = CEL_STOP_CONVERGED;
};

/// The size of a variable, against which its steps are judged.
struct Extent {
  void set(double squaredNorm) {
    norm = std::sqrt(squaredNorm);
    largest = std::max(largest, norm);
  }
  /// A variable that tends to zero is compared with the size that it once had.
  bool dwarfs(double step, double fraction) const {
    return step <= fraction * (norm + fraction * largest);
  }

  double norm = 0, largest = 0;
};

/// Whether two lists of rows hold real or complex arrays of the same types.
bool areAlike(const Instance &a, std::span<const int64_t> aRows,
              const Instance &b, std::span<const int64_t> bRows);
bool areDoubles(const Instance &instance, std::span<const int64_t> rows);

/// Each starts from a point within the bounds, and sets `stop`.
/// L-BFGS or, if the problem has a `normal`, Gauss-Newton.
CelStatus solveByLbfgs(Problem &problem);
CelStatus solveByConjugateGradients(Problem &problem);
/// FISTA or the primal-dual method. Settles an automatic `structure.method`.
CelStatus solveByProximalSteps(Problem &problem);
CelStatus solveByLevenbergMarquardt(Problem &problem);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_PROBLEM_H
