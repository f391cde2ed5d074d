//===- Pipeline.h - From an objective to the LLVM dialect -------*- C++ -*-===//

#ifndef CEL_PIPELINES_PIPELINE_H
#define CEL_PIPELINES_PIPELINE_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace mlir::cel {

struct PipelineOptions {
  int cores = 1;
  int vectorBits = 128;
  int vectorRegisters = 16;
  /// Off, every operation becomes its own unfused kernel.
  bool plan = true;
  /// Divides the planner's size thresholds.
  int scale = 1;
};

/// Takes a model, or a module of avop streams, to the LLVM dialect.
void buildPipeline(OpPassManager &pm, const PipelineOptions &options);

/// Whether `module` holds the loops of `cel.jit`, and not a model.
bool isLoopModule(ModuleOp module);
/// Takes a module of loops to the LLVM dialect.
void buildJitPipeline(OpPassManager &pm, int cores, int vectorBits, int vectorRegisters);
void registerJitPipelines();

void registerDialects(DialectRegistry &registry);
void registerPasses();

} // namespace mlir::cel

#endif // CEL_PIPELINES_PIPELINE_H
