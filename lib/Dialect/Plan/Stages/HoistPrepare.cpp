//===- HoistPrepare.cpp - Work that depends on parameters alone -----------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"

#include <map>

namespace mlir::plan {
#define GEN_PASS_DEF_HOISTPREPAREPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// A parameter is large if it takes this fraction of the shared cache.
static constexpr int64_t largeShare = 4;
/// A call's work for each real number, at which one more copy is no burden.
static constexpr double minWorkPerCopy = 100;
/// Each reader needs a copy of its own.
static constexpr size_t maxReaders = 2;

/// The work of one call, if it has transforms. Others may wait for memory.
static double getWorkWithSweeps(func::FuncOp function,
                                const DenseMap<Value, Parameters> &constants) {
  double work = 0;
  bool sweeps = false;
  for (StageOp stage : function.getOps<StageOp>())
    if (llvm::any_of(getAccesses(stage), [&](const Access &access) {
          return !constants.contains(access.buffer);
        })) {
      work += getWork(stage);
      sweeps |= stage.getKind() == StageKind::sweep;
    }
  return sweeps ? work : 0;
}

/// Whether a copy could be made strip by strip, in the loop of this reader.
static bool readsInStep(const Access &read) {
  StageOp stage = read.getStage();
  int64_t lanes = axisOrNone(stage.getLanes());
  return isa<func::FuncOp>(stage->getParentOp()) &&
         llvm::product_of(stage.getShape()) <= getSize(read.buffer) &&
         read.getAxisSameAs(lanes) != noAxis && stage.getOrder() &&
         stage.getOrder()->back() != lanes &&
         llvm::count_if(read.map, [](AxisUse use) {
           return use.kind != AxisUse::Same;
         }) <= 1;
}

/// Finds the copies of large real data that take next to no time beside the
/// transforms, and so need no memory. Gives each reader one of its own.
static DenseSet<Operation *> keepCheapCopies(func::FuncOp function) {
  DenseMap<Value, Parameters> constants = findConstantBuffers(function);
  auto byBuffer = getAccessesByBuffer(function);
  double work = getWorkWithSweeps(function, constants);
  DenseSet<Operation *> kept;
  for (Value data : function.getArguments()) {
    SmallVector<Access> uses = byBuffer.lookup(data);
    if (!constants.contains(data) || !isa<FloatType>(getElementType(data)) ||
        largeShare * getBytes(data) <= Thresholds::of(data).streamingBytes ||
        uses.size() != 1 || !isCopy(uses[0].getStage()))
      continue;
    StageOp copy = uses[0].getStage();
    auto alloc = getAccesses(copy).back().buffer.getDefiningOp<AllocOp>();
    if (!alloc || alloc.getSpace())
      continue;
    llvm::MapVector<StageOp, SmallVector<Operation *>> readers;
    bool fuses = true;
    for (const Access &read : llvm::drop_begin(byBuffer[alloc])) {
      readers[read.getStage()].push_back(read.op);
      fuses &= readsInStep(read) &&
               !constants.contains(getAccesses(read.getStage()).back().buffer);
    }
    if (!fuses || readers.size() > maxReaders ||
        work < minWorkPerCopy * static_cast<double>(readers.size()) *
                   static_cast<double>(getSize(data)))
      continue;
    kept.insert(copy);
    for (auto &[reader, reads] : llvm::drop_begin(readers)) {
      IRMapping mapping;
      OpBuilder(alloc).clone(*alloc, mapping);
      kept.insert(OpBuilder(reader).clone(*copy, mapping));
      for (Operation *read : reads)
        read->setOperand(0, mapping.lookup(alloc.getResult()));
    }
  }
  return kept;
}

namespace {
struct HoistPrepare : plan::impl::HoistPreparePassBase<HoistPrepare> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    DenseSet<Operation *> kept = keepCheapCopies(function);
    DenseMap<Value, Parameters> constants = findConstantBuffers(function);

    // Ordered by size, so that each group follows those whose work it reads.
    std::map<std::pair<size_t, Parameters>, SmallVector<StageOp>> groups;
    auto byBuffer = getAccessesByBuffer(function);
    DenseMap<StageOp, Parameters> placed;
    auto all = llvm::to_vector(function.getOps<StageOp>());
    for (StageOp stage : llvm::reverse(all)) {
      auto writes = llvm::filter_to_vector(
          getAccesses(stage), [](const Access &a) { return !a.isRead(); });
      if (writes.empty() || kept.contains(stage) ||
          !constants.contains(writes[0].buffer))
        continue;
      Parameters parameters = constants.at(writes[0].buffer);
      ArrayRef<Access> uses = byBuffer[writes[0].buffer];
      if (isCopy(stage) && isRepackedOnEachCall(getAccesses(stage)[0].buffer) &&
          llvm::none_of(uses, [&](const Access &use) {
            return placed.contains(use.getStage());
          }))
        continue;
      // A large step towards other prepared work is redone rather than kept.
      if (writes.size() == 1 && uses.size() == 2 &&
          getBytes(uses[0].buffer) > Thresholds::of(function).cacheBytes &&
          placed.contains(uses[1].getStage()))
        parameters = placed.at(uses[1].getStage());
      placed[stage] = parameters;
      groups[{parameters.size(), parameters}].push_back(stage);
    }
    if (groups.empty())
      return;

    OpBuilder builder(*function.getOps<StageOp>().begin());
    SmallVector<PrepareOp> prepares;
    for (auto &[key, stages] : groups)
      prepares.push_back(PrepareOp::create(
          builder, stages.front().getLoc(),
          llvm::map_to_vector(key.second, [&](unsigned number) -> Value {
            return function.getArgument(number);
          })));
    for (auto [prepare, group] : llvm::zip(prepares, groups)) {
      Block &body = prepare.getRegion().emplaceBlock();
      for (StageOp stage : group.second)
        stage->moveBefore(&body, body.begin());
    }
  }
};
} // namespace
