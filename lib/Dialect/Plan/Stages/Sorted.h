//===- Sorted.h - The tables of samples in sorted order ---------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_STAGES_SORTED_H
#define CEL_LIB_DIALECT_PLAN_STAGES_SORTED_H

#include "cel/Dialect/Plan/Analysis/Sampling.h"

namespace mlir::plan {

/// Each has the axes of the batch first.
struct Sorted {
  /// The sample at each place, and the place of each sample.
  Value order, ranks;
  SmallVector<Value> positions;
  /// As `cel.spread` takes them.
  Value starts;
};

/// The largest bin along each axis. A position that misses the grid goes to one
/// more bin.
cel::Indices getBinLimits(const Sampling &sampling);
/// Whether the samples are few enough for the tables.
bool canSort(const Sampling &sampling);
/// A stable sort: by slab on a CPU, and by cell on a GPU.
Sorted buildSort(OpBuilder &builder, const Sampling &sampling);

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_STAGES_SORTED_H
