//===- FuseLoops.cpp - Shared loops, chunks and per-tile buffers ----------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "cel/Dialect/Plan/Analysis/Phases.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_FUSELOOPSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Chunks never depend on the thread count, so that sums do not either.
static constexpr int64_t maxChunks = 64;
static constexpr int64_t enoughChunks = 8;
/// How often a loop's body may be unrolled into the stream. One that cannot run
/// in parallel has no better choice, and gets more.
static constexpr int64_t maxUnrolled = 512, maxUnrolledSerial = 8192;
static constexpr size_t maxMembers = 48;
/// LLVM's time grows faster than the size of a function.
static constexpr size_t maxLoopOps = 1000;
/// The cores share an iteration only if it has work for this many chunks.
static constexpr double minSharedChunks = 4;
/// Each chunk's partial sum of a field may take this fraction of the cache.
static constexpr int64_t partialSumShare = 4;
/// Each chunk reads its halo again, so a large stencil's has this many tiles.
static constexpr int64_t minTilesPerHalo = 8;

namespace {
struct Edge {
  unsigned producer, consumer;
  Access write, read;
};

/// Stages that could share a loop, and the axis that each would give it.
struct Candidate {
  llvm::MapVector<unsigned, int64_t> axes;
  int64_t extent, tile;
  bool independent = true;
  size_t ops = 0;
  double keptBytes = 0, largestBytes = 0;

  int64_t getTrips() const { return llvm::divideCeilSigned(extent, tile); }
};

/// Fuses a run of stages.
class Fuser {
public:
  Fuser(ArrayRef<StageOp> run, bool inKernel, bool fuse);
  void run();

private:
  int64_t getTrips(unsigned stage, int64_t axis) const;
  SmallVector<int64_t> getFreeAxes(unsigned stage) const;
  int64_t getSummedBytes(unsigned stage, int64_t axis) const;
  bool sumsOver(unsigned stage, int64_t axis) const;
  double getInnerSlices(const Edge &edge, int64_t taken) const;
  bool staysAcyclic(const Candidate &candidate, unsigned stage) const;
  bool tryToAdd(Candidate &candidate, unsigned stage, int64_t axis,
                bool keepIndependent) const;
  Candidate grow(unsigned seed, int64_t axis, bool keepIndependent) const;
  double getScore(const Candidate &candidate) const;
  std::optional<Candidate> findBest(unsigned seed) const;
  std::optional<int64_t> chooseChunks(const Candidate &candidate) const;
  LoopOp createLoop(const Candidate &candidate);

  Block &block;
  bool inKernel, fuse;
  Thresholds limits;
  mutable SmallVector<StageOp> stages;
  /// Vector instructions for the current tiles.
  SmallVector<double> work;
  SmallVector<size_t> ops;
  /// The stages of a loop share a phase.
  DenseMap<Operation *, Phase> phases;
  std::vector<Edge> edges;
  SmallVector<SmallVector<unsigned>> edgesOf;
  /// The stages that each one shares a loop with; empty until it is placed.
  SmallVector<SmallVector<unsigned>> groups;
};
} // namespace

/// Vector instructions for one tile of each loop around a stage.
static double getTileWork(StageOp stage) {
  double work = getWork(stage) /
                static_cast<double>(stage.getLanes() ? getWidth(stage) : 1);
  for (Value tile : stage.getTiles())
    work /= static_cast<double>(getLoop(tile).getTrips());
  return work;
}

static uint64_t countAffordableChunks(double work, const Thresholds &limits) {
  return static_cast<uint64_t>(
      std::clamp(work / limits.minChunkWork, 1.0, double{maxChunks}));
}

Fuser::Fuser(ArrayRef<StageOp> run, bool inKernel, bool fuse)
    : block(*run.front()->getBlock()), inKernel(inKernel), fuse(fuse),

      limits(Thresholds::of(block.getParentOp())), stages(run),
      edgesOf(stages.size()), groups(stages.size()) {
  if (auto function = dyn_cast<func::FuncOp>(block.getParentOp()))
    phases = findPhases(function);
  DenseMap<Value, std::pair<unsigned, Access>> writers;
  for (unsigned index : llvm::seq<unsigned>(stages.size())) {
    StageOp stage = stages[index];
    work.push_back(getTileWork(stage));
    ops.push_back(stage.getBody()->getOperations().size());

    for (const Access &access : getAccesses(stage)) {
      if (!access.isRead()) {
        writers.try_emplace(access.buffer, index, access);
      } else if (writers.contains(access.buffer)) {
        auto &[producer, write] = writers.at(access.buffer);
        edgesOf[producer].push_back(edges.size());
        edgesOf[index].push_back(edges.size());
        edges.push_back({producer, index, write, access});
      }
    }
  }
}

