//===- Access.cpp - How a stage needs each axis of a buffer ---------------===//

#include "cel/Dialect/Plan/Analysis/Access.h"

#include <set>

using namespace mlir;
using namespace mlir::plan;

/// Lanes that are this far apart still come from a few vectors.
static constexpr int64_t maxBin = 4;

AxisMap plan::getIdentityMap(size_t rank) {
  AxisMap map;
  for (int64_t axis : llvm::seq<int64_t>(0, static_cast<int64_t>(rank)))
    map.push_back({axis, AxisUse::Same});
  return map;
}

bool plan::isIdentity(const AxisMap &map, ArrayRef<int64_t> shape,
                      ArrayRef<int64_t> stageShape) {
  return shape == stageShape &&
         llvm::all_of(llvm::enumerate(map), [&](auto use) {
           return shape[use.index()] == 1 || use.value().is(use.index());
         });
}

/// How the operand's axes follow from the stage's position, given the result's.
static AxisMap mapOperand(const cel::AxisRule &rule, unsigned operand,
                          const AxisMap &result) {
  AxisMap domain(rule.getRank()), map;
  for (auto [index, use] : llvm::zip(rule.result.indices, result))
    if (index.isPlain())
      domain[index.axis] = use;
  for (auto [axis, index] : llvm::enumerate(rule.operands[operand].indices)) {
    AxisUse &use =
        map.emplace_back(index.axis == noAxis ? AxisUse() : domain[index.axis]);
    if (rule.isIdentity(operand, axis))
      continue;
    bool inStep = index.kind != cel::AxisIndex::Data && index.stride == 1 &&
                  index.dilation == 1;
    use.kind =
        std::max(use.kind, inStep ? AxisUse::Shifted : AxisUse::Scattered);
    // Across a bin, the leading digit is all but in step.
    if (use.axis == noAxis && index.leading != noAxis) {
      auto [few, many] = std::minmax(rule.operands[operand].shape[axis],
                                     rule.shape[index.leading]);
      if (many <= maxBin * few)
        use = {domain[index.leading].axis, AxisUse::Scattered};
    }
    for (auto [other, source] : llvm::enumerate(domain))
      if (index.others >> other & 1)
        use.jumpWith(source);
  }
  return map;
}

/// The rule of an op that is neither pointwise nor one of the plan's own.
static std::optional<cel::AxisRule> findRule(Operation *op) {
  auto declared = dyn_cast<cel::AxisOpInterface>(op);
  return declared ? std::optional(declared.getAxisRule()) : std::nullopt;
}

void plan::walkUses(Value root,
                    function_ref<bool(Value, const AxisMap &)> visit) {
  std::set<std::pair<void *, AxisMap>> seen;
  SmallVector<std::pair<Value, AxisMap>> pending;
  pending.emplace_back(root, getIdentityMap(getShape(root).size()));
  while (!pending.empty()) {
    auto [value, map] = pending.pop_back_val();
    if (!seen.emplace(value.getAsOpaquePointer(), map).second ||
        !visit(value, map) || !value.getDefiningOp())
      continue;
    std::optional<cel::AxisRule> rule = findRule(value.getDefiningOp());
    for (auto [number, operand] :
         llvm::enumerate(value.getDefiningOp()->getOperands()))
      if (isa<TensorType>(operand.getType()))
        pending.emplace_back(operand,
                             rule ? mapOperand(*rule, number, map) : map);
  }
}

bool Access::isIdentity() const {
  return plan::isIdentity(map, getShape(buffer), getStage().getShape());
}

int64_t Access::getAxisMovingWith(int64_t stageAxis) const {
  int64_t best = noAxis;
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(map)))
    if (stageAxis != noAxis && map[axis].axis == stageAxis &&
        getShape(buffer)[axis] > 1 &&
        (best == noAxis || map[axis].kind < map[best].kind))
      best = axis;
  return best;
}

bool Access::jumpsWith(int64_t stageAxis) const {
  return llvm::any_of(
      map, [&](AxisUse use) { return use.jumps & AxisUse::getBit(stageAxis); });
}

int64_t Access::getAxisSameAs(int64_t stageAxis) const {
  int64_t axis = getAxisMovingWith(stageAxis);
  return axis != noAxis && map[axis].is(stageAxis) ? axis : noAxis;
}

