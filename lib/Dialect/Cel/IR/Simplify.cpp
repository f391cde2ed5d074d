//===- Simplify.cpp - Rules that compute with axes or numbers -------------===//
//
// Each rule removes an op, shortens a chain of views or shrinks a field, so
// they settle.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Rules.h"
#include "cel/Dialect/Cel/IR/Scalar.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::cel;

static int64_t countElements(Value field) {
  return getFieldType(field).getNumElements();
}

/// The value of `op` everywhere, if its operands are constants and it has one.
static std::optional<Scalar> foldConstants(Operation *op) {
  SmallVector<Scalar, 3> x;
  for (Value operand : op->getOperands()) {
    if (!matchConstant(operand))
      return std::nullopt;
    x.push_back(*matchConstant(operand));
  }
  x.resize(3);
  if (op->hasTrait<Pointwise>())
    return getScalarFunction(op)(x[0], x[1], x[2]);
  double copies = double(countElements(op->getOperand(0))) /
                  double(countElements(op->getResult(0)));
  if (isa<DotOp>(op))
    return (x[0].real() * x[1].real() + x[0].imag() * x[1].imag()) * copies;
  if (isa<ReduceOp>(op))
    return x[0] * copies;
  if (x[0] == 0.0 && isa<LinearOpInterface>(op) && !isProduct(op))
    return x[0];
  if (isView(op) && (isa<RollOp>(op) || !getAxisRule(op).hasEdges()))
    return x[0];
  return std::nullopt;
}

static Value cloneWith(OpBuilder &builder, Operation *op, ValueRange operands) {
  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  return clone->getResult(0);
}

static Value moveConstantRight(OpBuilder &builder, Operation *op) {
  if (!(op->hasTrait<OpTrait::IsCommutative>() || isa<DotOp>(op)) ||
      !matchConstant(op->getOperand(0)))
    return {};
  return cloneWith(builder, op, {op->getOperand(1), op->getOperand(0)});
}

/// f(broadcast a, broadcast b) = broadcast f(a, b), on the smallest shape that
/// holds both. A conjugate stays: it is free inside the product that uses it,
/// and a second copy of the field anywhere else.
static Value sinkBroadcasts(OpBuilder &builder, Operation *op) {
  if (!op->hasTrait<Pointwise>() || isa<ConjOp>(op))
    return {};
  uint64_t mapped = 0, uniform = ~uint64_t{0};
  for (Value operand : op->getOperands()) {
    if (auto broadcast = operand.getDefiningOp<BroadcastOp>())
      mapped |= getAxisBits(broadcast.getAxes());
    else if (!matchConstant(operand))
      return {};
    uniform &= getUniformAxes(operand);
  }
  Value result = op->getResult(0);
  Indices axes, shape;
  for (auto [axis, extent] : llvm::enumerate(getShape(result)))
    if (mapped >> axis & 1) {
      axes.push_back(axis);
      shape.push_back(uniform >> axis & 1 ? 1 : extent);
    }
  if (ShapedType::getNumElements(shape) == countElements(result))
    return {};

  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    if (!operands.empty() && operand == op->getOperand(0)) {
      operands.push_back(operands.front()); // A square stays one.
    } else if (auto broadcast = operand.getDefiningOp<BroadcastOp>()) {
      Indices positions;
      for (int64_t axis : broadcast.getAxes())
        positions.push_back(llvm::find(axes, axis) - axes.begin());
      operands.push_back(
          getTerm(builder, broadcast).broadcast(shape, positions));
    } else {
      operands.push_back(createConstant(builder, op->getLoc(),
                                        getFieldType(operand).clone(shape),
                                        *matchConstant(operand)));
    }
  }
  Value small = cloneWith(builder, op, operands);
  small.setType(getFieldType(result).clone(shape));
  return Term(builder, op->getLoc(), small).broadcast(getShape(result), axes);
}

/// The derivative of `1 / x^n` would overflow long before its value does.
static Value expandSafePower(Term x, PowOp op) {
  std::optional<Scalar> exponent = matchConstant(op.getRhs());
  return exponent && exponent->real() >= -1 ? Value(x.power(*exponent))
                                            : Value();
}

static Value mergeConversions(Term x, ConvertOp op) {
  if (op.getInput().getType() == op.getType())
    return x;
  auto inner = op.getInput().getDefiningOp<ConvertOp>();
  auto bits = [](Value field) {
    return cast<RankedTensorType>(getRealType(field.getType()))
        .getElementTypeBitWidth();
  };
  if (!inner || bits(inner.getInput()) > bits(x))
    return {};
  return x.with(inner.getInput()).convert(getFieldType(op).getElementType());
}

/// Drops axes of extent 1, cancels against an inverse axis by axis, and joins a
/// transform over other axes that nothing else needs.
template <typename Op, typename Inverse>
static Value mergeTransforms(Term x, Op op) {
  bool centered = op.getCentered();
  uint64_t bits = getAxisBits(op.getAxes());
  auto list = [&](uint64_t chosen) {
    Indices axes;
    for (auto [axis, extent] : llvm::enumerate(getShape(x)))
      if (extent > 1 && (chosen >> axis & 1))
        axes.push_back(axis);
    return axes;
  };
  if (list(bits).empty())
    return x;
  if (list(bits).size() < op.getAxes().size())
    return x.apply<Op>(list(bits), centered);
  if (!op.getInput().hasOneUse())
    return {};
  if (auto inner = op.getInput().template getDefiningOp<Op>()) {
    uint64_t others = getAxisBits(inner.getAxes());
    if (inner.getCentered() == centered && !(bits & others))
      return x.with(inner.getInput())
          .template apply<Op>(list(bits | others), centered);
  }
  if (auto inner = op.getInput().template getDefiningOp<Inverse>()) {
    uint64_t others = getAxisBits(inner.getAxes());
    if (inner.getCentered() == centered && (bits & others) && bits != others)
      return x.with(inner.getInput())
          .template apply<Inverse>(list(others & ~bits), centered)
          .template apply<Op>(list(bits & ~others), centered);
  }
  return {};
}

