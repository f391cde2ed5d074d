//===- Overlap.h - Stencils that share overlapping tiles --------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_SCHEDULE_OVERLAP_H
#define CEL_LIB_DIALECT_PLAN_SCHEDULE_OVERLAP_H

#include "Block.h"

namespace mlir::plan {

/// Maps that run one after another on a tile of a GPU's block. Those that feed
/// a stencil compute a halo too, and keep their results in shared memory.
class OverlapPlan {
public:
  /// Nothing unless that is legal and worthwhile. `stages` are in order, and
  /// joined by their buffers.
  static std::optional<OverlapPlan> of(ArrayRef<StageOp> stages,
                                       const AccessTable &table);

  /// Puts the stages in loops at `builder`, and gives them their buffers.
  void apply(OpBuilder &builder);

private:
  /// A read of what another member has written.
  struct Edge {
    size_t producer, consumer;
    Access write, read;
  };
  struct Loop {
    int64_t extent, tile = 1;
    /// For each stage.
    SmallVector<int64_t> axes = {}, halos = {};
    bool wraps = false;
  };

  bool findEdges(const AccessTable &table);
  std::optional<Loop> findLoop(int64_t axis) const;
  bool hasHalo(size_t stage) const;
  int64_t countWhole() const;
  double countHeld(size_t stage) const;
  double getOverhead() const;
  bool fits() const;
  void chooseTiles();

  mutable SmallVector<StageOp> stages;
  /// In the order of their consumers.
  SmallVector<Edge, 0> edges;
  /// For each stage: its writes that only members read, and whether there are
  /// others.
  SmallVector<SmallVector<Access, 0>> locals;
  SmallVector<bool> escapes;
  SmallVector<Loop, 3> loops;
};

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_SCHEDULE_OVERLAP_H
