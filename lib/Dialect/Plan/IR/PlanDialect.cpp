//===- PlanDialect.cpp - The plan dialect ---------------------------------===//

#include "cel/Dialect/Plan/IR/Plan.h"
#include "cel/Dialect/Plan/IR/RegisterTile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::plan;

#include "cel/Dialect/Plan/IR/PlanDialect.cpp.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Plan/IR/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "cel/Dialect/Plan/IR/PlanOps.cpp.inc"
      >();
}

Type plan::getScalarType(Value value) {
  Type element = getElementType(value);
  if (auto complex = dyn_cast<ComplexType>(element))
    return complex.getElementType();
  return element.isInteger(1) ? IntegerType::get(value.getContext(), 8)
                              : element;
}

int64_t plan::getBytes(Value value) {
  return getSize(value) * getParts(value) *
         (getScalarType(value).getIntOrFloatBitWidth() / 8);
}

int64_t plan::getWidth(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto width = op->getAttrOfType<IntegerAttr>(widthAttrName))
      return llvm::bit_floor<uint64_t>(
          std::clamp<int64_t>(width.getInt(), 1, 64));
  return 1;
}

LoopOp plan::getLoop(Value tile) {
  auto argument = dyn_cast<BlockArgument>(tile);
  return argument ? dyn_cast<LoopOp>(argument.getOwner()->getParentOp())
                  : LoopOp();
}

bool plan::hasRole(Value buffer, StringRef attrName) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  return argument && cast<func::FuncOp>(argument.getOwner()->getParentOp())
                         .getArgAttr(argument.getArgNumber(), attrName);
}

std::optional<Transform> Transform::match(Operation *op) {
  if (auto ft = dyn_cast_if_present<cel::FtOp>(op))
    return Transform{op, ft.getAxes(), false, ft.getCentered()};
  if (auto ift = dyn_cast_if_present<cel::IftOp>(op))
    return Transform{op, ift.getAxes(), true, ift.getCentered()};
  return std::nullopt;
}

int64_t Transform::getLanes() const {
  auto lanes = op->getAttrOfType<IntegerAttr>(lanesAttrName);
  return lanes && lanes.getValue().ult(getShape(getResult()).size())
             ? lanes.getInt()
             : noAxis;
}

Value plan::createTransform(OpBuilder &builder, Location loc, Value input,
                            int64_t axis, bool inverse, bool centered,
                            int64_t lanes) {
  Operation *op =
      inverse
          ? cel::IftOp::create(builder, loc, input, ArrayRef(axis), centered)
                .getOperation()
          : cel::FtOp::create(builder, loc, input, ArrayRef(axis), centered);
  if (lanes != noAxis)
    op->setAttr(lanesAttrName, builder.getI64IntegerAttr(lanes));
  return op->getResult(0);
}

StageOp plan::createStage(OpBuilder &builder, Location loc,
                          ArrayRef<int64_t> shape) {
  auto stage = StageOp::create(builder, loc, shape, ValueRange(), {}, nullptr,
                               nullptr, nullptr, Value());
  stage.getRegion().emplaceBlock();
  return stage;
}

SmallVector<Transform> plan::getTransforms(StageOp stage) {
  SmallVector<Transform> transforms;
  for (Operation &op : *stage.getBody())
    if (auto transform = Transform::match(&op))
      transforms.push_back(*transform);
  return transforms;
}

int64_t plan::getSweepAxis(StageOp stage) {
  SmallVector<Transform> transforms = getTransforms(stage);
  return transforms.empty() ? noAxis : transforms.front().getAxis();
}

int64_t plan::getWholeAxis(StageOp stage) {
  auto writes = stage.getOps<WriteOp>();
  bool packs = !writes.empty() && (*writes.begin()).getMask();
  return packs && stage.getOrder() ? stage.getOrder()->back()
                                   : getSweepAxis(stage);
}

AccumulateOp plan::getLoneSum(StageOp stage) {
  auto sums = stage.getOps<AccumulateOp>();
  if (!stage.getLanes() || getWholeAxis(stage) != noAxis ||
      !llvm::hasSingleElement(sums) || !stage.getOps<WriteOp>().empty())
    return nullptr;
  AccumulateOp sum = *sums.begin();
  bool acrossLanes =
      llvm::is_contained(sum.getAxes(), axisOrNone(stage.getLanes()));
  return acrossLanes || getSize(sum.getBuffer()) == 1 ? nullptr : sum;
}

