//===- Assign.cpp - Lanes and threads for loops ---------------------------===//

#include "Detail.h"
#include "Jam.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_ASSIGNPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// Vector code must beat this share of the best alternative's cycles, as the
/// estimates are rough.
static constexpr double vectorMargin = 0.9;
/// The interleave count is the registers that each value of an iteration takes.
/// Several hide the latency of an accumulation, or a small body's loop
/// overhead.
static constexpr int64_t accumulatingInterleave = 4, smallBodyInterleave = 2;
/// In ops. A large body has enough independent work without interleaving.
static constexpr int64_t smallBodyOps = 30, largeBodyOps = 150;
/// An accumulator and its operand.
static constexpr int64_t registersPerAccumulator = 2;
/// The most lanes that may run for each iteration, counting the masked tail.
/// Narrowing below one register saves less, and so needs more waste.
static constexpr double maxInterleavedPadding = 1.25, maxPadding = 2;
static constexpr int64_t minLanes = 2;

/// A register tile has up to this many rows, and gives up interleaving beyond
/// `tileInterleave` to get them. That is the 6 x 2 tile of matrix products.
static constexpr int64_t maxTileRows = 6, tileInterleave = 2;
/// With fewer iterations, most rows would run in the remainder loop.
static constexpr double minTiledTrips = 8;
/// Kept free in a tile, for a broadcast operand and a product.
static constexpr int64_t scratchRegisters = 2;
/// Bounds the code size of a tile's unrolled body.
static constexpr int64_t maxTileOps = 600;
/// The share of the cycles that remains when rows share their loads.
static constexpr double tiledCycleFactor = 0.6;

namespace {
struct Verdict {
  /// Why the loop is not parallel, and why a loop has no lanes.
  std::string order, noLanes;
  int64_t lanes = 0, rows = 0;
};

/// What a loop's body would need if it were vectorised.
struct BodyProfile {
  int64_t widestBits = 8, accumulators = 0, loads = 0, ops = 0;
  bool hasWhile = false, hasGather = false;
};

struct Assign : ReorderingPass<jit::impl::AssignPassBase<Assign>> {
  using ReorderingPass::ReorderingPass;
  void reorder(func::FuncOp function) override;

  double judge(Loop loop);
  double judgeLanes(Loop loop, Verdict &verdict);
  void markLanes(Loop loop);
  void report(Loop loop, bool inLanes);

  std::map<Operation *, Verdict> verdicts;
};
} // namespace

static BodyProfile profileBody(Loop loop, const DenseSet<Value> &varying) {
  BodyProfile body;
  auto count = [&](Value value) {
    body.widestBits =
        std::max<int64_t>(body.widestBits, getBits(value.getType()));
  };
  loop->walk([&](Operation *op) {
    if (!usesAny(op, varying))
      return;
    ++body.ops;
    body.hasWhile |= isa<scf::WhileOp>(op);
    if (std::optional<Access> access = Access::get(op)) {
      for (const Form &index : access->indices)
        for (Value atom : llvm::make_first_range(index.terms))
          body.hasGather |=
              !getGrowth(atom, loop.getIndex(), varying, /*exact=*/false);
      count(access->writes ? op->getOperand(0) : op->getResult(0));
      body.loads += !access->writes && op->getParentOp() != loop;
    }
    if (isa<LoopLikeOpInterface>(op) && getChildren(op).empty())
      body.accumulators =
          std::max<int64_t>(body.accumulators, op->getNumResults());
    for (Value result : op->getResults())
      if (isa<FloatType>(result.getType()) || op == loop)
        count(result);
  });
  return body;
}

/// Whether an inner load of `loop` is invariant in the loop around it, so that
/// unroll-and-jam of that loop would share the load between rows.
static bool hasRows(Loop loop, const DenseSet<Value> &varying) {
  Loop parent = loop->getParentOp();
  if (!parent || parent.getOnlyChild() != loop || parent->getNumResults() ||
      loop->getNumResults() || !loop.hasBoundsFixedIn(parent) ||
      guessTrips(parent) < minTiledTrips)
    return false;
  DenseSet<Value> byRow = getVarying(parent);
  return llvm::any_of(Access::getAll(loop), [&](const Access &access) {
    return !usesAny(access.op, byRow) && usesAny(access.op, varying) &&
           access.op->getParentOp() != loop && Loop(access.op->getParentOp());
  });
}

/// Why `loop` cannot be vectorised. Empty if it can.
static std::string findVectorObstacle(Loop loop, bool isParallel,
                                      const DenseSet<Value> &varying) {
  std::string obstacle;
  if (!isParallel) {
    obstacle = findRecurrence(loop);
    if (obstacle.empty())
      obstacle = findLaneOrder(loop);
  }
  loop->walk([&](Operation *op) {
    if (isa<memref::AllocOp>(op))
      obstacle = "it allocates an array";
    else if (op != loop && Loop(op) && varying.contains(Loop(op).getIndex()))
      obstacle = "the bounds of an inner loop depend on it";
  });
  return obstacle;
}

/// `native` is the lanes of one register.
static int64_t chooseInterleave(const BodyProfile &body, int64_t native,
                                int64_t registers) {
  if (body.ops > largeBodyOps || body.hasGather)
    return 1;
  int64_t interleave = body.hasWhile             ? smallBodyInterleave
                       : body.accumulators       ? accumulatingInterleave
                       : body.ops < smallBodyOps ? smallBodyInterleave
                                                 : 1;
  while (
      interleave > 1 &&
      (interleave * body.accumulators * registersPerAccumulator > registers ||
       interleave * native > maxLanes))
    interleave /= 2;
  return interleave;
}

