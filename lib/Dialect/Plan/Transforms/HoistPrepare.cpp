//===- HoistPrepare.cpp - Work that depends on parameters alone -----------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <map>

namespace mlir::plan {
#define GEN_PASS_DEF_HOISTPREPAREPASS
#include "cel/Dialect/Plan/Transforms/PlanPasses.h.inc"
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
    for (StageOp stage : function.getOps<StageOp>())
      for (const Access &access : getAccesses(stage))
        if (!access.isRead() && constants.contains(access.buffer)) {
          const Parameters &parameters = constants.at(access.buffer);
          groups[{parameters.size(), parameters}].push_back(stage);
          break;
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
        stage->moveBefore(&body, body.end());
    }
  }
};
} // namespace
