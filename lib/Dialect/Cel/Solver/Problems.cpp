//===- Problems.cpp - Independent problems in one objective ---------------===//

#include "Problems.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::cel;

static constexpr int64_t maxUnknowns = 16;
/// Each unknown takes a derivative of every op.
static constexpr int64_t maxOpsTimesUnknowns = 4000;
/// A block fills whole vectors, and its fields stay in the first-level cache.
static constexpr int64_t minLanes = 16, maxLanes = 64, blockElements = 4096;

/// Whether `LaneModel` can build the op again, with other axes.
static bool isFollowed(Operation &op) {
  return op.hasTrait<Pointwise>() || isView(&op) ||
         isa<ConstantOp, ReduceOp, ReduceMaxOp, DotOp, FtOp, IftOp, TakeOp,
             ScatterAddOp>(op);
}

Indices cel::followAxes(Operation *op) {
  AxisRule rule = getAxisRule(op);
  Indices axes;
  for (auto [own, index] : llvm::enumerate(rule.operands[0].indices)) {
    // All the problems of a block share one copy of any positions.
    bool isShared = rule.operands.size() > getFollowed(op).size() &&
                    rule.getOperandAxis(1, index.axis) != noAxis;
    if (!rule.isIdentity(0, own) || !rule.isBatch(index.axis) || isShared)
      axes.push_back(mixedAxis);
    else if (rule.kinds[index.axis] == AxisKind::Parallel)
      axes.push_back(rule.getResultAxis(index.axis));
    else
      axes.push_back(isa<LinearOpInterface>(op) ? summedAxis : mixedAxis);
  }
  return axes;
}

Problems::Problems(const Structure &structure, bool inOneBlock)
    : structure(structure) {
  func::FuncOp function = structure.function;
  auto ops = function.front().without_terminator();
  SmallVector<Value> variables = getVariables(function);
  int64_t numOps = llvm::range_size(ops);
  auto isPlain = [&](Operation &op) {
    auto isFixed = [&](Value x) { return structure.isFixed(x); };
    return llvm::all_of(op.getResults(), isFixed) ||
           (isFollowed(op) &&
            llvm::all_of(op.getOperands().drop_front(getFollowed(&op).size()),
                         isFixed));
  };
  if (!structure.lengths.empty() || structure.isFixed(structure.objective) ||
      numOps > maxOpsTimesUnknowns || !llvm::all_of(ops, isPlain) ||
      llvm::any_of(variables, [&](Value variable) {
        return getRealElementType(variable) != getElementType();
      }))
    return;

  SmallVector<Value> fields = variables;
  for (Operation &op : ops)
    if (!structure.isFixed(op.getResult(0)))
      fields.push_back(op.getResult(0));
  unsigned count = 0;
  for (Value field : fields)
    firstAxes[field] = std::exchange(count, count + getShape(field).size());
  llvm::IntEqClasses joined(count);
  for (Value field : ArrayRef(fields).drop_front(variables.size())) {
    Operation *op = field.getDefiningOp();
    auto varying = llvm::filter_to_vector(
        getFollowed(op), [&](Value x) { return !structure.isFixed(x); });
    for (auto [axis, target] : llvm::enumerate(followAxes(op)))
      for (Value operand : varying)
        joined.join(firstAxes.at(operand) + axis,
                    target >= 0 ? firstAxes.at(field) + target
                                : firstAxes.at(varying[0]) + axis);
  }
  for (unsigned axis : llvm::seq(count))
    classes.push_back(joined.findLeader(axis));

  for (auto [axis, extent] : llvm::enumerate(getShape(variables[0])))
    if (unsigned own = getClass(variables[0], axis);
        extent > 1 && separates(own)) {
      chosen.push_back(own);
      shape.push_back(extent);
    }
  auto countInner = [&](Value field) {
    return getFieldType(field).getNumElements() * (isComplex(field) ? 2 : 1) /
           (getCount() / countSummed(field));
  };
  int64_t own = 0, largest = 1;
  for (Value variable : variables)
    own += countInner(variable);
  for (Value field : fields)
    largest = std::max(largest, countInner(field));
  if (own <= maxUnknowns && own * numOps <= maxOpsTimesUnknowns)
    unknowns = own;
  lanes = inOneBlock ? getCount()
                     : std::min(getCount(), std::clamp(blockElements / largest /
                                                           minLanes * minLanes,
                                                       minLanes, maxLanes));
}

