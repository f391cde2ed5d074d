//===- FuseLoops.cpp - Shared loops, chunks and per-tile buffers ----------===//

#include "Candidates.h"

#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_FUSELOOPSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Chunks never depend on the thread count, so that sums do not either.
static constexpr int64_t maxChunks = 64;

/// How often a loop's body may be unrolled into the stream. One that cannot run
/// in parallel has no better choice, and gets more.
static constexpr int64_t maxUnrolled = 512, maxUnrolledSerial = 8192;

/// The cores share an iteration only if it has work for this many chunks.
static constexpr double minSharedChunks = 4;

/// Up to so many, it is better kept on one core, if there are a few others.
static constexpr double maxPrivateChunks = 256;
/// Each chunk reads its halo again, so a large stencil's has this many tiles.
static constexpr int64_t minTilesPerHalo = 8;

namespace {
/// Fuses a run of stages.
class Fuser : StageGraph {
public:
  using StageGraph::StageGraph;
  void run();

private:
  std::optional<int64_t> chooseChunks(const Candidate &candidate) const;
  LoopOp createLoop(const Candidate &candidate);
};
} // namespace

static uint64_t countAffordableChunks(double work, const Thresholds &limits) {
  return static_cast<uint64_t>(
      std::clamp(work / limits.minChunkWork, 1.0, double{maxChunks}));
}

/// No chunks means that the loop is unrolled into the stream, and that all
/// cores share each iteration.
std::optional<int64_t> Fuser::chooseChunks(const Candidate &candidate) const {
  double total = 0;
  int64_t trips = candidate.getTrips(), innerTrips = 1;
  for (auto [stage, own] : candidate.axes) {
    total += work[stage];
    for (int64_t axis : getFreeAxes(stage))
      if (axis != own && !sumsOver(stage, axis))
        innerTrips = std::max(innerTrips, getTrips(stage, axis));
  }
  auto perTrip = [&](double all) { return all / static_cast<double>(trips); };
  int64_t copies = trips;
  for (Value tile : stages[candidate.axes.front().first].getTiles())
    copies *= getLoop(tile).getTrips();
  bool canShare =
      !candidate.slides() && innerTrips > 1 &&
      perTrip(total) >= minSharedChunks * limits.minChunkWork &&
      copies <= (candidate.isIndependent() ? maxUnrolled : maxUnrolledSerial);
  if (!candidate.isIndependent())
    return canShare ? std::optional<int64_t>() : 1;
  // Cores that share a short iteration mostly pass it between their caches.
  bool isShort = trips % 2 == 0 && 2 * trips >= enoughChunks &&
                 perTrip(total) <= maxPrivateChunks * limits.minChunkWork;
  bool tooFew = trips < enoughChunks && innerTrips > trips && !isShort;
  bool tooLarge =
      perTrip(candidate.largestBytes) > static_cast<double>(limits.largeBytes);
  // One core would spread each iteration's samples, while the others wait.
  auto isIndivisible = [&](unsigned stage, int64_t own) {
    return stages[stage].getKind() == StageKind::spread &&
           llvm::none_of(getFreeAxes(stage), [&](int64_t axis) {
             return axis != own && getTrips(stage, axis) > trips;
           });
  };
  // Only the chunks of an outermost loop have partial sums.
  if (canShare && (tooFew || tooLarge) &&
      llvm::none_of(candidate.axes, [&](auto member) {
        return sumsInStep(stages[member.first], member.second) ||
               isIndivisible(member.first, member.second);
      }))
    return std::nullopt;
  uint64_t affordable = std::min<uint64_t>(countAffordableChunks(total, limits),
                                           candidate.maxChunks);

  auto [seed, own] = candidate.axes.front();
  if (llvm::any_of(getAccesses(stages[seed]), [&, own](const Access &access) {
        int64_t axis = access.getAxisMovingWith(own);
        return axis != noAxis && access.map[axis].kind == AxisUse::Shifted &&
               getBytes(access.buffer) > limits.streamingBytes;
      }))
    affordable = std::min<uint64_t>(
        affordable, std::max(trips / minTilesPerHalo, maxChunks / 2));
  return std::min<int64_t>(trips, llvm::bit_floor(affordable));
}

LoopOp Fuser::createLoop(const Candidate &candidate) {
  StageOp seed = stages[candidate.axes.front().first];
  OpBuilder builder(seed);
  auto loop = LoopOp::create(builder, seed.getLoc(), candidate.extent,
                             candidate.tile, Value(), nullptr, nullptr,
                             candidate.slides(), candidate.wraps);
  if (!inKernel)
    loop.setChunks(chooseChunks(candidate));
  loop.setMapping(inKernel           ? Mapping::serial
                  : loop.getChunks() ? Mapping::chunks
                                     : Mapping::stream);
  Block &body = loop.getRegion().emplaceBlock();
  Value tile = body.addArgument(builder.getIndexType(), seed.getLoc());
  for (unsigned member : groups[candidate.axes.front().first]) {
    StageOp stage = stages[member];
    SmallVector<int64_t> axes(stage.getAxes());
    axes.push_back(candidate.axes.lookup(member));
    stage.getTilesMutable().append(tile);
    stage.setAxes(axes);
    if (int64_t own = candidate.halos.lookup(member);
        own > 0 || stage.getHalo()) {
      SmallVector<int64_t> halo(stage.getHalo().value_or(ArrayRef<int64_t>()));
      halo.resize(axes.size());
      halo.back() = own;
      stage.setHalo(halo);
    }
    stage->moveBefore(&body, body.end());
  }
  return loop;
}

