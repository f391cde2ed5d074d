//===- Candidates.h - Stages that could share a loop ------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_SCHEDULE_CANDIDATES_H
#define CEL_LIB_DIALECT_PLAN_SCHEDULE_CANDIDATES_H

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Phases.h"

namespace mlir::plan {

/// Fewer chunks leave cores idle.
constexpr int64_t enoughChunks = 8;

/// Stages that could share a loop, and the axis that each would give it.
struct Candidate {
  llvm::MapVector<unsigned, int64_t> axes;
  int64_t extent, tile;
  /// How many chunks its sums and its halos can afford.
  int64_t maxChunks = INT64_MAX;
  size_t ops = 0;
  double keptBytes = 0, largestBytes = 0;
  /// Those of the kept bytes that are read with a shift.
  double shiftedBytes = 0;
  DenseMap<unsigned, int64_t> halos;
  bool wraps = false;

  int64_t getTrips() const { return llvm::divideCeilSigned(extent, tile); }
  bool isIndependent() const { return maxChunks >= enoughChunks; }
  bool slides() const { return shiftedBytes > 0; }
};

/// A run of stages, and the buffers between them.
class StageGraph {
public:
  struct Edge {
    unsigned producer, consumer;
    Access write, read;
  };

  StageGraph(ArrayRef<StageOp> run, bool inKernel, bool fuse);

  /// The best loop for `seed` and for stages that are in no group yet.
  std::optional<Candidate> findBest(unsigned seed) const;
  SmallVector<int64_t> getFreeAxes(unsigned stage) const;
  int64_t getTrips(unsigned stage, int64_t axis) const;
  /// How many chunks along `axis` can have partial sums of their own.
  int64_t countPartials(unsigned stage, int64_t axis) const;
  bool sumsOver(unsigned stage, int64_t axis) const {
    return countPartials(stage, axis) < enoughChunks;
  }

  Block &block;
  bool inKernel, fuse;
  Thresholds limits;
  mutable SmallVector<StageOp> stages;
  /// Vector instructions for the current tiles.
  SmallVector<double> work;
  std::vector<Edge> edges;
  /// The stages that each one shares a loop with; empty until it is placed.
  SmallVector<SmallVector<unsigned>> groups;

private:
  struct Policy {
    bool keepsIndependent, slides;
    /// Stages that cannot have the halo that they would need.
    DenseSet<unsigned> banned = {};
  };

  double getInnerSlices(const Edge &edge, int64_t taken) const;
  int64_t getLeastTile(unsigned stage, int64_t axis) const;
  bool staysAcyclic(const Candidate &candidate, unsigned stage) const;
  bool admits(const Candidate &candidate, unsigned stage, int64_t axis,
              const Policy &policy) const;
  bool tryToAdd(Candidate &candidate, unsigned stage, int64_t axis,
                const Policy &policy) const;
  Candidate grow(unsigned seed, int64_t axis, const Policy &policy) const;
  double getScore(const Candidate &candidate) const;

  // In Halos.cpp.
  void findHalos(Candidate &candidate) const;
  bool canHaveHalo(const Candidate &candidate, unsigned stage) const;
  std::optional<Candidate> growSliding(unsigned seed, int64_t axis) const;

  SmallVector<size_t> ops;
  /// The stages of a loop share a phase.
  DenseMap<Operation *, Phase> phases;
  SmallVector<SmallVector<unsigned>> edgesOf;
};

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_SCHEDULE_CANDIDATES_H
