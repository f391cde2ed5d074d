//===- Verifiers.cpp - What makes a schedule legal ------------------------===//

#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "cel/Dialect/Plan/IR/Plan.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::plan;

/// Beyond these, straight-line code takes too long to compile.
static constexpr int64_t maxRadix = 64, maxRegisterVectors = 64;
static constexpr int64_t maxChunks = 4096;

static LogicalResult verifyAxis(Operation *op, int64_t axis, size_t rank) {
  if (axis >= 0 && static_cast<size_t>(axis) < rank)
    return success();
  return op->emitOpError() << "axis " << axis
                           << " is out of range; expected 0 <= axis < " << rank;
}

/// What stages and buffers have in common.
template <typename Op>
static LogicalResult verifyPlacement(Op op, ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> axes = op.getAxes();
  if (op.getTiles().size() != axes.size())
    return op.emitOpError("needs one axis for each tile");
  for (auto [index, tile, axis] : llvm::enumerate(op.getTiles(), axes)) {
    if (failed(verifyAxis(op, axis, shape.size())))
      return failure();
    LoopOp loop = getLoop(tile);
    if (!loop || static_cast<int64_t>(loop.getExtent()) != shape[axis])
      return op.emitOpError() << "axis " << axis << " needs a plan.loop over "
                              << shape[axis] << " elements";
    if (llvm::is_contained(axes.take_front(index), axis) ||
        llvm::count(op.getTiles(), tile) > 1)
      return op.emitOpError()
             << "names axis " << axis
             << " or its tile twice; expected its innermost tile alone";
  }
  if (std::optional<ArrayRef<int64_t>> halo = op.getHalo();
      halo &&
      (halo->size() != axes.size() || llvm::any_of(*halo, [](int64_t n) {
         return n < 0 || n > cel::maxElements;
       })))
    return op.emitOpError("needs a halo that is not negative for each tile");
  if (op.getLanes() &&
      failed(verifyAxis(op, axisOrNone(op.getLanes()), shape.size())))
    return failure();
  std::optional<ArrayRef<int64_t>> order = op.getOrder();
  if (order && (order->size() != shape.size() || !isPermutationVector(*order)))
    return op.emitOpError("order must name each axis once");
  return success();
}

LogicalResult AllocOp::verify() {
  if (getChained() && !getPacked())
    return emitOpError("can only be chained if it is packed");
  return verifyPlacement(*this, getType().getShape());
}

LogicalResult LoopOp::verify() {
  if (getBody()->getNumArguments() != 1 ||
      !getBody()->getArgument(0).getType().isIndex())
    return emitOpError("needs one block argument of type index");
  if ((getMapping() == Mapping::chunks) != getChunks().has_value())
    return emitOpError("needs a count exactly when it is mapped to chunks");
  if (static_cast<int64_t>(getChunks().value_or(1)) > getTrips())
    return emitOpError("has more chunks than its ") << getTrips() << " tiles";
  if (getChunks().value_or(1) > maxChunks)
    return emitOpError("has too many chunks; the limit is ") << maxChunks;

  if (getSliding() && (!getChunks() || getTile() != 1))
    return emitOpError("slides, and so needs chunks and tiles of 1");
  if (getPeriodic() && !getSliding() && getMapping() != Mapping::blocks)
    return emitOpError("can only be periodic if it slides, or is of blocks");

  auto outer = dyn_cast<LoopOp>((*this)->getParentOp());
  if (getMapping() == Mapping::blocks) {
    if (outer && (outer.getMapping() != Mapping::blocks ||
                  !llvm::hasSingleElement(*outer.getBody())))
      return emitOpError("is mapped to blocks, and so can only be all that "
                         "another such loop holds");
  } else if (getMapping() && (!outer || outer.getMapping()) &&
             (getMapping() == Mapping::serial) !=
                 (outer && outer.getMapping() != Mapping::stream)) {
    return emitOpError(
        "must be serial exactly when it is inside a loop with chunks");
  }
  if (!getWithin())
    return success();
  LoopOp parent = getLoop(getWithin());
  if (!parent || parent.getExtent() != getExtent() ||
      parent.getTile() % getTile() != 0)
    return emitOpError() << "must be within a loop over " << getExtent()
                         << " elements whose tile is a multiple of "
                         << getTile();
  if (getMapping().value_or(Mapping::serial) != Mapping::serial)
    return emitOpError("is within another, and so must be serial");
  return success();
}

/// The kind that the body allows. A map with one sum may be a contraction too.
static StageKind findKind(StageOp stage) {
  if (!getTransforms(stage).empty())
    return StageKind::sweep;
  if (std::optional<StageKind> kind = findWholeKind(stage))
    return *kind;
  if (llvm::any_of(stage.getOps<WriteOp>(),
                   [](WriteOp write) { return bool(write.getMask()); }))
    return StageKind::pack;
  if (llvm::any_of(stage.getOps<AccumulateOp>(),
                   [](AccumulateOp sum) { return bool(sum.getPositions()); }))
    return StageKind::scatter;
  if (stage.getAcross())
    return StageKind::transpose;
  return stage.getKind() == StageKind::contraction && getLoneSum(stage)
             ? StageKind::contraction
             : StageKind::map;
}

