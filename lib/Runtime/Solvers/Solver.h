//===- Solver.h - Checks a problem and picks its method ---------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_SOLVER_H
#define CEL_LIB_RUNTIME_SOLVERS_SOLVER_H

#include "../Instance.h"
#include "cel-c/Solvers.h"

#include <functional>

namespace cel::runtime {

inline constexpr int64_t defaultMaxIterations = 1000;

/// Told of each iteration and its value; returns true to stop.
using Report = std::function<bool(int64_t, double)>;

/// The instances of a `CelStructure`.
struct Parts {
  Instance *penalty, *diagonal, *step, *normal;
};

/// `celInstanceSolve`, with `report` in place of the options' callback, and
/// with the structure's instances given apart.
CelStatus minimize(Instance &instance, const Parts &parts,
                   void *const *variables, const CelMinimizeOptions &options,
                   CelStructure &structure, const Report &report,
                   CelMinimizeResult &result);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_SOLVER_H
