//===- GradientPipeline.cpp - From a model to its value and gradients -----===//

#include "cel/Dialect/Cel/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_GRADIENTPIPELINEPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Rules compare fields by identity, so sharing exposes more of them.
static void addSimplification(OpPassManager &pm) {
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

static bool holdsAVOps(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return op->getName().getDialectNamespace() == "avop"
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
struct GradientPipeline
    : cel::impl::GradientPipelinePassBase<GradientPipeline> {
  using Base::Base;

  void runOnOperation() override {
    if (holdsAVOps(getOperation()))
      return markAllAnalysesPreserved();
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createCheckModelPass());
    pm.addPass(createExpandPass());
    addSimplification(pm);
    pm.addPass(createCanonicalizerPass());
    if (plan) {
      pm.addPass(createSplitProjectionsPass());
      addSimplification(pm);
      pm.addPass(createHoistTransformsPass());
    }
    pm.addPass(createDifferentiatePass());
    pm.addPass(createExtractGradientPass());
    addSimplification(pm);
    pm.addPass(createExpandComplexPass());
    addSimplification(pm);
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
  }
};
} // namespace

void cel::buildGradientPipeline(OpPassManager &pm, bool plan) {
  pm.addPass(createGradientPipelinePass({plan}));
}
