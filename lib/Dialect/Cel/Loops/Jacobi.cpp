//===- Jacobi.cpp - Eigenvectors by parallel rotations --------------------===//
//
// Each step zeroes n / 2 elements of every matrix at once (Brent and Luk,
// 1985), and is plain arithmetic on whole fields.
//
//===----------------------------------------------------------------------===//

#include "Batch.h"

using namespace mlir;
using namespace mlir::cel;

/// The method converges quadratically, most often in under ten.
static constexpr int64_t maxSweeps = 64;
/// An element counts as zero below this many roundings of the two on the
/// diagonal that it couples.
static constexpr double roundings = 2;

/// `count` elements down a diagonal, from `(row, column)`.
static Term getDiagonal(Term a, int64_t row, int64_t column, int64_t count) {
  ArrayRef<int64_t> shape = getShape(a);
  int64_t n = shape[rowAxis];
  return a.reshape({shape[0], n * n, shape[3]})
      .slice({shape[0], count, shape[3]}, {0, row * n + column, 0},
             {1, n + 1, 1});
}

static Term getRoot(Term diagonal) {
  return getRealPart(diagonal).apply<AbsOp>().apply<SqrtOp>();
}

/// NaN is not, so that it ends the sweeps. The matrix is of size 1 at most.
static Term isCoupling(Term element, Term root, Term otherRoot) {
  double epsilon = getEpsilon(element);
  return element.apply<AbsOp>().compare(
      Predicate::gt,
      root * otherRoot * (roundings * epsilon) + epsilon * epsilon * epsilon);
}

static Term join(Term first, Term second) {
  Indices shape(getShape(first));
  int64_t half = std::exchange(shape[1], 2 * shape[1]);
  return first.pad(shape, {0, 0, 0}) + second.pad(shape, {0, half, 0});
}

/// Where each index comes from, as the players of a round-robin tournament move
/// on. The first stays.
static Value createNextRound(Term real, int64_t n) {
  int64_t half = n / 2;
  Term from = real.ramp(n);
  auto add = [&](int64_t begin, int64_t end, int64_t shift) {
    if (half > 1 && begin < end)
      from = from + from.slice(end - begin, 0)
                        .constant(static_cast<double>(shift))
                        .pad(n, begin);
  };
  add(1, 2, half - 1);
  add(2, half, -1);
  add(half, n - 1, 1);
  add(n - 1, n, -half);
  return from.applyAs<ToPositionOp>(
      getFieldType(from).clone(IntegerType::get(Value(from).getContext(), 32)));
}

/// Rotates each index with the one half way round, and then pairs them anew.
static Terms rotatePairs(const Terms &states) {
  Term a = states[0], v = states[1];
  int64_t n = getShape(a)[rowAxis], half = n / 2;
  Term top = getDiagonal(a, 0, 0, half),
       bottom = getDiagonal(a, half, half, half);
  Term coupling = getDiagonal(a, 0, half, half);
  Term gap = (getRealPart(bottom) - getRealPart(top)) * 0.5;
  Term length = gap.apply<ComplexOp>(coupling.apply<AbsOp>()).apply<AbsOp>();
  Term divisor = gap.compare(Predicate::lt, 0.0)
                     .apply<WhereOp>(gap - length, gap + length);
  Term tangent =
      scaleBy(coupling, divisor.reciprocal())
          .project(isCoupling(coupling, getRoot(top), getRoot(bottom)));
  Term cosine = (getRealPart(tangent * tangent.conj()) + 1.0).power(-0.5);
  Term sine = scaleBy(tangent, cosine);
  Term cosines = join(cosine, cosine), sines = join(-sine.conj(), sine);
  auto rotate = [&](Term x, int64_t axis) {
    Indices shifts(4, 0);
    shifts[axis] = half;
    return scaleBy(x, spreadAlong(cosines, axis)) +
           x.roll(shifts) *
               spreadAlong(axis == rowAxis ? sines.conj() : sines, axis);
  };
  Term real = getRealPart(a);
  Value next = createNextRound(real, n);
  auto moveOn = [&](Term x, int64_t axis) {
    return x.applyAs<TakeOp>(getFieldType(x), next, axis);
  };
  Term distance = (numberAlong(real, rowAxis) - numberAlong(real, columnAxis))
                      .apply<AbsOp>();
  a = rotate(rotate(a, columnAxis), rowAxis)
          .project(distance.compare(Predicate::ne, static_cast<double>(half)));
  return {moveOn(moveOn(a, rowAxis), columnAxis),
          moveOn(rotate(v, columnAxis), columnAxis)};
}

static Term countCouplings(Term a, Type type) {
  Term root = getRoot(getDiagonal(a, 0, 0, getShape(a)[rowAxis]));
  Term real = getRealPart(a);
  Term isOff = numberAlong(real, rowAxis)
                   .compare(Predicate::ne, numberAlong(real, columnAxis));
  return real.constant(1)
      .project(isCoupling(a, spreadAlong(root, rowAxis),
                          spreadAlong(root, columnAxis))
                   .apply<AndOp>(isOff))
      .reduce({0, 1, 2, 3})
      .convert(type);
}

Term cel::diagonalizeByJacobi(OpBuilder &builder, Term batch) {
  // An odd matrix gets an index that is coupled to no other.
  Indices shape(getShape(batch)), origin(4, 0);
  int64_t n = shape[rowAxis], even = n + n % 2;
  shape[rowAxis] = shape[columnAxis] = even;
  Term a = batch.pad(shape, origin);
  Type wide = builder.getF64Type();
  // After a sweep, each index has met every other and is back in its place.
  auto sweep = [&](const Terms &states) {
    Terms next = repeat(builder, even - 1, {states[0], states[1]}, rotatePairs);
    next.push_back(countCouplings(next[0], wide));
    return next;
  };
  Term unknown = a.with(createConstant(builder, Value(a).getLoc(),
                                       RankedTensorType::get({}, wide), 1));
  Terms last = repeat(builder, maxSweeps, {a, createIdentity(a), unknown},
                      sweep, /*converges=*/true);

  // The rotations skip NaN, which the last factor puts back.
  Term values = getRealPart(getDiagonal(last[0], 0, 0, n));
  Term places = spreadAlong(countSmaller(values), columnAxis);
  Term v = selectLines(
      last[1].slice(getShape(batch), origin),
      places.compare(Predicate::eq, numberAlong(places, rowAxis)), columnAxis);
  Term size = batch.apply<AbsOp>().reduce({rowAxis, columnAxis});
  Term taint =
      size.compare(Predicate::eq, size).apply<WhereOp>(size.constant(1), size);
  return scaleBy(v, taint.broadcast(getShape(v), {0, 3}));
}
