//===- ThreadTiles.cpp - The sums that one of a GPU's threads holds -------===//

#include "Block.h"

#include "cel/Dialect/Plan/Analysis/Kernels.h"

using namespace mlir;
using namespace mlir::plan;

/// The 32-bit registers for sums, and the ops that are repeated for them.
static constexpr int64_t maxSumRegisters = 32, maxTileOps = 2048;
/// Fewer leave a large GPU waiting for memory.
static constexpr int64_t leastThreads = 1 << 14;
static constexpr double leastGain = 1.1;

/// Those of all threads, for one term of each sum. A load serves all sums of a
/// tile along the axes that it does not move with.
static double countLoads(StageOp stage, ArrayRef<int64_t> tile) {
  double loads = 0;
  for (const Access &access : getAccesses(stage)) {
    double own = access.isRead();
    for (auto [axis, size, extent] : llvm::enumerate(tile, stage.getShape()))
      own *= static_cast<double>(
          llvm::divideCeilSigned(extent, size) *
          (access.getAxisMovingWith(static_cast<int64_t>(axis)) == noAxis
               ? 1
               : size));
    loads += own;
  }
  return loads;
}

void plan::chooseThreadTile(StageOp stage) {
  if (stage.getKind() != StageKind::contraction || stage.getRegisters() ||
      !stage.getTiles().empty())
    return;
  AccumulateOp sum = getLoneSum(stage);
  int64_t scale = target::getMachine(stage).getScale();
  int64_t registers = getParts(sum.getBuffer()) *
                      (getScalarType(sum.getBuffer()).isF64() ? 2 : 1);
  int64_t most = std::min(
      {maxSumRegisters / registers,
       maxTileOps / std::ssize(stage.getBody()->getOperations()),
       getSize(sum.getBuffer()) / std::max<int64_t>(leastThreads / scale, 2)});
  int64_t warpAxis = getWarpAxis(stage);
  SmallVector<int64_t> tile(stage.getShape().size(), 1);
  for (int64_t held = 2; held <= most; held *= 2) {
    SmallVector<int64_t> best;
    double least = countLoads(stage, tile) / leastGain;
    for (auto [axis, extent] : llvm::enumerate(stage.getShape())) {
      SmallVector<int64_t> larger = tile;
      larger[axis] *= 2;
      // A warp's threads stay side by side along the axis of their stores.
      bool splitsWarp = std::cmp_equal(axis, warpAxis) &&
                        extent / larger[axis] < warpThreads / scale;
      if (larger[axis] > extent || splitsWarp ||
          llvm::is_contained(sum.getAxes(), axis))
        continue;
      if (double loads = countLoads(stage, larger); loads < least)
        std::tie(best, least) = std::pair(larger, loads);
    }
    if (best.empty())
      break;
    tile = best;
  }
  if (llvm::product_of(tile) == 1)
    return;
  for (int64_t axis : sum.getAxes())
    tile[axis] = stage.getShape()[axis];
  stage.setRegisters(tile);
}
