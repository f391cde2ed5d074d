//===- Pipeline.cpp - From an objective to the LLVM dialect ---------------===//

#include "cel/Pipelines/Pipeline.h"

#include "cel/Conversion/Passes.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Dialect/Cel/Autodiff/Passes.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Dialect/Cel/Loops/Passes.h"
#include "cel/Dialect/Cel/Solver/Passes.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "cel/Dialect/Jit/IR/Jit.h"
#include "cel/Dialect/Jit/Transforms/Passes.h"
#include "cel/Dialect/Plan/IR/Plan.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"
#include "cel/Distribute/Passes.h"
#include "cel/Pipelines/Passes.h"
#include "cel/Target/Machine.h"
#include "cel/Target/Passes.h"
#include "cel/Target/Target.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace {
struct PipelineFlags : PassPipelineOptions<PipelineFlags> {
  Option<int> cores{*this, "cores", llvm::cl::desc("Cores to schedule for"),
                    llvm::cl::init(1)};
  Option<int> vectorBits{*this, "vector-bits",
                         llvm::cl::desc("Vector width (default: the CPU's)")};
  Option<int> vectorRegisters{
      *this, "vector-registers",
      llvm::cl::desc("Vector registers (default: the CPU's)")};
  Option<std::string> triple{*this, "triple",
                             llvm::cl::desc("See --cel-select-target")};
  Option<std::string> cpu{*this, "cpu",
                          llvm::cl::desc("See --cel-select-target")};
  Option<std::string> name{*this, "name",
                           llvm::cl::desc("See --cel-select-target")};
  Option<bool> plan{*this, "plan", llvm::cl::desc("Fuse and tile operations"),
                    llvm::cl::init(true)};
  Option<int> scale{*this, "scale",
                    llvm::cl::desc("Divides the planner's size thresholds"),
                    llvm::cl::init(1)};
  Option<int> blockBytes{
      *this, "block-bytes",
      llvm::cl::desc("Compiles for a GPU with this much shared memory"),
      llvm::cl::init(0)};
};
} // namespace

void cel::buildPipeline(OpPassManager &pm, const PipelineOptions &options) {
  pm.addPass(createSetTargetPass(options.machine));
  pm.addPass(createGradientPipelinePass({options.plan}));
  if (options.plan) {
    pm.addPass(createNarrowHistoriesPass());
    pm.addPass(createSimplifyLoopsPass());
  }
  pm.addPass(createExpandMatricesPass());
  pm.addPass(createPlaceCheckpointsPass());
  if (options.plan) {
    pm.addPass(createSeparatePatchesPass());
    pm.addPass(createDelayStatesPass());
  }
  pm.addPass(createOutlineExchangesPass());
  pm.addPass(createOutlineSegmentsPass());

  pm.addPass(createPlanPipelinePass({.optimize = options.plan}));
  pm.addPass(createBackendPipelinePass({options.cores}));
}

void cel::registerDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect, avop::AVOpDialect,
                  CelDialect, func::FuncDialect, LLVM::LLVMDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  plan::PlanDialect, target::TargetDialect,
                  vector::VectorDialect>();
  registry.insert<jit::JitDialect>();
}

void cel::registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  registerLoopPasses();
  registerCelPasses();
  registerTargetPasses();
  avop::registerAVOpPasses();
  jit::registerJitPasses();
  registerJitPipelines();
  registerAutodiffPasses();
  registerDistributePasses();
  registerConversionPasses();
  registerPipelinesPasses();
  plan::registerPlanPasses();
  registerSolverPasses();
  PassPipelineRegistration<PipelineFlags>(
      "cel-pipeline", "Compile a model to the LLVM dialect",
      [](OpPassManager &pm, const PipelineFlags &flags) {
        // A builder cannot fail; the last pass reports a bad target.
        Target target =
            expectedToOptional(Target::forObject(flags.triple, flags.cpu))
                .value_or(Target());
        SetTargetPassOptions machine = target.machine;
        if (flags.vectorBits.hasValue())
          machine.vectorBits = flags.vectorBits;
        if (flags.vectorRegisters.hasValue())
          machine.vectorRegisters = flags.vectorRegisters;
        if (flags.blockBytes != 0)
          machine = {.blockBytes = flags.blockBytes};
        machine.scale = flags.scale;
        buildPipeline(pm, {flags.cores, machine, flags.plan});
        pm.addPass(
            createSelectTargetPass({flags.triple, flags.cpu, flags.name}));
      });
}
