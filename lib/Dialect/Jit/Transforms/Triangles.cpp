//===- Triangles.cpp - Triangular nests as rectangles ---------------------===//
//
// The columns of a triangle are cut into strips. In each, most rows cross the
// whole strip, and so form a rectangle that can be tiled like any other.
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_CUTTRIANGLESPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// Holds whole tiles of any type, and leaves little on the diagonal.
static constexpr int64_t stripColumns = 32;
static constexpr double minRows = 4 * stripColumns;
/// With less work for each element, tiles gain less than strips lose.
static constexpr double minInnerTrips = 8;

static bool isWorthCutting(Loop rows, Loop columns) {
  if (rows->getNumResults() || columns->getNumResults() ||
      guessTrips(rows) < minRows)
    return false;
  // A row without columns is dropped, so it must have no check of its own.
  for (Operation &op : rows.getBody())
    if (isa<IndexOp, CheckOp, ExactOp>(op))
      return false;
  SmallVector<Loop> inner = getChildren(columns);
  return llvm::any_of(inner,
                      [](Loop x) { return guessTrips(x) >= minInnerTrips; }) &&
         llvm::all_of(inner,
                      [&](Loop x) { return x.hasBoundsFixedIn(rows); }) &&
         findOrder(rows).empty() && findOrder(columns).empty();
}

static void cut(scf::ForOp loop) {
  Loop rows(loop), columns = rows.getOnlyChild();
  if (!isa_and_present<scf::ForOp>(static_cast<Operation *>(columns)))
    return;
  Form row = Form::atom(rows.getIndex());
  // The diagonal is at column `row + shift`, and is the upper bound or the
  // lower.
  bool isUpper = isOutside(columns.getLower(), rows);
  Form side = isUpper ? columns.getLower() : columns.getUpper();
  Form shift = (isUpper ? columns.getUpper() : columns.getLower()) - row;
  if (!isOutside(side, rows) || !isOutside(shift, rows) ||
      !isWorthCutting(rows, columns))
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Form left = isUpper ? side : rows.getLower() + shift;
  Form right = isUpper ? rows.getUpper() + shift - 1 : side;
  Value strip = enterLoop(b, makeIndex(b, 0),
                          buildBlockCount(b, right - left, stripColumns))
                    .getInductionVar();
  Form first = left + Form::atom(strip) * stripColumns;
  Value begin = first.build(b);
  Value end = arith::MinSIOp::create(b, (first + stripColumns).build(b),
                                     right.build(b));
  // Between these rows, the diagonal crosses the strip.
  Value top = (first - shift + 1).build(b),
        bottom = (Form::of(end) - shift).build(b);
  auto addRows = [&](Value from, Value to, bool isWhole) {
    Value lower = loop.getLowerBound(), upper = loop.getUpperBound();
    if (from)
      lower = arith::MaxSIOp::create(b, from, lower);
    if (to)
      upper = arith::MinSIOp::create(b, to, upper);
    scf::ForOp copy = cloneRange(b, loop, lower, upper, {});
    auto inner = cast<scf::ForOp>(*Loop(copy).getOnlyChild());
    if (isWhole || isUpper)
      inner.setLowerBound(begin);
    if (isWhole || !isUpper)
      inner.setUpperBound(end);
  };
  addRows(isUpper ? bottom : Value(), isUpper ? Value() : top,
          /*isWhole=*/true);
  addRows(top, bottom, /*isWhole=*/false);
  explain(columns, "cut into strips of " + Twine(stripColumns));
  loop.erase();
}

namespace {
struct CutTriangles
    : ReorderingPass<jit::impl::CutTrianglesPassBase<CutTriangles>> {
  void reorder(func::FuncOp function) override { function.walk(cut); }
};
} // namespace
