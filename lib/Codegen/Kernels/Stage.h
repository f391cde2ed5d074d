//===- Stage.h - The loops of one stage -------------------------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_STAGE_H
#define CEL_LIB_CODEGEN_KERNELS_STAGE_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// The steps along each axis of which a stage covers only a part.
using Ranges = DenseMap<int64_t, Chunk>;

/// Whether `corner` has the first terms of a stage's lone sum; null if always.
Value testFirstTile(KernelContext &context, StageOp stage,
                    const Position &corner);

/// Whether `stage` needs loops besides those around it.
bool hasOwnLoops(StageOp stage);

/// Tells the storage of a buffer where its current tile starts.
void setOrigins(KernelContext &context, AllocOp alloc);

/// Emits `stage` for the current tiles of the loops around it.
void emitStage(KernelContext &context, StageOp stage);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_STAGE_H