/// The rows whose accumulators fit in the registers beside the shared loads.
static int64_t countFittingRows(const BodyProfile &body, int64_t interleave,
                                int64_t registers) {
  return (registers - scratchRegisters - interleave * body.loads) /
         (interleave * std::max<int64_t>(body.accumulators, 1));
}

/// Halves `lanes` while too many of them would be masked off in a short loop.
static int64_t narrowToTrips(int64_t lanes, int64_t native, double trips) {
  auto getPadding = [&] {
    return std::ceil(trips / double(lanes)) * double(lanes) / trips;
  };
  while (lanes > native ? getPadding() > maxInterleavedPadding
                        : lanes > minLanes && getPadding() >= maxPadding)
    lanes /= 2;
  return lanes;
}

/// Chooses the lanes and the register tile of `loop`, and returns their cycles.
double Assign::judgeLanes(Loop loop, Verdict &verdict) {
  DenseSet<Value> varying = getVarying(loop);
  bool isParallel = verdict.order.empty();
  verdict.noLanes = findVectorObstacle(loop, isParallel, varying);
  if (!verdict.noLanes.empty())
    return INFINITY;

  BodyProfile body = profileBody(loop, varying);
  target::MachineAttr machine = target::getMachine(loop);
  int64_t registers = machine.getVectorRegisters();
  int64_t native = machine.getVectorBits() / body.widestBits;
  int64_t interleave = chooseInterleave(body, native, registers);
  Loop parent = loop->getParentOp();
  bool tiled =
      isParallel && hasRows(loop, varying) && verdicts[parent].order.empty();
  if (tiled ? countFittingRows(body, interleave, registers) < maxTileRows
            : isReductionOfRows(loop) && verdicts[parent].order.empty())
    interleave = std::min(interleave, tileInterleave);

  verdict.lanes = narrowToTrips(native * interleave, native, guessTrips(loop));
  interleave = std::max<int64_t>(verdict.lanes / native, 1);
  if (tiled)
    verdict.rows = std::clamp<int64_t>(
        std::min(countFittingRows(body, interleave, registers),
                 maxTileOps / (body.ops * interleave)),
        1, maxTileRows);
  return guessVectorCycles(loop, verdict.lanes, native, tiled ? parent : loop) *
         (verdict.rows > 1 ? tiledCycleFactor : 1);
}

/// Decides between vectorising `loop` and its inner loops. Returns the cycles
/// of the better choice.
double Assign::judge(Loop loop) {
  if (loop->hasAttr(coldAttrName))
    return 0;
  Verdict &verdict = verdicts[loop];
  verdict.order = findRecurrence(loop);
  if (verdict.order.empty())
    verdict.order = findOrder(loop);
  double without = guessCycles(loop), trips = guessTrips(loop);
  for (Loop child : getChildren(loop))
    without -= trips * (guessCycles(child) - judge(child));
  double with = trips < 2 ? INFINITY : judgeLanes(loop, verdict);
  if (with < vectorMargin * without)
    return with;
  verdict.lanes = verdict.rows = 0;
  return without;
}

void Assign::markLanes(Loop loop) {
  if (loop->hasAttr(coldAttrName))
    return;
  const Verdict &verdict = verdicts[loop];
  if (verdict.order.empty())
    loop->setAttr(parallelAttrName, UnitAttr::get(&getContext()));
  mark(loop, lanesAttrName, verdict.lanes);
  mark(loop, rowsAttrName, verdict.rows);
  if (!verdict.lanes)
    for (Loop child : getChildren(loop))
      markLanes(child);
}

void Assign::report(Loop loop, bool inLanes) {
  if (loop->hasAttr(coldAttrName))
    return;
  const Verdict &verdict = verdicts[loop];
  int64_t lanes = loop.getMark(lanesAttrName);
  bool isThreaded = false, hasLanes = inLanes;
  // The pieces of one loop, such as bands and their wedges, are judged as one.
  for (Operation *op = loop; op->getBlock(); op = op->getParentOp())
    for (Operation &piece : *op->getBlock())
      isThreaded |=
          piece.getLoc() == op->getLoc() && piece.hasAttr(blockAttrName);
  for (Loop inner : getLoops(loop)) {
    isThreaded |= inner->hasAttr(blockAttrName);
    hasLanes |= inner->hasAttr(lanesAttrName);
  }
  if (loop->hasAttr(sumsAttrName))
    for (Value sum : findSharedSums(loop))
      explain(loop, "a reduction into copies of " + jit::getName(sum));
  else if (!verdict.order.empty())
    explain(loop, (lanes ? "in order, as " : "serial, as ") + verdict.order);
  else if (loop->getNumResults())
    explain(loop,
            "a reduction of " + jit::getName(loop.getYield()->getOperand(0)));
  else
    explain(loop, "parallel");
  if (lanes)
    explain(loop, "vectorised on " + Twine(lanes) + " lanes");
  else if (inLanes)
    explain(loop, "runs inside each lane");
  else if (!hasLanes && verdict.order.empty())
    explain(loop, "scalar, as " + (verdict.noLanes.empty()
                                       ? "lanes would be no faster"
                                       : verdict.noLanes));
  if (!isThreaded && !inLanes && verdict.order.empty())
    explain(loop, "too little work to share between cores");
  for (Loop child : getChildren(loop))
    report(child, inLanes || lanes);
}

void Assign::reorder(func::FuncOp function) {
  verdicts.clear();

  for (Loop loop : getChildren(function)) {
    judge(loop);
    markLanes(loop);
    markThreads(loop);
    report(loop, /*inLanes=*/false);
  }
  function.walk([](scf::WhileOp loop) {
    explain(loop, "serial, as each iteration decides whether there is another");
    for (Operation *op = loop; op; op = op->getParentOp())
      if (op->hasAttr(lanesAttrName))
        explain(loop, "runs inside each lane");
  });
}
