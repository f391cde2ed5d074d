//===- Skew.cpp - Wavefronts of rows --------------------------------------===//
//
// A recurrence along a row leaves the processor waiting for each result. If the
// next row needs only what this one computed a few columns back, several rows
// run at once, each that many columns behind the one above:
//
//   row 0   h h h h m m m m m m
//   row 1   h h m m m m m m t t     h: heads, one row after another
//   row 2   m m m m m m t t t t     m: one loop for all rows;  t: tails
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_SKEWPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// With their neighbours, more rows could exceed the ways of a cache set.
static constexpr int64_t maxRows = 6;
/// Integers have short latencies, and share their registers with addresses.
static constexpr int64_t maxIntegerRows = 3;
/// A longer body has enough work of its own to overlap.
static constexpr int64_t maxJammedOps = 240;
static constexpr int64_t maxLag = 8;
static constexpr double minRowTrips = 32, minRowCount = 12;

namespace {
class Wavefront {
public:
  Wavefront(scf::ForOp rows, scf::ForOp columns)
      : b(rows.getLoc(), rows), rows(rows), columns(columns) {}
  bool findTotals();
  bool allows(int64_t count, int64_t lag);
  void build(int64_t count, int64_t lag);

private:
  /// One row's values, among which are those that `columns` carries for it.
  using Row = IRMapping;
  void emitColumns(MutableArrayRef<Row> group, Value lower, Value upper,
                   int64_t lag);

  ImplicitLocOpBuilder b;
  scf::ForOp rows, columns;
  /// For each value that `rows` carries, its position in `columns`.
  SmallVector<unsigned> positions;
  SmallVector<Value> totals;
};
} // namespace

/// All that passes from row to row must be reductions over both loops.
bool Wavefront::findTotals() {
  for (auto [i, total] : llvm::enumerate(rows.getRegionIterArgs())) {
    auto result = dyn_cast<OpResult>(rows.getYieldedValues()[i]);
    if (!result || result.getOwner() != columns || !total.hasOneUse() ||
        columns.getInitArgs()[result.getResultNumber()] != total ||
        !Reduction::match(Loop(rows), i).kind)
      return false;
    positions.push_back(result.getResultNumber());
  }
  return true;
}

bool Wavefront::allows(int64_t count, int64_t lag) {
  SmallVector<Access, 0> accesses = Access::getAll(rows);
  auto getPhase = [&](const Access &access) {
    Operation *op = rows.getBody()->findAncestorOpInBlock(*access.op);
    return op == columns ? 0 : op->isBeforeInBlock(columns) ? -1 : 1;
  };
  Distance below{Loop(rows), 1, count - 1};
  for (const Access &first : accesses)
    for (const Access &second : accesses) {
      int from = getPhase(first), to = getPhase(second);
      if (from < 0 || to > 0)
        continue;
      // What comes before the columns counts as the first of them.
      if (from > 0 ? mayConflict(first, second, rows, below)
                   : mayConflict(first, second, rows,
                                 {below, {Loop(columns), std::nullopt, -lag}}))
        return false;
    }
  return true;
}

void Wavefront::emitColumns(MutableArrayRef<Row> group, Value lower,
                            Value upper, int64_t lag) {
  SmallVector<Value> own;
  for (auto [position, value] : llvm::enumerate(columns.getRegionIterArgs()))
    if (!llvm::is_contained(positions, position))
      own.push_back(value);
  auto gather = [&] {
    SmallVector<Value> all = totals;
    for (Row &row : group)
      for (Value value : own)
        all.push_back(row.lookup(value));
    return all;
  };
  auto scatter = [&](ValueRange all) {
    totals = all.take_front(totals.size());
    for (auto [i, row] : llvm::enumerate(group))
      row.map(own, all.slice(totals.size() + i * own.size(), own.size()));
  };
  auto loop = scf::ForOp::create(b, lower, upper, makeIndex(b, 1), gather());
  loop.getBody()->clear();
  b.setInsertionPointToStart(loop.getBody());
  scatter(loop.getRegionIterArgs());
  for (auto [i, row] : llvm::enumerate(group)) {
    row.map(columns.getInductionVar(),
            (Form::atom(loop.getInductionVar()) - int64_t(i) * lag).build(b));
    for (auto [position, total] : llvm::zip(positions, totals))
      row.map(columns.getRegionIterArgs()[position], total);
    for (Operation &op : columns.getBody()->without_terminator())
      b.clone(op, row);
    auto next = llvm::map_to_vector(columns.getYieldedValues(), [&](Value x) {
      return row.lookupOrDefault(x);
    });
    row.map(columns.getRegionIterArgs(), next);
    for (auto [position, total] : llvm::zip(positions, totals))
      total = next[position];
  }
  buildYield(b, Loop(loop), gather());
  b.setInsertionPointAfter(loop);
  scatter(loop.getResults());
}

