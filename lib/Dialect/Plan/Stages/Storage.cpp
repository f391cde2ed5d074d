//===- Storage.cpp - Which fields are stored, and which recomputed --------===//

#include "Storage.h"

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Phases.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"

using namespace mlir;
using namespace mlir::plan;

/// A sum of at most this many terms may be unrolled.
static constexpr int64_t maxUnrolledTerms = 8;
/// Bounds on one expression, for compile time and for the emitter's recursion.
static constexpr double maxCost = 1000;
static constexpr unsigned maxDepth = 64;
/// A transform's input is emitted once for each leg of a butterfly.
static constexpr double maxTransformInputCost = 32;
/// A stencil's input also takes a kernel of its own, and a wait for all cores.
/// That multiplies the cost of storing it, in the cache and beyond.
static constexpr double stencilStoreFactor = 4, stencilSpillFactor = 6;
/// Neighbours can share a loop over rows, if this much for each element fits in
/// the cache.
static constexpr int64_t bytesInFlight = 16;
/// Lines are selected before a transposition if that keeps less than this
/// share.
static constexpr double maxSelectedShare = 0.8;

LogicalResult plan::checkLowerable(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a model needs a body of one block");
  if (!llvm::all_of(function.getArgumentTypes(), [](Type type) {
        return isa<RankedTensorType>(type) &&
               cast<ShapedType>(type).hasStaticShape();
      }))
    return function.emitError("a model takes statically shaped tensors");
  for (Operation &op : function.front().without_terminator())
    if (isa<cel::ContractOp>(op))
      return op.emitOpError("needs --cel-expand first");
    else if (!isa<TableOp>(op) &&
             (!cel::hasAxisRule(&op) || isa<cel::ReduceMaxOp>(op)))
      return op.emitOpError("needs --cel-gradient-pipeline first");
  return success();
}

LogicalResult plan::checkSplit(func::FuncOp function) {
  if (failed(checkLowerable(function)))
    return failure();
  for (Operation &op : function.front())
    if (auto transform = Transform::match(&op);
        transform && transform->axes.size() != 1)
      return op.emitOpError("needs --plan-split-transforms first");
  return success();
}

void plan::eraseDeadOps(func::FuncOp function) {
  for (Operation &op : llvm::make_early_inc_range(
           llvm::drop_begin(llvm::reverse(function.front()))))
    if (op.use_empty())
      op.erase();
}

static double getGrowth(Operation *op) {
  return static_cast<double>(getSize(op->getResult(0))) /
         static_cast<double>(getSize(op->getOperand(0)));
}

bool plan::isAccumulated(Operation *op,
                         const DenseMap<Value, FieldInfo> &fields) {
  if (!isa<cel::ReduceOp>(op) || getGrowth(op) == 1)
    return isa<cel::ScatterAddOp>(op);
  Value term = op->getOperand(0);
  // Unrolling a sum of spectra would keep all of its terms in memory at once.
  // Those of a bin are neighbours in one field.
  return getGrowth(op) * maxUnrolledTerms <
             static_cast<double>(countProducts(term)) ||
         (fields.at(term).afterTransform &&
          !term.getDefiningOp<cel::ReshapeOp>());
}

namespace {
/// What the users of a field ask of it, looking through views.
struct Demand {
  /// How often each element is computed unless it is stored.
  double evaluations = 0;
  bool byVariable = false;
  bool byTransform = false;
  /// Some use is shifted so that no loop can be shared with it.
  bool byStencil = false;
  bool asPositions = false;
  bool byGather = false;
  int64_t lastPhase = 0;
};
} // namespace

/// Whether `field` takes no more than a few pointwise ops on arguments.
static bool isNearArguments(Value field, int steps = 3) {
  Operation *op = field.getDefiningOp();
  return !op || (steps > 0 && op->hasTrait<cel::Pointwise>() &&
                 llvm::all_of(op->getOperands(), [&](Value operand) {
                   return isNearArguments(operand, steps - 1);
                 }));
}

/// Delays each field that feeds a deferred result until that one's phase. A
/// plain sum waits too, as it can then share a pass over its arguments.
static void assignPhases(func::FuncOp function,
                         DenseMap<Value, FieldInfo> &fields) {
  DenseMap<Value, Deadline> deadlines;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    deadlines[result.get()].meet(
        Deadline::of(function.getResultAttrDict(result.getOperandNumber())));
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    Deadline due = deadlines.lookup(op.getResult(0));
    for (Value operand : op.getOperands())
      deadlines[operand].meet(due);
  }
  for (Operation &op : function.front().without_terminator())
    if (FieldInfo &info = fields.at(op.getResult(0)); info.variable) {
      Deadline due = deadlines.lookup(op.getResult(0));
      due.isDeferred |= due.phase != INT64_MAX && isa<cel::ReduceOp>(op) &&
                        getSize(op.getResult(0)) == 1 &&
                        isNearArguments(op.getOperand(0));
      info.phase = due.getStart();
      for (Value operand : op.getOperands())
        info.phase = std::max(info.phase, fields.at(operand).phase);
    }
}

