//===- Check.cpp - What the emitter needs of a plan -----------------------===//

#include "Check.h"

#include "cel/Codegen/Vector/Evaluator.h"
#include "cel/Codegen/Kernels/RegisterTile.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::plan;

static bool holdsField(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !buffer.hasStaticShape() || buffer.getNumElements() == 0)
    return false;
  Type element = buffer.getElementType();
  if (auto complex = dyn_cast<ComplexType>(element))
    return isa<Float32Type, Float64Type>(complex.getElementType());
  return element.isInteger(1) || isa<Float32Type, Float64Type>(element);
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
  if (packed != isa<TensorType>(op->getOperands().back().getType()))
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
  if (failed(checkRegisterTile(stage)))
    return failure();
  for (Operation &op : *stage.getBody()) {
    if (!Evaluator::canEvaluate(&op))
      return op.emitOpError("needs --cel-gradient-pipeline first");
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
  if (int64_t axis = getSweepAxis(stage);
      axis != noAxis &&
      getLargestPrimeFactor(stage.getShape()[axis]) > largestPrimeRadix)
    return stage.emitOpError("needs --plan-expand-primes first");

  bool hasWork = !stage.getWork();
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

LogicalResult plan::checkPlanned(func::FuncOp function) {
  if (function.isExternal() || function.getNumResults() > 0 ||
      !llvm::all_of(function.getArgumentTypes(), holdsField))
    return function.emitOpError("needs --plan-form-stages first");
  WalkResult result = function.walk(
      [](StageOp stage) -> WalkResult { return checkStage(stage); });
  return failure(result.wasInterrupted());
}
