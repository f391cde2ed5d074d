//===- Scatter.h - Terms that are added at positions ------------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_SCATTER_H
#define CEL_LIB_CODEGEN_KERNELS_SCATTER_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// Clears the line of the buffer that belongs to `corner`, and adds all its
/// terms.
void emitScatter(KernelContext &context, Evaluator &evaluator, StageOp stage,
                 const Position &corner);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_SCATTER_H
