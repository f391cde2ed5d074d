//===- Passes.h - From loops to AVOps ---------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_TRANSFORMS_PASSES_H
#define CEL_DIALECT_JIT_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::jit {

#define GEN_PASS_DECL
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"

/// Whether `module` holds loops for this pipeline, and not a model.
bool isLoopModule(ModuleOp module);

/// Takes a module of loops to the LLVM dialect.
void buildPipeline(OpPassManager &pm, int cores, int vectorBits,
                   int vectorRegisters);

void registerDialect(DialectRegistry &registry);
void registerPasses();

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_TRANSFORMS_PASSES_H