/// Whether every varying field either has the axis once or has been summed
/// along it, and such sums only add up to the objective.
bool Problems::separates(unsigned axisClass) {
  auto find = [&](Value field) {
    return llvm::filter_to_vector(
        llvm::seq<int64_t>(getShape(field).size()),
        [&](int64_t axis) { return getClass(field, axis) == axisClass; });
  };
  func::FuncOp function = structure.function;
  for (Value variable : getVariables(function))
    if (find(variable).size() != 1)
      return false;
  for (Operation &op : function.front().without_terminator()) {
    if (structure.isFixed(op.getResult(0)))
      continue;
    bool summed = false;
    for (OpOperand &use : op.getOpOperands()) {
      if (structure.isFixed(use.get()))
        continue;
      auto axes = find(use.get());
      if (axes.empty()) {
        if (!structure.passesOn(use) || isa<WhereOp, ComplexOp>(op))
          return false;
        summed = true;
        continue;
      }
      int64_t target = followAxes(&op)[axes[0]];
      summed |= target == summedAxis;
      if (target == mixedAxis ||
          llvm::any_of(getFollowed(&op), [&](Value other) {
            return structure.isFixed(other) && !canSplit(other, axes[0]);
          }))
        return false;
    }
    if (find(op.getResult(0)).size() != (summed ? 0 : 1))
      return false;
  }
  return true;
}

/// Whether each plane of a fixed field comes from one plane of the parameters.
bool Problems::canSplit(Value fixed, int64_t axis) {
  Operation *op = fixed.getDefiningOp();
  if (!op || isa<ConstantOp>(op))
    return true;
  if (!isFollowed(*op))
    return false;
  if (auto known = splittable.find({fixed, axis}); known != splittable.end())
    return known->second;
  Indices axes = followAxes(op);
  int64_t source = llvm::find(axes, axis) - axes.begin();
  bool can = source == std::ssize(axes)
                 ? isa<BroadcastOp>(op)
                 : llvm::all_of(getFollowed(op), [&](Value operand) {
                     return canSplit(operand, source);
                   });
  return splittable[{fixed, axis}] = can;
}

LogicalResult Problems::checkSmall() const {
  if (areSmall())
    return success();
  return func::FuncOp(structure.function).emitError()
         << "the objective is not a sum of independent smooth problems with at "
            "most "
         << maxUnknowns << " unknowns each";
}

Type Problems::getElementType() const {
  return getRealElementType(structure.objective);
}

Indices Problems::getAxes(Value field) const {
  Indices axes;
  for (int64_t axis : llvm::seq<int64_t>(getShape(field).size())) {
    const unsigned *found = llvm::find(chosen, getClass(field, axis));
    axes.push_back(found == chosen.end() ? inner : found - chosen.begin());
  }
  return axes;
}

int64_t Problems::countSummed(Value field) const {
  int64_t count = getCount();
  for (int64_t axis : getAxes(field))
    if (axis != inner)
      count /= shape[axis];
  return count;
}

//===----------------------------------------------------------------------===//
// Losses
//===----------------------------------------------------------------------===//

static bool addsUp(const Structure &structure, Operation *op) {
  return op && (isa<func::ReturnOp>(op) ||
                (structure.terms.contains(op->getResult(0)) &&
                 llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
                   return structure.isFixed(use.get()) ||
                          structure.passesOn(use);
                 })));
}

bool Losses::isSummand(OpOperand &use) const {
  return !structure.isFixed(use.get()) && addsUp(structure, use.getOwner()) &&
         !addsUp(structure, use.get().getDefiningOp());
}

Losses::Losses(const Structure &structure) : structure(structure) {
  llvm::SetVector<Value> losses;
  for (Operation &op : func::FuncOp(structure.function).front())
    for (OpOperand &use : op.getOpOperands())
      if (isSummand(use))
        losses.insert(use.get());
  for (Value loss : llvm::to_vector(losses)) {
    auto log = loss.getDefiningOp<LogOp>();
    if (!log || isComplex(loss))
      continue;
    Value mean = log.getInput();
    // A known background is often left out of the linear term.
    if (auto add = mean.getDefiningOp<AddOp>(); add && !losses.contains(mean))
      for (unsigned i : {0, 1})
        if (structure.isFixed(add->getOperand(i)))
          mean = add->getOperand(1 - i);
    if (losses.contains(loss) && losses.remove(mean)) {
      losses.remove(loss);
      logarithms.emplace_back(mean, loss);
    }
  }
  for (Value loss : losses)
    (matchSquare(loss) ? squares : others).push_back(loss);
}

bool Losses::areScored() const {
  return llvm::all_of(others, [&](Value x) { return structure.isAffine(x); });
}
