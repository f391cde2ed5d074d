//===- HoistPrepare.cpp - Work that depends on parameters alone -----------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <map>

namespace mlir::plan {
#define GEN_PASS_DEF_HOISTPREPAREPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

namespace {
struct HoistPrepare : plan::impl::HoistPreparePassBase<HoistPrepare> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    DenseMap<Value, Parameters> constants = findConstantBuffers(function);

    // Ordered by size, so that each group follows those whose work it reads.
    std::map<std::pair<size_t, Parameters>, SmallVector<StageOp>> groups;
    auto byBuffer = getAccessesByBuffer(function);
    DenseMap<StageOp, Parameters> placed;
    auto all = llvm::to_vector(function.getOps<StageOp>());
    for (StageOp stage : llvm::reverse(all)) {
      auto writes = llvm::filter_to_vector(
          getAccesses(stage), [](const Access &a) { return !a.isRead(); });
      if (writes.empty() || !constants.contains(writes[0].buffer))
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
