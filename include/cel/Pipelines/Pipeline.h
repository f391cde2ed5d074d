//===- Pipeline.h - From an objective to the LLVM dialect -------*- C++ -*-===//

#ifndef CEL_PIPELINES_PIPELINE_H
#define CEL_PIPELINES_PIPELINE_H

#include "cel/Target/Passes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectRegistry.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace mlir::cel {

struct PipelineOptions {
  int cores = 1;
  SetTargetPassOptions machine;
  /// Off, every operation becomes its own unfused kernel.
  bool plan = true;
};

/// Takes a model, or a module of avop streams, to the LLVM dialect.
void buildPipeline(OpPassManager &pm, const PipelineOptions &options);

/// Whether `module` holds the loops of `cel.jit`, and not a model.
bool isLoopModule(ModuleOp module);
/// Takes a module of loops to the LLVM dialect.
void buildJitPipeline(OpPassManager &pm, const PipelineOptions &options);
void registerJitPipelines();

void registerDialects(DialectRegistry &registry);
void registerPasses();

} // namespace mlir::cel

#endif // CEL_PIPELINES_PIPELINE_H
