//===- Plan.h - The plan dialect --------------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_IR_PLAN_H
#define CEL_DIALECT_PLAN_IR_PLAN_H

#include "cel/Dialect/Cel/IR/Cel.h"

#include "cel/Dialect/Plan/IR/PlanDialect.h.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Plan/IR/PlanOps.h.inc"

namespace mlir::plan {

constexpr StringLiteral widthAttrName = "plan.width";
/// On a function: what divides its `Thresholds`.
constexpr StringLiteral scaleAttrName = "plan.scale";
/// On a mask: the plan is right only if its `cel.count` is.
constexpr StringLiteral assumedAttrName = "plan.assumed";
constexpr StringLiteral resultAttrName = "plan.result";
/// On a transform: the axis that its SIMD lanes should run along.
constexpr StringLiteral lanesAttrName = "plan.lanes";
/// On a take whose positions are in no order, so that each load is costly.
constexpr StringLiteral scatteredAttrName = "plan.scattered";
/// On a function: butterfly passes, in elements, that pruning removed.
constexpr StringLiteral prunedAttrName = "plan.pruned";

constexpr int64_t noAxis = -1;

inline int64_t axisOrNone(std::optional<uint64_t> axis) {
  return axis ? static_cast<int64_t>(*axis) : noAxis;
}
inline ArrayRef<int64_t> getShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}
inline int64_t getSize(Value value) {
  return cast<ShapedType>(value.getType()).getNumElements();
}
inline Type getElementType(Value value) {
  return cast<ShapedType>(value.getType()).getElementType();
}
/// 2 for a complex field or buffer, else 1.
inline int64_t getParts(Value value) {
  return isa<ComplexType>(getElementType(value)) ? 2 : 1;
}
/// The type of one part as it is stored; a boolean takes a byte.
Type getScalarType(Value value);
int64_t getBytes(Value value);

/// The SIMD width of the function that is or holds `op`.
int64_t getWidth(Operation *op);
LoopOp getLoop(Value tile);

/// Whether `buffer` is a function argument that carries `attrName`.
bool hasRole(Value buffer, StringRef attrName);

/// `cel.ft` and `cel.ift` alike.
struct Transform {
  static std::optional<Transform> match(Operation *op);
  int64_t getAxis() const { return axes.front(); }
  /// The axis that its lanes should run along, or `noAxis`.
  int64_t getLanes() const;
  Value getInput() const { return op->getOperand(0); }
  Value getResult() const { return op->getResult(0); }

  Operation *op;
  ArrayRef<int64_t> axes;
  bool inverse;
  bool centered;
};

Value createTransform(OpBuilder &builder, Location loc, Value input,
                      int64_t axis, bool inverse, bool centered, int64_t lanes);

/// Creates a stage with an empty body.
StageOp createStage(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape);

SmallVector<Transform> getTransforms(StageOp stage);
/// The axis of a stage's transforms, or `noAxis`.
int64_t getSweepAxis(StageOp stage);
/// The axis that a sweep, or a stage that packs strips for one, cannot share.
int64_t getWholeAxis(StageOp stage);
/// How many positions along `axis` a stage covers in one step.
int64_t getTileSize(StageOp stage, int64_t axis);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_IR_PLAN_H
