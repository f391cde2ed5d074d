//===- Stage.h - The loops of one stage -------------------------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_STAGE_H
#define CEL_LIB_CODEGEN_KERNELS_STAGE_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// Whether `stage` needs loops besides those around it.
bool hasOwnLoops(StageOp stage);

/// Emits `stage` for the current tiles of the loops around it.
void emitStage(KernelContext &context, StageOp stage);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_STAGE_H
