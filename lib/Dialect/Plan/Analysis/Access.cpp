//===- Access.cpp - How a stage needs each axis of a buffer ---------------===//

#include "cel/Dialect/Plan/Analysis/Access.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;
using namespace mlir::plan;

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

static void weaken(AxisUse &use, AxisUse::Kind kind) {
  use.kind = std::max(use.kind, kind);
}

/// An axis survives a reshape if it keeps its stride.
static AxisMap mapReshape(ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                          const AxisMap &result) {
  AxisMap map(from.size());
  SmallVector<int64_t> fromStrides = computeStrides(from);
  SmallVector<int64_t> toStrides = computeStrides(to);
  for (size_t i : llvm::seq(from.size()))
    for (size_t j : llvm::reverse(llvm::seq(to.size()))) {
      if (from[i] == 1 || to[j] == 1)
        continue;
      if (fromStrides[i] == toStrides[j]) {
        map[i] = result[j];
        if (from[i] != to[j])
          weaken(map[i], AxisUse::Shifted);
      } else if (fromStrides[i] < toStrides[j] * to[j] &&
                 toStrides[j] < fromStrides[i] * from[i]) {
        map[i].jumpWith(result[j]);
      }
    }
  return map;
}

static AxisMap mapOperand(OpOperand &operand, const AxisMap &result) {
  ArrayRef<int64_t> from = getShape(operand.get());
  ArrayRef<int64_t> to = getShape(operand.getOwner()->getResult(0));
  AxisMap map = result;
  llvm::TypeSwitch<Operation *>(operand.getOwner())
      .Case([&](cel::BroadcastOp op) {
        map.clear();
        for (auto [extent, axis] : llvm::zip(from, op.getAxes()))
          map.push_back(extent == 1 ? AxisUse() : result[axis]);
      })
      .Case([&](cel::ReduceOp op) {
        for (int64_t axis : llvm::seq<int64_t>(std::ssize(from)))
          if (llvm::is_contained(op.getAxes(), axis))
            map.insert(map.begin() + axis, AxisUse());
      })
      .Case([&](cel::TransposeOp op) {
        for (auto [use, axis] : llvm::zip(result, op.getAxes()))
          map[axis] = use;
      })
      .Case([&](cel::ReshapeOp) { map = mapReshape(from, to, result); })
      .Case<cel::SliceOp, cel::PadOp>([&](auto op) {
        for (auto [axis, stride] : llvm::enumerate(op.getStrides()))
          if (stride != 1)
            weaken(map[axis], AxisUse::Scattered);
          else if (from[axis] != to[axis])
            weaken(map[axis], AxisUse::Shifted);
      })
      .Case([&](cel::RollOp op) {
        for (auto [axis, shift] : llvm::enumerate(op.getShifts()))
          if (shift % from[axis] != 0)
            weaken(map[axis], AxisUse::Shifted);
      })
      .Case([&](TakeOp op) {
        AxisUse *first = &map[op.getAxis()];
        AxisUse *last = first + getShape(op.getPositions()).size() - 1;
        if (operand == op.getPositionsMutable()) {
          map = AxisMap(first, last + 1);
          return;
        }
        for (AxisUse use : ArrayRef(first, last))
          last->jumpWith(use);
        weaken(*map.erase(first, last), AxisUse::Scattered);
      });
  return map;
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
    for (OpOperand &operand : value.getDefiningOp()->getOpOperands())
      if (isa<TensorType>(operand.get().getType()))
        pending.emplace_back(operand.get(), mapOperand(operand, map));
  }
}

bool Access::isIdentity() const {
  return plan::isIdentity(map, getShape(buffer), getStage().getShape());
}

int64_t Access::getAxisMovingWith(int64_t stageAxis) const {
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(map)))
    if (stageAxis != noAxis && map[axis].axis == stageAxis &&
        getShape(buffer)[axis] > 1)
      return axis;
  return noAxis;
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
  StageOp stage = getStage();
  for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes()))
    if (getLoop(tile) == loop)
      return getAxisSameAs(axis);
  return noAxis;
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
      if (auto sum = dyn_cast<AccumulateOp>(sink))
        llvm::erase_if(map, [&](AxisUse use) {
          return llvm::is_contained(sum.getAxes(), use.axis);
        });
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

std::optional<cel::Exchange> plan::getExchange(Value value,
                                               StringRef attrName) {
  if (!hasRole(value, attrName))
    return std::nullopt;
  auto function = cast<func::FuncOp>(value.getParentBlock()->getParentOp());
  return cel::Exchange::match(
      function.getArgAttr(cast<BlockArgument>(value).getArgNumber(), attrName));
}

int64_t plan::getPhase(Value argument) {
  auto exchange = getExchange(argument, cel::receivesAttrName);
  return exchange ? exchange->round + 1 : 0;
}

Deadline Deadline::of(Attribute sends) {
  auto exchange = cel::Exchange::match(sends);
  return exchange ? Deadline{exchange->round, !exchange->parts.empty()}
                  : Deadline();
}

DenseMap<Operation *, Phase> plan::findPhases(func::FuncOp function) {
  DenseMap<Value, Phase> written;
  DenseMap<Value, Deadline> deadlines;
  for (BlockArgument argument : function.getArguments()) {
    if (int64_t phase = getPhase(argument))
      written[argument] = {phase, false, phase};
    deadlines[argument] = Deadline::of(
        function.getArgAttr(argument.getArgNumber(), cel::sendsAttrName));
  }
  DenseMap<Operation *, Phase> phases;
  if (written.empty())
    return phases;
  auto walkSinks = [](Operation &op, function_ref<void(Value)> visit) {
    op.walk([&](Operation *sink) {
      if (isa<WriteOp, AccumulateOp>(sink))
        visit(sink->getOperand(1));
    });
  };
  auto work = llvm::make_filter_range(
      function.front(), [](Operation &op) { return isa<StageOp, LoopOp>(op); });
  for (Operation &op : llvm::reverse(work)) {
    Deadline due;
    walkSinks(op, [&](Value buffer) { due.meet(deadlines.lookup(buffer)); });
    op.walk([&](ReadOp read) { deadlines[read.getBuffer()].meet(due); });
    phases[&op] = {due.getStart(), !due.feedsMessage, 0};
  }
  for (Operation &op : work) {
    Phase &phase = phases[&op];
    op.walk([&](ReadOp read) {
      Phase source = written.lookup(read.getBuffer());
      phase.number = std::max(phase.number, source.number);
      phase.awaited = std::max(phase.awaited, source.awaited);
    });
    walkSinks(op, [&](Value buffer) { written[buffer] = phase; });
  }
  return phases;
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