DenseMap<Value, FieldInfo> plan::findDependences(func::FuncOp function) {
  DenseMap<Value, FieldInfo> fields;
  // The extra bit keeps variables apart from a field that needs every argument.
  unsigned bits = function.getNumArguments() + 1;
  for (BlockArgument argument : function.getArguments()) {
    FieldInfo &info = fields[argument];
    info.stored = true;
    info.variable = !hasRole(argument, cel::parameterAttrName);
    info.arguments.resize(bits, info.variable);
    info.arguments.set(argument.getArgNumber());
    info.phase = getReadyPhase(argument);
  }
  for (Operation &op : function.front().without_terminator()) {
    FieldInfo info;
    info.arguments.resize(bits);
    info.afterTransform = Transform::match(&op).has_value();
    for (Value operand : op.getOperands()) {
      const FieldInfo &source = fields.at(operand);
      info.arguments |= source.arguments;
      info.variable |= source.variable;
      info.afterTransform |= source.afterTransform;
    }
    fields[op.getResult(0)] = std::move(info);
  }
  assignPhases(function, fields);
  return fields;
}

/// Whether an op reads an operand at an offset that keeps them from sharing a
/// loop.
static bool shiftsRows(Operation *op, const cel::AxisRule &rule,
                       unsigned operand) {
  ArrayRef<cel::AxisIndex> indices = rule.operands[operand].indices;
  if (indices.size() > 1 && !rule.shape.empty() &&
      bytesInFlight * rule.shape.back() < Thresholds::of(op).cacheBytes)
    indices = indices.drop_back();
  return llvm::any_of(indices, [](const cel::AxisIndex &index) {
    return index.offset != 0 || index.width > 1;
  });
}

/// What `op` asks of an operand, given what its users ask of it.
static Demand passDemand(Operation *op, unsigned operand, const FieldInfo &info,
                         Demand users) {
  Demand own{1, info.variable, Transform::match(op).has_value()};
  own.lastPhase = info.phase;
  if (!isa<cel::AxisOpInterface>(op))
    return own;
  cel::AxisRule rule = cel::getAxisRule(op);
  if (cel::isView(op)) {
    own = users;
    own.evaluations = std::max(own.evaluations, 1.0) * getGrowth(op);
  }
  own.evaluations *= rule.countTaps(operand);
  own.byStencil |= shiftsRows(op, rule, operand);
  std::optional<Sampling> sampling = Sampling::match(op);
  own.asPositions =
      operand > 0 && cel::isDiscrete(op->getOperand(operand)) && !sampling;
  // Through one tap, each sample goes to one cell, and is read once.
  bool readsOnce =
      sampling && sampling->starts && countTaps(*sampling) == 1 && operand == 0;
  own.byGather |= !op->hasAttr(orderedAttrName) && !readsOnce &&
                  llvm::any_of(rule.operands[operand].indices,
                               [](const cel::AxisIndex &index) {
                                 return index.kind == cel::AxisIndex::Data;
                               });
  return own;
}

static DenseMap<Value, Demand> findDemands(func::FuncOp function,
                                           DenseMap<Value, FieldInfo> &fields) {
  DenseMap<Value, Demand> demands;
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    const FieldInfo &info = fields.at(op.getResult(0));
    bool isTransform = Transform::match(&op).has_value();
    for (auto [number, operand] : llvm::enumerate(op.getOperands())) {
      Demand own =
          passDemand(&op, number, info, demands.lookup(op.getResult(0)));
      Demand &demand = demands[operand];
      demand.asPositions |= own.asPositions;
      demand.byGather |= own.byGather;
      demand.evaluations += own.evaluations;
      demand.byVariable |= own.byVariable;
      demand.byTransform |= own.byTransform;
      demand.byStencil |= own.byStencil;
      demand.lastPhase = std::max(demand.lastPhase, own.lastPhase);
      fields.at(operand).beforeTransform |= isTransform || info.beforeTransform;
    }
  }
  return demands;
}

static bool isWorthStoring(Value value, const FieldInfo &info, Demand demand) {
  double readCost = static_cast<double>(getParts(value));
  if ((demand.asPositions && !value.getDefiningOp<TableOp>()) ||
      (demand.byGather && info.cost > readCost) ||
      (demand.byTransform && info.cost > maxTransformInputCost))
    return true;
  // Loops confine a transform's neighbours to a tile; a stencil's stay whole.
  if (getBytes(value) > Thresholds::of(value).hugeBytes &&
      !info.isNearTransform())
    return false;
  target::CostsAttr costs = getCosts(value.getDefiningOp());
  auto storeCost = static_cast<double>(costs.getStore());
  if (!info.variable && demand.byVariable)
    return info.cost > storeCost * readCost ||
           value.getDefiningOp<cel::TakeOp>();
  bool spills = getBytes(value) > Thresholds::of(value).cacheBytes;
  if (spills)
    storeCost = static_cast<double>(costs.getSpill());
  if (demand.byStencil)
    storeCost *= spills ? stencilSpillFactor : stencilStoreFactor;
  return (demand.evaluations - 1) * (info.cost - readCost) >
         storeCost * readCost;
}

