//===- LaneModel.cpp - An objective for one block of problems -------------===//

#include "Problems.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::cel;

static Indices getInnerAxes(ArrayRef<int64_t> axes) {
  Indices inner;
  for (auto [axis, role] : llvm::enumerate(axes))
    if (role == Problems::inner)
      inner.push_back(axis);
  return inner;
}

/// The entries of `values` for the inner axes, and `last` for the lanes.
static Indices keepInner(ArrayRef<int64_t> values, ArrayRef<int64_t> axes,
                         int64_t last) {
  Indices kept = gather(values, getInnerAxes(axes));
  kept.push_back(last);
  return kept;
}

/// Where the inner axes among `listed` lie once the others are gone.
static Indices renumber(ArrayRef<int64_t> listed, ArrayRef<int64_t> axes) {
  Indices places;
  for (int64_t axis : listed)
    if (axes[axis] == Problems::inner)
      places.push_back(llvm::count(axes.take_front(axis), Problems::inner));
  return places;
}

Indices LaneModel::getLaneShape(Value field, ArrayRef<int64_t> axes) const {
  return keepInner(getShape(field), axes, problems.getLanes());
}

LaneModel::LaneModel(OpBuilder &builder, const Problems &problems,
                     const Losses &losses)
    : builder(builder), problems(problems), losses(losses),
      function(losses.structure.function) {
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(function.front().without_terminator()));
  for (Value variable : getVariables(function))
    copyVariable(variable);
  for (Operation *op : ops)
    if (!losses.structure.isFixed(op->getResult(0))) {
      Value copy = copyVarying(op);
      copies[op->getResult(0)] = copy;
    }
  if (Value f = losses.structure.objective;
      losses.isSummand(function.front().back().getOpOperand(0)))
    summands[f] = copies[f] = get(f) + 0.0;
}

Term LaneModel::addBlock(Value argument, ArrayRef<int64_t> axes,
                         RankedTensorType type) {
  std::string map;
  for (int64_t axis : axes)
    map += axis == Problems::inner ? '.' : static_cast<char>('0' + axis);
  return term(addArgument(
      function, "lanes." + map + ":" + getName(function, argument), type));
}

void LaneModel::copyVariable(Value variable) {
  Indices axes = problems.getAxes(variable);
  Indices shape = getLaneShape(variable, axes);
  int64_t lanes = shape.back(), parts = isComplex(variable) ? 2 : 1;
  int64_t count = ShapedType::getNumElements(shape) / lanes;
  Term block = addBlock(
      variable, axes,
      RankedTensorType::get({count * parts, lanes}, problems.getElementType()));
  auto addUnknown = [&](int64_t row) {
    unknowns.push_back(block.slice({1, lanes}, {row, 0}).reshape({lanes}));
    return term(unknowns.back());
  };
  Term whole = term({});
  for (int64_t i = 0; i < count; ++i) {
    Term element = addUnknown(i * parts);
    if (parts == 2)
      element = element.apply<ComplexOp>(addUnknown(2 * i + 1));
    elements[variable].push_back(element);
    whole = whole + element.reshape({1, lanes}).pad({count, lanes}, {i, 0});
  }
  copies[variable] = whole.reshape(shape);
}

Value LaneModel::copyFixed(Value field, const Indices &axes) {
  if (Value known = fixedCopies[field][axes])
    return known;
  Indices shape = getLaneShape(field, axes);
  RankedTensorType type = getFieldType(field).clone(shape);
  Operation *op = field.getDefiningOp();
  Value copy;
  if (auto constant = matchConstant(field)) {
    copy = createConstant(builder, field.getLoc(), type, *constant);
  } else if (shape.size() > axes.size()) {
    copy = term(field).broadcast(shape, getOtherAxes({}, axes.size()));
  } else if (!op && isMask(field)) {
    // A variable cannot be boolean.
    copy = addBlock(field, axes, type.clone(builder.getF32Type()))
               .compare(Predicate::ne, 0.0);
  } else if (!op) {
    copy = addBlock(field, axes, type);
  } else {
    Indices from;
    for (int64_t target : followAxes(op))
      from.push_back(target >= 0 ? axes[target] : Problems::inner);
    SmallVector<Value> operands;
    for (Value operand : getFollowed(op))
      operands.push_back(copyFixed(operand, from));
    copy = rebuild(op, operands, from, axes);
  }
  return fixedCopies[field][axes] = copy;
}

