//===- Registers.cpp - The block that one step of a stage computes --------===//

#include "Lanes.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::plan;

/// More sums than this share no more loads that matter.
static constexpr int64_t maxSums = 12;
/// Two multiply-adds start in each cycle, and each takes four.
static constexpr double sumsInFlight = 8;
/// A load costs this much more than a multiply-add, counting the cache.
static constexpr double loadCost = 1.3;
/// Panels that take this fraction of the cache stay there beside the streams.
static constexpr int64_t panelShare = 4;
/// A map's block repeats its code.
static constexpr int64_t maxBlockPositions = 4, maxBlockOps = 600;

namespace {
/// An axis of a block of sums.
struct Side {
  int64_t axis = noAxis;
  /// The positions in one vector, and the vectors along the axis.
  int64_t unit = 1, count = 1;
};
} // namespace

/// Whether steps along `axis` read the same vectors of some operand.
static bool sharesLoads(ArrayRef<Access> accesses, int64_t axis,
                        int64_t lanes) {
  return llvm::any_of(accesses, [&](const Access &access) {
    return access.getAxisMovingWith(lanes) != noAxis &&
           access.getAxisMovingWith(axis) == noAxis;
  });
}

/// The sums of an outer product have the lanes for one side. Dot products run
/// along the lanes, and need two other axes.
static std::array<Side, 2> findSides(StageOp stage) {
  ArrayRef<int64_t> shape = stage.getShape();
  ArrayRef<int64_t> summed = getLoneSum(stage).getAxes();
  int64_t lanes = axisOrNone(stage.getLanes()), width = getWidth(stage);
  SmallVector<Access> accesses = getAccesses(stage);
  std::array<Side, 2> sides;
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(shape)))
    if (shape[axis] > 1 && !llvm::is_contained(summed, axis) &&
        sharesLoads(accesses, axis, lanes))
      sides = {sides[1], Side{axis, 1, shape[axis]}};
  if (!llvm::is_contained(summed, lanes))
    sides = {sides[1],
             Side{lanes, width, llvm::divideCeilSigned(shape[lanes], width)}};
  return sides;
}

/// Keeps a block of a contraction's sums in registers, so that each operand is
/// loaded once for a row or a column of the block.
static void chooseTile(StageOp stage) {
  AccumulateOp sum = getLoneSum(stage);
  auto [rows, columns] = findSides(stage);
  // A matrix and a vector go row by row, at the speed of memory.
  if (columns.axis == noAxis ||
      (rows.axis == noAxis && countProducts(sum.getValue()) == 1 &&
       (columns.unit > 1 || sum.getAxes().size() == 1)))
    return;
  // LLVM's scheduler loads ahead, and spills sums unless it has room for that.
  int64_t registers = target::getMachine(stage).getVectorRegisters() * 3 / 4;
  int64_t parts = getParts(sum.getValue());
  SmallVector<int64_t> tile(stage.getShape().size(), 1), best;
  for (int64_t axis : sum.getAxes())
    tile[axis] = stage.getShape()[axis];
  double leastTime = INFINITY;
  for (int64_t high = 1; high <= std::min(rows.count, maxSums); ++high)
    for (int64_t wide = std::min(columns.count, maxSums / (high * parts));
         wide > 0; --wide) {
      if ((high * wide + std::min(high, wide) + 1) * parts > registers)
        continue;
      if (rows.axis != noAxis)
        tile[rows.axis] = high;
      tile[columns.axis] = wide * columns.unit;
      double time =
          static_cast<double>(llvm::divideCeil(rows.count, high) *
                              llvm::divideCeil(columns.count, wide) * parts) *
          std::max({static_cast<double>(high * wide * parts),
                    loadCost * static_cast<double>(high + wide), sumsInFlight});
      // Of equals, the highest reads its columns least often.
      if (time <= leastTime && llvm::all_of(stage.getAxes(), [&](int64_t axis) {
            return llvm::is_contained(sum.getAxes(), axis) ||
                   fitsTiles(stage, axis, tile[axis]);
          }))
        std::tie(best, leastTime) = std::pair(tile, time);
    }
  if (!best.empty())
    stage.setRegisters(best);
}

/// Whether all that the lanes read of a contraction stays in the cache, while
/// its result does not.
static bool hasSmallPanels(StageOp stage) {
  int64_t bytes = 0, cacheBytes = Thresholds::of(stage).cacheBytes;
  for (const Access &access : getAccesses(stage))
    if (access.isRead() && getLaneAxis(access) != noAxis)
      bytes += getBytes(access.buffer);
  return bytes <= cacheBytes / panelShare &&
         getBytes(getLoneSum(stage).getBuffer()) > cacheBytes;
}

/// The rows go inside the lanes, so that each panel is used up at once. With
/// small panels they go outside, so that the result is written in order.
static void orderAroundTile(StageOp stage) {
  ArrayRef<int64_t> summed = getLoneSum(stage).getAxes();
  int64_t lanes = axisOrNone(stage.getLanes());
  SmallVector<int64_t> inner{lanes};
  for (auto [axis, size] : llvm::enumerate(*stage.getRegisters()))
    if (size > 1 && !llvm::is_contained(inner, axis) &&
        !llvm::is_contained(summed, axis))
      inner.push_back(static_cast<int64_t>(axis));
  if (hasSmallPanels(stage))
    std::reverse(inner.begin(), inner.end());
  llvm::append_range(inner, summed);
  if (llvm::is_contained(summed, lanes))
    inner.push_back(lanes);
  stage.setOrder(makeOrder(stage.getShape().size(), inner));
}

/// A pad picks its source by the position. In a block that holds all of a short
/// axis, or a whole period of a stride, that is settled at compile time.
static void chooseBlock(StageOp map) {
  ArrayRef<int64_t> shape = map.getShape();
  int64_t lanes = axisOrNone(map.getLanes());
  SmallVector<int64_t> block(shape.size(), 1);
  auto addPad = [&](Value value, const AxisMap &uses) {
    auto pad = value.getDefiningOp<cel::PadOp>();
    if (!pad)
      return true;
    for (auto [use, stride, from, to] :
         llvm::zip(uses, pad.getStrides(), getShape(pad.getInput()),
                   getShape(value))) {
      if (use.kind != AxisUse::Same || use.axis == lanes || from == to)
        continue;
      int64_t size = to <= maxBlockPositions ? to : std::abs(stride);
      if (size > block[use.axis] && to % size == 0 &&
          fitsTiles(map, use.axis, size))
        block[use.axis] = size;
    }
    return true;
  };
  for (Operation &op : *map.getBody()) {
    if (isa<AccumulateOp>(op) && getSize(op.getOperand(1)) > 1)
      return;
    if (isa<WriteOp, AccumulateOp>(op))
      walkUses(op.getOperand(0), addPad);
  }
  int64_t positions = llvm::product_of(block);
  if (positions == 1 || positions > maxBlockPositions ||
      positions * std::ssize(map.getBody()->getOperations()) > maxBlockOps)
    return;
  block[lanes] = getWidth(map);
  map.setRegisters(block);
}

void plan::chooseRegisters(StageOp stage) {
  if (stage.getLanes() && !stage.getRegisters()) {
    if (stage.getKind() == StageKind::contraction)
      chooseTile(stage);
    else if (stage.getKind() == StageKind::map)
      chooseBlock(stage);
  }
  if (hasRegisterTile(stage))
    orderAroundTile(stage);
}
