//===- FormBlocks.cpp - The kernels of a GPU ------------------------------===//

#include "Block.h"
#include "Overlap.h"

#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_FORMBLOCKSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Longer kernels run short of registers, and compile slowly.
static constexpr size_t maxMembers = 12;

namespace {
/// Groups the stages of one block of the function, in their order.
class Grouper {
public:
  Grouper(const AccessTable &table, bool fuse) : table(table), fuse(fuse) {}

  void place(StageOp stage);
  /// Joins each map with the maps that read it, if they gain from a tile.
  void joinStencils();
  /// Replaces the stages with kernels, at `builder`.
  void apply(OpBuilder &builder);

private:
  bool wouldCycle(ArrayRef<unsigned> members, ArrayRef<unsigned> sources) const;
  bool canJoin(StageOp stage, unsigned group, ArrayRef<unsigned> sources) const;

  const AccessTable &table;
  bool fuse;
  SmallVector<SmallVector<StageOp>> groups;
  SmallVector<SmallVector<unsigned>> predecessors;
  DenseMap<Value, unsigned> writers;
};
} // namespace

static bool isSweep(StageOp stage) {
  return stage.getKind() == StageKind::sweep;
}

/// Whether a path leaves `members`, and comes back through one of `sources`.
bool Grouper::wouldCycle(ArrayRef<unsigned> members,
                         ArrayRef<unsigned> sources) const {
  auto isMember = [&](unsigned group) {
    return llvm::is_contained(members, group);
  };
  llvm::SetVector<unsigned> ancestors(llvm::from_range, sources);
  ancestors.remove_if(isMember);
  for (size_t i = 0; i < ancestors.size(); ++i)
    ancestors.insert_range(predecessors[ancestors[i]]);
  return llvm::any_of(ancestors, isMember);
}

bool Grouper::canJoin(StageOp stage, unsigned group,
                      ArrayRef<unsigned> sources) const {
  if (!fuse || !isSweep(groups[group].front()) ||
      groups[group].size() == maxMembers || wouldCycle(group, sources))
    return false;
  SmallVector<StageOp> members(groups[group]);
  members.push_back(stage);
  std::optional<BlockPlan> plan = BlockPlan::of(members, table);
  return plan && plan->isWorthwhile();
}

void Grouper::place(StageOp stage) {
  SmallVector<Access> accesses = getAccesses(stage);
  SmallVector<unsigned> sources;
  for (const Access &access : accesses)
    if (access.isRead() && writers.contains(access.buffer) &&
        !llvm::is_contained(sources, writers.at(access.buffer)))
      sources.push_back(writers.at(access.buffer));
  const unsigned *joined = llvm::find_if(
      sources, [&](unsigned group) { return canJoin(stage, group, sources); });
  unsigned group = joined == sources.end() ? groups.size() : *joined;
  if (group == groups.size()) {
    groups.emplace_back();
    predecessors.emplace_back();
  }
  groups[group].push_back(stage);
  llvm::erase(sources, group);
  predecessors[group].append(sources);
  for (const Access &access : accesses)
    if (!access.isRead())
      writers[access.buffer] = group;
}

/// Whether `reader` reads a field that `writer` writes. Sums do not count.
static bool feeds(ArrayRef<StageOp> writer, ArrayRef<StageOp> reader,
                  const AccessTable &table) {
  for (StageOp stage : writer)
    for (const Access &write : getAccesses(stage))
      if (!write.isRead() && getSize(write.buffer) > 1)
        for (const Access &read : table.find(write.buffer)->second)
          if (llvm::is_contained(reader, read.getStage()))
            return true;
  return false;
}

void Grouper::joinStencils() {
  for (unsigned group : llvm::reverse(llvm::seq<unsigned>(groups.size()))) {
    SmallVector<unsigned> joined, sources;
    SmallVector<StageOp> members;
    for (auto [other, own] : llvm::enumerate(predecessors))
      if (other == group || (llvm::is_contained(own, group) &&
                             feeds(groups[group], groups[other], table))) {
        joined.push_back(other);
        sources.append(own);
        members.append(groups[other]);
      }
    llvm::sort(members,
               [](StageOp a, StageOp b) { return a->isBeforeInBlock(b); });
    if (joined.size() < 2 || members.size() > maxMembers ||
        !OverlapPlan::of(members, table) || wouldCycle(joined, sources))
      continue;
    auto isJoined = [&](unsigned other) {
      return llvm::is_contained(joined, other);
    };
    for (unsigned other : joined) {
      groups[other].clear();
      predecessors[other].clear();
    }
    for (SmallVector<unsigned> &own : predecessors)
      std::ranges::replace_if(own, isJoined, group);
    llvm::erase_if(sources, isJoined);
    groups[group] = members;
    predecessors[group] = sources;
  }
}

