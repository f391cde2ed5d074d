//===- PlanPipeline.cpp - From fields to unscheduled AVOps ----------------===//

#include "cel/Dialect/Plan/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void plan::buildPlanPipeline(OpPassManager &pm, int vectorBits,
                             int vectorRegisters, bool optimize) {
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createSplitTransformsPass({vectorBits}));
  if (optimize)
    functions.addPass(createPruneTransformsPass());
  functions.addPass(createCSEPass());
  functions.addPass(createFormStagesPass({optimize}));
  functions.addPass(createChooseLanesPass());
  // Only AVX-512 expands a packed vector in one instruction.
  if (optimize && vectorBits == 512)
    functions.addPass(createPackSamplesPass());
  functions.addPass(createHoistPreparePass());
  functions.addPass(createFuseLoopsPass({optimize}));
  functions.addPass(createAssignLayoutsPass());
  pm.addPass(createConvertPlanToAVOpPass({vectorRegisters}));
}
