//===- Overlap.cpp - Stencils that share overlapping tiles ----------------===//

#include "Overlap.h"

#include "cel/Dialect/Plan/Analysis/Kernels.h"

using namespace mlir;
using namespace mlir::plan;

/// A multiprocessor then holds several blocks, on any GPU.
static constexpr int64_t maxSharedBytes = 32 << 10;
static constexpr int64_t mostPoints = 2048, leastBlocks = 128;
/// An axis this short, such as colour, stays whole.
static constexpr int64_t shortAxis = 4;
/// More positions along axes that stay whole leave too narrow a tile.
static constexpr int64_t mostWhole = 32;
/// The share of the work that halos may add.
static constexpr double maxOverhead = 1.75;
/// A row of a tile wastes about this many elements of its sectors of memory.
static constexpr double wastedInRow = 4;

std::optional<OverlapPlan> OverlapPlan::of(ArrayRef<StageOp> stages,
                                           const AccessTable &table) {
  OverlapPlan plan;
  plan.stages.assign(stages);
  if (llvm::any_of(
          stages,
          [](StageOp stage) { return stage.getKind() != StageKind::map; }) ||
      !plan.findEdges(table))
    return std::nullopt;
  for (int64_t axis : llvm::seq(std::ssize(plan.stages.back().getShape())))
    if (std::optional<Loop> loop = plan.findLoop(axis))
      plan.loops.push_back(*loop);
  auto members = llvm::seq(stages.size());
  if (llvm::none_of(members,
                    [&](size_t stage) { return plan.hasHalo(stage); }) ||
      llvm::any_of(members, [&](size_t stage) {
        return plan.hasHalo(stage) && plan.escapes[stage];
      }))
    return std::nullopt;
  if (plan.countWhole() > mostWhole)
    return std::nullopt;
  plan.chooseTiles();
  // The small tiles of a scaled machine are all edge.
  bool isScaled = target::getMachine(stages.front()).getScale() > 1;
  if (!plan.fits() || (plan.getOverhead() > maxOverhead && !isScaled))
    return std::nullopt;
  return plan;
}

bool OverlapPlan::findEdges(const AccessTable &table) {
  for (auto [producer, stage] : llvm::enumerate(stages)) {
    locals.emplace_back();
    escapes.push_back(false);
    for (const Access &write : getAccesses(stage)) {
      if (write.isRead())
        continue;
      bool isLocal = write.buffer.getDefiningOp<AllocOp>(),
           isSum = getSize(write.buffer) == 1;
      for (const Access &read : table.find(write.buffer)->second) {
        size_t consumer = llvm::find(stages, read.getStage()) - stages.begin();
        isLocal &= consumer < stages.size();
        if (!read.isRead() || consumer == stages.size())
          continue;
        if (isSum)
          return false;
        edges.push_back({producer, consumer, write, read});
      }
      if (isLocal && !isSum)
        locals.back().push_back(write);
      escapes.back() |= !isLocal && !isSum;
    }
  }
  llvm::sort(edges, [](const Edge &a, const Edge &b) {
    return a.consumer < b.consumer;
  });
  return true;
}

/// Follows an axis of the last stage through the buffers, to every other stage.
std::optional<OverlapPlan::Loop> OverlapPlan::findLoop(int64_t axis) const {
  Loop loop{stages.back().getShape()[axis]};
  loop.axes.assign(stages.size(), noAxis);
  loop.halos.assign(stages.size(), 0);
  loop.axes.back() = axis;
  auto link = [](const Edge &edge, int64_t from, int64_t to) {
    std::optional<Reach> reach = edge.read.getReachAlong(to);
    return reach && reach->axis == edge.write.getAxisSameAs(from)
               ? reach
               : std::nullopt;
  };
  for (size_t round = 1; round < stages.size(); ++round)
    for (const Edge &edge : edges) {
      int64_t &from = loop.axes[edge.producer], &to = loop.axes[edge.consumer];
      if ((from == noAxis) == (to == noAxis))
        continue;
      bool backward = from == noAxis;
      for (int64_t own : llvm::seq(std::ssize(
               stages[backward ? edge.producer : edge.consumer].getShape())))
        if (link(edge, backward ? own : from, backward ? to : own))
          (backward ? from : to) = own;
    }
  for (auto [stage, own] : llvm::zip(stages, loop.axes))
    if (own == noAxis || stage.getShape()[own] != loop.extent ||
        llvm::is_contained(getSummedAxes(stage), own))
      return std::nullopt;
  for (const Edge &edge : llvm::reverse(edges)) {
    std::optional<Reach> reach =
        link(edge, loop.axes[edge.producer], loop.axes[edge.consumer]);
    if (!reach)
      return std::nullopt;
    int64_t &halo = loop.halos[edge.producer];
    halo = std::max(halo, loop.halos[edge.consumer] + reach->halo);
    loop.wraps |= reach->wraps;
  }
  if (loop.extent <= shortAxis + 2 * *llvm::max_element(loop.halos))
    return std::nullopt;
  return loop;
}