void Grouper::apply(OpBuilder &builder) {
  // Each plan reads the table, which the first change outdates.
  std::vector<std::optional<BlockPlan>> sweeps(groups.size());
  std::vector<std::optional<OverlapPlan>> stencils(groups.size());
  for (auto [members, sweep, stencil] : llvm::zip(groups, sweeps, stencils))
    if (llvm::any_of(members, isSweep))
      sweep = BlockPlan::of(members, table);
    else if (members.size() > 1)
      stencil = OverlapPlan::of(members, table);
  for (unsigned group : sortTopologically(predecessors))
    if (sweeps[group])
      sweeps[group]->apply(builder);
    else if (stencils[group])
      stencils[group]->apply(builder);
    else if (!groups[group].empty())
      groups[group].front()->moveBefore(builder.getInsertionBlock(),
                                        builder.getInsertionPoint());
}

/// If a block would use one element of each sector that `access` loads: an
/// order of the buffer's axes in which the block's share is contiguous.
static std::optional<SmallVector<int64_t>> findOrder(const Access &access) {
  auto isSingle = [&](int64_t axis) {
    AxisUse use = access.map[axis];
    LoopOp loop = getLoopAlong(access.getStage(), use.axis);
    return use.kind == AxisUse::Same && loop && loop.getTile() == 1;
  };
  int64_t last = getContiguousAxis(getShape(access.buffer));
  auto order = llvm::to_vector(llvm::seq(std::ssize(access.map)));
  if (last == noAxis || !isSingle(last) || llvm::all_of(order, isSingle))
    return std::nullopt;
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return std::pair(!isSingle(a), a) < std::pair(!isSingle(b), b);
  });
  return order;
}

/// Gives each such buffer that order, and each such parameter a copy in it.
static void orderBuffers(func::FuncOp function) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (auto &[buffer, accesses] : getAccessesByBuffer(function)) {
    auto alloc = buffer.getDefiningOp<AllocOp>();
    if (alloc ? findKernel(alloc) != nullptr
              : !hasRole(buffer, cel::parameterAttrName))
      continue;
    for (const Access &access : accesses) {
      std::optional<SmallVector<int64_t>> order = findOrder(access);
      if (!order || access.op->getParentOfType<PrepareOp>())
        continue;
      if (!alloc) {
        alloc = createAlloc(builder, buffer.getLoc(), buffer.getType());
        buffer.replaceUsesWithIf(alloc, [](OpOperand &use) {
          return isa<ReadOp>(use.getOwner()) &&
                 !use.getOwner()->getParentOfType<PrepareOp>();
        });
        auto prepare = PrepareOp::create(builder, buffer.getLoc(), buffer);
        auto inside =
            OpBuilder::atBlockEnd(&prepare.getRegion().emplaceBlock());
        createCopy(inside, buffer, alloc);
      }
      alloc.setOrder(*order);
      break;
    }
  }
}

static void formKernels(Block &block, func::FuncOp function, bool fuse) {
  AccessTable table = getAccessesByBuffer(function);
  Grouper grouper(table, fuse);
  for (StageOp stage : block.getOps<StageOp>())
    grouper.place(stage);
  if (fuse)
    grouper.joinStencils();
  OpBuilder builder = block.mightHaveTerminator()
                          ? OpBuilder::atBlockTerminator(&block)
                          : OpBuilder::atBlockEnd(&block);
  grouper.apply(builder);
}

/// Those that only one `prepare` uses need not outlast it.
static void sinkBuffers(func::FuncOp function) {
  for (AllocOp alloc : llvm::to_vector(function.getOps<AllocOp>())) {
    auto owners = llvm::map_to_vector(alloc->getUsers(), [](Operation *user) {
      return user->getParentOfType<PrepareOp>();
    });
    if (!owners.empty() && owners.front() && llvm::all_equal(owners))
      alloc->moveBefore(&owners.front().getBody()->front());
  }
}

namespace {
struct FormBlocks : plan::impl::FormBlocksPassBase<FormBlocks> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    WalkResult ready = function.walk([](StageOp stage) -> WalkResult {
      if (!target::isForDevice(stage))
        return stage.emitOpError("needs a target.machine with block_bytes");
      if (isSweep(stage) && !stage.getRadices())
        return stage.emitOpError("needs --plan-choose-radices first");
      return success();
    });
    if (ready.wasInterrupted())
      return signalPassFailure();
    // A schedule that was set by hand stays whole.
    if (!function.walk([](LoopOp) { return WalkResult::interrupt(); })
             .wasInterrupted()) {
      for (PrepareOp prepare : function.getOps<PrepareOp>())
        formKernels(*prepare.getBody(), function, fuse);
      formKernels(function.front(), function, fuse);
      orderBuffers(function);
      sinkBuffers(function);
    }
    function.walk([&](StageOp stage) {
      if (!stage.getOrder())
        stage.setOrder(
            llvm::to_vector(llvm::seq(std::ssize(stage.getShape()))));
      if (fuse)
        chooseThreadTile(stage);
    });
    function.walk([](AccumulateOp sum) {
      if (canBePartial(sum))
        sum.setPartial(getScalarType(sum.getBuffer()));
    });
  }
};
} // namespace
