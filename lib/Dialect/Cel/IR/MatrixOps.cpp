//===- MatrixOps.cpp - The rules of the ops on matrices -------------------===//

#include "cel/Dialect/Cel/IR/Matrices.h"

using namespace mlir;
using namespace mlir::cel;

/// The time grows with the cube of this.
static constexpr int64_t maxColumns = 1024;
/// Values that differ by so many roundings of the largest count as equal.
static constexpr double roundings = 8;

static bool givesValues(Operation *op) {
  return isa<EigenvaluesOp, SingularValuesOp>(op);
}

static LogicalResult verifyMatrices(Operation *op) {
  RankedTensorType type = getFieldType(op->getOperand(0));
  Indices shape(type.getShape());
  bool mayBeTall = isa<SingularValuesOp, ShrinkOp>(op);
  if (shape.size() < 2 || shape.back() > maxColumns || // C1
      (mayBeTall ? shape.end()[-2] < shape.back()
                 : shape.end()[-2] != shape.back()))
    return op->emitOpError()
           << "takes " << type << "; expected "
           << (mayBeTall ? "tall" : "square") << " matrices with at most "
           << maxColumns << " columns";
  auto real = cast<RankedTensorType>(getRealType(type));
  shape.erase(shape.end() - 2);
  if (Type expected = givesValues(op) ? real.clone(shape) : type;
      op->getResult(0).getType() != expected) // C2
    return op->emitOpError() << "must give " << expected;
  if (Type expected = real.clone(ArrayRef(shape).drop_back());
      op->getNumOperands() > 1 && op->getOperand(1).getType() != expected) // C3
    return op->emitOpError() << "needs a threshold of " << expected;
  return success();
}

static AxisRule getMatrixRule(Operation *op) {
  AxisRule rule(op, getShape(op->getResult(0)));
  auto &indices = rule.operands[0].indices;
  std::fill(rule.kinds.begin() + std::ssize(indices) - 2, rule.kinds.end(),
            AxisKind::Whole);
  if (givesValues(op)) {
    indices.back() = indices.end()[-2];
    indices.end()[-2] = {.kind = AxisIndex::Data};
  }
  return rule;
}

#define MATRIX_OP(Op)                                                          \
  LogicalResult Op::verify() { return verifyMatrices(*this); }                 \
  AxisRule Op::getAxisRule() { return getMatrixRule(*this); }

MATRIX_OP(InverseOp)
MATRIX_OP(EigenvectorsOp)
MATRIX_OP(EigenvaluesOp)
MATRIX_OP(SingularValuesOp)
MATRIX_OP(ShrinkOp)

/// Entry `(i, j)` of the first has value `i`, and of the second value `j`.
static std::pair<Term, Term> pairUp(Term values) {
  Indices shape(getShape(values));
  int64_t rank = std::ssize(shape);
  shape.push_back(shape.back());
  return {values.broadcast(shape, getOtherAxes(rank, rank + 1)),
          values.broadcast(shape, getOtherAxes(rank - 1, rank + 1))};
}

/// Where `size` is more than the rounding of the largest of its matrix's
/// `values`. NaN is.
static Term exceedsRounding(Term size, Term values) {
  int64_t last = std::ssize(getShape(values)) - 1;
  auto end = [&](int64_t place) {
    Indices shape(getShape(values)), starts(shape.size(), 0);
    std::tie(shape.back(), starts.back()) = std::pair(1, place);
    return values.slice(shape, starts).reduce(last).apply<AbsOp>();
  };
  Term noise = end(0).apply<MaximumOp>(end(getShape(values).back() - 1)) *
               (roundings * getEpsilon(values));
  return size
      .compare(Predicate::le,
               noise.broadcast(getShape(size), getOtherAxes({}, last)))
      .apply<NotOp>();
}

Value InverseOp::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {
  Term y(builder, getLoc(), getResult());
  return -multiplyMatrices(multiplyMatrices(y, y.with(d[0])), y);
}

Value EigenvaluesOp::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {
  Term v = buildEigenvectors(getTerm(builder, *this));
  return dotColumns(multiplyMatrices(v.with(d[0]), v), v);
}

Value EigenvectorsOp::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {
  Term a = getTerm(builder, *this), v = a.with(getResult());
  Term values = a.applyAs<EigenvaluesOp>(
      cast<ShapedType>(getRealType(getType())).clone(getShape(a).drop_back()));
  auto [own, other] = pairUp(values);
  Term gap = other - own;
  Term turns =
      gap.reciprocal().project(exceedsRounding(gap.apply<AbsOp>(), values));
  Term coupling =
      multiplyMatrices(getAdjoint(v), multiplyMatrices(a.with(d[0]), v));
  return multiplyMatrices(v, scaleBy(coupling, turns));
}

Value SingularValuesOp::buildDifferential(OpBuilder &builder,
                                          ArrayRef<Value> d) {
  Term values(builder, getLoc(), getResult());
  auto [left, right] = Factors::of(values.with(getInput()));
  Term unit = scaleColumns(
      left, invertOrZero(values).project(exceedsRounding(values, values)));
  return dotColumns(multiplyMatrices(values.with(d[0]), right), unit);
}

/// The result is `A g(A^H A)`, so its differential has the divided differences
/// of `g` between squared singular values, which are finite where two are
/// equal.
Value ShrinkOp::buildDifferential(OpBuilder &builder, ArrayRef<Value> d) {
  Term a = getTerm(builder, *this), values = buildSingularValues(a);
  auto [left, right] = Factors::of(a);
  auto spread = [&](Value each) {
    return a.with(each).broadcast(getShape(values),
                                  getOtherAxes({}, std::ssize(getShape(each))));
  };
  Term threshold = spread(getThreshold());
  Term isKept = values.compare(Predicate::lt, threshold).apply<NotOp>();
  Term raised = values.apply<MaximumOp>(threshold),
       inverse = invertOrZero(raised);
  Term change = a.with({});
  if (d[1])
    change = -scaleColumns(left, spread(d[1]) * inverse.project(isKept));
  if (d[0]) {
    auto [valueI, valueJ] = pairUp(values);
    auto [keptI, keptJ] = pairUp(isKept);
    auto [raisedI, raisedJ] = pairUp(raised);
    Term share = keptI.apply<AndOp>(keptJ).apply<WhereOp>(
        valueI.constant(1), (raisedI - raisedJ) / (valueI - valueJ));
    Term slopes = (share * pairUp(threshold * inverse).first *
                   pairUp(inverse).second * invertOrZero(valueI + valueJ))
                      .project(keptI.apply<OrOp>(keptJ));
    Term moved = multiplyMatrices(a.with(d[0]), right);
    Term half = multiplyMatrices(getAdjoint(left), moved);
    change =
        change +
        scaleColumns(moved, getShrinkFactors(values, a.with(getThreshold()))) +
        multiplyMatrices(left, scaleBy(half + getAdjoint(half), slopes));
  }
  return multiplyMatrices(change, getAdjoint(right));
}
