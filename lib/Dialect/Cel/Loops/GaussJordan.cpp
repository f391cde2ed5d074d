//===- GaussJordan.cpp - Inverses by elimination --------------------------===//

#include "Batch.h"

using namespace mlir;
using namespace mlir::cel;

/// So few steps need no loop, and then fuse, or move to `prepare`.
static constexpr int64_t maxUnrolled = 6;

/// The states are both sides of `[A | I]`, the number of the step in which each
/// row was the pivot, or 0, and the number of steps taken. No row moves.
static Terms eliminate(const Terms &states) {
  Term left = states[0], right = states[1], places = states[2],
       done = states[3];
  Term real = getRealPart(left);
  Term isColumn =
      numberAlong(real, columnAxis)
          .compare(Predicate::eq, done.broadcast(getShape(real), {}));
  Term column = left.project(isColumn).reduce(columnAxis);
  Term keys = places.compare(Predicate::eq, 0.0)
                  .apply<WhereOp>(-column.apply<AbsOp>(), places.constant(1));
  Term isPivot = countSmaller(keys).compare(Predicate::eq, 0.0);
  Term pivot = column.project(isPivot).reduce(rowAxis).broadcast(
      getShape(column), {0, 2});
  Term inRow = spreadAlong(isPivot, rowAxis);
  auto update = [&](Term side) {
    Term row =
        spreadAlong(side.project(inRow).reduce(rowAxis) / pivot, columnAxis);
    return inRow.apply<WhereOp>(row, side - spreadAlong(column, rowAxis) * row);
  };
  done = done + 1.0;
  return {update(left), update(right),
          isPivot.apply<WhereOp>(done.broadcast(getShape(places), {}), places),
          done};
}

Term cel::invertByElimination(OpBuilder &builder, Term batch) {
  int64_t n = getShape(batch)[rowAxis];
  Term places = getRealPart(batch).reduce(columnAxis).constant(0);
  Terms states{batch, createIdentity(batch), places,
               places.reduce({0, 1, 2}).constant(0)};
  if (n > maxUnrolled)
    states = repeat(builder, n, states, eliminate);
  else
    for (int64_t step = 0; step < n; ++step)
      states = eliminate(states);
  // Row k of the inverse is the pivot of step k.
  Term wanted = spreadAlong(states[2], columnAxis);
  return selectLines(
      states[1],
      wanted.compare(Predicate::eq, numberAlong(wanted, rowAxis) + 1.0),
      rowAxis);
}
