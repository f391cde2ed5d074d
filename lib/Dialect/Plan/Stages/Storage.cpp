//===- Storage.cpp - Which fields are stored, and which recomputed --------===//

#include "Storage.h"

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::plan;

/// A sum of at most this many terms may be unrolled.
static constexpr int64_t maxUnrolledTerms = 8;
/// Bounds on one expression, for compile time and for the emitter's recursion.
static constexpr double maxCost = 1000;
static constexpr unsigned maxDepth = 64;
/// A transform's input is emitted once for each leg of a butterfly.
static constexpr double maxTransformInputCost = 32;

LogicalResult plan::checkLowerable(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a model needs a body of one block");
  if (!llvm::all_of(function.getArgumentTypes(), [](Type type) {
        return isa<RankedTensorType>(type) &&
               cast<ShapedType>(type).hasStaticShape();
      }))
    return function.emitError("a model takes statically shaped tensors");
  for (Operation &op : function.front().without_terminator()) {
    if (!isa<TableOp, TakeOp>(op) &&
        (!isa_and_present<cel::CelDialect>(op.getDialect()) ||
         isa<cel::StencilZipOp, cel::ConcatOp, cel::ContractOp,
             cel::DifferentialOp>(op)))
      return op.emitOpError("needs --cel-gradient-pipeline first");
    if (isa<TakeOp>(op) && getShape(op.getOperand(1)).size() != 1)
      return op.emitOpError("needs positions of one axis outside a stage");
  }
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

static double getGrowth(Operation *op) {
  return static_cast<double>(getSize(op->getResult(0))) /
         static_cast<double>(getSize(op->getOperand(0)));
}

bool plan::isAccumulated(Operation *op,
                         const DenseMap<Value, FieldInfo> &fields) {
  // Unrolling a sum of spectra would keep all of its terms in memory at once.
  return isa<cel::ReduceOp>(op) &&
         (getGrowth(op) * maxUnrolledTerms < 1 ||
          (getGrowth(op) < 1 && fields.at(op->getOperand(0)).afterTransform));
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

/// Delays each field that feeds a message until the round of that message.
static void assignPhases(func::FuncOp function,
                         DenseMap<Value, FieldInfo> &fields) {
  DenseMap<Value, Deadline> deadlines;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    deadlines[result.get()].meet(Deadline::of(
        function.getResultAttr(result.getOperandNumber(), cel::sendsAttrName)));
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    Deadline due = deadlines.lookup(op.getResult(0));
    for (Value operand : op.getOperands())
      deadlines[operand].meet(due);
  }
  for (Operation &op : function.front().without_terminator())
    if (FieldInfo &info = fields.at(op.getResult(0)); info.variable) {
      info.phase = deadlines.lookup(op.getResult(0)).getStart();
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
    info.phase = getPhase(argument);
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

static bool shiftsRows(Operation *op) {
  ArrayRef<int64_t> offsets;
  llvm::TypeSwitch<Operation *>(op)
      .Case<cel::SliceOp, cel::PadOp>(
          [&](auto view) { offsets = view.getStarts(); })
      .Case([&](cel::RollOp roll) { offsets = roll.getShifts(); });
  // Neighbours can share a loop over rows, if a row fits in the cache.
  if (offsets.size() > 1 &&
      16 * getShape(op->getResult(0)).back() < Thresholds::of(op).cacheBytes)
    offsets = offsets.drop_back();
  return llvm::any_of(offsets, [](int64_t n) { return n != 0; });
}

static DenseMap<Value, Demand> findDemands(func::FuncOp function,
                                           DenseMap<Value, FieldInfo> &fields) {
  DenseMap<Value, Demand> demands;
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    const FieldInfo &info = fields.at(op.getResult(0));
    bool isTransform = Transform::match(&op).has_value();
    Demand own{1, info.variable, isTransform};
    own.lastPhase = info.phase;
    if (isView(&op)) {
      own = demands.lookup(op.getResult(0));
      own.evaluations = std::max(own.evaluations, 1.0) * getGrowth(&op);
      own.byStencil |= shiftsRows(&op);
    }
    if (auto take = dyn_cast<TakeOp>(op))
      demands[take.getPositions()].asPositions = true;
    if (own.byGather || op.hasAttr(scatteredAttrName))
      demands[op.getOperand(0)].byGather = true;
    for (Value operand : op.getOperands()) {
      Demand &demand = demands[operand];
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
  if (!info.variable && demand.byVariable)
    return info.cost > 3 * readCost || value.getDefiningOp<TakeOp>();
  // A stencil's input also takes a kernel of its own, and a wait for all cores.
  double storeCost = demand.byStencil ? 12 : 3;
  if (getBytes(value) > Thresholds::of(value).cacheBytes)
    storeCost = demand.byStencil ? 48 : 8;
  return (demand.evaluations - 1) * (info.cost - readCost) >
         storeCost * readCost;
}

/// Whether a field should stand in for the `heldBytes` that it is computed
/// from, while a later batch goes to other ranks and back.
static bool outlastsItsSources(Value value, const FieldInfo &info,
                               Demand demand, int64_t heldBytes) {
  return demand.lastPhase > info.phase + 1 && 2 * heldBytes > getBytes(value);
}

/// A large table of positions is copied once, into the order that it is read.
static bool needsOwnLayout(Value value, const FieldInfo &info, Demand demand) {
  return demand.asPositions && !info.variable && getShape(value).size() > 1 &&
         getBytes(value) > Thresholds::of(value).cacheBytes;
}

/// Selecting lines before the next transposition saves most of that one.
static bool selectsLines(Operation *op, const FieldInfo &info) {
  return isa<TakeOp, cel::SliceOp>(op) && getGrowth(op) < 0.8 &&
         info.beforeTransform &&
         Transform::match(op->getOperand(0).getDefiningOp());
}

DenseMap<Value, FieldInfo> plan::chooseStoredFields(func::FuncOp function) {
  DenseMap<Value, FieldInfo> fields = findDependences(function);
  DenseMap<Value, Demand> demands = findDemands(function, fields);
  DenseMap<Value, unsigned> depths;
  // The largest temporary buffer that reading each field needs.
  DenseMap<Value, int64_t> held;
  for (Value argument : function.getArguments())
    if (getPhase(argument) > 0)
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
    if (isa<cel::RollOp>(op)) // Read from both sides of the seam.
      info.cost *= 2;
    if (isa<cel::ReduceOp>(op) && !accumulated)
      info.cost /= getGrowth(&op);
    if (!Transform::match(&op))
      info.cost += getCost(&op);
    depths[value] = depth;
    Demand demand = demands.lookup(value);
    info.stored =
        Transform::match(&op) || accumulated || info.cost > maxCost ||
        depth > maxDepth || selectsLines(&op, info) ||
        needsOwnLayout(value, info, demand) ||
        (!isView(&op) && (isWorthStoring(value, info, demand) ||
                          outlastsItsSources(value, info, demand, heldBytes)));
    held[value] = info.stored && info.variable ? getBytes(value) : heldBytes;
  }
  return fields;
}
