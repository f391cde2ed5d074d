//===- Access.h - How a stage needs each axis of a buffer -------*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_ACCESS_H
#define CEL_DIALECT_PLAN_ANALYSIS_ACCESS_H

#include "cel/Dialect/Plan/IR/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <set>

namespace mlir::plan {

/// How the index into one axis of a field follows from the stage's position.
struct AxisUse {
  enum Kind : uint8_t {
    Same,     ///< It is the index of stage axis `axis`.
    Shifted,  ///< It moves in step with that index.
    Scattered ///< It jumps about.
  };
  int64_t axis = noAxis;
  Kind kind = Scattered;
  /// A bit for each further stage axis that makes it jump, as after a reshape.
  /// Only costs rely on this.
  uint64_t jumps = 0;

  static uint64_t getBit(int64_t axis) {
    return axis >= 0 && axis < 64 ? uint64_t{1} << axis : 0;
  }
  void jumpWith(AxisUse other) { jumps |= other.jumps | getBit(other.axis); }
  bool is(int64_t other) const { return axis == other && kind == Same; }
  auto operator<=>(const AxisUse &) const = default;
};
using AxisMap = SmallVector<AxisUse, 6>;

AxisMap getIdentityMap(size_t rank);
bool isIdentity(const AxisMap &map, ArrayRef<int64_t> shape,
                ArrayRef<int64_t> stageShape);

/// Walks from `root` towards the arguments, once for each way that a value is
/// indexed. It goes on to a value's operands while `visit` returns true.
void walkUses(Value root, function_ref<bool(Value, const AxisMap &)> visit);

/// How far past each side of a loop's tile an access goes, along a buffer's
/// axis.
struct Reach {
  int64_t axis, halo;
  /// Whether it goes around the end of that axis.
  bool wraps = false;
};

struct Access {
  Value buffer;
  Operation *op;
  AxisMap map;
  /// How many of the stage's transforms come before it.
  unsigned segment;

  bool isRead() const { return isa<ReadOp>(op); }
  StageOp getStage() const { return cast<StageOp>(op->getParentOp()); }
  /// Each element of the buffer is met exactly once, at its own position.
  bool isIdentity() const;
  /// The buffer axis that moves with a stage axis, or `noAxis`.
  int64_t getAxisMovingWith(int64_t stageAxis) const;
  bool jumpsWith(int64_t stageAxis) const;
  /// The buffer axis that is indexed by a stage axis, or `noAxis`.
  int64_t getAxisSameAs(int64_t stageAxis) const;
  /// The buffer axis that is confined to the current tile of `loop`.
  int64_t getAxisTiledBy(LoopOp loop) const;
  /// From the stage's position. Nothing if it may go anywhere.
  std::optional<Reach> getReachAlong(int64_t stageAxis) const;
  /// Nothing if it may go anywhere during one tile of `loop`.
  std::optional<Reach> getReach(LoopOp loop) const;
};

SmallVector<Access> getAccesses(StageOp stage);
/// The accesses of all stages in `op` by buffer, in program order.
llvm::MapVector<Value, SmallVector<Access>> getAccessesByBuffer(Operation *op);

/// The writes and accumulations that run after each number of transforms.
SmallVector<SmallVector<Operation *>> getSinksBySegment(StageOp stage);

/// Whether a stage does nothing but copy one buffer to another.
bool isCopy(StageOp stage);

/// Argument numbers of parameters.
using Parameters = std::set<unsigned>;
/// The buffers that depend on no variable, and what they do depend on.
DenseMap<Value, Parameters> findConstantBuffers(func::FuncOp function);

/// The last axis longer than 1, or `noAxis`.
int64_t getContiguousAxis(ArrayRef<int64_t> shape);

/// For an argument whose last axis is short, such as colour: the axis before
/// it, along which a few shuffles give each channel vectors of its own.
int64_t getPixelAxis(Value buffer, int64_t width);

/// An order in which each node follows its predecessors.
SmallVector<unsigned>
sortTopologically(ArrayRef<SmallVector<unsigned>> predecessors);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_ACCESS_H
