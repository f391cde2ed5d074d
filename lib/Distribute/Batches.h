//===- Batches.h - Large exchanges, a batch at a time -----------*- C++ -*-===//

#ifndef CEL_LIB_DISTRIBUTE_BATCHES_H
#define CEL_LIB_DISTRIBUTE_BATCHES_H

#include "Router.h"

namespace mlir::cel {

/// Repeats the work around each exchange of at least `minBytes` for batches
/// along an axis that it leaves alone. They take turns, and so share buffers.
void formBatches(func::FuncOp function, Sharding &sharding, int64_t ranks,
                 ArrayRef<Traffic> traffic, int64_t minBytes);

} // namespace mlir::cel

#endif // CEL_LIB_DISTRIBUTE_BATCHES_H
