//===- StepStops.cpp - When a fit ends, and its standard errors -----------===//

#include "Step.h"
#include "cel-c/Runtime.h"

using namespace mlir;
using namespace mlir::cel;
using namespace mlir::cel::lm;

/// Iterations with no progress after which a problem ends, with and without
/// evidence that rounding is the cause.
static constexpr double stallsAtFloor = 4, maxStalls = 30;
/// Bounds on the ratio of one Newton step to the one before: the least that is
/// believed, and the most that counts as quick convergence.
static constexpr double leastRate = 0.05, quickRate = 0.25;

Newton Step::solveUndamped() const {
  const Model &model = state.model;
  // This floor of damping stands for the rounding in the matrix.
  Terms diagonal =
      each([&](int64_t i) { return model.curvature[i] * (1 + 8 * epsilon); });
  Terms free = each([&](int64_t i) {
    return ~isHeld(i, state.point[i], -model.gradient[i]);
  });
  Terms flat = each([&](int64_t i) {
    return free[i] & absolute(diagonal[i]).compare(Predicate::lt, tiny);
  });
  Terms gradient =
      each([&](int64_t i) { return model.gradient[i].project(free[i]); });
  Elimination exact(diagonal, model.coupling,
                    each([&](int64_t i) { return free[i] & ~flat[i]; }));
  Terms against = exact.solve(gradient);
  return {free,
          flat,
          gradient,
          diagonal,
          each([&](int64_t i) { return -against[i]; }),
          exact.getInverseDiagonal(),
          exact.isDefinite(),
          sum([&](int64_t i) { return gradient[i] * against[i]; }) * 0.5};
}

void Step::countStalls(const Newton &newton, Term fell) {
  Term &record = state.record;
  Term progress = fell | (newton.isDefinite & newton.decrement.compare(
                                                  Predicate::lt, record * 0.9));
  record = choose(
      progress,
      choose(newton.isDefinite, newton.decrement, record.constant(INFINITY)),
      record);
  state.stalls = (state.stalls + 1.0).project(~progress);
}

Terms Step::findCollinear(const Newton &newton) const {
  return each([&](int64_t i) {
    return (newton.variance[i] * newton.diagonal[i])
        .compare(Predicate::gt, 0.01 / epsilon);
  });
}

/// How far unknown `i` may end from the minimum.
Term Step::getAllowance(const Newton &newton, int64_t i) const {
  Term noise = root(newton.variance[i]) * root(state.model.size);
  return (absolute(state.point[i]) + noise) * tolerance;
}

/// Whether, at the rate that the steps shrink, this one ends within the
/// tolerance. Another evaluation would then only confirm that.
Term Step::isOneStepAway(const Newton &newton) const {
  Term rate = root(newton.decrement / state.record);
  Term left =
      atLeast(rate, rate.constant(leastRate)) * root(newton.decrement * 2.0);
  Term isOff = any([&](int64_t i) {
    Term end = state.point[i] + newton.way[i];
    return newton.flat[i] | end.compare(Predicate::lt, lower[i]) |
           end.compare(Predicate::gt, upper[i]) |
           ~(left * root(newton.variance[i]))
                .compare(Predicate::le, getAllowance(newton, i));
  });
  Terms collinear = findCollinear(newton);
  return newton.isDefinite & isPositive(rate) &
         rate.compare(Predicate::lt, quickRate) & ~isOff & ~any([&](int64_t i) {
           return collinear[i] | (newton.free[i] & isZero(newton.gradient[i]));
         });
}

Term Step::chooseStop(const Newton &newton) const {
  const Model &model = state.model;
  Term isNear = ~any([&](int64_t i) {
    return ~absolute(newton.way[i])
                .compare(Predicate::le, getAllowance(newton, i));
  });
  Term atFloor = newton.decrement.compare(Predicate::le, model.rounding) &
                 state.stalls.compare(Predicate::ge, stallsAtFloor);
  Term isLeast = newton.isDefinite & ~any([&](int64_t i) {
                   return newton.flat[i] & ~isZero(newton.gradient[i]);
                 });
  Terms collinear = findCollinear(newton);
  Term isSingular =
      any([&](int64_t i) { return newton.flat[i] | collinear[i]; });
  // A problem that a mask has removed has nothing left to determine.
  Term isEmpty = isFirst & isZero(model.rounding) & ~any([&](int64_t i) {
                   return newton.free[i] & ~newton.flat[i];
                 });
  Term stop = tolerance.constant(CEL_STOP_ITERATION_LIMIT);
  auto stopIf = [&](Term condition, CelStop reason) {
    stop = choose(condition, stop.constant(reason), stop);
  };
  stopIf(state.stalls.compare(Predicate::ge, maxStalls), CEL_STOP_NO_DESCENT);
  stopIf(isLeast & atFloor, CEL_STOP_PRECISION_FLOOR);
  stopIf(isLeast & isNear, CEL_STOP_CONVERGED);
  stopIf(isLeast & (isNear | atFloor) & isSingular & ~isEmpty,
         CEL_STOP_SINGULAR);
  return stop;
}

/// Least squares take their noise from the residuals; a likelihood has its own.
Terms Step::estimateErrors(const Newton &newton, Term stop) const {
  const Model &model = state.model;
  Term one = tolerance.constant(1), unknown = one.constant(NAN);
  Term freedom = model.residuals -
                 sum([&](int64_t i) { return one.project(newton.free[i]); });
  Term least = atLeast(model.size - newton.decrement * 2.0, one.constant(0));
  Term isLeast = stop.compare(Predicate::le, CEL_STOP_PRECISION_FLOOR) |
                 stop.compare(Predicate::eq, CEL_STOP_SINGULAR);
  Term dispersion =
      choose(isZero(model.residuals), one,
             choose(isPositive(freedom), least / freedom, unknown));
  Term deviation = choose(isLeast, root(dispersion), unknown);
  Terms collinear = findCollinear(newton);
  Term isValley = isLeast & ~any([&](int64_t i) { return newton.flat[i]; });
  return each([&](int64_t i) {
    return choose(collinear[i] & isValley, one.constant(INFINITY),
                  choose(newton.free[i] & ~newton.flat[i],
                         root(newton.variance[i]) * deviation, unknown));
  });
}