/// Where the axes of `from` lie in `to`, if `to` only adds axes of extent 1.
static std::optional<Indices> findAddedAxes(ArrayRef<int64_t> from,
                                            ArrayRef<int64_t> to) {
  Indices axes;
  for (auto [axis, extent] : llvm::enumerate(to)) {
    if (axes.size() < from.size() && extent == from[axes.size()])
      axes.push_back(axis);
    else if (extent != 1)
      return std::nullopt;
  }
  return axes.size() == from.size() ? std::optional(axes) : std::nullopt;
}

static Value mergeBroadcasts(Term x, BroadcastOp op) {
  if (op.getInput().getType() == op.getType())
    return x;
  Operation *inner = op.getInput().getDefiningOp();
  std::optional<Indices> axes;
  if (auto broadcast = dyn_cast_if_present<BroadcastOp>(inner))
    axes = Indices(broadcast.getAxes());
  else if (isa_and_present<ReshapeOp>(inner))
    axes = findAddedAxes(getShape(inner->getOperand(0)), getShape(x));
  if (!axes)
    return {};
  return x.with(inner->getOperand(0))
      .broadcast(getShape(op), gather(op.getAxes(), *axes));
}

static Value mergeReductions(Term x, ReduceOp op) {
  if (countElements(x) == countElements(op))
    return x.reshape(getShape(op));
  auto inner = op.getInput().getDefiningOp<ReduceOp>();
  if (!inner || !inner->hasOneUse())
    return {};
  Indices kept =
      getOtherAxes(inner.getAxes(), getShape(inner.getInput()).size());
  Indices axes = gather(kept, op.getAxes());
  llvm::append_range(axes, inner.getAxes());
  llvm::sort(axes);
  return x.with(inner.getInput()).reduce(axes);
}

static Value mergeTransposes(Term x, TransposeOp op) {
  if (auto inner = op.getInput().getDefiningOp<TransposeOp>())
    return x.with(inner.getInput())
        .transpose(gather(inner.getAxes(), op.getAxes()));
  return llvm::is_sorted(op.getAxes()) ? x : Value();
}

static Value mergeReshapes(Term x, ReshapeOp op) {
  if (auto inner = op.getInput().getDefiningOp<ReshapeOp>())
    return x.with(inner.getInput()).reshape(getShape(op));
  return op.getInput().getType() == op.getType() ? x : Value();
}

static Value mergeRolls(Term x, RollOp op) {
  auto inner = op.getInput().getDefiningOp<RollOp>();
  Indices shifts;
  for (auto [axis, shift, n] : llvm::enumerate(op.getShifts(), getShape(x)))
    shifts.push_back((shift % n + (inner ? inner.getShifts()[axis] % n : 0)) %
                     n);
  if (inner)
    return x.with(inner.getInput()).roll(shifts);
  return llvm::count(shifts, 0) == std::ssize(shifts) ? x : Value();
}

/// A window of a window is one window.
template <typename Op> static Value mergeWindows(Term x, Op op) {
  constexpr bool slices = std::is_same_v<Op, SliceOp>;
  if (op.getInput().getType() == op.getType() &&
      llvm::count(op.getStarts(), 0) == std::ssize(op.getStarts()))
    return x;
  auto inner = op.getInput().template getDefiningOp<Op>();
  if (!inner)
    return {};
  Op large = slices ? inner : op, small = slices ? op : inner;
  Indices starts, strides;
  for (auto [axis, count] : llvm::enumerate(
           getShape(slices ? Value(op) : Value(inner.getInput())))) {
    int64_t stride = large.getStrides()[axis];
    starts.push_back(large.getStarts()[axis] +
                     stride * small.getStarts()[axis]);
    strides.push_back(count > 1 ? stride * small.getStrides()[axis] : 1);
  }
  x = x.with(inner.getInput());
  return slices ? x.slice(getShape(op), starts, strides)
                : x.pad(getShape(op), starts, strides);
}

Value cel::simplify(OpBuilder &builder, Operation *op) {
  if (std::optional<Scalar> value = foldConstants(op))
    return createConstant(builder, op->getLoc(), op->getResultTypes()[0],
                          *value);
  if (Value swapped = moveConstantRight(builder, op))
    return swapped;
  if (Value broadcast = sinkBroadcasts(builder, op))
    return broadcast;
  Term x = getTerm(builder, op);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](PowOp op) { return expandSafePower(x, op); })
      .Case([&](ConvertOp op) { return mergeConversions(x, op); })
      .Case([&](FtOp op) { return mergeTransforms<FtOp, IftOp>(x, op); })
      .Case([&](IftOp op) { return mergeTransforms<IftOp, FtOp>(x, op); })
      .Case([&](BroadcastOp op) { return mergeBroadcasts(x, op); })
      .Case([&](ReduceOp op) { return mergeReductions(x, op); })
      .Case([&](TransposeOp op) { return mergeTransposes(x, op); })
      .Case([&](ReshapeOp op) { return mergeReshapes(x, op); })
      .Case([&](RollOp op) { return mergeRolls(x, op); })
      .Case<SliceOp, PadOp>([&](auto op) { return mergeWindows(x, op); })
      .Default(Value());
}
