//===- RegisterTile.cpp - A block of sums, kept in registers --------------===//

#include "RegisterTile.h"

using namespace mlir;
using namespace mlir::plan;

static constexpr double maxVectors = 64;

LogicalResult plan::checkRegisterTile(StageOp stage) {
  if (!stage->hasAttr(registerTileAttrName))
    return success();
  ArrayRef<int64_t> tile = getRegisterTile(stage);
  AccumulateOp sum = getLoneSum(stage);
  bool valid =
      sum && !tile.empty() && tile[*stage.getLanes()] % getWidth(stage) == 0;
  double elements = 1;
  for (int64_t axis : llvm::seq<int64_t>(valid ? std::ssize(tile) : 0))
    if (llvm::is_contained(sum.getAxes(), axis))
      valid &= tile[axis] == stage.getShape()[axis];
    else
      elements *= static_cast<double>(tile[axis]);
  if (valid && elements <= maxVectors * static_cast<double>(getWidth(stage)))
    return success();
  return stage.emitOpError()
         << "with " << registerTileAttrName
         << " needs a lone sum, the summed axes whole, and at most 64 whole "
            "vectors along the others";
}

/// The first term of each sum. Rows past the end repeat the last one.
static std::vector<Position> listSums(KernelContext &context, StageOp stage,
                                      const Position &corner) {
  std::vector<Position> positions{corner};
  for (auto [axis, size] : llvm::enumerate(getRegisterTile(stage))) {
    if (llvm::is_contained(getLoneSum(stage).getAxes(), axis))
      continue;
    bool isLanes = axis == *stage.getLanes();
    for (Position position : std::exchange(positions, {}))
      for (int64_t i = 0; i < size; i += isLanes ? context.b.width : 1) {
        position[axis] = isLanes
                             ? corner[axis] + i
                             : context.indices.clamp(corner[axis] + i,
                                                     stage.getShape()[axis]);
        positions.push_back(position);
      }
  }
  return positions;
}

void plan::emitRegisterTile(KernelContext &context, Evaluator &evaluator,
                            StageOp stage, const Position &corner) {
  AccumulateOp sum = getLoneSum(stage);
  Value term = sum.getValue();
  Memory &memory = context.memory;
  std::vector<Position> positions = listSums(context, stage, corner);
  std::vector<Storage> totals;
  while (totals.size() < positions.size())
    totals.push_back(memory.createTotal(getScalarType(term), getParts(term)));

  auto addTerms = [&](auto &self, ArrayRef<int64_t> axes) -> void {
    if (axes.empty()) {
      for (auto [position, total] : llvm::zip(positions, totals))
        memory.addToTotal(total, evaluator.evaluate(term, position));
      return;
    }
    context.indices.loop(stage.getShape()[axes[0]], [&](const Index &counter) {
      for (Position &position : positions)
        position[axes[0]] = counter;
      self(self, axes.drop_front());
    });
  };
  addTerms(addTerms, sum.getAxes());

  for (auto [position, total] : llvm::zip(positions, totals)) {
    Position kept;
    for (auto [axis, index] : llvm::enumerate(position))
      if (!llvm::is_contained(sum.getAxes(), axis))
        kept.push_back(index);
    memory.store(context.storage.at(sum.getBuffer()), kept,
                 memory.loadTotal(total));
  }
}
