//===- Halos.cpp - Stencils that slide along with what they read ----------===//

#include "Candidates.h"

using namespace mlir;
using namespace mlir::plan;

/// A chunk is this many times as long as the halos that it computes again, and
/// at least half of that.
static constexpr double rowsPerHalo = 8;
/// The rings may take so many times a core's own cache.
static constexpr int64_t maxRingCaches = 2;

void StageGraph::findHalos(Candidate &candidate) const {
  // Edges are in the order of their consumers.
  for (const Edge &edge : llvm::reverse(edges)) {
    if (!candidate.axes.contains(edge.producer) ||
        !candidate.axes.contains(edge.consumer))
      continue;
    Reach reach = *edge.read.getReachAlong(candidate.axes[edge.consumer]);
    int64_t halo = candidate.halos.lookup(edge.consumer) + reach.halo;
    candidate.halos[edge.producer] =
        std::max(candidate.halos.lookup(edge.producer), halo);
    candidate.wraps |= reach.wraps;
  }
}

/// Chunks overlap in their halos, so what those write must stay in the chunk.
bool StageGraph::canHaveHalo(const Candidate &candidate, unsigned stage) const {
  auto isInside = [&](Operation *user) {
    return llvm::any_of(candidate.axes.keys(), [&](unsigned member) {
      return stages[member] == user->getParentOp();
    });
  };
  return stages[stage].getKind() != StageKind::scatter &&
         llvm::all_of(getAccesses(stages[stage]), [&](const Access &access) {
           auto alloc = access.buffer.getDefiningOp<AllocOp>();
           return access.isRead() || getSize(access.buffer) == 1 ||
                  (alloc && !alloc.getSpace() &&
                   access.getAxisSameAs(candidate.axes.lookup(stage)) !=
                       noAxis &&
                   llvm::all_of(alloc->getUsers(), isInside));
         });
}

std::optional<Candidate> StageGraph::growSliding(unsigned seed,
                                                 int64_t axis) const {
  if (isa<LoopOp>(block.getParentOp()) || !phases.empty() ||
      sumsOver(seed, axis))
    return std::nullopt;
  Policy policy{/*keepsIndependent=*/true, /*slides=*/true};
  Candidate candidate;
  for (size_t banned = SIZE_MAX; banned != policy.banned.size();) {
    banned = policy.banned.size();
    candidate = grow(seed, axis, policy);
    if (candidate.shiftedBytes <= static_cast<double>(limits.largeBytes))
      return std::nullopt;
    findHalos(candidate);
    // Without the last such stage, those before it may need no halo.
    std::optional<unsigned> last;
    for (unsigned stage : candidate.axes.keys())
      if (candidate.halos.lookup(stage) > 0 && !canHaveHalo(candidate, stage))
        last = std::max(stage, last.value_or(0));
    if (last)
      policy.banned.insert(*last);
  }

  double total = 0, repeated = 0, ringBytes = 0;
  auto extent = static_cast<double>(candidate.extent);
  for (unsigned stage : candidate.axes.keys()) {
    auto rows = static_cast<double>(2 * candidate.halos.lookup(stage));
    total += work[stage];
    repeated += rows * work[stage];
    for (const Access &access : getAccesses(stages[stage]))
      if (!access.isRead() && rows > 0)
        ringBytes +=
            (rows + 1) * static_cast<double>(getBytes(access.buffer)) / extent;
  }
  double chunks = extent / std::max(rowsPerHalo * repeated / total, 1.0);
  if (2 * chunks < enoughChunks || candidate.extent < enoughChunks ||
      ringBytes > static_cast<double>(maxRingCaches * limits.cacheBytes) ||
      candidate.largestBytes > extent * static_cast<double>(limits.largeBytes))
    return std::nullopt;
  candidate.maxChunks =
      std::min(candidate.maxChunks,
               std::max(static_cast<int64_t>(chunks), enoughChunks));
  return candidate;
}
