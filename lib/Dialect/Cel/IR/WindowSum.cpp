//===- WindowSum.cpp - The rules of cel.window_sum ------------------------===//

#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

/// The emitter unrolls the taps.
static constexpr int64_t maxWidth = 1024;

LogicalResult WindowSumOp::verify() {
  Indices from(getShape(getInput())), to(getShape(getResult()));
  if (getAxis() >= from.size() || from.size() != to.size()) // C1
    return emitOpError("needs an axis of both its input and its result");
  bool keepsShape = from == to;
  from[getAxis()] = to[getAxis()];
  if (from != to) // C1
    return emitOpError() << "may only change the extent of axis " << getAxis();
  for (uint64_t size : {getWidth(), getStride(), getDilation()})
    if (size < 1 || size > maxWidth) // C2
      return emitOpError() << "needs a width, stride and dilation from 1 to "
                           << maxWidth;
  if (int64_t offset = getOffsetAttr().getInt();
      offset <= -getWidthAttr().getInt() || offset > 0) // C2
    return emitOpError() << "has offset " << offset
                         << "; expected -width < offset <= 0";
  if (getStride() > 1 && getDilation() > 1) // C2
    return emitOpError("has both a stride and a dilation");
  if (getPeriodic() && (!keepsShape || getStride() * getDilation() > 1)) // C3
    return emitOpError("is periodic, and so must keep its shape and spacing");
  return success();
}

AxisRule WindowSumOp::getAxisRule() {
  AxisRule rule(*this, getShape(getResult()));
  AxisIndex &index = rule.operands[0].indices[getAxis()];
  index.kind = getPeriodic() ? AxisIndex::Periodic : AxisIndex::Window;
  index.offset = getOffsetAttr().getInt();
  index.stride = getStrideAttr().getInt();
  index.dilation = getDilationAttr().getInt();
  index.width = getWidthAttr().getInt();
  return rule;
}

/// The window is mirrored, and the stride and the dilation change places.
Value WindowSumOp::buildAdjoint(OpBuilder &builder, unsigned, Value cotangent) {
  return WindowSumOp::create(
      builder, getLoc(), getInput().getType(), cotangent, getAxis(), getWidth(),
      1 - getWidth() - getOffset(), getDilation(), getStride(), getPeriodic());
}
