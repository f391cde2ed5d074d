//===- Plan.h - The plan dialect --------------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_IR_PLAN_H
#define CEL_DIALECT_PLAN_IR_PLAN_H

#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Target/Machine.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "cel/Dialect/Plan/IR/PlanDialect.h.inc"
#include "cel/Dialect/Plan/IR/PlanEnums.h.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Plan/IR/PlanOps.h.inc"

namespace mlir::plan {

constexpr StringLiteral widthAttrName = "plan.width";

/// On a mask: the plan is right only if its `cel.count` is.
constexpr StringLiteral assumedAttrName = "plan.assumed";
constexpr StringLiteral resultAttrName = "plan.result";
/// On a transform: the axis that its SIMD lanes should run along.
constexpr StringLiteral lanesAttrName = "plan.lanes";
/// On a take whose positions increase, so that its loads are cheap.
constexpr StringLiteral orderedAttrName = "plan.ordered";
/// On an op: its result is computed in a stage of its own.
constexpr StringLiteral storedAttrName = "plan.stored";
/// On an argument: it belongs to the program, and not to its caller.
constexpr StringLiteral temporaryAttrName = "plan.temporary";
/// On an argument: the number of the one that it is part of, and its offset
/// there in bytes.
constexpr StringLiteral withinAttrName = "plan.within";
/// On an argument: the first phase in which it can be read.
constexpr StringLiteral readyAttrName = "plan.ready";
/// On a result: the phase that needs it, and whether its work waits for that.
constexpr StringLiteral dueAttrName = "plan.due";
constexpr StringLiteral deferredAttrName = "plan.deferred";
/// On a function: text for the end of its explanation.
constexpr StringLiteral noteAttrName = "plan.note";
/// On a function: butterfly passes, in elements, that pruning removed.
constexpr StringLiteral prunedAttrName = "plan.pruned";

using cel::noAxis;
using cel::Span;

/// A prime factor above this is left to Bluestein's algorithm.
constexpr int64_t largestPrimeRadix = 31;
int64_t getLargestPrimeFactor(int64_t n);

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
/// Whether `tile` is a tile of `loop`, or of a loop within one.
bool isPartOf(Value tile, LoopOp loop);
/// The axis that a stage confines to the current tile of `loop`, or `noAxis`.
int64_t getTiledAxis(StageOp stage, LoopOp loop);
/// The innermost loop along `axis` of a stage, or null.
LoopOp getLoopAlong(StageOp stage, int64_t axis);
/// How far a stage or a buffer reaches past each side of its tile along `axis`.
template <typename Op> int64_t getHalo(Op op, int64_t axis) {
  const int64_t *tiled = llvm::find(op.getAxes(), axis);
  return op.getHalo() && tiled != op.getAxes().end()
             ? (*op.getHalo())[tiled - op.getAxes().begin()]
             : 0;
}
/// Whether steps of this size along `axis` fit a stage's tile and halo.
bool fitsTiles(StageOp stage, int64_t axis, int64_t step);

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
StageOp createStage(OpBuilder &builder, Location loc, StageKind kind,
                    ArrayRef<int64_t> shape);
/// Creates a map that copies one buffer to another.
StageOp createCopy(OpBuilder &builder, Value from, Value to);
AllocOp createAlloc(OpBuilder &builder, Location loc, Type type);

SmallVector<Transform> getTransforms(StageOp stage);
/// The axis of a stage's transforms, or `noAxis`.
int64_t getSweepAxis(StageOp stage);
/// The axis that a sweep, or a stage that packs strips for one, cannot share.
int64_t getWholeAxis(StageOp stage);
/// The accumulation of a stage that has no other, and no write.
AccumulateOp getLoneSum(StageOp stage);
/// Whether a stage is a contraction with a block of sums in registers.
bool hasRegisterTile(StageOp stage);
/// Whether one step of a stage goes through the whole tile along `axis`, as a
/// register tile and a scatter do along the axes that they sum.
bool sumsInStep(StageOp stage, int64_t axis);
/// The products that `term` is a sum of, if each has a broadcast factor.
SmallVector<Operation *> getProducts(Value term);
/// How many positions along `axis` a stage covers in one step, or at the least.
int64_t getStep(StageOp stage, int64_t axis);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_IR_PLAN_H
