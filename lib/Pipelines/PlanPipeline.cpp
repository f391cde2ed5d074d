//===- PlanPipeline.cpp - From fields to unscheduled AVOps ----------------===//

#include "cel/Conversion/Passes.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "cel/Dialect/Plan/IR/Plan.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"
#include "cel/Distribute/Passes.h"
#include "cel/Pipelines/Passes.h"
#include "cel/Target/Machine.h"
#include "cel/Target/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_PLANPIPELINEPASS
#include "cel/Pipelines/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::plan;

template <typename Op> static bool holds(ModuleOp module) {
  return module.walk([](Op) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

namespace {
struct PlanPipeline : mlir::cel::impl::PlanPipelinePassBase<PlanPipeline> {
  using Base::Base;

  void addContractions(OpPassManager &pm) const {
    pm.addPass(cel::createExpandPass());
    pm.addPass(createCSEPass());
    pm.addPass(createCanonicalizerPass());
    pm.addPass(createCSEPass());
  }

  void addStages(OpPassManager &functions, bool forDevice) const {
    functions.addPass(cel::createAssignPhasesPass());
    if (optimize)
      functions.addPass(createHalveSpectraPass());
    functions.addPass(createSplitTransformsPass());
    if (optimize) {
      functions.addPass(createSortSamplesPass());
      functions.addPass(createPruneTransformsPass());
      functions.addPass(createPairRealsPass());
    }
    functions.addPass(createExpandPrimesPass());
    if (optimize) {
      functions.addPass(createFoldLinesPass());
      functions.addPass(createMergeSumsPass());
    }
    if (optimize && !forDevice)
      functions.addPass(createSkewLookupsPass());
    functions.addPass(createCSEPass());
    functions.addPass(createFormStagesPass({optimize}));
  }

  void addSchedule(OpPassManager &pm) const {
    OpPassManager &functions = pm.nest<func::FuncOp>();
    functions.addPass(createChooseLanesPass());
    if (optimize)
      functions.addPass(createPackSamplesPass());
    functions.addPass(createHoistPreparePass());
    functions.addPass(createFuseLoopsPass({optimize}));
    functions.addPass(createOrderPhasesPass());
    functions.addPass(createAssignLayoutsPass());
    if (optimize) {
      functions.addPass(createOverwriteTilesPass());
      pm.addPass(createUpdateInPlacePass());
    }
    OpPassManager &kernels = pm.nest<func::FuncOp>();
    kernels.addPass(cel::createPlaceMessagesPass());
    kernels.addPass(createChooseRadicesPass());
    kernels.addPass(createAssignMemoryPass());
    kernels.addPass(createTuneKernelsPass());
  }

  void addDeviceSchedule(OpPassManager &functions) const {
    functions.addPass(createHoistPreparePass());
    functions.addPass(createChooseRadicesPass());
    functions.addPass(createFormBlocksPass({optimize}));
    functions.addPass(createAssignMemoryPass());
  }

  OpPassManager build(bool hasContractions, bool hasStages,
                      bool forDevice) const {
    OpPassManager pm(ModuleOp::getOperationName());
    if (hasContractions)
      addContractions(pm);
    if (!hasStages)
      addStages(pm.nest<func::FuncOp>(), forDevice);
    if (forDevice)
      addDeviceSchedule(pm.nest<func::FuncOp>());
    else
      addSchedule(pm);
    pm.addPass(cel::createConvertPlanToAVOpPass());
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    build(true, false, false).getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OpPassManager describe(ModuleOp::getOperationName());
    describe.addPass(
        cel::createSetTargetPass({.vectorBits = vectorBits,
                                  .vectorRegisters = vectorRegisters,
                                  .scale = scale}));
    if (failed(runPipeline(describe, module)))
      return signalPassFailure();
    SmallVector<ModuleOp> programs{module};
    if (module->hasAttr(cel::scheduleAttrName))
      programs = llvm::to_vector(module.getOps<ModuleOp>());
    for (ModuleOp program : programs) {
      if (!program.getOps<avop::StreamOp>().empty())
        continue;
      OpPassManager pm =
          build(holds<cel::ContractOp>(program), holds<StageOp>(program),
                target::isForDevice(program));
      if (failed(runPipeline(pm, program)))
        return signalPassFailure();
    }
  }
};
} // namespace
