//===- WeakDirections.h - Newton's method where slopes hide -----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_WEAKDIRECTIONS_H
#define CEL_LIB_RUNTIME_SOLVERS_WEAKDIRECTIONS_H

#include "Penalty.h"

namespace cel::runtime {

/// A loose tolerance asks to leave weak directions alone. Otherwise those of a
/// small problem are searched after a success, and a large one has only what
/// its method saw of them.
enum class Weakness { Ignored, Searched, Watched };
Weakness getWeakness(const Problem &problem);

/// Whether a large quadratic has shown curvature so near rounding that the
/// gradient may hide a fall, large against `depth`. The squared gradient and
/// the curvature are in units of the variables' scales.
bool mayHideFall(const Problem &problem, double gradient, double leastCurvature,
                 double depth);

/// Lowers the value of a small problem along directions of little curvature.
/// Returns whether the method should go on from there, and changes `stop` if
/// the descent does not end. The vectors are scratch.
bool descendWeakDirections(Problem &problem, const Vector &trial,
                           const Vector &trialGradient,
                           Penalty *penalty = nullptr);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_WEAKDIRECTIONS_H