int64_t Fuser::getTrips(unsigned stage, int64_t axis) const {
  return llvm::divideCeilSigned(stages[stage].getShape()[axis],
                                getStep(stages[stage], axis));
}

SmallVector<int64_t> Fuser::getFreeAxes(unsigned index) const {
  StageOp stage = stages[index];
  // Packed strips may follow each other, so one core writes them all.
  bool packs = stage.getKind() == StageKind::pack;
  return llvm::filter_to_vector(
      stage.getOrder().value_or(ArrayRef<int64_t>()), [&](int64_t axis) {
        return getTrips(index, axis) > 1 && axis != getWholeAxis(stage) &&
               !(packs && axis == axisOrNone(stage.getLanes())) &&
               !llvm::is_contained(stage.getAxes(), axis);
      });
}

/// Of the largest sum over `axis` that is no scalar.
int64_t Fuser::getSummedBytes(unsigned stage, int64_t axis) const {
  int64_t bytes = 0;
  for (AccumulateOp sum : stages[stage].getOps<AccumulateOp>())
    if (getSize(sum.getBuffer()) > 1 && llvm::is_contained(sum.getAxes(), axis))
      bytes = std::max(bytes, getBytes(sum.getBuffer()));
  return bytes;
}

/// Long sums to small fields do not count: as with scalars, each chunk of an
/// outermost loop has a partial sum of its own.
bool Fuser::sumsOver(unsigned stage, int64_t axis) const {
  int64_t bytes = getSummedBytes(stage, axis);
  return bytes > 0 &&
         (isa<LoopOp>(block.getParentOp()) ||
          bytes > limits.cacheBytes / partialSumShare ||
          getTrips(stage, axis) < enoughChunks * limits.minPartialTerms);
}

/// Into how many slices loops further in could cut a buffer.
double Fuser::getInnerSlices(const Edge &edge, int64_t taken) const {
  double slices = 1;
  for (int64_t axis : getFreeAxes(edge.producer)) {
    int64_t shared = edge.write.getAxisSameAs(axis);
    if (axis != taken && shared != noAxis &&
        getStep(stages[edge.producer], axis) == 1 &&
        edge.read.map[shared].kind == AxisUse::Same &&
        llvm::is_contained(getFreeAxes(edge.consumer),
                           edge.read.map[shared].axis))
      slices *= static_cast<double>(getTrips(edge.producer, axis));
  }
  return slices;
}

/// Whether no path would leave the group and come back to it.
bool Fuser::staysAcyclic(const Candidate &candidate, unsigned stage) const {
  auto isMember = [&](unsigned other) {
    return other == stage || candidate.axes.contains(other);
  };
  llvm::SetVector<unsigned> reached;
  reached.insert(stage);
  reached.insert_range(llvm::make_first_range(candidate.axes));
  for (size_t i = 0; i < reached.size(); ++i) {
    unsigned from = reached[i];
    reached.insert_range(groups[from]);
    for (unsigned edge : edgesOf[from]) {
      if (edges[edge].producer != from)
        continue;
      if (isMember(edges[edge].consumer) && !isMember(from))
        return false;
      reached.insert(edges[edge].consumer);
    }
  }
  return true;
}

