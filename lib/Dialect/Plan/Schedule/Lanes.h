//===- Lanes.h - What the choice of lanes and its copies share --*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_SCHEDULE_LANES_H
#define CEL_LIB_DIALECT_PLAN_SCHEDULE_LANES_H

#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

using AccessTable = llvm::MapVector<Value, SmallVector<Access>>;

/// Ascending, but for `inner`, which goes last in the order given.
SmallVector<int64_t> makeOrder(size_t rank, ArrayRef<int64_t> inner);
void setLanes(StageOp stage, int64_t lanes, int64_t innermost);
/// The axis of the buffer that the lanes of an access run along, or `noAxis`.
int64_t getLaneAxis(const Access &access);

/// Gives a stage with lanes a block to compute in registers, if one helps.
void chooseRegisters(StageOp stage);

/// Gives each buffer the lanes of its writer. A reader with other lanes gets a
/// transposed copy, and so does a result.
void insertCopies(func::FuncOp function, const AccessTable &byBuffer);

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_SCHEDULE_LANES_H
