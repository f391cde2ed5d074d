//===- Matrices.cpp - Formulas on batches of matrices ---------------------===//

#include "cel/Dialect/Cel/IR/Matrices.h"

#include <limits>

using namespace mlir;
using namespace mlir::cel;

static bool isSingle(Value field) {
  return cast<ShapedType>(getRealType(field.getType()))
      .getElementType()
      .isF32();
}

double cel::getEpsilon(Value field) {
  return isSingle(field) ? std::numeric_limits<float>::epsilon()
                         : std::numeric_limits<double>::epsilon();
}

Term cel::invertOrZero(Term x) {
  double smallest = isSingle(x) ? std::numeric_limits<float>::min()
                                : std::numeric_limits<double>::min();
  return x.reciprocal().project(
      x.compare(Predicate::lt, smallest).apply<NotOp>());
}

Term cel::getRealPart(Term x) { return isComplex(x) ? x.apply<RealOp>() : x; }

Term cel::scaleBy(Term x, Term factor) {
  return x * factor.convert(getFieldType(x).getElementType());
}

static int64_t getRank(Value field) { return std::ssize(getShape(field)); }

Term cel::multiplyMatrices(Term a, Term b) {
  int64_t rank = getRank(a);
  Indices shape(getShape(a));
  shape.push_back(getShape(b).back());
  return (a.broadcast(shape, getOtherAxes(rank, rank + 1)) *
          b.broadcast(shape, getOtherAxes(rank - 2, rank + 1)))
      .reduce(rank - 1);
}

Term cel::getAdjoint(Term a) {
  Indices order = getOtherAxes({}, getRank(a));
  std::swap(order.back(), order.end()[-2]);
  return a.transpose(order).conj();
}

Term cel::scaleColumns(Term a, Term factors) {
  return scaleBy(a, factors.broadcast(
                        getShape(a), getOtherAxes(getRank(a) - 2, getRank(a))));
}

Term cel::dotColumns(Term a, Term b) {
  return getRealPart(a * b.conj()).reduce(getRank(a) - 2);
}

std::pair<Term, Term> cel::normalizeMatrices(Term a) {
  int64_t rank = getRank(a);
  Term size = a.apply<AbsOp>().reduce({rank - 2, rank - 1});
  return {scaleBy(a, invertOrZero(size).broadcast(getShape(a),
                                                  getOtherAxes({}, rank - 2))),
          size};
}

Term cel::buildEigenvectors(Term a) {
  return a.applyAs<EigenvectorsOp>(getFieldType(a));
}

Term cel::buildSingularValues(Term a) {
  Indices shape(getShape(a));
  shape.erase(shape.end() - 2);
  return a.applyAs<SingularValuesOp>(
      cast<ShapedType>(getRealType(getFieldType(a))).clone(shape));
}

Term cel::buildShrunk(Term a, Term threshold) {
  return a.applyAs<ShrinkOp>(getFieldType(a), Value(threshold));
}

/// The Gram matrix loses singular values under the root of the precision. That
/// of the rotated columns is nearly diagonal, and Jacobi's method keeps them
/// there (Demmel and Veselic, 1992).
Factors Factors::of(Term a) {
  auto rotate = [](Term x) {
    Term unit = normalizeMatrices(x).first;
    return buildEigenvectors(-multiplyMatrices(getAdjoint(unit), unit));
  };
  Term first = rotate(a), left = multiplyMatrices(a, first),
       second = rotate(left);
  return {multiplyMatrices(left, second), multiplyMatrices(first, second)};
}

Term cel::getShrinkFactors(Term values, Term threshold) {
  threshold = threshold.broadcast(getShape(values),
                                  getOtherAxes({}, getRank(threshold)));
  return (values.constant(1) - threshold * invertOrZero(values))
      .project(values.compare(Predicate::lt, threshold).apply<NotOp>());
}
