//===- Scatter.h - Terms that are added at positions ------------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_SCATTER_H
#define CEL_LIB_CODEGEN_KERNELS_SCATTER_H

#include "Stage.h"

namespace mlir::plan {

/// Adds the terms in `ranges` to the line of the buffer that belongs to
/// `corner`.
void emitScatter(KernelContext &context, Evaluator &evaluator, StageOp stage,
                 const Position &corner, const Ranges &ranges);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_SCATTER_H
