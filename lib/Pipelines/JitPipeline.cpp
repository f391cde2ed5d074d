//===- JitPipeline.cpp - From loops to LLVM -------------------------------===//

#include "cel/Conversion/Passes.h"
#include "cel/Dialect/Jit/IR/Jit.h"
#include "cel/Dialect/Jit/Transforms/Passes.h"
#include "cel/Pipelines/Pipeline.h"

using namespace mlir;
using namespace mlir::jit;

namespace {
struct Flags : PassPipelineOptions<Flags> {
  Option<int> cores{*this, "cores", llvm::cl::desc("Cores to schedule for"),
                    llvm::cl::init(1)};
  Option<int> vectorBits{*this, "vector-bits", llvm::cl::desc("Vector width"),
                         llvm::cl::init(512)};
  Option<int> vectorRegisters{*this, "vector-registers",
                              llvm::cl::desc("Vector registers"),
                              llvm::cl::init(32)};

  cel::PipelineOptions get() const {
    return {cores,
            {.vectorBits = vectorBits, .vectorRegisters = vectorRegisters}};
  }
};
} // namespace

static void addHoisting(OpPassManager &pm) {
  pm.addPass(createLoopInvariantCodeMotionPass());
  pm.addPass(createCSEPass());
}

static void addParallelizer(OpPassManager &pm,
                            const cel::PipelineOptions &options) {
  pm.addPass(cel::createSetTargetPass(options.machine));
  pm.addPass(createWrapPass());
  // Each round exposes constants and common operands to the next.
  for (int round = 0; round < 2; ++round) {
    pm.addPass(createCanonicalizerPass());
    addHoisting(pm);
    pm.addPass(createSettleFlagsPass());
    pm.addPass(createCanonicalizerPass());
    pm.addPass(createForwardPass());
    if (round == 0) {
      pm.addPass(createScalarizePass());
      pm.addPass(createProveChecksPass());
    }
  }
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createSettleFlagsPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createRaiseAffinePass());
  addHoisting(pm);
  pm.addPass(createDistributePass());
  pm.addPass(createInterchangePass());
  pm.addPass(createLowerAffinePass());
  addHoisting(pm);
  pm.addPass(createSplitPass());
  pm.addPass(createCanonicalizerPass());
  addHoisting(pm);
  pm.addPass(createPromotePass());
  pm.addPass(createForwardPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createVersionPass());
  addHoisting(pm);
  pm.addPass(createContractPass());
  pm.addPass(createScreenPass());
  pm.addPass(createCutTrianglesPass());
  pm.addPass(createBlockSubstitutionPass());
  pm.addPass(createTileTimePass());
  pm.addPass(createAssignPass());
  pm.addPass(createMarkTrustedPass());
  pm.addPass(createFormChunksPass({options.cores}));
  pm.addPass(createTilePass());
  pm.addPass(createSkewPass());
  pm.addPass(createGuardConversionsPass());
  pm.addPass(createFlattenPass());
  pm.addPass(createCSEPass());
  pm.addPass(createVectorizePass());
}

bool cel::isLoopModule(ModuleOp module) {
  return module->hasAttr(assumeAttrName);
}

void cel::buildJitPipeline(OpPassManager &pm, const PipelineOptions &options) {
  addParallelizer(pm, options);
  pm.addPass(createExpandPass());
  pm.addPass(cel::createConvertJitToLLVMPass());
}

void cel::registerJitPipelines() {
  PassPipelineRegistration<Flags>(
      "jit-parallelize", "Take loops to vector code in verified chunks",
      [](OpPassManager &pm, const Flags &flags) {
        addParallelizer(pm, flags.get());
      });
  PassPipelineRegistration<Flags>("jit-pipeline",
                                  "Compile loops to the LLVM dialect",
                                  [](OpPassManager &pm, const Flags &flags) {
                                    cel::buildJitPipeline(pm, flags.get());
                                  });
}
