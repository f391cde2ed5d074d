//===- Sampling.cpp - How stages interpolate and spread -------------------===//

#include "cel/Dialect/Plan/Analysis/Sampling.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::plan;

/// Up to bicubic interpolation.
static constexpr int64_t maxNarrowTaps = 16, maxNarrowRow = 4;
/// The share of the lanes that beats lanes along samples, and along taps.
static constexpr double minNarrowLaneUse = 0.6, minWideLaneUse = 0.35;
/// A thicker slab computes a sample's weights less often, but takes more cache.
static constexpr int64_t maxSlabRows = 8;
/// A field is implicit if it is this many times the size of all its sources.
static constexpr int64_t minImplicitGrowth = 16;

int64_t plan::countTaps(const Sampling &sampling, int64_t first) {
  int64_t taps = 1;
  for (int64_t axis : llvm::seq(first, sampling.getRank()))
    taps *= sampling.getTaps(axis);
  return taps;
}

bool plan::isNarrow(const Sampling &sampling) {
  return countTaps(sampling) <= maxNarrowTaps &&
         sampling.getTaps(sampling.getRank() - 1) <= maxNarrowRow;
}

int64_t plan::findSharedLanes(const Sampling &sampling) {
  int64_t best = noAxis;
  double bestUse = isNarrow(sampling) ? minNarrowLaneUse : minWideLaneUse;
  for (int64_t axis : llvm::seq(sampling.getLeading())) {
    int64_t extent = sampling.sampled[axis];
    if (double use = getLaneUse(extent, getWidth(sampling.op));
        use >= bestUse && extent > 1 &&
        !llvm::is_contained(sampling.batch, axis))
      std::tie(best, bestUse) = std::pair(axis, use);
  }
  return best;
}

int64_t plan::findSamplingLanes(StageOp stage) {
  for (Operation &op : *stage.getBody()) {
    std::optional<Sampling> sampling = Sampling::match(&op);
    if (!sampling || getShape(op.getResult(0)) != stage.getShape())
      continue;
    if (int64_t shared = findSharedLanes(*sampling); shared != noAxis)
      return shared;
    if (sampling->spreads() || stage.getShape().back() >= getWidth(stage))
      return std::ssize(stage.getShape()) - 1;
  }
  return noAxis;
}

bool plan::sharesCoordinates(StageOp stage) {
  int64_t lanes = findSamplingLanes(stage);
  return lanes != noAxis && lanes + 1 < std::ssize(stage.getShape()) &&
         lanes == axisOrNone(stage.getLanes());
}

bool plan::isGrid(const Access &access) {
  if (!access.isRead())
    return access.getStage().getKind() == StageKind::spread;
  return llvm::any_of(access.op->getUses(), [](OpOperand &use) {
    return isa<cel::InterpolateOp>(use.getOwner()) &&
           use.getOperandNumber() == 0;
  });
}

double plan::getSamplingCost(const Sampling &sampling) {
  // A load and a product for each tap, and a store if it spreads.
  constexpr double tapCost = 2, weightsCost = 16;
  Value result = sampling.op->getResult(0);
  return (weightsCost +
          (tapCost + sampling.spreads()) *
              static_cast<double>(countTaps(sampling) * getParts(result))) *
         static_cast<double>(llvm::product_of(sampling.sampled)) /
         static_cast<double>(getSize(result));
}

std::optional<StageKind> plan::findWholeKind(StageOp stage) {
  if (!stage.getOps<cel::SpreadOp>().empty())
    return StageKind::spread;
  if (!stage.getOps<SortOp>().empty())
    return StageKind::sort;
  return std::nullopt;
}

Operation *plan::getWholeOp(StageOp stage) {
  if (stage.getKind() != StageKind::spread &&
      stage.getKind() != StageKind::sort)
    return nullptr;
  auto writes = stage.getOps<WriteOp>();
  return writes.empty() ? nullptr
                        : (*writes.begin()).getValue().getDefiningOp();
}

/// As `cel::getUniformAxes`, but through pointwise ops too.
static uint64_t findUniformAxes(Value field) {
  uint64_t uniform = ~uint64_t{0};
  llvm::SetVector<Value> sources;
  sources.insert(field);
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *op = sources[i].getDefiningOp();
        op && op->hasTrait<cel::Pointwise>())
      sources.insert_range(op->getOperands());
    else
      uniform &= cel::getUniformAxes(sources[i]);
  return uniform;
}

std::optional<Ownership> Ownership::of(const Sampling &spread) {
  if (!target::isForDevice(spread.op) || spread.starts || spread.periodic ||
      spread.getRank() == 1)
    return std::nullopt;
  for (int64_t axis : llvm::reverse(llvm::seq(spread.getRank()))) {
    uint64_t uniform =
        findUniformAxes(spread.positions[axis]) >> spread.batch.size();
    Ownership owner{axis, {}, {}};
    for (int64_t own : llvm::seq(std::ssize(spread.getSamples())))
      (uniform >> own & 1 ? owner.runs : owner.tested)
          .push_back(spread.getLeading() + own);
    // A thread tests every run, and adds only its share of them.
    if (!owner.tested.empty() &&
        llvm::product_of(cel::gather(spread.sampled, owner.runs)) *
                countTaps(spread) >=
            spread.getGrid()[axis])
      return owner;
  }
  return std::nullopt;
}

int64_t plan::getWholeStep(Operation *op, int64_t axis) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  std::optional<Sampling> spread = Sampling::match(op);
  int64_t first = spread ? spread->getLeading() : std::ssize(shape) - 1;
  if (axis < first)
    return 0;
  if (spread && spread->isSortedByCell())
    return 1;
  if (auto owner = spread ? Ownership::of(*spread) : std::nullopt;
      owner && axis == first + owner->axis)
    return 1;
  if (!spread || !spread->starts || axis > first)
    return shape[axis];
  int64_t rows = spread->getRank() == 2 ? maxSlabRows : 1;
  while (shape[axis] % rows != 0)
    --rows;
  return rows;
}