bool OverlapPlan::hasHalo(size_t stage) const {
  return llvm::any_of(loops,
                      [&](const Loop &loop) { return loop.halos[stage] > 0; });
}

/// The most positions that a stage has along the axes that no loop cuts.
int64_t OverlapPlan::countWhole() const {
  int64_t whole = 1;
  for (StageOp stage : stages)
    whole = std::max(whole, llvm::product_of(stage.getShape()));
  for (const Loop &loop : loops)
    whole /= loop.extent;
  return whole;
}

/// The share of a stage's positions that one block computes.
double OverlapPlan::countHeld(size_t stage) const {
  double share = 1;
  for (const Loop &loop : loops)
    share *= static_cast<double>(loop.tile + 2 * loop.halos[stage]) /
             static_cast<double>(loop.extent);
  return share;
}

double OverlapPlan::getOverhead() const {
  double blocks = 1, computed = 0;
  for (const Loop &loop : loops)
    blocks *= static_cast<double>(loop.extent) / static_cast<double>(loop.tile);
  for (size_t stage : llvm::seq(stages.size()))
    computed += blocks * countHeld(stage);
  return computed / static_cast<double>(stages.size());
}

bool OverlapPlan::fits() const {
  double bytes = 0;
  for (auto [stage, writes] : llvm::enumerate(locals))
    for (const Access &write : writes)
      bytes += countHeld(stage) * static_cast<double>(getBytes(write.buffer));
  // Half leaves room for the padding of rows.
  return bytes <= static_cast<double>(std::min(
                      maxSharedBytes,
                      target::getMachine(stages.front()).getBlockBytes() / 2));
}

/// Doubles whichever side of the tile saves most.
void OverlapPlan::chooseTiles() {
  int64_t scale = target::getMachine(stages.front()).getScale(),
          whole = countWhole(), all = whole;
  for (const Loop &loop : loops)
    all *= loop.extent;
  int64_t wanted = std::clamp(all / leastBlocks, mostPoints / 8, mostPoints);
  for (int64_t points = 2 * std::max<int64_t>(whole / shortAxis, 1);
       points <= std::max(wanted / scale, warpThreads); points *= 2) {
    Loop *best = nullptr;
    double least = INFINITY;
    for (Loop &loop : loops) {
      loop.tile *= 2;
      double cost = getOverhead() *
                    (1 + wastedInRow / static_cast<double>(loops.back().tile));
      if (cost <= least && fits() &&
          loop.tile + 2 * *llvm::max_element(loop.halos) < loop.extent)
        std::tie(best, least) = std::pair(&loop, cost);
      loop.tile /= 2;
    }
    if (!best)
      return;
    best->tile *= 2;
  }
}

void OverlapPlan::apply(OpBuilder &builder) {
  OpBuilder::InsertionGuard guard(builder);
  Location loc = stages.front().getLoc();
  SmallVector<Value> counters;
  for (const Loop &own : loops) {
    auto loop = LoopOp::create(builder, loc, own.extent, own.tile, Value(),
                               nullptr, nullptr);
    loop.setMapping(Mapping::blocks);
    loop.setPeriodic(own.wraps);
    counters.push_back(
        builder.createBlock(&loop.getRegion(), {}, builder.getIndexType(), loc)
            ->getArgument(0));
  }
  for (auto [number, stage] : llvm::enumerate(stages)) {
    auto confine = [&](auto op, auto getAxis) {
      op->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
      op.getTilesMutable().assign(counters);
      op.setAxes(llvm::map_to_vector(loops, [&](const Loop &loop) -> int64_t {
        return getAxis(loop.axes[number]);
      }));
      if (hasHalo(number))
        op.setHalo(llvm::map_to_vector(
            loops, [&](const Loop &loop) { return loop.halos[number]; }));
    };
    for (const Access &write : locals[number])
      confine(write.buffer.getDefiningOp<AllocOp>(),
              [&](int64_t axis) { return write.getAxisSameAs(axis); });
    confine(stage, std::identity());
  }
}