bool Fuser::tryToAdd(Candidate &candidate, unsigned stage, int64_t axis,
                     bool keepIndependent) const {
  if (!groups[stage].empty() ||
      (candidate.ops && candidate.ops + ops[stage] > maxLoopOps) ||
      !llvm::is_contained(getFreeAxes(stage), axis) ||
      getStep(stages[stage], axis) != candidate.tile ||
      (keepIndependent && sumsOver(stage, axis)))
    return false;
  if (!candidate.axes.empty() &&
      phases.lookup(stages[stage]).number !=
          phases.lookup(stages[candidate.axes.front().first]).number)
    return false;
  auto axisOf = [&](unsigned other) {
    return other == stage ? axis : candidate.axes.lookup(other);
  };
  llvm::MapVector<Value, const Edge *> kept;
  for (unsigned index : edgesOf[stage]) {
    const Edge &edge = edges[index];
    if (!candidate.axes.contains(edge.producer) &&
        !candidate.axes.contains(edge.consumer))
      continue;
    int64_t written = edge.write.getAxisSameAs(axisOf(edge.producer));
    if (written == noAxis ||
        written != edge.read.getAxisSameAs(axisOf(edge.consumer)))
      return false;
    kept[edge.read.buffer] = &edge;
  }
  if (!staysAcyclic(candidate, stage))
    return false;

  candidate.axes[stage] = axis;
  candidate.ops += ops[stage];
  candidate.independent &= !sumsOver(stage, axis);
  for (auto [buffer, edge] : kept) {
    auto bytes = static_cast<double>(getBytes(buffer));
    for (Value tile : stages[stage].getTiles())
      bytes /= static_cast<double>(getLoop(tile).getTrips());
    candidate.keptBytes += bytes;
    candidate.largestBytes =
        std::max(candidate.largestBytes,
                 bytes / getInnerSlices(*edge, axisOf(edge->producer)));
  }
  return true;
}

Candidate Fuser::grow(unsigned seed, int64_t axis, bool keepIndependent) const {
  Candidate candidate{
      {}, stages[seed].getShape()[axis], getStep(stages[seed], axis)};
  tryToAdd(candidate, seed, axis, false);
  // A stage that was refused may fit once the path to it has joined.
  for (bool grew = fuse; std::exchange(grew, false);)
    for (size_t i = 0; i < candidate.axes.size(); ++i) {
      auto [member, own] = candidate.axes.begin()[i];
      for (unsigned index : edgesOf[member]) {
        const Edge &edge = edges[index];
        bool produces = edge.producer == member;
        unsigned other = produces ? edge.consumer : edge.producer;
        int64_t shared = (produces ? edge.write : edge.read).getAxisSameAs(own);
        if (shared != noAxis && !candidate.axes.contains(other) &&
            candidate.axes.size() < maxMembers)
          grew |= tryToAdd(candidate, other,
                           (produces ? edge.read : edge.write).map[shared].axis,
                           keepIndependent);
      }
    }
  return candidate;
}

double Fuser::getScore(const Candidate &candidate) const {
  // An iteration that all cores must finish costs like refilling the cache.
  int64_t barriers =
      inKernel || candidate.independent ? 0 : candidate.getTrips();
  return candidate.keptBytes -
         static_cast<double>(limits.cacheBytes) * static_cast<double>(barriers);
}

std::optional<Candidate> Fuser::findBest(unsigned seed) const {
  SmallVector<int64_t> axes = getFreeAxes(seed);
  // Walking down columns wastes cache lines, unless a transform needs it.
  if (axes.size() > 1 && axes.back() == axisOrNone(stages[seed].getLanes()) &&
      getWholeAxis(stages[seed]) == noAxis && !stages[seed].getAcross() &&
      !sumsOver(seed, axes.front()))
    axes.pop_back();
  std::optional<Candidate> best;
  for (int64_t axis : axes)
    for (bool keepIndependent : {true, false}) {
      Candidate candidate = grow(seed, axis, keepIndependent);
      if (!best || getScore(candidate) > getScore(*best))
        best = std::move(candidate);
    }
  return best;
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
      innerTrips > 1 &&
      perTrip(total) >= minSharedChunks * limits.minChunkWork &&
      copies <= (candidate.independent ? maxUnrolled : maxUnrolledSerial);
  if (!candidate.independent)
    return canShare ? std::optional<int64_t>() : 1;
  bool tooFew = trips < enoughChunks && innerTrips > trips;
  bool tooLarge =
      perTrip(candidate.largestBytes) > static_cast<double>(limits.largeBytes);
  if (canShare && (tooFew || tooLarge))
    return std::nullopt;
  uint64_t affordable = countAffordableChunks(total, limits);
  for (auto [stage, own] : candidate.axes)
    if (getSummedBytes(stage, own) > 0)
      affordable =
          std::min<uint64_t>(affordable, trips / limits.minPartialTerms);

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
                             candidate.tile, Value(), nullptr, nullptr);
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
    if (stage.getHalo()) {
      SmallVector<int64_t> halo(*stage.getHalo());
      halo.push_back(0);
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