Value LaneModel::copyVarying(Operation *op) {
  const Structure &structure = losses.structure;
  Value result = op->getResult(0);
  Value first = *llvm::find_if(op->getOperands(),
                               [&](Value x) { return !structure.isFixed(x); });
  Indices from = problems.getAxes(first), to = problems.getAxes(result);
  Indices shape = getLaneShape(result, to);

  // Taking one element straight from its unknown keeps the others out of its
  // derivatives.
  if (auto slice = dyn_cast<SliceOp>(op);
      slice && elements.contains(first) &&
      !losses.isSummand(op->getOpOperand(0)) &&
      ShapedType::getNumElements(shape) == shape.back()) {
    int64_t index = 0;
    for (int64_t axis : getInnerAxes(from))
      index = index * getShape(first)[axis] + slice.getStarts()[axis];
    return term(elements[first][index]).reshape(shape);
  }

  SmallVector<Value> operands;
  for (OpOperand &use :
       op->getOpOperands().take_front(getFollowed(op).size())) {
    Value operand = use.get();
    if (structure.isFixed(operand)) {
      // Each problem takes its share of what is added to their sum.
      double share = isa<AddOp, SubOp>(op) ? problems.countSummed(result) : 1;
      operands.push_back(term(copyFixed(operand, from)) * (1 / share));
    } else if (losses.isSummand(use)) {
      Value &summand = summands[operand];
      operands.push_back(summand = summand ? summand : get(operand) + 0.0);
    } else {
      operands.push_back(get(operand));
    }
  }
  return rebuild(op, operands, from, to);
}

/// `from` and `to` say what the axes of the operands and of the result are.
Value LaneModel::rebuild(Operation *op, ValueRange operands,
                         ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Term x(builder, op->getLoc(), operands[0]);
  Indices shape = getLaneShape(op->getResult(0), to);
  RankedTensorType type = getFieldType(op->getResult(0)).clone(shape);
  int64_t last = std::ssize(getShape(x)) - 1;
  // A count of 0 allows a mean of 0, where the logarithm is infinite.
  auto multiply = [&](Term a, Value b) {
    return llvm::any_of(op->getOperands(),
                        [](Value v) { return v.getDefiningOp<LogOp>(); })
               ? a.strongMul(b)
               : a * b;
  };
  auto clone = [&] {
    Operation *copy = builder.clone(*op);
    copy->setOperands(0, operands.size(), operands);
    copy->getResult(0).setType(type);
    return copy;
  };
  if (isView(op)) {
    AxisRule rule = getAxisRule(op);
    SmallVector<AxisIndex> indices;
    for (int64_t axis : getInnerAxes(from)) {
      AxisIndex &index = indices.emplace_back(rule.operands[0].indices[axis]);
      Indices place =
          index.axis == noAxis ? Indices() : renumber(index.axis, to);
      index.axis = place.empty() ? noAxis : place[0];
    }
    indices.push_back({.axis = std::ssize(shape) - 1});
    return x.view(indices, shape);
  }
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](MulOp) { return multiply(x, operands[1]); })
      .Case([&](DivOp quotient) {
        // One reciprocal serves all the samples of a problem.
        bool isShared =
            quotient.getRhs().getDefiningOp<BroadcastOp>() && !isComplex(x);
        return isShared ? x * x.with(operands[1]).reciprocal()
                        : x / operands[1];
      })
      .Case([&](DotOp) {
        Term product = multiply(x.conj(), operands[1]);
        return (isComplex(x) ? product.apply<RealOp>() : product)
            .reduce(getOtherAxes({}, last));
      })

      .Case(
          [&](ReduceOp sum) { return x.reduce(renumber(sum.getAxes(), from)); })

      .Case<ReduceMaxOp, FtOp, IftOp>([&](auto along) {
        auto copy = cast<decltype(along)>(clone());
        copy.setAxes(renumber(along.getAxes(), from));
        return copy.getResult();
      })
      .Case<TakeOp, ScatterAddOp>([&](auto indexed) {
        auto copy = cast<decltype(indexed)>(clone());
        copy.setAxis(renumber({indexed.getAxisAttr().getInt()}, from)[0]);
        return copy.getResult();
      })
      .Default([&](Operation *) { return clone()->getResult(0); });
}
