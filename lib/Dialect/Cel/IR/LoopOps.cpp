//===- LoopOps.cpp - What makes a time loop well formed -------------------===//

#include "cel/Dialect/Cel/IR/Cel.h"

using namespace mlir;
using namespace mlir::cel;

static Type getRowType(Value stack) {
  RankedTensorType type = getFieldType(stack);
  return type.clone(type.getShape().drop_front());
}

LogicalResult IterateOp::verify() {
  int64_t steps = getStepsAttr().getInt();
  if (steps < 0 || steps > INT32_MAX) // C1
    return emitOpError() << "has " << steps << " steps; expected 0 to "
                         << INT32_MAX;
  for (IntegerAttr number : {getMemoryAttr(), getCheckpointsAttr()})
    if (number && number.getInt() < 1) // C1
      return emitOpError() << "has a budget of " << number.getInt()
                           << "; expected a positive one";

  ValueRange results = getResults();
  size_t numStates = getNumStates();
  if (results.empty() || !llvm::equal(results.take_front(numStates).getTypes(),
                                      getStates().getTypes())) // C3
    return emitOpError() << "returns (" << getResultTypes()
                         << "); expected its states, and then any outputs";
  for (ValueRange stacks :
       {ValueRange(getInputs()), results.drop_front(numStates)})
    for (Value stack : stacks)
      if (RankedTensorType type = getFieldType(stack);
          type.getRank() == 0 || type.getDimSize(0) != steps) // C2
        return emitOpError() << "has an input or output of type " << type
                             << "; expected a first axis of extent " << steps;
  return success();
}

LogicalResult IterateOp::verifyRegions() {
  Block &step = getStep();
  SmallVector<Type> taken(getStates().getTypes()), yielded(taken);
  llvm::append_range(taken, llvm::map_range(getInputs(), getRowType));
  llvm::append_range(taken, getCaptures().getTypes());
  for (Value output : getResults().drop_front(getNumStates()))
    yielded.push_back(getRowType(output));

  if (!llvm::equal(step.getArgumentTypes(), taken)) // C3
    return emitOpError() << "has a body that takes (" << step.getArgumentTypes()
                         << "); expected (" << taken << ")";
  for (Operation &op : step)
    if (!isa_and_present<CelDialect>(op.getDialect())) // C4
      return op.emitOpError("is in a loop; expected only cel ops");
  if (!isa<YieldOp>(step.back()) ||
      !llvm::equal(step.back().getOperandTypes(), yielded)) // C3
    return emitOpError() << "has a body that yields ("
                         << step.back().getOperandTypes() << "); expected ("
                         << yielded << ")";
  return success();
}
