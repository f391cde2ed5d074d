//===- GradientPipeline.cpp - From a model to its value and gradients -----===//

#include "cel/Dialect/Cel/Transforms/Passes.h"

#include "cel/Dialect/Cel/IR/Cel.h"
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

static bool holds(ModuleOp module, function_ref<bool(Operation *)> sought) {
  return module
      .walk([&](Operation *op) {
        return sought(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool isAVOp(Operation *op) {
  return op->getName().getDialectNamespace() == "avop";
}

namespace {
struct GradientPipeline
    : cel::impl::GradientPipelinePassBase<GradientPipeline> {
  using Base::Base;

  void runOnOperation() override {
    if (holds(getOperation(), isAVOp))
      return markAllAnalysesPreserved();
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createCheckModelPass());
    pm.addPass(createExpandPass());
    addSimplification(pm);
    pm.addPass(createCanonicalizerPass());
    // Not at the end, where a rule could bring back what has been expanded.
    auto addUserRules = [&] {
      if (getOperation()->hasAttr(rulesAttrName))
        pm.addPass(createRulesPass());
    };
    addUserRules();
    if (plan) {
      pm.addPass(createSplitProjectionsPass());
      addSimplification(pm);
      pm.addPass(createHoistTransformsPass());
    }
    if (holds(getOperation(), llvm::IsaPred<JvpOp, VjpOp, WatchOp>)) {
      pm.addPass(createExpandDerivativesPass());
      addSimplification(pm);
    }
    pm.addPass(createDifferentiatePass());
    pm.addPass(createExtractGradientPass());
    addSimplification(pm);
    addUserRules();
    pm.addPass(createExpandMaximaPass());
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
