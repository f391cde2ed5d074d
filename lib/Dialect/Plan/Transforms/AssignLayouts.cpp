//===- AssignLayouts.cpp - Axis order, and buffers updated in place -------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "cel/Dialect/Plan/Transforms/PlanPasses.h.inc"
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
  bool rows = llvm::any_of(accesses, [&](const Access &access) {
    AxisUse use = access.map[lanes];
    return use.kind != AxisUse::Same &&
           use.axis == axisOrNone(access.getStage().getLanes());
  });
  auto depth = [&](int64_t axis) -> int64_t {
    if (rows && axis == lanes)
      return std::ssize(visited);
    const int64_t *found = llvm::find(visited, leader.map[axis].axis);
    return found == visited.end() ? -1 : found - visited.begin();
  };
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(leader.map)));
  llvm::stable_sort(order,
                    [&](int64_t a, int64_t b) { return depth(a) < depth(b); });
  alloc.setOrder(order);
  alloc.setRows(rows);
}

/// Whether `read` is the only one of its buffer, and leaves each element dead.
static bool consumes(const Access &read, const AccessTable &table) {
  ArrayRef<Access> all = table.find(read.buffer)->second;
  return read.isRead() && read.isIdentity() && read.segment == 0 &&
         read.buffer.getDefiningOp<AllocOp>() && all.size() == 2 &&
         all.front().op->getParentOfType<PrepareOp>() ==
             read.op->getParentOfType<PrepareOp>();
}

/// Whether `write` can go to the buffer that `read` has just used up.
static bool canOverwrite(const Access &read, const Access &write) {
  auto from = read.buffer.getDefiningOp<AllocOp>();
  auto to = write.buffer.getDefiningOp<AllocOp>();
  if (!isa<WriteOp>(write.op) || !to || from == to ||
      from->getBlock() != to->getBlock() || from.getType() != to.getType() ||
      from.getProperties() != to.getProperties() ||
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
  explicit InPlacePlanner(const AccessTable &table) : table(table) {}

  /// Visits stages in program order.
  void visit(StageOp stage) {
    SmallVector<Access> accesses = getAccesses(stage);
    // Plain reuse is left to the memory map, which sees whole lifetimes.
    llvm::erase_if(dead, [&](const Access &read) {
      return read.getStage()->getBlock() != stage->getBlock() ||
             !isa<LoopOp>(stage->getParentOp());
    });
    if (getSweepAxis(stage) != noAxis)
      return visitSweep(stage, accesses);
    for (const Access &write : accesses)
      for (const Access &read : dead)
        if (canOverwrite(read, write)) {
          merged.emplace_back(read.buffer, write.buffer);
          dead.erase(&read);
          break;
        }
    // Only later stages may overwrite it: this one's sinks run one by one.
    for (const Access &read : accesses)
      if (consumes(read, table))
        dead.push_back(read);
  }

  void apply() {
    for (auto [from, to] : llvm::reverse(merged)) {
      to.replaceAllUsesWith(from);
      to.getDefiningOp()->erase();
    }
  }

private:
  /// Decimation in frequency starts in place and decimation in time ends in
  /// place, so it takes an even number of transforms to have both.
  void visitSweep(StageOp stage, ArrayRef<Access> accesses) {
    size_t count = getTransforms(stage).size();
    const Access *input = llvm::find_if(accesses, [&](const Access &access) {
      return consumes(access, table) && holdsStrips(access);
    });
    const Access *output = llvm::find_if(accesses, [&](const Access &access) {
      return isa<WriteOp>(access.op) && access.segment == count &&
             holdsStrips(access);
    });
    if (output != accesses.end()) {
      stage.getWorkMutable().assign(output->buffer);
      stage.setReversed(count % 2 == 1);
      if (count % 2 == 0 && input != accesses.end() &&
          canOverwrite(*input, *output))
        merged.emplace_back(input->buffer, output->buffer);
    } else if (input != accesses.end() &&
               input->buffer.getDefiningOp()->getBlock() == stage->getBlock() &&
               !stage.getTiles().empty()) {
      stage.getWorkMutable().assign(input->buffer);
    }
  }

  const AccessTable &table;
  SmallVector<Access> dead;
  SmallVector<std::pair<Value, Value>> merged;
};

struct AssignLayouts : plan::impl::AssignLayoutsPassBase<AssignLayouts> {
  void runOnOperation() override {
    AccessTable table = getAccessesByBuffer(getOperation());
    for (auto &[buffer, accesses] : table)
      if (auto alloc = buffer.getDefiningOp<AllocOp>();
          alloc && alloc.getLanes())
        orderAxes(alloc, accesses);
    InPlacePlanner planner(table);
    getOperation().walk([&](StageOp stage) { planner.visit(stage); });
    planner.apply();
  }
};
} // namespace
