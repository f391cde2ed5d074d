//===- PlanDialect.cpp - The plan dialect ---------------------------------===//

#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "cel/Dialect/Plan/IR/Plan.h"

using namespace mlir;
using namespace mlir::plan;

#include "cel/Dialect/Plan/IR/PlanDialect.cpp.inc"
#include "cel/Dialect/Plan/IR/PlanEnums.cpp.inc"

static ParseResult parseMapping(OpAsmParser &parser, MappingAttr &mapping,
                                IntegerAttr &chunks) {
  StringRef word;
  if (failed(parser.parseOptionalKeyword(
          &word, {"stream", "chunks", "serial", "blocks"})))
    return success();
  mapping = MappingAttr::get(parser.getContext(), *symbolizeMapping(word));
  return mapping.getValue() == Mapping::chunks
             ? parser.parseAttribute(chunks, parser.getBuilder().getI64Type())
             : success();
}

static void printMapping(OpAsmPrinter &printer, LoopOp, MappingAttr mapping,
                         IntegerAttr chunks) {
  if (mapping)
    printer << ' ' << stringifyEnum(mapping.getValue());
  if (chunks)
    printer << ' ' << chunks.getInt();
}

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

bool plan::isPartOf(Value tile, LoopOp loop) {
  for (; tile; tile = getLoop(tile).getWithin())
    if (getLoop(tile) == loop)
      return true;
  return false;
}

int64_t plan::getTiledAxis(StageOp stage, LoopOp loop) {
  for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes()))
    if (isPartOf(tile, loop))
      return axis;
  return noAxis;
}

LoopOp plan::getLoopAlong(StageOp stage, int64_t axis) {
  for (auto [tile, tiled] : llvm::zip(stage.getTiles(), stage.getAxes()))
    if (tiled == axis)
      return getLoop(tile);
  return {};
}

bool plan::fitsTiles(StageOp stage, int64_t axis, int64_t step) {
  LoopOp loop = getLoopAlong(stage, axis);
  return !loop ||
         (loop.getTile() % step == 0 && getHalo(stage, axis) % step == 0);
}

int64_t plan::getLargestPrimeFactor(int64_t n) {
  for (int64_t p = 2; p * p <= n; ++p)
    while (n % p == 0 && n > p)
      n /= p;
  return n;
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

StageOp plan::createStage(OpBuilder &builder, Location loc, StageKind kind,
                          ArrayRef<int64_t> shape) {
  StageOp::Properties properties;
  properties.kind = StageKindAttr::get(builder.getContext(), kind);
  properties.shape = builder.getDenseI64ArrayAttr(shape);
  properties.operandSegmentSizes = {0, 0};
  auto stage =
      StageOp::create(builder, loc, TypeRange(), ValueRange(), properties);
  stage.getRegion().emplaceBlock();
  return stage;
}

StageOp plan::createCopy(OpBuilder &builder, Value from, Value to) {
  StageOp copy =
      createStage(builder, from.getLoc(), StageKind::map, getShape(from));
  auto b = ImplicitLocOpBuilder::atBlockBegin(from.getLoc(), copy.getBody());
  auto type = RankedTensorType::get(getShape(from), getElementType(from));
  WriteOp::create(b, ReadOp::create(b, type, from, Value(), nullptr), to,
                  Value(), nullptr, nullptr);
  return copy;
}

AllocOp plan::createAlloc(OpBuilder &builder, Location loc, Type type) {
  return AllocOp::create(builder, loc, type, ValueRange(),
                         ArrayRef<NamedAttribute>());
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
  return stage.getKind() == StageKind::pack ? stage.getOrder()->back()
                                            : getSweepAxis(stage);
}

AccumulateOp plan::getLoneSum(StageOp stage) {
  auto sums = stage.getOps<AccumulateOp>();
  return llvm::hasSingleElement(sums) && stage.getOps<WriteOp>().empty()
             ? *sums.begin()
             : nullptr;
}

bool plan::hasRegisterTile(StageOp stage) {
  return stage.getKind() == StageKind::contraction && stage.getRegisters();
}

bool plan::sumsInStep(StageOp stage, int64_t axis) {
  return (hasRegisterTile(stage) || stage.getKind() == StageKind::scatter) &&
         llvm::is_contained(getLoneSum(stage).getAxes(), axis);
}

SmallVector<Operation *> plan::getProducts(Value term) {
  constexpr size_t maxProducts = 128;
  SmallVector<Operation *> products;
  SmallVector<Value> pending{term};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (pending.size() + products.size() >= maxProducts)
      return {};
    if (isa_and_present<cel::AddOp>(op))
      llvm::append_range(pending, llvm::reverse(op->getOperands()));
    else if (isa_and_present<cel::MulOp, cel::StrongMulOp>(op) &&
             llvm::any_of(op->getOperands(), [](Value factor) {
               return factor.getDefiningOp<cel::BroadcastOp>();
             }))
      products.push_back(op);
    else
      return {};
  }
  return products;
}

int64_t plan::getStep(StageOp stage, int64_t axis) {
  if (Operation *op = getWholeOp(stage))
    if (int64_t step = getWholeStep(op, axis))
      return step;
  if (stage.getRegisters() && !sumsInStep(stage, axis))
    return (*stage.getRegisters())[axis];
  return axis == axisOrNone(stage.getLanes()) ||
                 axis == axisOrNone(stage.getAcross())
             ? getWidth(stage)
             : 1;
}

int64_t LoopOp::getTrips() {
  return static_cast<int64_t>(llvm::divideCeil(getExtent(), getTile()));
}
