//===- Block.h - Stages that share a GPU's block ----------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_SCHEDULE_BLOCK_H
#define CEL_LIB_DIALECT_PLAN_SCHEDULE_BLOCK_H

#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

using AccessTable = llvm::MapVector<Value, SmallVector<Access>>;

/// Stages of one rank, which run one after another on a tile.
class BlockPlan {
public:
  /// Nothing if they cannot share a kernel. A lone sweep always can.
  static std::optional<BlockPlan> of(ArrayRef<StageOp> stages,
                                     const AccessTable &table);

  /// Whether its buffers fit in shared memory, and it has enough blocks.
  bool isWorthwhile() const;
  /// Puts the stages in loops at `builder`, and gives them their buffers.
  void apply(OpBuilder &builder);

private:
  enum class Use : uint8_t { Blocks, Serial, Whole };
  /// A buffer in shared memory.
  struct Local {
    /// Those that take turns in it; none if it is only worked in.
    SmallVector<Value> buffers;
    MemRefType type;
    int64_t first, last;
    /// The sweeps that work in it.
    SmallVector<StageOp> workers = {};
  };

  bool findAxes();
  bool findLocals(const AccessTable &table);
  void chooseWork(int64_t number, const AccessTable &table);
  Local *findLocal(Value buffer);
  bool fits() const;
  void chooseTiles();
  SmallVector<int64_t> orderLoops() const;

  mutable SmallVector<StageOp> stages;
  /// For each axis: what is done with it, and how much a block holds at a time.
  SmallVector<Use> uses;
  SmallVector<int64_t> tiles;
  SmallVector<Local> locals;
  SmallVector<StageOp> reversed;
};

/// Gives a contraction that covers the grid a register tile, if that saves
/// loads.
void chooseThreadTile(StageOp stage);

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_SCHEDULE_BLOCK_H