int64_t Access::getAxisTiledBy(LoopOp loop) const {
  int64_t axis = getTiledAxis(getStage(), loop);
  return getHalo(getStage(), axis) == 0 ? getAxisSameAs(axis) : noAxis;
}

namespace {
/// The index into `axis` of a field is the stage's plus one of `offsets`. With
/// `noAxis` it may be anything.
struct Shift {
  int64_t axis = noAxis;
  Span offsets;
  /// The sum is taken modulo the stage's extent.
  bool wraps = false;
};
} // namespace

static Shift shiftOperand(const cel::AxisRule &rule, unsigned operand,
                          Shift shift, int64_t period) {
  int64_t own =
      shift.axis == noAxis
          ? noAxis
          : rule.getOperandAxis(operand, rule.result.indices[shift.axis].axis);
  if (own == noAxis)
    return {};
  const cel::AxisIndex &index = rule.operands[operand].indices[own];
  bool wraps = index.kind == cel::AxisIndex::Periodic &&
               rule.operands[operand].shape[own] == period;
  if ((index.kind != cel::AxisIndex::Window && !wraps) || index.stride != 1 ||
      index.dilation != 1)
    return {};
  int64_t offset =
      wraps ? llvm::mod(index.offset + period / 2, period) - period / 2
            : index.offset;
  return {own,
          {shift.offsets.begin + offset,
           shift.offsets.end + offset + index.width - 1},
          shift.wraps || wraps};
}

/// Where a stage reads `field`, relative to its own position along `axis`.
static Shift findShift(StageOp stage, int64_t axis, Value field) {
  DenseMap<Value, Shift> shifts;
  for (Operation &op : llvm::reverse(*stage.getBody())) {
    std::optional<cel::AxisRule> rule = findRule(&op);
    Shift own = op.getNumResults() == 0 ? Shift{axis, {0, 1}}
                                        : shifts.lookup(op.getResult(0));
    for (auto [number, operand] : llvm::enumerate(op.getOperands())) {
      Shift shift =
          rule ? shiftOperand(*rule, number, own, stage.getShape()[axis]) : own;
      Shift &known = shifts.try_emplace(operand, shift).first->second;
      known = known.axis == shift.axis
                  ? Shift{shift.axis, known.offsets.join(shift.offsets),
                          known.wraps || shift.wraps}
                  : Shift();
    }
  }
  return shifts.lookup(field);
}

std::optional<Reach> Access::getReachAlong(int64_t stageAxis) const {
  if (int64_t axis = getAxisSameAs(stageAxis); axis != noAxis)
    return Reach{axis, 0};
  if (stageAxis == noAxis || !isRead())
    return std::nullopt;
  Shift shift = findShift(getStage(), stageAxis, op->getResult(0));
  if (shift.axis == noAxis)
    return std::nullopt;
  return Reach{shift.axis,
               std::max(-shift.offsets.begin, shift.offsets.end - 1),
               shift.wraps};
}

std::optional<Reach> Access::getReach(LoopOp loop) const {
  int64_t tiled = getTiledAxis(getStage(), loop);
  std::optional<Reach> reach = getReachAlong(tiled);
  if (!reach || (reach->wraps && !loop.getPeriodic()))
    return std::nullopt;
  reach->halo += getHalo(getStage(), tiled);
  return reach;
}

SmallVector<SmallVector<Operation *>> plan::getSinksBySegment(StageOp stage) {
  SmallVector<SmallVector<Operation *>> sinks(1);
  DenseMap<Value, size_t> segments;
  for (Operation &op : *stage.getBody()) {
    size_t segment = 0;
    for (Value operand : op.getOperands())
      segment = std::max(segment, segments.lookup(operand));
    if (Transform::match(&op)) {
      segment = sinks.size();
      sinks.emplace_back();
    }
    if (op.getNumResults() == 0)
      sinks[segment].push_back(&op);
    else
      segments[op.getResult(0)] = segment;
  }
  return sinks;
}

