//===- Assign.cpp - Lanes and threads for loops ---------------------------===//

#include "Detail.h"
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

/// A loop that looks cheap is still threaded, behind a test at run time, if one
/// of its trip counts may exceed this.
static constexpr int64_t maxSmallTrips = 4096;
/// A loop with fewer iterations balances badly, so an inner loop gets the
/// threads if it has enough iterations, and the work to repay a launch for each
/// run.
static constexpr double minBalancedTrips = 8, minInnerTrips = 16,
                        minInnerCycles = 4 * threadedCycles;
/// The work that one chunk should have, to repay its dispatch.
static constexpr double chunkCycles = threadedCycles / 4;
/// A coarser granule is chosen only if the loop has this many of the finer one.
static constexpr int64_t minGranules = 8;
/// The granule of a tiled nest, in register tiles. A chunk of rows packs every
/// panel again, so it takes more of them, and more still from `manyRows` on.
static constexpr int64_t columnTiles = 2, rowTiles = 4, manyRowTiles = 16;
static constexpr double manyRows = 1024;
/// A chunk with its own copy of a sum needs this much work for each element, to
/// repay clearing and adding it. The limit bounds the memory of the copies.
static constexpr double cyclesPerCopiedElement = 32,
                        maxCopiedElements = 1 << 16;
/// A page of f32.
static constexpr int64_t pageElements = 1024;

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

struct Assign : LoopPass<jit::impl::AssignPassBase<Assign>> {
  using LoopPass::LoopPass;
  void run(func::FuncOp function) override;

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
  if (tiled && countFittingRows(body, interleave, registers) < maxTileRows)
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

static void mark(Loop loop, StringRef name, int64_t value) {
  if (value)
    loop->setAttr(name, Builder(loop->getContext()).getI64IntegerAttr(value));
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

static bool hasWorkForThreads(Loop loop) {
  if (guessTrips(loop) < 2)
    return false;
  // A trip count that varies is guessed at the middle of its range.
  if (guessCycles(loop) * (loop.getTrips().isConstant() ? 1 : 2) >=
      threadedCycles)
    return true;
  // If a trip count is an argument, a test at run time decides.
  return llvm::any_of(getLoops(loop), [&](Loop inner) {
    Form trips = inner.getTrips();
    return trips.getInterval().high > maxSmallTrips && !trips.isConstant() &&
           llvm::all_of(trips.terms, [](auto term) {
             return isa<func::FuncOp>(
                 term.first.getParentBlock()->getParentOp());
           });
  });
}

static bool deservesThreads(Loop loop) {
  return loop->hasAttr(parallelAttrName) && hasWorkForThreads(loop);
}

static bool repaysManyLaunches(Loop loop) {
  return deservesThreads(loop) && guessTrips(loop) >= minInnerTrips &&
         guessCycles(loop) >= minInnerCycles;
}

static bool prefersInnerThreads(Loop loop, ArrayRef<Loop> children) {
  return guessTrips(loop) < minBalancedTrips &&
         llvm::any_of(children, repaysManyLaunches);
}

/// Threads a loop that is ordered only by sums into small arrays.
static bool markSums(Loop loop) {
  if (loop->hasAttr(parallelAttrName) || !hasWorkForThreads(loop) ||
      llvm::any_of(getLoops(loop), repaysManyLaunches) ||
      !findRecurrence(loop).empty())
    return false;
  double elements = 0;
  for (Value sum : findSharedSums(loop)) {
    auto type = cast<MemRefType>(sum.getType());
    elements += type.hasStaticShape() && type.getRank()
                    ? double(type.getNumElements())
                    : INFINITY;
  }
  if (!elements || elements > maxCopiedElements)
    return false;
  double trips = guessTrips(loop);
  double chunks = guessCycles(loop) /
                  std::max(threadedCycles, cyclesPerCopiedElement * elements);
  if (loop.getTrips().isConstant()) {
    if (chunks < 2)
      return false;
    chunks =
        double(llvm::bit_floor(uint64_t(std::min<double>(chunks, maxChunks))));
  }
  mark(loop, blockAttrName,
       llvm::alignTo(int64_t(std::ceil(trips / chunks)),
                     std::max<int64_t>(loop.getMark(lanesAttrName), 1)));
  loop->setAttr(sumsAttrName, UnitAttr::get(loop->getContext()));
  return true;
}

/// The loop of the nest to split among threads, and its granule: the number of
/// iterations that each block is a multiple of.
static std::pair<Loop, int64_t> chooseSplit(Loop loop,
                                            ArrayRef<Loop> children) {
  double trips = guessTrips(loop);
  if (children.size() == 1 && children[0].getMark(rowsAttrName)) {
    // Columns are better to split, as each panel is then packed once.
    Loop columns = children[0];
    int64_t width = columnTiles * columns.getMark(lanesAttrName);
    if (guessTrips(columns) >= double(minGranules * width))
      return {columns, width};
    return {loop, columns.getMark(rowsAttrName) *
                      (trips >= manyRows ? manyRowTiles : rowTiles)};
  }
  int64_t granule = std::max<int64_t>(loop.getMark(lanesAttrName), 1);
  // Inner loops run down columns, so a block should span a page of each row.
  if (granule > 1 && !getChildren(loop).empty())
    while (granule < pageElements && trips >= double(minGranules * granule))
      granule *= 2;
  return {loop, granule};
}

/// The iterations in each block of `loop`, whose nest takes `cycles`. 0 if one
/// block would hold them all.
static int64_t chooseBlock(Loop loop, int64_t granule, double cycles) {
  Form trips = loop.getTrips();
  double chunks = cycles / chunkCycles;
  if (trips.isConstant())
    chunks = double(
        llvm::bit_floor(uint64_t(std::clamp(chunks, 2.0, double(maxChunks)))));
  int64_t block =
      llvm::alignTo(int64_t(std::ceil(guessTrips(loop) / chunks)), granule);
  return !trips.isConstant() || block < trips.constant ? block : 0;
}

/// Threads the outermost loops that deserve it.
static void markThreads(Loop loop) {
  SmallVector<Loop> children;
  if (!loop.getMark(lanesAttrName))
    children = getChildren(loop);
  if (deservesThreads(loop) && !prefersInnerThreads(loop, children)) {
    auto [split, granule] = chooseSplit(loop, children);
    mark(split, blockAttrName, chooseBlock(split, granule, guessCycles(loop)));
    return;
  }
  if (loop->hasAttr(coldAttrName) || markSums(loop))
    return;
  for (Loop child : children)
    if (!child.getMark(rowsAttrName))
      markThreads(child);
}

void Assign::report(Loop loop, bool inLanes) {
  if (loop->hasAttr(coldAttrName))
    return;
  const Verdict &verdict = verdicts[loop];
  int64_t lanes = loop.getMark(lanesAttrName);
  bool isThreaded = false, hasLanes = inLanes;
  for (Operation *op = loop; op; op = op->getParentOp())
    isThreaded |= op->hasAttr(blockAttrName);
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

void Assign::run(func::FuncOp function) {
  verdicts.clear();

  if (getOperation()->hasAttr(journalAttrName))
    return;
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
