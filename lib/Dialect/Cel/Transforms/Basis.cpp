//===- Basis.cpp - Frames that are sums of a few fields -------------------===//

#include "Basis.h"

using namespace mlir;
using namespace mlir::cel;

/// Bounds the recursion.
static constexpr int maxDepth = 32;

static Indices withExtent(ArrayRef<int64_t> shape, int64_t axis,
                          int64_t extent) {
  Indices changed(shape);
  changed[axis] = extent;
  return changed;
}

/// The start of `field`, as far as `shape` goes.
static Term crop(Term field, ArrayRef<int64_t> shape) {
  return field.slice(shape, Indices(shape.size(), 0));
}

static Term moveAxis(Term field, int64_t from, int64_t to) {
  Indices order = getOtherAxes(from, std::ssize(getShape(field)));
  order.insert(order.begin() + to, from);
  return field.transpose(order);
}

static std::optional<Expansion>
matchContraction(Term field, ContractOp op, int64_t axis,
                 const DenseSet<Value> &varying) {
  bool isLeft = !varying.contains(op.getLhs());
  Term matrix = field.with(op->getOperand(!isLeft));
  int64_t last = std::ssize(getShape(field)) - 1;
  if (varying.contains(matrix) || getShape(matrix).size() != 2 ||
      op.getLhsAxes().size() != 1 || axis != (isLeft ? 0 : last))
    return std::nullopt;
  int64_t own = op.getLhsAxes()[0], other = op.getRhsAxes()[0];
  if (!isLeft)
    std::swap(own, other);
  return Expansion{moveAxis(matrix, own, 1),
                   moveAxis(field.with(op->getOperand(isLeft)), other, axis)};
}

/// A contraction that has been expanded, or was written as a sum of products.
static std::optional<Expansion> matchSum(Term field, ReduceOp op, int64_t axis,
                                         const DenseSet<Value> &varying) {
  auto product = op.getInput().getDefiningOp<MulOp>();
  if (!product || op.getAxes().size() != 1)
    return std::nullopt;
  bool isLeft = !varying.contains(product.getLhs());
  Term matrix = field.with(product->getOperand(!isLeft)),
       terms = field.with(product->getOperand(isLeft));
  ArrayRef<int64_t> shape = getShape(product);
  int64_t summed = op.getAxes()[0], frames = axis + (axis >= summed);
  if (varying.contains(matrix) || !(getUniformAxes(terms) >> frames & 1) ||
      ~(getUniformAxes(matrix) | getAxisBits({summed, frames})))
    return std::nullopt;
  Indices plane(shape.size(), 1);
  plane[summed] = shape[summed];
  plane[frames] = shape[frames];
  Term basis = crop(matrix, plane)
                   .reshape(gather(shape, {std::min(summed, frames),
                                           std::max(summed, frames)}));
  Term coefficients =
      crop(terms, withExtent(shape, frames, 1))
          .reshape(gather(shape, getOtherAxes(frames, std::ssize(shape))));
  return Expansion{moveAxis(basis, summed > frames, 1),
                   moveAxis(coefficients, summed - (summed > frames), axis)};
}

static std::optional<Expansion>
find(Term field, int64_t axis, const DenseSet<Value> &varying, int depth) {
  Operation *op = Value(field).getDefiningOp();
  if (!op || depth > maxDepth || !varying.contains(field))
    return std::nullopt;
  if (auto contraction = dyn_cast<ContractOp>(op))
    return matchContraction(field, contraction, axis, varying);
  if (auto sum = dyn_cast<ReduceOp>(op))
    return matchSum(field, sum, axis, varying);

  // The other ops treat all frames alike, and so can act on the coefficients.
  unsigned number = 0;
  if (isa<MulOp, ProjectOp>(op)) {
    number =
        isa<ProjectOp>(op) || (getUniformAxes(op->getOperand(0)) >> axis & 1);
    if (!(getUniformAxes(op->getOperand(1 - number)) >> axis & 1))
      return std::nullopt;
  } else if (!isa<ConvertOp, NegOp, BroadcastOp, TransposeOp, ReshapeOp>(op)) {
    return std::nullopt;
  }
  AxisRule rule = getAxisRule(op);
  int64_t own = rule.getOperandAxis(number, axis);
  if (own == noAxis || !rule.isIdentity(number, own))
    return std::nullopt;
  std::optional<Expansion> found =
      find(field.with(op->getOperand(number)), own, varying, depth + 1);
  if (!found)
    return std::nullopt;
  Term &inner = found->coefficients;
  Indices shape = withExtent(getShape(field), axis, getShape(inner)[own]);
  if (isa<MulOp, ProjectOp>(op)) {
    Term factor =
        crop(field.with(op->getOperand(1 - number)), withExtent(shape, axis, 1))
            .broadcast(shape, getOtherAxes({}, std::ssize(shape)));
    inner = isa<MulOp>(op) ? inner * factor : inner.project(factor);
  } else if (isa<NegOp>(op)) {
    inner = -inner;
  } else if (isa<ConvertOp>(op)) {
    inner = inner.convert(getFieldType(field).getElementType());
  } else {
    inner = inner.view(rule.operands[0].indices, shape);
  }
  return found;
}

std::optional<Expansion> cel::findBasis(Term field, int64_t axis,
                                        const DenseSet<Value> &varying) {
  return find(field, axis, varying, 0);
}
