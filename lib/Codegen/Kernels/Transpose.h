//===- Transpose.h - Copies that change the lanes' axis ---------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_TRANSPOSE_H
#define CEL_LIB_CODEGEN_KERNELS_TRANSPOSE_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// Whether a stage with `across` parts or joins the channels of a short last
/// axis, and so runs straight through memory.
bool movesChannels(StageOp stage);

/// Copies the tile whose corner is `corner`.
void emitTransposingCopy(KernelContext &context, StageOp stage,
                         const Position &corner);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_TRANSPOSE_H