static LogicalResult verifyKind(StageOp stage) { // C1
  StageKind kind = findKind(stage);
  if (kind != stage.getKind())
    return stage.emitOpError()
           << "is declared a " << stringifyEnum(stage.getKind())
           << ", but is a " << stringifyEnum(kind);
  for (auto [isSet, name, owner] :
       {std::tuple(bool(stage.getRadices()), "radices", StageKind::sweep),
        {bool(stage.getWork()), "work", StageKind::sweep},
        {stage.getRegisters() && kind != StageKind::map, "registers",
         StageKind::contraction},
        {bool(stage.getAcross()), "across", StageKind::transpose}})
    if (isSet && kind != owner)
      return stage.emitOpError() << "has `" << name << "`, which only a "
                                 << stringifyEnum(owner) << " may";
  bool scatters =
      llvm::any_of(stage.getOps<AccumulateOp>(),
                   [](AccumulateOp sum) { return bool(sum.getPositions()); });
  if (scatters && (kind != StageKind::scatter || !getLoneSum(stage)))
    return stage.emitOpError("scatters, and so may do nothing else");
  if (kind == StageKind::pack &&
      (!stage.getOrder() || stage.getShape().empty()))
    return stage.emitOpError("packs, and so needs an order");
  return success();
}

static LogicalResult verifySweep(StageOp stage) {
  for (const Transform &transform : getTransforms(stage)) {
    if (transform.axes.size() != 1 ||
        transform.getAxis() != getSweepAxis(stage))
      return stage.emitOpError("transforms must share a single axis");
    if (transform.getAxis() == axisOrNone(stage.getLanes()) ||
        llvm::is_contained(stage.getAxes(), transform.getAxis()))
      return stage.emitOpError(
          "needs the transformed axis whole, with no lanes or tile along it");
  }
  auto segments = std::ssize(getTransforms(stage));
  for (int64_t segment : stage.getUnrolled().value_or(ArrayRef<int64_t>()))
    if (segment < 0 || segment > segments)
      return stage.emitOpError()
             << "unrolls segment " << segment << "; expected 0 to " << segments;
  if (!stage.getRadices())
    return success();
  int64_t length = stage.getShape()[getSweepAxis(stage)], rest = length;
  ArrayRef<int64_t> radices = *stage.getRadices();
  for (int64_t radix : radices) { // C3
    if (radix < std::min<int64_t>(2, length) || radix > maxRadix ||
        getLargestPrimeFactor(radix) > largestPrimeRadix)
      return stage.emitOpError()
             << "has radix " << radix << "; expected 2 to " << maxRadix
             << ", with no prime factor above " << largestPrimeRadix;
    rest = rest % radix == 0 ? rest / radix : 0;
  }
  if (rest != 1 || stage.getRadices()->empty()) // C3
    return stage.emitOpError() << "has radices [" << *stage.getRadices()
                               << "]; expected their product to be " << length;
  return success();
}

/// A spread or a sort cannot be computed element by element.
static LogicalResult verifyWhole(StageOp stage) { // C1
  auto isWhole = llvm::IsaPred<cel::SpreadOp, SortOp>;
  Block &body = *stage.getBody();
  if (llvm::none_of(body, isWhole))
    return success();
  Operation *op = getWholeOp(stage);
  if (!op || !isWhole(op) || llvm::count_if(body, isWhole) > 1 ||
      !op->hasOneUse() ||
      llvm::count_if(body, llvm::IsaPred<WriteOp, AccumulateOp>) > 1)
    return stage.emitOpError("spreads or sorts, and so may do nothing else");
  int64_t lanes = axisOrNone(stage.getLanes());
  std::optional<Sampling> spread = Sampling::match(op);
  if (lanes != noAxis && (!spread || llvm::is_contained(spread->batch, lanes) ||
                          (lanes >= spread->getLeading() &&
                           lanes + 1 < std::ssize(stage.getShape())) ||
                          spread->isSortedByCell()))
    return stage.emitOpError() << "cannot have lanes along axis " << lanes;
  return success();
}

static LogicalResult verifyBlock(StageOp map) { // C4
  for (auto [axis, size, extent] :
       llvm::enumerate(*map.getRegisters(), map.getShape()))
    if (axis == map.getLanes() ? size != getWidth(map) : extent % size != 0)
      return map.emitOpError()
             << "has a block of " << size << " along axis " << axis
             << "; expected one vector along its lanes, and a divisor of the "
                "extent elsewhere";
  for (AccumulateOp sum : map.getOps<AccumulateOp>())
    if (getSize(sum.getBuffer()) > 1)
      return map.emitOpError("has a block, and so may sum only to one element");
  return success();
}

