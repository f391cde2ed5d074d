//===- Check.cpp - What the emitter needs of a plan -----------------------===//

#include "cel/Dialect/Plan/Analysis/Check.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"

using namespace mlir;
using namespace mlir::plan;

static bool holdsField(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !buffer.hasStaticShape() || buffer.getNumElements() == 0)
    return false;
  Type element = buffer.getElementType();
  if (auto complex = dyn_cast<ComplexType>(element))
    return isa<Float32Type, Float64Type>(complex.getElementType());
  return element.isInteger(1) || element.isInteger(32) ||
         element.isInteger(64) || isa<Float32Type, Float64Type>(element);
}

static LogicalResult checkAccess(const Access &access, size_t transforms) {
  auto alloc = access.buffer.getDefiningOp<AllocOp>();
  Operation *op = access.op;
  if (!holdsField(access.buffer.getType()) ||
      (!alloc && !isa<BlockArgument>(access.buffer)))
    return op->emitOpError("needs an argument or a plan.alloc of a field type");
  if (isa<AccumulateOp>(op) && getSize(access.buffer) == 1 &&
      !getScalarType(access.buffer).isF64())
    return op->emitOpError("needs an f64 buffer for a sum to one element");

  bool packed = alloc && alloc.getPacked();
  bool masked = !isa<AccumulateOp>(op) &&
                isa<TensorType>(op->getOperands().back().getType());
  if (packed != masked)
    return op->emitOpError("needs a mask exactly when its buffer is packed");
  if (!packed)
    return success();
  bool inPlace = access.isRead()
                     ? access.segment > 0 && access.segment < transforms
                     : transforms == 0;
  if (!inPlace || !access.isIdentity() || !alloc.getOrder() ||
      !alloc.getLanes() || access.map.size() < 2 ||
      !llvm::hasNItems(alloc->getUsers(), 2) ||
      llvm::none_of(alloc->getUsers(), llvm::IsaPred<ReadOp>))
    return op->emitOpError("a packed buffer needs lanes, an order, one write, "
                           "and one read between two transforms");
  return success();
}

/// A transform's elements exist only in the segment right after it.
static LogicalResult checkSegment(Value root, Operation *previous) {
  LogicalResult result = success();
  walkUses(root, [&](Value value, const AxisMap &map) {
    Operation *op = value.getDefiningOp();
    if (!Transform::match(op))
      return true;
    if (op != previous || !isIdentity(map, getShape(value), getShape(root)))
      result = op->emitOpError("may only be used at the same position, and "
                               "before the next transform");
    return false;
  });
  return result;
}

static LogicalResult checkStage(StageOp stage) {
  if (!stage.getOrder())
    return stage.emitOpError("needs --plan-choose-lanes first");
  if (stage.getAcross() && (!isCopy(stage) || !stage.getLanes()))
    return stage.emitOpError("with `across` needs lanes, a read and a write");
  if (stage.getKind() == StageKind::sweep && !stage.getRadices())
    return stage.emitOpError("needs --plan-choose-radices first");
  for (LoopOp loop : getOuterLoops(stage))
    if (getTiledAxis(stage, loop) == noAxis)
      return stage.emitOpError(
          "must confine an axis to the tile of each loop around it");
  for (Operation &op : *stage.getBody()) {

    for (Value operand : op.getOperands())
      if (isa<TensorType>(operand.getType()) &&
          operand.getParentBlock() != stage.getBody())
        return op.emitOpError("uses a field from outside its stage");
  }

  SmallVector<Transform> transforms = getTransforms(stage);
  Operation *previous = nullptr;
  for (auto [segment, sinks] : llvm::enumerate(getSinksBySegment(stage))) {
    SmallVector<Operation *> users(sinks);
    if (segment < transforms.size())
      users.push_back(transforms[segment].op);
    for (Operation *user : users)
      if (failed(checkSegment(user->getOperand(0), previous)))
        return failure();
    previous = users.empty() ? nullptr : users.back();
  }

  // On a GPU a sweep has no strips, and may have a buffer just to work in.
  bool hasWork =
      !stage.getWork() || (target::isForDevice(stage) &&
                           getShape(stage.getWork()) == stage.getShape() &&
                           getElementType(stage.getWork()) ==
                               getElementType(transforms.front().getResult()));
  for (const Access &access : getAccesses(stage)) {
    hasWork |= access.buffer == stage.getWork() && access.isIdentity();
    if (failed(checkAccess(access, transforms.size())))
      return failure();
  }
  if (!hasWork)
    return stage.emitOpError(
        "may only work in a buffer that it reads or writes");
  return success();
}

/// Whether `access` stays within `halo` of the tile of `loop` along `axis`.
static bool staysWithin(const Access &access, LoopOp loop, int64_t axis,
                        int64_t halo) {
  std::optional<Reach> reach = access.getReach(loop);
  return reach && reach->axis == axis && reach->halo <= halo;
}

/// An iteration may only read what it has written itself.
static LogicalResult checkLoop(LoopOp loop) {
  if (!loop.getMapping())
    return loop.emitOpError("needs --plan-fuse-loops first");
  for (auto &[buffer, accesses] : getAccessesByBuffer(loop)) {
    const Access *write =
        llvm::find_if_not(accesses, std::mem_fn(&Access::isRead));
    if (write == accesses.end())
      continue;
    std::optional<Reach> written = write->getReach(loop);
    for (const Access &read : accesses)
      if (read.isRead() &&
          !(written && staysWithin(read, loop, written->axis, written->halo)))
        return read.op->emitOpError(
            "reads past the tile that its loop has written; "
            "give the writer a loop of its own, or a halo if the read does not "
            "wrap around");
  }
  return success();
}

