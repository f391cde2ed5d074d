//===- FalseMinima.h - Stationary points that are no minima -----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_FALSEMINIMA_H
#define CEL_LIB_RUNTIME_SOLVERS_FALSEMINIMA_H

#include "Problem.h"

namespace cel::runtime {

/// Runs `method` on a smooth problem, and checks that a success is a minimum.
/// From a saddle or a maximum it goes downhill, and runs `method` again.
CelStatus solveForMinimum(Problem &problem, CelStatus (*method)(Problem &));

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_FALSEMINIMA_H