static LogicalResult verifyRegisters(StageOp stage) { // C4
  ArrayRef<int64_t> tile = *stage.getRegisters(), shape = stage.getShape();
  int64_t lanes = axisOrNone(stage.getLanes()), width = getWidth(stage);
  if (tile.size() != shape.size() ||
      llvm::any_of(tile, [](int64_t n) { return n < 1; }))
    return stage.emitOpError(
        "needs a positive extent of the register tile for each axis");
  if (target::isForDevice(stage) &&
      (!hasRegisterTile(stage) || !stage.getTiles().empty()))
    return stage.emitOpError("has a register tile on a GPU, and so must be a "
                             "contraction in no loop");
  if (lanes == noAxis && !target::isForDevice(stage))
    return stage.emitOpError("has a register tile, and so needs lanes");
  ArrayRef<int64_t> summed;
  if (hasRegisterTile(stage)) {
    summed = getLoneSum(stage).getAxes();
    if (summed.empty() || getSize(getLoneSum(stage).getBuffer()) == 1)
      return stage.emitOpError(
          "has a register tile, and so needs several sums of several terms");
  } else if (failed(verifyBlock(stage))) {
    return failure();
  }
  bool sumsLanes = llvm::is_contained(summed, lanes);
  if (lanes != noAxis && !sumsLanes && tile[lanes] % width != 0)
    return stage.emitOpError()
           << "has a register tile of " << tile[lanes]
           << " along its lanes; expected a multiple of " << width;
  double vectors = sumsLanes ? 1 : 1 / static_cast<double>(width);
  for (auto [axis, size, extent] : llvm::enumerate(tile, shape))
    if (!llvm::is_contained(summed, axis))
      vectors *= static_cast<double>(size);
    else if (size != extent)
      return stage.emitOpError()
             << "has a register tile of " << size << " along summed axis "
             << axis << "; expected all " << extent;
  if (vectors > maxRegisterVectors)
    return stage.emitOpError() << "has too large a register tile; the limit is "
                               << maxRegisterVectors << " vectors";
  return success();
}

LogicalResult StageOp::verifyRegions() {
  if (failed(verifyPlacement(*this, getShape())) || failed(verifyKind(*this)))
    return failure();
  if (getAcross() &&
      failed(verifyAxis(*this, axisOrNone(getAcross()), getShape().size())))
    return failure();
  for (Operation &op : *getBody())
    if ((isa<WriteOp, AccumulateOp>(op) || Transform::match(&op)) &&
        plan::getShape(op.getOperand(0)) != getShape())
      return op.emitOpError("must have the shape of its stage");
  if (failed(verifySweep(*this)) || failed(verifyWhole(*this)) ||
      (getRegisters() && failed(verifyRegisters(*this))))
    return failure();
  for (int64_t axis : getAxes()) { // C2
    int64_t step = getStep(*this, axis);
    if (!fitsTiles(*this, axis, step))
      return emitOpError()
             << "takes steps of " << step << " along axis " << axis
             << "; expected its tile and halo to be multiples of that";
    for (AccumulateOp sum : getOps<AccumulateOp>())
      if (plan::getHalo(*this, axis) > 0 &&
          llvm::is_contained(sum.getAxes(), axis) &&
          (getSize(sum.getBuffer()) > 1 || sum.getPositions() ||
           !(getLoopAlong(*this, axis).getSliding() ||
             target::isForDevice(*this))))
        return emitOpError("has a halo, so its sums would count terms twice");
  }
  return success();
}

LogicalResult AccumulateOp::verify() {
  ArrayRef<int64_t> shape = plan::getShape(getValue()), axes = getAxes();
  SmallVector<int64_t> kept;
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, axis))
      kept.push_back(extent);
  if (!llvm::is_sorted(axes) || kept.size() + axes.size() != shape.size())
    return emitOpError("needs increasing axes of its value");
  SmallVector<int64_t> stored(plan::getShape(getBuffer()));
  if (getPositions()) {
    if (plan::getShape(getPositions()) != shape || axes.empty() ||
        axes.back() - axes.front() >= std::ssize(axes) ||
        axes.front() >= std::ssize(stored))
      return emitOpError(
          "needs a position for each term, and neighbouring axes");
    stored.erase(stored.begin() + axes.front());
  }
  if (kept != stored)
    return emitOpError("buffer must have the shape of the sum");
  return success();
}

template <typename Op> static LogicalResult verifyMessage(Op op) {
  ArrayRef<int64_t> shape = getShape(op.getBuffer());
  if (failed(verifyAxis(op, op.getAxisAttr().getInt(), shape.size())))
    return failure();
  if (op.getBegin() >= op.getEnd() ||
      std::cmp_greater(op.getEnd(), shape[op.getAxis()]))
    return op.emitOpError() << "needs some of the " << shape[op.getAxis()]
                            << " planes of its axis";
  return success();
}

LogicalResult SendOp::verify() { return verifyMessage(*this); }
LogicalResult ReceiveOp::verify() { return verifyMessage(*this); }

LogicalResult WaitOp::verify() {
  if (!isa_and_present<SendOp, ReceiveOp, AllReduceOp>(
          getTransfer().getDefiningOp()))
    return emitOpError("needs a transfer");
  return success();
}
