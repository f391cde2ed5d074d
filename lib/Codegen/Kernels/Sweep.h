//===- Sweep.h - Transforms of a strip, with their neighbours ---*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_SWEEP_H
#define CEL_LIB_CODEGEN_KERNELS_SWEEP_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// Whether a sweep takes several passes and has no buffer to keep them in.
bool needsStrip(StageOp stage);

/// Emits the transforms of the strip at `position`, and prefetches `streams`
/// for the strip at `next`.
void emitSweep(KernelContext &context, Evaluator &evaluator, StageOp stage,
               const Position &position, const Position &next,
               ArrayRef<Access> streams);

/// Writes a strip of a packed buffer in the order in which its sweep reads it.
void emitPacking(KernelContext &context, Evaluator &evaluator, WriteOp write,
                 const Position &position);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_SWEEP_H
