//===- Candidates.cpp - Stages that could share a loop --------------------===//

#include "Candidates.h"

#include "cel/Dialect/Plan/Analysis/Sampling.h"

#include <numeric>

using namespace mlir;
using namespace mlir::plan;

static constexpr size_t maxMembers = 48;
/// LLVM's time grows faster than the size of a function.
static constexpr size_t maxLoopOps = 1000;
/// The partial sums of a field may take so many times a core's cache, and each
/// at most one.
static constexpr int64_t partialSumCaches = 16;
/// For the sake of this many chunks, a partial sum that takes up to a quarter
/// of the cache may have a third as many terms as it should.
static constexpr int64_t wantedChunks = 16, smallSumShare = 4, shortfall = 3;

/// Vector instructions for one tile of each loop around a stage.
static double getTileWork(StageOp stage) {
  double work = getWork(stage) /
                static_cast<double>(stage.getLanes() ? getWidth(stage) : 1);
  for (Value tile : stage.getTiles())
    work /= static_cast<double>(getLoop(tile).getTrips());
  return work;
}

StageGraph::StageGraph(ArrayRef<StageOp> run, bool inKernel, bool fuse)
    : block(*run.front()->getBlock()), inKernel(inKernel), fuse(fuse),
      limits(Thresholds::of(block.getParentOp())), stages(run),
      groups(stages.size()), edgesOf(stages.size()) {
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

int64_t StageGraph::getTrips(unsigned stage, int64_t axis) const {
  return llvm::divideCeilSigned(stages[stage].getShape()[axis],
                                getStep(stages[stage], axis));
}

SmallVector<int64_t> StageGraph::getFreeAxes(unsigned index) const {
  StageOp stage = stages[index];
  // Packed strips may follow each other, so one core writes them all.
  bool packs = stage.getKind() == StageKind::pack;
  return llvm::filter_to_vector(
      stage.getOrder().value_or(ArrayRef<int64_t>()), [&](int64_t axis) {
        return getTrips(index, axis) > 1 && axis != getWholeAxis(stage) &&
               !(packs && axis == axisOrNone(stage.getLanes())) &&
               !llvm::is_contained(stage.getAxes(), axis) &&
               !(sumsInStep(stage, axis) && sumsOver(index, axis));
      });
}

/// As with scalars, each chunk of an outermost loop can have its own share of a
/// long sum to a small field.
int64_t StageGraph::countPartials(unsigned stage, int64_t axis) const {
  int64_t count = INT64_MAX;
  for (AccumulateOp sum : stages[stage].getOps<AccumulateOp>()) {
    int64_t sums = getSize(sum.getBuffer());
    int64_t terms = getSize(sum.getValue()) / sums;
    if ((sums == 1 && !sum.getPositions()) ||
        !llvm::is_contained(sum.getAxes(), axis))
      continue;
    if (isa<LoopOp>(block.getParentOp()) || sums == 1)
      return 1;
    if (llvm::is_contained(sum.getAxes(),
                           axisOrNone(stages[stage].getLanes())) &&
        !sum.getPositions())
      terms /= getWidth(sum);
    int64_t bytes = getBytes(sum.getValue()) / getSize(sum.getValue()) * sums;
    int64_t affordable = terms / limits.minPartialTerms;
    if (sum.getPositions())
      affordable = std::min(terms / minTermsPerBin, maxScatterParts);
    else if (bytes > limits.cacheBytes)
      return 1;
    else if (getBytes(sum.getBuffer()) > limits.cacheBytes / smallSumShare)
      affordable =
          std::min(affordable, partialSumCaches * limits.cacheBytes / bytes);
    else
      affordable = std::max(
          affordable,
          std::min(shortfall * terms / limits.minPartialTerms, wantedChunks));
    count = std::min({count, affordable, getTrips(stage, axis)});
  }
  return count;
}

/// A register tile adds its sums to memory after each tile of a summed axis.
int64_t StageGraph::getLeastTile(unsigned index, int64_t axis) const {
  StageOp stage = stages[index];
  if (!hasRegisterTile(stage) || !sumsInStep(stage, axis))
    return 1;
  int64_t others = 1;
  for (int64_t summed : getLoneSum(stage).getAxes())
    others *= summed == axis ? 1 : getTrips(index, summed);
  return getStep(stage, axis) *
         llvm::divideCeilSigned(limits.minPartialTerms, others);
}

/// Into how many slices loops further in could cut a buffer.
double StageGraph::getInnerSlices(const Edge &edge, int64_t taken) const {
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
bool StageGraph::staysAcyclic(const Candidate &candidate,
                              unsigned stage) const {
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

/// Whatever buffers lie between the stage and the others.
bool StageGraph::admits(const Candidate &candidate, unsigned stage,
                        int64_t axis, const Policy &policy) const {
  if (!groups[stage].empty() || policy.banned.contains(stage) ||
      !llvm::is_contained(getFreeAxes(stage), axis) ||
      stages[stage].getShape()[axis] != candidate.extent ||
      (policy.slides &&
       (getStep(stages[stage], axis) > 1 || getLeastTile(stage, axis) > 1)))
    return false;
  return candidate.axes.empty() ||
         (candidate.ops + ops[stage] <= maxLoopOps &&
          !(policy.keepsIndependent && sumsOver(stage, axis)) &&
          phases.lookup(stages[stage]).number ==
              phases.lookup(stages[candidate.axes.front().first]).number);
}

/// How far a stage is ahead of the sliding loop around it, if there is one.
static int64_t getLead(StageOp stage) {
  for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes()))
    if (getLoop(tile).getSliding())
      return getHalo(stage, axis);
  return 0;
}

/// The bytes of `buffer` in one tile of each loop around `stage`.
static double getTileBytes(StageOp stage, Value buffer) {
  auto bytes = static_cast<double>(getBytes(buffer));
  for (Value tile : stage.getTiles())
    bytes /= static_cast<double>(getLoop(tile).getTrips());
  return bytes;
}

/// Whether a tile along `axis` needs far-apart places of some buffer.
static bool readsAcross(StageOp stage, int64_t axis) {
  return llvm::any_of(getAccesses(stage), [&](const Access &access) {
    int64_t own = access.getAxisMovingWith(axis);
    return own != noAxis && access.map[own].kind == AxisUse::Scattered;
  });
}

/// Whether a loop over vectors of this extent saves much memory: the buffer is
/// a huge step of `prepare`, or the lanes are coils, each with a fine grid.
static bool savesMemory(ArrayRef<StageOp> stages, int64_t extent,
                        double bytes) {
  if (stages.front()->getParentOfType<PrepareOp>())
    return bytes >
           static_cast<double>(Thresholds::of(stages.front()).hugeBytes);
  return llvm::any_of(stages, [&](StageOp stage) {
    return sharesCoordinates(stage) &&
           stage.getShape()[*stage.getLanes()] == extent;
  });
}

bool StageGraph::tryToAdd(Candidate &candidate, unsigned stage, int64_t axis,
                          const Policy &policy) const {
  if (!admits(candidate, stage, axis, policy))
    return false;
  Candidate grown = candidate;
  grown.axes[stage] = axis;
  DenseSet<Value> kept, shifted;
  for (unsigned index : edgesOf[stage]) {
    const Edge &edge = edges[index];
    if (!grown.axes.contains(edge.producer) ||
        !grown.axes.contains(edge.consumer))
      continue;
    int64_t from = grown.axes[edge.producer], to = grown.axes[edge.consumer];
    int64_t written = edge.write.getAxisSameAs(from);
    // In a sliding loop, stages with different halos are at different rows.
    if (written == noAxis ||
        getLead(stages[edge.producer]) != getLead(stages[edge.consumer]))
      return false;
    double bytes = getTileBytes(stages[stage], edge.read.buffer);
    if (written != edge.read.getAxisSameAs(to)) {
      std::optional<Reach> reach =
          policy.slides ? edge.read.getReachAlong(to) : std::nullopt;
      if (!reach || reach->axis != written)
        return false;
      if (shifted.insert(edge.read.buffer).second)
        grown.shiftedBytes += bytes;
    }
    // A vector of planes that the cache cannot keep is no gain, but to memory.
    if (candidate.tile > 1 &&
        2 * bytes >
            static_cast<double>(limits.cacheBytes * candidate.getTrips()) &&
        !savesMemory(stages, candidate.extent, bytes))
      return false;
    if (kept.insert(edge.read.buffer).second)
      grown.keptBytes += bytes;
    grown.largestBytes =
        std::max(grown.largestBytes, bytes / getInnerSlices(edge, from));
  }
  // Stages with other steps meet after several, if so much stays in the cache.
  int64_t step = getStep(stages[stage], axis);
  grown.tile = std::lcm(candidate.tile, step);
  if (step != candidate.tile &&
      (inKernel || grown.getTrips() < enoughChunks ||
       readsAcross(stages[stage], axis) ||
       grown.keptBytes >
           static_cast<double>(limits.cacheBytes * grown.getTrips())))
    return false;
  grown.ops += ops[stage];
  grown.maxChunks = std::min(grown.maxChunks, countPartials(stage, axis));
  // The cores cannot share one iteration of a scatter.
  if (!grown.isIndependent() && grown.axes.size() > 1 &&
      llvm::any_of(grown.axes.keys(), [&](unsigned member) {
        return stages[member].getKind() == StageKind::scatter;
      }))
    return false;
  if (!staysAcyclic(candidate, stage))
    return false;
  candidate = std::move(grown);
  return true;
}

Candidate StageGraph::grow(unsigned seed, int64_t axis,
                           const Policy &policy) const {
  Candidate candidate;
  candidate.extent = stages[seed].getShape()[axis];
  candidate.tile = getStep(stages[seed], axis);
  tryToAdd(candidate, seed, axis, policy);
  // A stage that was refused may fit once the path to it has joined.
  for (bool grew = fuse; std::exchange(grew, false);)
    for (size_t i = 0; i < candidate.axes.size(); ++i) {
      auto [member, own] = candidate.axes.begin()[i];
      for (unsigned index : edgesOf[member]) {
        const Edge &edge = edges[index];
        bool produces = edge.producer == member;
        unsigned other = produces ? edge.consumer : edge.producer;
        int64_t shared =
            (produces ? edge.write : edge.read).getAxisMovingWith(own);
        if (shared != noAxis && !candidate.axes.contains(other) &&
            candidate.axes.size() < maxMembers)
          grew |= tryToAdd(candidate, other,
                           (produces ? edge.read : edge.write).map[shared].axis,
                           policy);
      }
    }
  for (auto [stage, own] : candidate.axes)
    candidate.tile *=
        llvm::divideCeilSigned(getLeastTile(stage, own), candidate.tile);
  return candidate;
}

double StageGraph::getScore(const Candidate &candidate) const {
  // An iteration that all cores must finish costs like refilling the cache.
  int64_t barriers =
      inKernel || candidate.isIndependent() ? 0 : candidate.getTrips();
  double score = candidate.keptBytes - static_cast<double>(limits.cacheBytes) *
                                           static_cast<double>(barriers);
  // Each block of sums reads its operands again, best from the cache.
  double reread = 0;
  for (auto [stage, axis] : candidate.axes)
    if (hasRegisterTile(stages[stage]) && sumsInStep(stages[stage], axis))
      for (ReadOp read : stages[stage].getOps<ReadOp>())
        if (getBytes(read.getBuffer()) > limits.cacheBytes)
          reread += static_cast<double>(getBytes(read.getBuffer()));
  // Such sums need a long tile, which may not fit there.
  double fitting =
      reread == 0
          ? 1
          : static_cast<double>(2 * limits.cacheBytes * candidate.getTrips()) /
                candidate.keptBytes;
  return fitting < 1 ? score - candidate.keptBytes * (1 - fitting) / 2 +
                           reread * fitting
                     : score + reread;
}

std::optional<Candidate> StageGraph::findBest(unsigned seed) const {
  SmallVector<int64_t> axes = getFreeAxes(seed);
  // Walking down columns wastes cache lines, unless a transform needs it, or
  // each column is a grid of its own.
  if (axes.size() > 1 && axes.back() == axisOrNone(stages[seed].getLanes()) &&
      getWholeAxis(stages[seed]) == noAxis && !stages[seed].getAcross() &&
      !sumsOver(seed, axes.front()) && !sharesCoordinates(stages[seed]))
    axes.pop_back();
  std::optional<Candidate> best;
  auto consider = [&](std::optional<Candidate> other) {
    if (other && (!best || getScore(*other) > getScore(*best)))
      best = std::move(other);
  };
  for (int64_t axis : axes)
    for (bool keepsIndependent : {true, false})
      consider(grow(seed, axis, {keepsIndependent, /*slides=*/false}));
  for (int64_t axis : axes)
    consider(growSliding(seed, axis));
  return best;
}
