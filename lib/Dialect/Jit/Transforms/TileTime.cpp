//===- TileTime.cpp - Split tiling of sweeps in a time loop ---------------===//
//
// The rows are cut into bands that fit in the cache. Each band runs several
// time steps on fewer and fewer of its rows, and so needs nothing from its
// neighbours. The wedges that are left between the bands run afterwards.
//
//   step 2    w w b b b b w w w w b b b b w w
//   step 1    w b b b b b b w w b b b b b b w
//   step 0    b b b b b b b b b b b b b b b b
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_TILETIMEPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// The share of a core's own cache that a band takes.
static constexpr double bandCacheShare = 0.4;
/// With fewer, the arrays stay in the caches anyway, and cores would idle.
static constexpr int64_t minBands = 8;
/// At their widest, wedges take at most this share of a band.
static constexpr double maxWedgeShare = 0.5;
static constexpr int64_t minSteps = 2, maxSteps = 32, maxReach = 4;
/// Bounds the compile time.
static constexpr int64_t maxOps = 600;

namespace {
/// A statement of the time loop: a loop over rows, or else work on one row.
struct Sweep {
  Operation *op;
  Loop rows;
  int64_t first, end;
  /// Each array's accesses, less the row, on the first axis.
  SmallVector<std::pair<Access, int64_t>, 0> accesses = {};
  /// How far from a band's ends it stays in the first step.
  int64_t margin = 0;
};
} // namespace

static std::optional<Sweep> matchSweep(Operation *op, Loop time) {
  SmallVector<Access, 0> accesses = Access::getAll(op);
  llvm::erase_if(accesses, [&](const Access &access) {
    return !isWrittenIn(access.memref, time);
  });
  if (accesses.empty() || op->getNumResults() ||
      llvm::any_of(accesses, [](auto &x) { return x.indices.empty(); }))
    return std::nullopt;
  Form row = accesses.front().indices.front();
  Sweep sweep{op, Loop(), row.constant, row.constant + 1};
  if (Loop loop = op; !row.isConstant()) {
    if (!isa<scf::ForOp>(op) || !loop.getLower().isConstant() ||
        !loop.getUpper().isConstant() || !findOrder(loop).empty())
      return std::nullopt;
    sweep = {op, loop, loop.getLower().constant, loop.getUpper().constant};
    row = Form::atom(loop.getIndex());
  }
  for (const Access &access : accesses) {
    Form offset = access.indices.front() - row;
    if (!offset.isConstant() || std::abs(offset.constant) > maxReach)
      return std::nullopt;
    sweep.accesses.emplace_back(access, offset.constant);
  }
  return sweep;
}

/// How many rows apart the two may use one element, if they can.
static std::optional<int64_t> getReach(const Sweep &x, const Sweep &y) {
  std::optional<int64_t> reach;
  for (const auto &[first, from] : x.accesses)
    for (const auto &[second, to] : y.accesses)
      if (first.memref == second.memref && (first.writes || second.writes))
        reach = std::max(reach.value_or(0), std::abs(from - to));
  return reach;
}

/// Returns how much the margins grow with each step.
static int64_t chooseMargins(MutableArrayRef<Sweep> sweeps) {
  int64_t slope = 0;
  for (auto [i, sweep] : llvm::enumerate(sweeps))
    for (const Sweep &earlier : sweeps.take_front(i))
      if (std::optional<int64_t> reach = getReach(earlier, sweep))
        sweep.margin = std::max(sweep.margin, earlier.margin + *reach);
  for (const Sweep &sweep : sweeps)
    for (const Sweep &next : sweeps)
      if (std::optional<int64_t> reach = getReach(sweep, next))
        slope = std::max(slope, sweep.margin + *reach - next.margin);
  return slope;
}

/// The bytes of one row of each array that the sweeps go down. 0 if unknown.
static double countRowBytes(ArrayRef<Sweep> sweeps) {
  DenseSet<Value> seen;
  double bytes = 0;
  for (const Sweep &sweep : sweeps)
    for (const Access &access : Access::getAll(sweep.op)) {
      if (!sweep.rows || access.indices.empty() ||
          !access.indices.front()[sweep.rows.getIndex()] ||
          !seen.insert(access.memref).second)
        continue;
      MemRefType type = access.getType();
      if (!type.hasStaticShape() || !type.getNumElements())
        return 0;
      bytes += double(type.getNumElements()) / double(type.getDimSize(0)) *
               getBits(type.getElementType()) / 8;
    }
  return bytes;
}