ArrayRef<int64_t> plan::getRegisterTile(StageOp stage) {
  auto tile = stage->getAttrOfType<DenseI64ArrayAttr>(registerTileAttrName);
  return tile && tile.size() == std::ssize(stage.getShape()) &&
                 llvm::all_of(tile.asArrayRef(),
                              [](int64_t n) { return n > 0; })
             ? tile.asArrayRef()
             : ArrayRef<int64_t>();
}

int64_t plan::getTileSize(StageOp stage, int64_t axis) {
  if (ArrayRef<int64_t> tile = getRegisterTile(stage); !tile.empty())
    return tile[axis];
  return axis == axisOrNone(stage.getLanes()) ||
                 axis == axisOrNone(stage.getAcross())
             ? getWidth(stage)
             : 1;
}

int64_t LoopOp::getTrips() {
  return static_cast<int64_t>(llvm::divideCeil(getExtent(), getTile()));
}

static LogicalResult verifyAxis(Operation *op, int64_t axis, size_t rank) {
  if (axis >= 0 && static_cast<size_t>(axis) < rank)
    return success();
  return op->emitOpError() << "axis " << axis
                           << " is out of range; expected 0 <= axis < " << rank;
}

/// What stages and buffers have in common.
template <typename Op>
static LogicalResult verifyPlacement(Op op, ArrayRef<int64_t> shape) {
  if (op.getTiles().size() != op.getAxes().size())
    return op.emitOpError("needs one axis for each tile");
  for (auto [tile, axis] : llvm::zip(op.getTiles(), op.getAxes())) {
    if (failed(verifyAxis(op, axis, shape.size())))
      return failure();
    LoopOp loop = getLoop(tile);
    if (!loop || static_cast<int64_t>(loop.getExtent()) != shape[axis])
      return op.emitOpError() << "axis " << axis << " needs a plan.loop over "
                              << shape[axis] << " elements";
  }
  if (op.getLanes() &&
      failed(verifyAxis(op, axisOrNone(op.getLanes()), shape.size())))
    return failure();
  std::optional<ArrayRef<int64_t>> order = op.getOrder();
  if (order && (order->size() != shape.size() || !isPermutationVector(*order)))
    return op.emitOpError("order must name each axis once");
  return success();
}

LogicalResult AllocOp::verify() {
  return verifyPlacement(*this, getType().getShape());
}

LogicalResult LoopOp::verify() {
  if (getBody()->getNumArguments() != 1 ||
      !getBody()->getArgument(0).getType().isIndex())
    return emitOpError("needs one block argument of type index");
  if (static_cast<int64_t>(getChunks().value_or(1)) > getTrips())
    return emitOpError("has more chunks than its ") << getTrips() << " tiles";
  return success();
}

LogicalResult StageOp::verify() {
  if (failed(verifyPlacement(*this, getShape())))
    return failure();
  if (getAcross() &&
      failed(verifyAxis(*this, axisOrNone(getAcross()), getShape().size())))
    return failure();
  for (Operation &op : *getBody())
    if ((isa<WriteOp, AccumulateOp>(op) || Transform::match(&op)) &&
        plan::getShape(op.getOperand(0)) != getShape())
      return op.emitOpError("must have the shape of its stage");
  for (const Transform &transform : getTransforms(*this)) {
    if (transform.axes.size() != 1 ||
        transform.getAxis() != getSweepAxis(*this))
      return emitOpError("transforms must share a single axis");
    if (transform.getAxis() == axisOrNone(getLanes()) ||
        llvm::is_contained(getAxes(), transform.getAxis()))
      return emitOpError("needs the transformed axis whole");
  }
  return success();
}

LogicalResult AccumulateOp::verify() {
  SmallVector<int64_t> kept;
  for (auto [axis, extent] : llvm::enumerate(plan::getShape(getValue())))
    if (!llvm::is_contained(getAxes(), axis))
      kept.push_back(extent);
  if (ArrayRef(kept) != plan::getShape(getBuffer()))
    return emitOpError("buffer must have the shape of the sum");
  return success();
}

LogicalResult TakeOp::verify() {
  SmallVector<int64_t> shape(plan::getShape(getInput()));
  if (failed(verifyAxis(*this, getAxisAttr().getInt(), shape.size())))
    return failure();
  ArrayRef<int64_t> taken = plan::getShape(getPositions());
  if (taken.empty())
    return emitOpError("positions must have an axis");
  shape.insert(shape.erase(shape.begin() + getAxis()), taken.begin(),
               taken.end());
  if (getInput().getType().clone(shape) != getType())
    return emitOpError("result must have one element for each position");
  return success();
}
