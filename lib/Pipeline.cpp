//===- Pipeline.cpp - From an objective to the LLVM dialect ---------------===//

#include "cel/Pipeline.h"

#include "cel/Compiler/Target.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "cel/Dialect/Plan/IR/Plan.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"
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
                         llvm::cl::desc("Vector width (default: the host's)"),
                         llvm::cl::init(cel::Target::getHost().vectorBits)};
  Option<int> vectorRegisters{
      *this, "vector-registers",
      llvm::cl::desc("Vector registers (default: the host's)"),
      llvm::cl::init(cel::Target::getHost().vectorRegisters)};
  Option<bool> plan{*this, "plan", llvm::cl::desc("Fuse and tile operations"),
                    llvm::cl::init(true)};
};
} // namespace

void cel::buildPipeline(OpPassManager &pm, const PipelineOptions &options) {
  buildGradientPipeline(pm, options.plan);
  pm.addPass(plan::createPlanPipelinePass(
      {options.vectorBits, options.vectorRegisters, options.plan}));
  avop::buildBackendPipeline(pm, options.cores);
}

void cel::registerDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect, avop::AVOpDialect,
                  CelDialect, func::FuncDialect, LLVM::LLVMDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  plan::PlanDialect, vector::VectorDialect>();
}

void cel::registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  registerCelPasses();
  avop::registerAVOpPasses();
  plan::registerPlanPasses();
  PassPipelineRegistration<PipelineFlags>(
      "cel-pipeline", "Compile a model to the LLVM dialect",
      [](OpPassManager &pm, const PipelineFlags &flags) {
        buildPipeline(pm, {flags.cores, flags.vectorBits, flags.vectorRegisters,
                           flags.plan});
      });
}
