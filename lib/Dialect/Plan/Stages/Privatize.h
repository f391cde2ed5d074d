//===- Privatize.h - Private copies of a scatter's sums ---------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_STAGES_PRIVATIZE_H
#define CEL_LIB_DIALECT_PLAN_STAGES_PRIVATIZE_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// Enough to fill a large GPU.
constexpr int64_t wantedThreads = 1 << 16;

/// If `op` is a scatter, or a spread on a GPU, cuts its samples into parts.
/// Each part is added to a result of its own, and those are then added.
void privatize(Operation *op);
/// Whether that would still leave a GPU with few threads and long loops.
bool lacksThreads(Operation *op);

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_STAGES_PRIVATIZE_H
