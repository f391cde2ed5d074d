//===- Jam.cpp - Unroll and jam -------------------------------------------===//

#include "Jam.h"

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::jit;

/// Shorter columns stay in the first cache from one row to the next.
static constexpr int64_t minColumnTrips = 256;
/// Outside a tile: the rows that share loads, and the size of one.
static constexpr int64_t jammedRows = 4, maxJammedOps = 40;

/// Clones `block` for each row, fusing the copies of inner loops. Ops that are
/// the same in every row are cloned once.
static void jam(ImplicitLocOpBuilder &b, Block &block,
                const DenseSet<Value> &varying,
                MutableArrayRef<IRMapping> rows) {
  for (Operation &op : block.without_terminator()) {
    auto inner = dyn_cast<scf::ForOp>(op);
    if (!usesAny(&op, varying)) {
      Operation *shared = b.clone(op, rows.front());
      for (IRMapping &row : rows)
        row.map(op.getResults(), shared->getResults());
      continue;
    }
    if (!inner || varying.contains(inner.getInductionVar())) {
      for (IRMapping &row : rows)
        b.clone(op, row);
      continue;
    }
    auto gather = [&](ValueRange values) {
      SmallVector<Value> all;
      for (IRMapping &row : rows)
        for (Value value : values)
          all.push_back(row.lookupOrDefault(value));
      return all;
    };
    Loop copy = Loop(inner).recreate(b, gather(inner.getInitArgs()));
    for (OpOperand &bound : copy->getOpOperands().take_front(3))
      bound.set(rows.front().lookupOrDefault(bound.get()));
    size_t count = op.getNumResults();
    for (auto [i, row] : llvm::enumerate(rows)) {
      row.map(inner.getInductionVar(), copy.getIndex());
      row.map(inner.getRegionIterArgs(),
              copy.getCarried().slice(i * count, count));
      row.map(op.getResults(), copy->getResults().slice(i * count, count));
    }
    b.setInsertionPointToStart(&copy.getBody());
    jam(b, *inner.getBody(), varying, rows);
    buildYield(b, copy, gather(inner.getYieldedValues()));
    b.setInsertionPointAfter(copy);
  }
}

void jit::unrollAndJam(scf::ForOp loop, int64_t count) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Form lower = Loop(loop).getLower(), trips = Loop(loop).getTrips();
  Value groups = buildQuotient(b, trips, count);
  loop.setLowerBound(
      (lower + Form::of(buildAtLeastZero(b, groups)) * count).build(b));
  Value group = enterLoop(b, makeIndex(b, 0), groups).getInductionVar();
  SmallVector<IRMapping> rows(count);
  for (auto [i, row] : llvm::enumerate(rows))
    row.map(loop.getInductionVar(),
            (lower + Form::atom(group) * count + i).build(b));
  jam(b, *loop.getBody(), getVarying(Loop(loop)), rows);
  if (trips.isConstant() && trips.constant % count == 0)
    loop.erase();
}

bool jit::isReductionOfRows(Loop loop) {
  Loop rows = loop->getParentOp();
  if (!rows || rows->getNumResults() || loop->getNumResults() != 1 ||
      getLoops(rows).size() != 2 || !loop.hasBoundsFixedIn(rows) ||
      countOps(rows) > maxJammedOps || guessTrips(rows) < jammedRows)
    return false;
  DenseSet<Value> byRow = getVarying(rows), byLane = getVarying(loop);
  return llvm::any_of(Access::getAll(loop), [&](const Access &access) {
    return !usesAny(access.op, byRow) && usesAny(access.op, byLane);
  });
}

void jit::jamReductions(scf::ForOp loop) {
  auto rows = dyn_cast<scf::ForOp>(loop->getParentOp());
  if (!rows || !rows->hasAttr(parallelAttrName) ||
      !isReductionOfRows(Loop(loop)))
    return;
  explain(rows, "tiled by " + Twine(jammedRows) + " for registers");
  unrollAndJam(rows, jammedRows);
}

void jit::jamColumns(scf::ForOp rows) {
  Loop loop = Loop(rows).getOnlyChild();
  if (!loop || !getChildren(loop).empty() || rows.getNumResults() ||
      !rows->hasAttr(parallelAttrName) || loop->hasAttr(rowsAttrName) ||
      !loop.hasBoundsFixedIn(rows) || countOps(rows) > maxJammedOps ||
      guessTrips(Loop(rows)) < jammedRows || guessTrips(loop) < minColumnTrips)
    return;
  for (Operation *op = rows; op; op = op->getParentOp())
    if (op->hasAttr(lanesAttrName))
      return;
  DenseSet<Value> byRow = getVarying(Loop(rows)), byColumn = getVarying(loop);
  if (llvm::none_of(Access::getAll(loop), [&](const Access &access) {
        return getStride(access, Loop(rows), byRow) == 1 &&
               std::abs(
                   getStride(access, loop, byColumn).value_or(INT32_MAX)) >=
                   minColumnTrips;
      }))
    return;
  explain(rows, "tiled by " + Twine(jammedRows) + " for the cache");
  unrollAndJam(rows, jammedRows);
}
