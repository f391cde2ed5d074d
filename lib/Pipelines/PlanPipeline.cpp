//===- PlanPipeline.cpp - From fields to unscheduled AVOps ----------------===//

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "cel/Pipelines/Passes.h"
#include "cel/Conversion/Passes.h"
#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {
#define GEN_PASS_DEF_PLANPIPELINEPASS
#include "cel/Pipelines/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::plan;

namespace {
struct PlanPipeline : mlir::cel::impl::PlanPipelinePassBase<PlanPipeline> {
  using Base::Base;

  OpPassManager build() const {
    OpPassManager pm(ModuleOp::getOperationName());
    OpPassManager &functions = pm.nest<func::FuncOp>();
    if (optimize)
      functions.addPass(createHalveSpectraPass());
    functions.addPass(createSplitTransformsPass({vectorBits, scale}));
    if (optimize)
      functions.addPass(createPruneTransformsPass());
    functions.addPass(createExpandPrimesPass());
    if (optimize)
      functions.addPass(createFoldLinesPass());
    functions.addPass(createCSEPass());
    functions.addPass(createFormStagesPass({optimize}));
    functions.addPass(createChooseLanesPass());
    // Only AVX-512 expands a packed vector in one instruction.
    if (optimize && vectorBits == 512)
      functions.addPass(createPackSamplesPass());
    functions.addPass(createHoistPreparePass());
    functions.addPass(createFuseLoopsPass({optimize}));
    functions.addPass(createOrderPhasesPass());
    functions.addPass(createAssignLayoutsPass());
    if (optimize) {
      functions.addPass(createOverwriteTilesPass());
      pm.addPass(createUpdateInPlacePass());
    }
    pm.addPass(cel::createConvertPlanToAVOpPass({vectorRegisters}));
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    build().getDependentDialects(registry);
  }

  void runOnOperation() override {
    OpPassManager pm = build();
    SmallVector<ModuleOp> programs{getOperation()};
    if (getOperation()->hasAttr(cel::scheduleAttrName))
      programs = llvm::to_vector(getOperation().getOps<ModuleOp>());
    for (ModuleOp program : programs)
      if (program.getOps<avop::StreamOp>().empty() &&
          failed(runPipeline(pm, program)))
        return signalPassFailure();
  }
};
} // namespace
