//===- Spread.h - Stages that spread samples, or sort them ------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_SPREAD_H
#define CEL_LIB_CODEGEN_KERNELS_SPREAD_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// Clears the part of the grid that starts at `corner`, and adds its samples.
void emitSpread(KernelContext &context, Evaluator &evaluator, StageOp stage,
                const Position &corner);
/// The same for one cell, if the samples are sorted by cell.
void emitCell(KernelContext &context, Evaluator &evaluator, StageOp stage,
              const Position &cell);
/// The same for one column, if the spread has an `Ownership`.
void emitColumn(KernelContext &context, Evaluator &evaluator, StageOp stage,
                const Position &corner);
/// Sorts the samples of the item at `corner`.
void emitSort(KernelContext &context, Evaluator &evaluator, StageOp stage,
              const Position &corner);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_SPREAD_H
