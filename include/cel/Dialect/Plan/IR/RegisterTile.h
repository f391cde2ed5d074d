//===- RegisterTile.h - Stages that sum a block at a time -------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_IR_REGISTERTILE_H
#define CEL_DIALECT_PLAN_IR_REGISTERTILE_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// On a stage with a lone sum: the extents of the block that one step computes.
/// It holds the summed axes whole, and whole vectors along the lanes.
constexpr StringLiteral registerTileAttrName = "plan.tile";

/// Empty if the stage has none.
ArrayRef<int64_t> getRegisterTile(StageOp stage);

/// The sum of a stage that does nothing else, if each lane has a sum of its
/// own.
AccumulateOp getLoneSum(StageOp stage);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_IR_REGISTERTILE_H