SmallVector<Access> plan::getAccesses(StageOp stage) {
  SmallVector<Access> accesses;
  // Sinks share most of their terms, which are followed only once.
  std::set<std::tuple<void *, unsigned, AxisMap>> seen;
  auto addReads = [&](Value root, unsigned segment) {
    walkUses(root, [&](Value value, const AxisMap &map) {
      if (!seen.emplace(value.getAsOpaquePointer(), segment, map).second)
        return false;
      if (auto read = value.getDefiningOp<ReadOp>())
        accesses.push_back({read.getBuffer(), read, map, segment});
      return !Transform::match(value.getDefiningOp());
    });
  };
  SmallVector<Transform> transforms = getTransforms(stage);
  for (auto [index, sinks] : llvm::enumerate(getSinksBySegment(stage))) {
    unsigned segment = index;
    if (segment < transforms.size())
      addReads(transforms[segment].getInput(), segment);
    for (Operation *sink : sinks) {
      for (Value operand : sink->getOperands())
        if (isa<TensorType>(operand.getType()))
          addReads(operand, segment);
      AxisMap map = getIdentityMap(stage.getShape().size());
      if (auto sum = dyn_cast<AccumulateOp>(sink)) {
        llvm::erase_if(map, [&](AxisUse use) {
          return llvm::is_contained(sum.getAxes(), use.axis);
        });
        if (sum.getPositions())
          map.insert(map.begin() + sum.getAxes().front(), AxisUse());
      }
      // A spread adds to its last axis at any offset.
      if (stage.getKind() == StageKind::spread)
        map.back().kind = AxisUse::Shifted;
      accesses.push_back({sink->getOperand(1), sink, map, segment});
    }
  }
  return accesses;
}

llvm::MapVector<Value, SmallVector<Access>>
plan::getAccessesByBuffer(Operation *op) {
  llvm::MapVector<Value, SmallVector<Access>> byBuffer;
  op->walk([&](StageOp stage) {
    for (Access &access : getAccesses(stage))
      byBuffer[access.buffer].push_back(access);
  });
  return byBuffer;
}

bool plan::isCopy(StageOp stage) {
  Block *body = stage.getBody();
  return llvm::hasNItems(*body, 2) && isa<ReadOp>(body->front()) &&
         isa<WriteOp>(body->back());
}

DenseMap<Value, Parameters> plan::findConstantBuffers(func::FuncOp function) {
  DenseMap<Value, Parameters> constants;
  for (BlockArgument argument : function.getArguments())
    if (hasRole(argument, cel::parameterAttrName))
      constants[argument] = {argument.getArgNumber()};
  for (StageOp stage : function.getOps<StageOp>()) {
    SmallVector<Access> accesses = getAccesses(stage);
    // Results are new on each call, so they are never constant.
    if (llvm::any_of(accesses, [&](const Access &access) {
          return access.isRead() ? !constants.contains(access.buffer)
                                 : isa<BlockArgument>(access.buffer);
        }))
      continue;
    Parameters parameters;
    for (const Access &access : accesses)
      if (access.isRead())
        parameters.merge(constants.lookup(access.buffer));
    for (const Access &access : accesses)
      if (!access.isRead())
        constants[access.buffer] = parameters;
  }
  return constants;
}

int64_t plan::getContiguousAxis(ArrayRef<int64_t> shape) {
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis)
    if (shape[axis] > 1)
      return axis;
  return noAxis;
}

int64_t plan::getPixelAxis(Value buffer, int64_t width) {
  // The shuffles grow with the square of this.
  constexpr int64_t maxScalars = 8;
  ArrayRef<int64_t> shape = getShape(buffer);
  int64_t last = getContiguousAxis(shape);
  if (!isa<BlockArgument>(buffer) || last == noAxis ||
      2 * shape[last] > width || shape[last] * getParts(buffer) > maxScalars)
    return noAxis;
  int64_t pixels = getContiguousAxis(shape.take_front(last));
  return pixels != noAxis && 2 * shape[pixels] > width ? pixels : noAxis;
}

SmallVector<unsigned>
plan::sortTopologically(ArrayRef<SmallVector<unsigned>> predecessors) {
  SmallVector<unsigned> order;
  SmallVector<bool> seen(predecessors.size());
  SmallVector<std::pair<unsigned, unsigned>> stack;
  auto enter = [&](unsigned node) {
    if (!std::exchange(seen[node], true))
      stack.emplace_back(node, 0);
  };
  for (unsigned root : llvm::seq<unsigned>(predecessors.size())) {
    enter(root);
    while (!stack.empty()) {
      auto &[node, next] = stack.back();
      if (next < predecessors[node].size())
        enter(predecessors[node][next++]);
      else
        order.push_back(stack.pop_back_val().first);
    }
  }
  return order;
}
