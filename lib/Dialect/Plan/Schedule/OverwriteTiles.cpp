//===- OverwriteTiles.cpp - A loop's outputs in place of its inputs -------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_OVERWRITETILESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// A loop's work for each real number of a buffer, at which a copy is no
/// burden.
static constexpr double minWorkPerCopy = 512;

namespace {
/// A whole buffer, of which each iteration touches only its own tile.
struct Tiled {
  AllocOp alloc;
  int64_t axis;
};
} // namespace

static std::optional<Tiled> matchTiled(LoopOp loop, double work,
                                       ArrayRef<Access> accesses) {
  auto alloc = accesses.front().buffer.getDefiningOp<AllocOp>();
  int64_t axis = accesses.front().getAxisTiledBy(loop);
  if (!alloc || alloc->getBlock() != loop->getBlock() || alloc.getPacked() ||
      !alloc.getOrder() || axis == noAxis || loop.getTile() != 1 ||
      axis == axisOrNone(alloc.getLanes()) ||
      llvm::any_of(accesses, [&](const Access &access) {
        return access.getAxisTiledBy(loop) != axis;
      }))
    return std::nullopt;
  auto reals = static_cast<double>(getSize(alloc) * getParts(alloc));
  Thresholds limits = Thresholds::of(loop);
  if (getBytes(alloc) <= limits.largeBytes ||
      getBytes(alloc) / loop.getTrips() > limits.cacheBytes ||
      work < minWorkPerCopy * reals)
    return std::nullopt;
  return Tiled{alloc, axis};
}

/// Whether no use of a buffer is on that side of the loop, or in `prepare`.
static bool isUnused(AllocOp alloc, LoopOp loop, bool before) {
  return llvm::all_of(alloc->getUsers(), [&](Operation *user) {
    Operation *top = loop->getBlock()->findAncestorOpInBlock(*user);
    return !isa<PrepareOp>(top) &&
           (top == loop || top->isBeforeInBlock(loop) != before);
  });
}

static bool areAlike(Tiled a, Tiled b) {
  return a.axis == b.axis && a.alloc.getType() == b.alloc.getType() &&
         a.alloc.getLanes() == b.alloc.getLanes() &&
         a.alloc.getRows() == b.alloc.getRows();
}

static void overwrite(LoopOp loop, AllocOp input, Tiled output) {
  Value tile = loop.getBody()->getArgument(0);
  auto b = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  auto local = cast<AllocOp>(b.clone(*output.alloc));
  local.getTilesMutable().assign(tile);
  local.setAxes({output.axis});
  for (OpOperand &use : llvm::make_early_inc_range(output.alloc->getUses()))
    use.set(loop->isAncestor(use.getOwner()) ? local : input);
  output.alloc.erase();

  b.setInsertionPointToEnd(loop.getBody());
  StageOp copy = createCopy(b, local, input);
  copy.getTilesMutable().assign(tile);
  copy.setAxes({output.axis});
  copy.setLanes(input.getLanes());
  copy.setOrder(input.getOrder());
}

static void overwriteWithin(LoopOp loop) {
  double work = 0;
  loop.walk([&](StageOp stage) { work += getWork(stage); });
  SmallVector<Tiled> inputs, outputs;
  for (auto &[buffer, accesses] : getAccessesByBuffer(loop))
    if (std::optional<Tiled> tiled = matchTiled(loop, work, accesses)) {
      if (isUnused(tiled->alloc, loop, /*before=*/true))
        outputs.push_back(*tiled);
      else if (isUnused(tiled->alloc, loop, /*before=*/false))
        inputs.push_back(*tiled);
    }
  for (Tiled output : outputs) {
    Tiled *input = llvm::find_if(
        inputs, [&](Tiled other) { return areAlike(other, output); });
    if (input == inputs.end())
      continue;
    overwrite(loop, input->alloc, output);
    inputs.erase(input);
  }
}

namespace {
struct OverwriteTiles : plan::impl::OverwriteTilesPassBase<OverwriteTiles> {
  void runOnOperation() override {
    for (LoopOp loop : getOperation().getOps<LoopOp>())
      if (loop.getChunks())
        overwriteWithin(loop);
  }
};
} // namespace