void Fuser::run() {
  Block::iterator end = std::next(stages.back()->getIterator());
  auto seeds = llvm::to_vector(llvm::seq<unsigned>(stages.size()));
  llvm::sort(seeds, [&](unsigned a, unsigned b) {
    return std::pair(-work[a], a) < std::pair(-work[b], b);
  });

  for (unsigned seed : seeds) {
    if (!groups[seed].empty())
      continue;
    std::optional<Candidate> best = findBest(seed);
    if (!best || (inKernel && best->axes.size() == 1)) {
      groups[seed] = {seed};
      continue;
    }
    auto members = llvm::to_vector(llvm::make_first_range(best->axes));
    llvm::sort(members);
    for (unsigned member : members)
      groups[member].assign(members.begin(), members.end());
    createLoop(*best);
  }

  // A loop is known by its first member.
  SmallVector<SmallVector<unsigned>> predecessors(stages.size());
  for (const Edge &edge : edges)
    predecessors[groups[edge.consumer][0]].push_back(groups[edge.producer][0]);
  for (unsigned stage : sortTopologically(predecessors))
    if (groups[stage][0] == stage)
      block.findAncestorOpInBlock(*stages[stage])->moveBefore(&block, end);
}

/// Maps a loop that was written by hand.
static void chooseMapping(LoopOp loop, bool inKernel) {
  bool holdsKernels = false, isIndependent = true;
  double work = 0;
  loop.walk(
      [&](LoopOp inner) { holdsKernels |= inner.getChunks().has_value(); });
  loop.walk([&](StageOp stage) {
    work += getWork(stage) / static_cast<double>(getWidth(stage));
    for (AccumulateOp sum : stage.getOps<AccumulateOp>())
      isIndependent &=
          getSize(sum.getBuffer()) == 1 ||
          !llvm::is_contained(sum.getAxes(), getTiledAxis(stage, loop));
  });
  loop.setMapping(inKernel || loop.getWithin() ? Mapping::serial
                  : holdsKernels               ? Mapping::stream
                                               : Mapping::chunks);
  if (loop.getMapping() == Mapping::chunks)
    loop.setChunks(isIndependent ? std::min<uint64_t>(
                                       loop.getTrips(),
                                       llvm::bit_floor(countAffordableChunks(
                                           work, Thresholds::of(loop))))
                                 : 1);
}

/// Fuses each run of stages that no loop or transfer interrupts, and then does
/// the same inside each loop.
static void fuseWithin(Block &block, bool inKernel, bool fuse) {
  SmallVector<SmallVector<StageOp>> runs(1);
  for (Operation &op : block)
    if (auto stage = dyn_cast<StageOp>(op))
      runs.back().push_back(stage);
    else if (!runs.back().empty())
      runs.emplace_back();
  for (ArrayRef<StageOp> run : runs)
    if (!run.empty())
      Fuser(run, inKernel, fuse).run();
  for (LoopOp loop : block.getOps<LoopOp>()) {
    if (!loop.getMapping())
      chooseMapping(loop, inKernel);
    fuseWithin(*loop.getBody(), loop.getMapping() != Mapping::stream, fuse);
  }
}

/// Moves a buffer into the innermost region around all of its uses.
static void sink(AllocOp alloc, ArrayRef<Access> accesses) {
  Operation *scope = accesses.front().getStage()->getParentOp();
  for (const Access &access : accesses)
    while (!scope->isAncestor(access.op))
      scope = scope->getParentOp();
  // Of each axis, the innermost tile around the buffer, and the writer's halo.
  llvm::MapVector<int64_t, std::pair<Value, int64_t>> windows;
  for (LoopOp loop : getOuterLoops(accesses.front().op)) {
    if (!loop->isAncestor(scope))
      break;
    std::optional<Reach> reach = accesses.front().getReach(loop);
    if (!reach)
      return;
    windows[reach->axis] = {loop.getBody()->getArgument(0), reach->halo};
  }
  alloc->moveBefore(&scope->getRegion(0).front().front());
  alloc.getTilesMutable().assign(
      llvm::to_vector(llvm::make_first_range(windows.values())));
  alloc.setAxes(llvm::to_vector(windows.keys()));
  auto halo = llvm::to_vector(llvm::make_second_range(windows.values()));
  if (llvm::any_of(halo, [](int64_t n) { return n > 0; }))
    alloc.setHalo(halo);
}

namespace {
struct FuseLoops : plan::impl::FuseLoopsPassBase<FuseLoops> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    for (PrepareOp prepare : function.getOps<PrepareOp>())
      fuseWithin(*prepare.getBody(), false, fuse);
    fuseWithin(function.front(), false, fuse);
    for (auto &[buffer, accesses] : getAccessesByBuffer(function))
      if (auto alloc = buffer.getDefiningOp<AllocOp>();
          alloc && alloc->getParentOp() == function && !alloc.getSpace())
        sink(alloc, accesses);
  }
};
} // namespace
