//===- GradientPipeline.cpp - From a model to its value and gradients -----===//

#include "cel/Dialect/Cel/Transforms/Passes.h"

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Cel/Autodiff/Passes.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Dialect/Cel/Loops/Passes.h"
#include "cel/Pipelines/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_GRADIENTPIPELINEPASS
#include "cel/Pipelines/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Rules compare fields by identity, so sharing exposes more of them.
static void addSimplification(OpPassManager &pm) {
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

static void addLoopSimplification(OpPassManager &pm) {
  pm.addPass(createSimplifyLoopsPass());
  addSimplification(pm);
}

static bool holds(ModuleOp module, function_ref<bool(Operation *)> sought) {
  return module
      .walk([&](Operation *op) {
        return sought(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool isLowered(Operation *op) {
  return llvm::is_contained({"avop", "plan"},
                            op->getName().getDialectNamespace());
}

namespace {
struct GradientPipeline
    : cel::impl::GradientPipelinePassBase<GradientPipeline> {
  using Base::Base;

  void runOnOperation() override {
    if (getOperation()->hasAttr(scheduleAttrName) ||
        holds(getOperation(), isLowered))
      return markAllAnalysesPreserved();
    OpPassManager pm(ModuleOp::getOperationName());
    // One rank's share has been through the rest as part of the whole.
    if (getOperation()->hasAttr(avop::ranksAttrName)) {
      addSimplification(pm);
      if (failed(runPipeline(pm, getOperation())))
        signalPassFailure();
      return;
    }
    // A rule may build any op, so each round of them is followed by expansion.
    auto addUserRules = [&] {
      if (!getOperation()->hasAttr(rulesAttrName))
        return;
      pm.addPass(createRulesPass());
      pm.addPass(createExpandPass({/*keepContractions=*/true}));
    };
    pm.addPass(createCheckModelPass());
    addUserRules();
    pm.addPass(createExpandPass({/*keepContractions=*/true}));
    addSimplification(pm);
    bool loops = holds(getOperation(), llvm::IsaPred<IterateOp>);
    if (loops)
      addLoopSimplification(pm);
    pm.addPass(createCanonicalizerPass());
    addUserRules();
    if (plan) {
      if (loops)
        pm.addPass(createRetimeLoopsPass());
      if (holds(getOperation(), llvm::IsaPred<InterpolateOp>)) {
        pm.addPass(createEmbedToeplitzPass());
        addSimplification(pm);
      }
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
    if (loops) {
      addLoopSimplification(pm);
      pm.addPass(createMergeLoopsPass());
      addLoopSimplification(pm);
    }
    addUserRules();
    pm.addPass(createChooseFormulasPass());
    pm.addPass(createExpandMaximaPass());
    pm.addPass(createExpandComplexPass());
    addSimplification(pm);
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
    getOperation()->removeAttr(rulesAttrName);
  }
};
} // namespace
