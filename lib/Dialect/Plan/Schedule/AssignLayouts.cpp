//===- AssignLayouts.cpp - Axis order, and buffers updated in place -------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

using AccessTable = llvm::MapVector<Value, SmallVector<Access>>;

/// Lays a buffer out in the order of the access that cares most.
static void orderAxes(AllocOp alloc, ArrayRef<Access> accesses) {
  auto priority = [](const Access &access) {
    StageOp stage = access.getStage();
    return std::tuple(access.getAxisSameAs(getWholeAxis(stage)) != noAxis,
                      !stage.getAcross(), access.isRead());
  };
  const Access &leader = *llvm::max_element(
      accesses, [&](auto &a, auto &b) { return priority(a) < priority(b); });
  StageOp stage = leader.getStage();
  auto visited = llvm::to_vector(stage.getAxes());
  for (int64_t axis : stage.getOrder().value_or(ArrayRef<int64_t>()))
    if (!llvm::is_contained(visited, axis))
      visited.push_back(axis);

  int64_t lanes = axisOrNone(alloc.getLanes());
  // The taps of a sample are a small box, which C order keeps together.
  if (lanes + 1 == std::ssize(leader.map) && llvm::any_of(accesses, isGrid)) {
    alloc.setOrder(llvm::to_vector(llvm::seq(lanes + 1)));
    return alloc.setRows(true);
  }
  bool rows = llvm::any_of(accesses, [&](const Access &access) {
    AxisUse use = access.map[lanes];
    // A register tile broadcasts one element after another.
    if (use.axis != axisOrNone(access.getStage().getLanes()))
      return use.axis != noAxis && hasRegisterTile(access.getStage());
    // A strided read needs no rows that the writer would have to cross.
    StageOp writer = accesses.front().getStage();
    return use.kind == AxisUse::Shifted ||
           (use.kind == AxisUse::Scattered &&
            (!writer.getLanes() ||
             writer.getOrder()->back() == axisOrNone(writer.getLanes())));
  });
  auto depth = [&](int64_t axis) -> int64_t {
    if (rows && axis == lanes)
      return std::ssize(visited);
    // It must not seem to part the axes on each side of it.
    if (getShape(alloc)[axis] == 1 && axis != lanes)
      return -1;
    const int64_t *found = llvm::find(visited, leader.map[axis].axis);
    return found == visited.end() ? -1 : found - visited.begin();
  };
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(leader.map)));
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return std::pair(depth(a), a) < std::pair(depth(b), b);
  });
  alloc.setOrder(order);
  alloc.setRows(rows);
}

/// Whether `read` is the only one of its buffer, and leaves each element dead.
static bool consumes(const Access &read, const AccessTable &table) {
  ArrayRef<Access> all = table.find(read.buffer)->second;
  return read.isRead() && !read.getStage().getHalo() && read.isIdentity() &&
         read.segment == 0 && read.buffer.getDefiningOp<AllocOp>() &&
         all.size() == 2 &&
         all.front().op->getParentOfType<PrepareOp>() ==
             read.op->getParentOfType<PrepareOp>();
}

/// Whether `write` can go to the buffer that `read` has just used up.
static bool canOverwrite(const Access &read, const Access &write) {
  auto from = read.buffer.getDefiningOp<AllocOp>();
  auto to = write.buffer.getDefiningOp<AllocOp>();
  if (!isa<WriteOp>(write.op) || !to || from == to ||
      from->getBlock() != to->getBlock() || from.getType() != to.getType() ||
      from.getLanes() != to.getLanes() || from.getAxes() != to.getAxes() ||
      from.getTiles() != to.getTiles() || from.getHalo() ||
      write.getStage().getHalo() || from.getRows() != to.getRows() ||
      from.getPacked() || to.getPacked() ||
      write.op->getParentOfType<PrepareOp>() !=
          read.op->getParentOfType<PrepareOp>())
    return false;
  for (Value tile : read.getStage().getTiles())
    if (LoopOp loop = getLoop(tile);
        loop->isAncestor(write.op) &&
        read.getAxisTiledBy(loop) != write.getAxisTiledBy(loop))
      return false;
  return true;
}

/// Whether a sweep's passes can run in the strip that `access` touches.
static bool holdsStrips(const Access &access) {
  auto alloc = access.buffer.getDefiningOp<AllocOp>();
  StageOp stage = access.getStage();
  return alloc && alloc.getOrder() && !alloc.getRows() && !alloc.getPacked() &&
         alloc.getLanes() == stage.getLanes() &&
         alloc.getOrder()->back() == getSweepAxis(stage) &&
         getElementType(alloc) ==
             getElementType(getTransforms(stage).front().getResult());
}

namespace {
class InPlacePlanner {
public:
  InPlacePlanner(const AccessTable &table, const DenseSet<Value> &fixed)
      : table(table), fixed(fixed) {}