/// Runs the steps from `begin` to `end` on the rows that `getRange` gives for a
/// sweep's margin.
static void
buildSteps(ImplicitLocOpBuilder b, Loop time, ArrayRef<Sweep> sweeps,
           const Form &begin, Value count, int64_t slope,
           function_ref<std::pair<Form, Form>(const Form &)> getRange) {
  Form step =
      Form::atom(enterLoop(b, makeIndex(b, 0), count).getInductionVar());
  IRMapping map;
  map.map(time.getIndex(), (begin + step).build(b));
  const Sweep *sweep = sweeps.begin();
  for (Operation &op : time.getBody().without_terminator()) {
    if (sweep == sweeps.end() || sweep->op != &op) {
      b.clone(op, map);
      continue;
    }
    auto [from, to] = getRange(step * slope + sweep->margin);
    Value lower =
        arith::MaxSIOp::create(b, from.build(b), makeIndex(b, sweep->first));
    Value upper =
        arith::MinSIOp::create(b, to.build(b), makeIndex(b, sweep->end));
    OpBuilder::InsertionGuard guard(b);
    if (sweep->rows) {
      auto copy = cast<scf::ForOp>(b.clone(op, map));
      copy.setLowerBound(lower);
      copy.setUpperBound(upper);
    } else {
      Value isHere =
          arith::CmpIOp::create(b, arith::CmpIPredicate::slt, lower, upper);
      b.setInsertionPointToStart(scf::IfOp::create(b, isHere).thenBlock());
      b.clone(op, map);
    }
    ++sweep;
  }
}

static void tile(scf::ForOp loop) {
  Loop time(loop);
  if (loop.getNumResults() || guessTrips(time) < minSteps ||
      countOps(loop) > maxOps || hasOrderedExit(loop))
    return;
  SmallVector<Sweep, 0> sweeps;
  int64_t first = INT64_MAX, end = INT64_MIN, widest = 0;
  for (Operation &op : time.getBody().without_terminator()) {
    if (isRepeatable(&op, loop))
      continue;
    std::optional<Sweep> sweep = matchSweep(&op, time);
    if (!sweep)
      return;
    first = std::min(first, sweep->first);
    end = std::max(end, sweep->end);
    sweeps.push_back(*sweep);
  }
  double rowBytes = countRowBytes(sweeps);
  int64_t slope = chooseMargins(sweeps);
  if (!rowBytes || !slope)
    return;
  for (const Sweep &sweep : sweeps)
    widest = std::max(widest, sweep.margin);
  auto band =
      int64_t(bandCacheShare *
              double(target::getMachine(loop).getCacheBytes()) / rowBytes);
  int64_t steps = std::min(
      maxSteps,
      (int64_t(maxWedgeShare * double(band)) / 2 - widest) / slope + 1);
  if (time.getTrips().isConstant())
    steps = std::min(steps, time.getTrips().constant);
  if (steps < minSteps || end - first < minBands * band)
    return;
  // Equal bands, which balance on most numbers of cores.
  int64_t bands = llvm::alignTo(llvm::divideCeil(end - first, band), 4);
  band = llvm::divideCeil(end - first, bands);
  if (2 * (widest + steps * slope) > band)
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Form begin = time.getLower();
  if (!time.getTrips().isConstant() || time.getTrips().constant > steps)
    begin =
        begin + Form::atom(enterLoop(b, makeIndex(b, 0),
                                     buildBlockCount(b, time.getTrips(), steps))
                               .getInductionVar()) *
                    steps;
  Value count = arith::MinSIOp::create(b, (time.getUpper() - begin).build(b),
                                       makeIndex(b, steps));
  for (bool isWedge : {false, true}) {
    OpBuilder::InsertionGuard guard(b);
    scf::ForOp tiles =
        enterLoop(b, makeIndex(b, 0), makeIndex(b, bands + isWedge));
    // They stand for the rows, in the explanation.
    tiles->setLoc(
        llvm::find_if(sweeps, [](auto &x) { return x.rows; })->op->getLoc());
    Form edge = Form::atom(tiles.getInductionVar()) * band + first;
    buildSteps(b, time, sweeps, begin, count, slope, [&](const Form &margin) {
      return isWedge ? std::pair(edge - margin, edge + margin)
                     : std::pair(edge + margin, edge + band - margin);
    });
  }
  explain(loop, "runs " + Twine(steps) + " steps at a time on bands of " +
                    Twine(band) + " rows");
  loop.erase();
}

namespace {
struct TileTime : ReorderingPass<jit::impl::TileTimePassBase<TileTime>> {
  void reorder(func::FuncOp function) override { function.walk(tile); }
};
} // namespace
