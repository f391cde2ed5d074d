//===- RegisterTile.h - A block of sums, kept in registers ------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_REGISTERTILE_H
#define CEL_LIB_CODEGEN_KERNELS_REGISTERTILE_H

#include "Stage.h"

namespace mlir::plan {

/// Emits the sums over `ranges` of the tile whose first vector is at `corner`.
void emitRegisterTile(KernelContext &context, Evaluator &evaluator,
                      StageOp stage, const Position &corner,
                      const Ranges &ranges);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_REGISTERTILE_H
