//===- RegisterTile.h - A block of sums, kept in registers ------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_PLANTOAVOP_REGISTERTILE_H
#define CEL_LIB_CONVERSION_PLANTOAVOP_REGISTERTILE_H

#include "Evaluator.h"

#include "cel/Dialect/Plan/IR/RegisterTile.h"

namespace mlir::plan {

LogicalResult checkRegisterTile(StageOp stage);

/// Emits the whole sums of the tile whose first vector is at `corner`.
void emitRegisterTile(KernelContext &context, Evaluator &evaluator,
                      StageOp stage, const Position &corner);

} // namespace mlir::plan

#endif // CEL_LIB_CONVERSION_PLANTOAVOP_REGISTERTILE_H