static LogicalResult checkBuffer(AllocOp alloc, ArrayRef<Access> accesses) {
  if (!alloc.getSpace())
    return alloc.emitOpError("needs --plan-assign-memory first");
  if (Space space = findSpace(alloc); alloc.getSpace() != space)
    return alloc.emitOpError()
           << "is in the " << stringifyEnum(*alloc.getSpace())
           << " space, but its uses need the " << stringifyEnum(space)
           << " one";
  if (alloc.getChained() && !canBeChained(alloc))
    return alloc.emitOpError(
        "is chained, but no call reads all its strips in a row");
  for (auto [tile, axis] : llvm::zip(alloc.getTiles(), alloc.getAxes())) {
    LoopOp loop = getLoop(tile);
    for (const Access &access : accesses) {
      if (!staysWithin(access, loop, axis, getHalo(alloc, axis)))
        return access.op->emitOpError(
            "reaches past the tile that its buffer holds");
      StageOp stage = access.getStage();
      if (loop.getSliding() && alloc->getParentOp() != loop &&
          getHalo(stage, getTiledAxis(stage, loop)) != getHalo(alloc, axis))
        return access.op->emitOpError(
            "needs what an earlier iteration wrote; allocate its buffer "
            "directly in the sliding loop");
    }
  }
  return success();
}

/// Whether `op` has a schedule that only the other kind of machine can run.
static bool isForOtherMachine(Operation *op) {
  auto loop = dyn_cast<LoopOp>(op);
  auto stage = dyn_cast<StageOp>(op);
  auto alloc = dyn_cast<AllocOp>(op);
  if (!loop && !stage && !alloc)
    return false;
  if (!target::isForDevice(op))
    return loop && loop.getMapping() == Mapping::blocks;
  if (alloc)
    return alloc.getLanes().has_value();
  if (loop)
    return loop.getMapping() == Mapping::stream || loop.getWithin() ||
           loop.getSliding() || loop.getChunks().value_or(1) > 1;
  return getWidth(op) > 1 || stage.getLanes() ||
         (stage.getHalo() && stage.getKind() != StageKind::map) ||
         (stage.getRadices() && stage.getRadices()->size() > 1 &&
          !stage.getWork()) ||
         (!stage.getTiles().empty() && loopsInStep(stage) &&
          stage.getKind() != StageKind::sweep);
}

static LogicalResult checkChoices(Operation *op) {
  if (isForOtherMachine(op))
    return op->emitOpError("has a schedule that is not for a ")
           << (target::isForDevice(op) ? "GPU" : "CPU");
  constexpr int64_t maxCalls = 1 << 20, maxUnrolledLength = 4096;
  if (isKernel(op) && countCalls(op) > maxCalls)
    return op->emitOpError("is called too often; the limit is ") << maxCalls;
  if (auto stage = dyn_cast<StageOp>(op)) {
    if (stage.getBand() && !canBeBanded(stage))
      return op->emitOpError("has bands, and so must be alone in its kernel, "
                             "with two loops of its own and no sum to a field");
    if (stage.getUnrolled() && !stage.getUnrolled()->empty() &&
        (stage.getShape().empty() ||
         stage.getShape()[stage.getOrder()->back()] > maxUnrolledLength))
      return op->emitOpError("unrolls too long an axis; the limit is ")
             << maxUnrolledLength;
  }
  if (auto write = dyn_cast<WriteOp>(op);
      write && write.getStreaming().value_or(false) && !canStream(write))
    return op->emitOpError(
        "cannot stream, as it does not write whole cache lines "
        "in order to a buffer that its kernel leaves alone");
  auto sum = dyn_cast<AccumulateOp>(op);
  if (!sum)
    return success();
  if (sum.getPartial() &&
      (!canBePartial(sum) ||
       (getSize(sum.getBuffer()) == 1 && !sum.getPartial()->isF64())))
    return op->emitOpError("cannot have such partial sums");
  if (!sum.getPartial() && canBePartial(sum))
    return op->emitOpError("needs --plan-tune-kernels first");
  return success();
}

static LogicalResult checkArgument(func::FuncOp function,
                                   BlockArgument buffer) {
  auto place = function.getArgAttrOfType<DenseI64ArrayAttr>(
      buffer.getArgNumber(), withinAttrName);
  if (!place)
    return success();
  if (place.size() == 2 && place[0] >= 0 &&
      place[0] < function.getNumArguments())
    if (Value host = function.getArgument(place[0]);
        !hasRole(host, withinAttrName) &&
        getElementType(host) == getElementType(buffer) && place[1] >= 0 &&
        place[1] <= getBytes(host) - getBytes(buffer))
      return success();
  return emitError(buffer.getLoc())
         << withinAttrName << " does not fit another argument";
}

LogicalResult plan::checkPlanned(func::FuncOp function) {
  if (function.isExternal() || function.getNumResults() > 0 ||
      !llvm::all_of(function.getArgumentTypes(), holdsField))
    return function.emitOpError("needs --plan-form-stages first");
  for (BlockArgument argument : function.getArguments())
    if (failed(checkArgument(function, argument)))
      return failure();
  auto holds = [&](auto check) {
    return !function.walk(check).wasInterrupted();
  };
  if (!holds([](StageOp stage) -> WalkResult { return checkStage(stage); }) ||
      !holds([](LoopOp loop) -> WalkResult { return checkLoop(loop); }) ||
      !holds([](Operation *op) -> WalkResult { return checkChoices(op); }))
    return failure();
  auto byBuffer = getAccessesByBuffer(function);
  return success(holds([&](AllocOp alloc) -> WalkResult {
    return checkBuffer(alloc, byBuffer.lookup(alloc));
  }));
}