/// The original loop stays, for the rows that are left over.
void Wavefront::build(int64_t count, int64_t lag) {
  Form top = Loop(rows).getLower();
  Value groups = buildQuotient(b, Loop(rows).getTrips(), count);
  rows.setLowerBound(
      (top + Form::of(buildAtLeastZero(b, groups)) * count).build(b));
  auto loop = scf::ForOp::create(b, makeIndex(b, 0), groups, makeIndex(b, 1),
                                 rows.getInitArgs());
  rows.getInitArgsMutable().assign(loop.getResults());
  loop.getBody()->clear();
  b.setInsertionPointToStart(loop.getBody());
  totals.assign(loop.getRegionIterArgs().begin(),
                loop.getRegionIterArgs().end());

  Value lower = columns.getLowerBound(), upper = columns.getUpperBound();
  auto getHeadEnd = [&](int64_t i) {
    return (Form::of(lower) + (count - 1 - i) * lag).build(b);
  };
  SmallVector<Row> group(count);
  Block::iterator middle = columns->getIterator();
  for (int64_t i : llvm::seq(count)) {
    Row &row = group[i];
    row.map(rows.getInductionVar(),
            (top + Form::atom(loop.getInductionVar()) * count + i).build(b));
    for (Operation &op : llvm::make_range(rows.getBody()->begin(), middle))
      b.clone(op, row);
    for (auto [value, init] :
         llvm::zip(columns.getRegionIterArgs(), columns.getInitArgs()))
      row.map(value, row.lookupOrDefault(init));
    if (i + 1 < count)
      emitColumns(row, lower,
                  b.createOrFold<arith::MinSIOp>(getHeadEnd(i), upper), 0);
  }
  emitColumns(group, getHeadEnd(0), upper, lag);
  for (int64_t i : llvm::seq(count)) {
    Row &row = group[i];
    if (i > 0)
      emitColumns(row,
                  b.createOrFold<arith::MaxSIOp>(
                      (Form::of(upper) - i * lag).build(b), getHeadEnd(i)),
                  upper, 0);
    for (auto [result, value] :
         llvm::zip(columns.getResults(), columns.getRegionIterArgs()))
      row.map(result, row.lookup(value));
    for (Operation &op :
         llvm::make_range(std::next(middle), std::prev(rows.getBody()->end())))
      b.clone(op, row);
  }
  buildYield(b, Loop(loop), totals);
}

static bool hasRecurrence(Loop loop) {
  SmallVector<Access, 0> accesses = Access::getAll(loop);
  return !findRecurrence(loop).empty() ||
         llvm::any_of(accesses, [&](const Access &store) {
           return store.writes &&
                  llvm::any_of(accesses, [&](const Access &load) {
                    return !load.writes &&
                           mayConflict(store, load, loop, {{loop, 1, maxLag}});
                  });
         });
}

static void skew(scf::ForOp rows) {
  SmallVector<Loop> children = getChildren(rows);
  auto columns =
      children.size() == 1 ? dyn_cast<scf::ForOp>(*children[0]) : nullptr;
  if (!columns || columns->getParentOp() != rows ||
      !Loop(columns).hasBoundsFixedIn(rows) ||
      guessTrips(Loop(rows)) < minRowCount ||
      guessTrips(Loop(columns)) < minRowTrips || hasOrderedExit(rows))
    return;
  for (Operation *op = columns; op; op = op->getParentOp())
    if (op->hasAttr(lanesAttrName) || op->hasAttr(coldAttrName))
      return;
  WalkResult scan = rows.getBody()->walk([&](Operation *op) {
    return WalkResult(failure(isa<memref::AllocOp, ChunksOp, MathOp>(op) ||
                              (op != columns && isa<LoopLikeOpInterface>(op))));
  });
  bool hasFloats = llvm::any_of(Access::getAll(columns), [](const Access &x) {
    return isa<FloatType>(x.getType().getElementType());
  });
  int64_t count = std::min(hasFloats ? maxRows : maxIntegerRows,
                           maxJammedOps / countOps(columns));
  Wavefront wavefront(rows, columns);
  if (scan.wasInterrupted() || count < 2 || !wavefront.findTotals() ||
      !hasRecurrence(Loop(columns)) || !wavefront.allows(count, maxLag))
    return;
  int64_t lag = 1;
  while (!wavefront.allows(count, lag))
    lag *= 2;
  explain(rows, "runs as a wavefront of " + Twine(count) + " iterations");
  wavefront.build(count, lag);
}

namespace {
struct Skew : ReorderingPass<jit::impl::SkewPassBase<Skew>> {
  void reorder(func::FuncOp function) override { function.walk(skew); }
};
} // namespace
