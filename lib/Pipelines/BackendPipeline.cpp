//===- BackendPipeline.cpp - From unscheduled AVOps to the LLVM dialect ---===//

#include "cel/Conversion/Passes.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Pipelines/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::cel {
#define GEN_PASS_DEF_BACKENDPIPELINEPASS
#include "cel/Pipelines/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

namespace {
struct BackendPipeline : cel::impl::BackendPipelinePassBase<BackendPipeline> {
  using Base::Base;

  OpPassManager build(bool hasSegments) const {
    OpPassManager pm(ModuleOp::getOperationName());
    if (hasSegments)
      pm.addPass(createLinkSegmentsPass({cores}));
    else
      buildBackendPipeline(pm, cores);
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    for (bool hasSegments : {false, true})
      build(hasSegments).getDependentDialects(registry);
  }

  void runOnOperation() override {
    OpPassManager pm = build(getOperation()->hasAttr(scheduleAttrName));
    if (failed(runPipeline(pm, getOperation())))
      return signalPassFailure();
    // Those passes have verified the module, and dropped what they outdated.
    markAllAnalysesPreserved();
  }
};
} // namespace