/// For each field, the size of the largest that it has to be computed from.
static DenseMap<Value, int64_t> findSourceSizes(func::FuncOp function) {
  DenseMap<Value, int64_t> sizes;
  for (Value argument : function.getArguments())
    sizes[argument] = getSize(argument);
  for (Operation &op : function.front().without_terminator()) {
    int64_t size = 1;
    for (Value operand : op.getOperands())
      size = std::max(size, sizes.lookup(operand));
    bool isLocal = op.hasTrait<cel::Pointwise>() || cel::isView(&op) ||
                   isa<cel::InterpolateOp, cel::ConstantOp>(op);
    sizes[op.getResult(0)] = isLocal ? size : getSize(op.getResult(0));
  }
  return sizes;
}

DenseSet<Value> plan::findImplicitFields(func::FuncOp function) {
  // Each field, with a bit for each of its axes that is in the batch.
  SmallVector<std::pair<Value, uint64_t>> pending;
  for (Operation &op : function.front())
    if (std::optional<Sampling> sampling = Sampling::match(&op)) {
      pending.emplace_back(sampling->spreads() ? sampling->getInput()
                                               : op.getResult(0),
                           cel::getAxisBits(sampling->batch));
      for (Value field : cel::getCoordinates(&op))
        pending.emplace_back(field,
                             (uint64_t{1} << sampling->batch.size()) - 1);
    }
  DenseSet<Value> implicit;
  if (pending.empty())
    return implicit;
  DenseMap<Value, int64_t> sources = findSourceSizes(function);
  while (!pending.empty()) {
    auto [field, batch] = pending.pop_back_val();
    if (getSize(field) / minImplicitGrowth < sources.lookup(field) ||
        !implicit.insert(field).second)
      continue;
    for (Operation *user : field.getUsers())
      if (user->hasTrait<cel::Pointwise>())
        pending.emplace_back(user->getResult(0), batch);
    Operation *op = field.getDefiningOp();
    if (op->hasTrait<cel::Pointwise>())
      for (Value operand : op->getOperands())
        pending.emplace_back(operand, batch);
    if (isa<cel::PadOp, cel::ReshapeOp>(op))
      pending.emplace_back(op->getOperand(0), batch);
    // What the whole batch shares, such as a ray's slope, is worth a table.
    if (auto broadcast = dyn_cast<cel::BroadcastOp>(op)) {
      uint64_t own = 0, varying = batch & ~cel::getUniformAxes(field);
      for (auto [axis, target] : llvm::enumerate(broadcast.getAxes()))
        own |= (varying >> target & 1) << axis;
      if (own != 0)
        pending.emplace_back(broadcast.getInput(), own);
    }
  }
  return implicit;
}

bool plan::isRepackedOnEachCall(Value buffer) {
  return hasRole(buffer, cel::parameterAttrName) &&
         getBytes(buffer) > Thresholds::of(buffer).hugeBytes &&
         buffer.getParentBlock()
             ->walk([](cel::SpreadOp) { return WalkResult::interrupt(); })
             .wasInterrupted();
}

cel::Indices plan::countBins(ArrayRef<int64_t> limits,
                             ArrayRef<int64_t> shifts) {
  cel::Indices bins;
  for (auto [limit, shift] : llvm::zip_equal(limits, shifts))
    bins.push_back((limit >> shift) + 1);
  return bins;
}

LogicalResult SortOp::verify() {
  if (getPositions().empty() || getLimits().size() != getPositions().size() ||
      getShifts().size() != getPositions().size() ||
      !llvm::all_equal(getPositions().getTypes()) ||
      plan::getShape(getPositions().front()).empty())
    return emitOpError("needs positions of one shape, each with a limit and a "
                       "shift");
  double bins = 1;
  for (auto [limit, shift] : llvm::zip(getLimits(), getShifts())) {
    if (!llvm::isUInt<31>(limit) || shift < 0 || shift > 31)
      return emitOpError("needs limits below 2^31, and shifts from 0 to 31");
    bins *= static_cast<double>((limit >> shift) + 1);
  }
  cel::Indices shape(plan::getShape(getPositions().front()));
  shape.back() = getBinsOffset(shape.back(), std::ssize(getPositions())) +
                 static_cast<int64_t>(std::min<double>(bins, INT32_MAX)) + 2;
  if (shape != getType().getShape() || shape.back() > INT32_MAX)
    return emitOpError() << "needs a result of shape [" << ArrayRef(shape)
                         << "], whose last extent is below 2^31";
  return success();
}

cel::AxisRule SortOp::getAxisRule() {
  cel::AxisRule rule(*this, getType().getShape());
  rule.kinds.back() = cel::AxisKind::Whole;
  for (cel::AxisRule::Field &field : rule.operands)
    field.indices.back() = {.kind = cel::AxisIndex::Data};
  return rule;
}

LogicalResult SearchOp::verify() {
  ArrayRef<int64_t> sorted = getShape(getSorted()),
                    queries = plan::getShape(*this);
  if (sorted.empty() || queries.empty() ||
      sorted.drop_back() != queries.drop_back() || sorted.back() > 1 << 30)
    return emitOpError("needs lines of up to 2^30 elements, each with a line "
                       "of queries");
  return success();
}

cel::AxisRule SearchOp::getAxisRule() {
  cel::AxisRule rule(*this, plan::getShape(*this));
  rule.operands[0].indices.back() = {.kind = cel::AxisIndex::Data,
                                     .axis = rule.getRank() - 1};
  return rule;
}