/// Whether a field should stand in for the `heldBytes` that it is computed
/// from, while a whole phase goes by.
static bool outlastsItsSources(Value value, const FieldInfo &info,
                               Demand demand, int64_t heldBytes) {
  return demand.lastPhase > info.phase + 1 && 2 * heldBytes > getBytes(value);
}

/// Whether a field only groups the rows of another, as a scatter's parts do.
static bool groupsRows(Value field) {
  auto reshape = field.getDefiningOp<cel::ReshapeOp>();
  return reshape && getShape(reshape.getInput()).size() > 1 &&
         getShape(field).drop_front(2) ==
             getShape(reshape.getInput()).drop_front();
}

/// A large table of positions is copied once, into the order that it is read.
static bool needsOwnLayout(Value value, const FieldInfo &info, Demand demand) {
  return demand.asPositions && !info.variable && getShape(value).size() > 1 &&
         !groupsRows(value) &&
         getBytes(value) > Thresholds::of(value).cacheBytes;
}

/// Selecting lines before the next transposition saves most of that one.
static bool selectsLines(Operation *op, const FieldInfo &info) {
  return (cel::isView(op) || isa<cel::TakeOp>(op)) &&
         getGrowth(op) < maxSelectedShare && info.beforeTransform &&
         Transform::match(op->getOperand(0).getDefiningOp());
}

/// Whether `op` puts planes that come late at an edge, which is peeled off.
static bool isHalo(Operation *op) {
  constexpr double minGrowth = 8;
  auto planes = isa<cel::PadOp>(op) ? dyn_cast<BlockArgument>(op->getOperand(0))
                                    : nullptr;
  return planes && getReadyPhase(planes) > 0 && getGrowth(op) >= minGrowth;
}

/// How often one element of a sum of taps evaluates its operand.
static double countReads(const cel::AxisRule &rule) {
  // A periodic tap is read from both sides of the seam.
  bool wraps =
      llvm::any_of(rule.operands[0].indices, [](const cel::AxisIndex &index) {
        return index.kind == cel::AxisIndex::Periodic;
      });
  return (wraps ? 2 : 1) * rule.countTaps(0) *
         static_cast<double>(llvm::product_of(rule.shape)) /
         static_cast<double>(llvm::product_of(rule.result.shape));
}

DenseMap<Value, FieldInfo> plan::chooseStoredFields(func::FuncOp function) {
  DenseMap<Value, FieldInfo> fields = findDependences(function);
  DenseMap<Value, Demand> demands = findDemands(function, fields);
  DenseSet<Value> implicit = findImplicitFields(function);
  DenseMap<Value, unsigned> depths;
  // The largest temporary buffer that reading each field needs.
  DenseMap<Value, int64_t> held;
  for (BlockArgument argument : function.getArguments())
    if (getReadyPhase(argument) > 0)
      held[argument] = getBytes(argument);
  for (Operation &op : function.front().without_terminator()) {
    Value value = op.getResult(0);
    FieldInfo &info = fields.at(value);
    unsigned depth = 0;
    int64_t heldBytes = 0;
    for (Value operand : op.getOperands()) {
      const FieldInfo &source = fields.at(operand);
      info.cost +=
          source.stored ? static_cast<double>(getParts(operand)) : source.cost;
      depth = std::max(depth, source.stored ? 0 : depths.lookup(operand) + 1);
      heldBytes = std::max(heldBytes, held.lookup(operand));
    }
    bool accumulated = isAccumulated(&op, fields);
    if (hasTaps(&op) && !accumulated)
      info.cost *= countReads(cel::getAxisRule(&op));
    if (!Transform::match(&op))
      info.cost += getCost(&op);
    if (isHalo(&op))
      info.cost = 0;
    depths[value] = depth;
    Demand demand = demands.lookup(value);
    info.stored =
        op.hasAttr(storedAttrName) || Transform::match(&op) || accumulated ||
        isa<cel::SpreadOp, SortOp>(op) || info.cost > maxCost ||
        depth > maxDepth || selectsLines(&op, info) ||
        needsOwnLayout(value, info, demand) ||
        (!cel::isView(&op) && !implicit.contains(value) &&
         (isa<cel::InterpolateOp>(op) || isWorthStoring(value, info, demand) ||
          outlastsItsSources(value, info, demand, heldBytes)));
    held[value] = info.stored && info.variable ? getBytes(value) : heldBytes;
  }
  return fields;
}
