//===- Solver.h - L-BFGS with bounds ----------------------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVER_H
#define CEL_LIB_RUNTIME_SOLVER_H

#include "Instance.h"

#include <functional>

namespace cel::runtime {

/// Told of each iteration and its value; returns true to stop.
using Report = std::function<bool(int64_t, double)>;

/// `celInstanceMinimize`, with `report` in place of the options' callback.
CelStatus minimize(Instance &instance, void *const *variables,
                   const CelMinimizeOptions &options, const Report &report,
                   CelMinimizeResult &result);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVER_H