  /// Lets each stage overwrite what an earlier one in its loop has used up.
  /// Plain reuse is left to the memory map, which sees whole lifetimes.
  void reuseWithin(LoopOp loop) {
    SmallVector<Access> dead;
    for (StageOp stage : loop.getOps<StageOp>()) {
      SmallVector<Access> accesses = getAccesses(stage);
      for (const Access &write : accesses)
        for (const Access &read : dead)
          if (tryToMerge(read, write, /*reorder=*/true))
            break;
      for (const Access &read : accesses)
        if (consumes(read, table))
          dead.push_back(read);
    }
  }

  /// Decimation in frequency starts in place and decimation in time ends in
  /// place, so it takes an even number of transforms to have both.
  void chooseWork(StageOp stage) {
    if (stage.getWork() || stage.getReversed())
      return;
    size_t count = getTransforms(stage).size();
    SmallVector<Access> accesses = getAccesses(stage);
    const Access *input = llvm::find_if(accesses, [&](const Access &access) {
      return count > 0 && consumes(access, table) && holdsStrips(access);
    });
    const Access *output = llvm::find_if(accesses, [&](const Access &access) {
      return count > 0 && isa<WriteOp>(access.op) && access.segment == count &&
             holdsStrips(access);
    });
    if (output == accesses.end() && count % 2 == 0 && input != accesses.end())
      output = llvm::find_if(accesses, [&](const Access &access) {
        return access.segment == count && tryToAdopt(*input, access);
      });
    if (output != accesses.end()) {
      stage.getWorkMutable().assign(output->buffer);
      stage.setReversed(count % 2 == 1);
      if (count % 2 == 0 && input != accesses.end())
        tryToMerge(*input, *output, /*reorder=*/false);
    } else if (input != accesses.end() && !stage.getTiles().empty() &&
               input->buffer.getDefiningOp()->getBlock() == stage->getBlock()) {
      stage.getWorkMutable().assign(input->buffer);
    }
  }

  void apply() {
    for (auto [to, from] : sources) {
      while (sources.contains(from))
        from = sources.lookup(from);
      to.replaceAllUsesWith(from);
    }
    for (Value to : sources.keys())
      to.getDefiningOp()->erase();
  }

private:
  /// A large output takes its input's order, so that it can take its place.
  /// Its reader then strides through it, where the writer would have.
  bool tryToAdopt(const Access &read, const Access &write) {
    if (!canMerge(read, write) || overwritten.contains(write.buffer) ||
        table.find(write.buffer)->second.size() != 2 ||
        !isa<func::FuncOp>(write.buffer.getDefiningOp()->getParentOp()) ||
        getBytes(write.buffer) <= Thresholds::of(write.op).largeBytes)
      return false;
    write.buffer.getDefiningOp<AllocOp>().setOrder(
        read.buffer.getDefiningOp<AllocOp>().getOrder());
    return true;
  }

  bool canMerge(const Access &read, const Access &write) const {
    return canOverwrite(read, write) && !overwritten.contains(read.buffer) &&
           !sources.contains(write.buffer) && !fixed.contains(read.buffer) &&
           !fixed.contains(write.buffer);
  }

  bool tryToMerge(const Access &read, const Access &write, bool reorder) {
    if (!canMerge(read, write))
      return false;
    auto from = read.buffer.getDefiningOp<AllocOp>();
    auto order = write.buffer.getDefiningOp<AllocOp>().getOrder();
    bool settled = !reorder || sources.contains(from);
    if (from.getOrder() != order && settled)
      return false;
    // Then the loop strides through the buffer once, and its neighbours never.
    from.setOrder(order);
    overwritten.insert(from);
    sources[write.buffer] = from;
    return true;
  }

  const AccessTable &table;
  /// The buffers whose layout was set before this pass.
  const DenseSet<Value> &fixed;
  /// For each buffer that goes, the one whose memory it takes over.
  llvm::MapVector<Value, Value> sources;
  DenseSet<Value> overwritten;
};

struct AssignLayouts : plan::impl::AssignLayoutsPassBase<AssignLayouts> {
  void runOnOperation() override {
    AccessTable table = getAccessesByBuffer(getOperation());
    DenseSet<Value> fixed;
    for (auto &[buffer, accesses] : table) {
      auto alloc = buffer.getDefiningOp<AllocOp>();
      if (alloc && (alloc.getOrder() || alloc.getSpace()))
        fixed.insert(alloc);
      else if (alloc && alloc.getLanes())
        orderAxes(alloc, accesses);
    }
    InPlacePlanner planner(table, fixed);
    getOperation().walk([&](LoopOp loop) { planner.reuseWithin(loop); });
    getOperation().walk([&](StageOp stage) { planner.chooseWork(stage); });
    planner.apply();
  }
};
} // namespace
