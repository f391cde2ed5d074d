//===- Passes.h - From loops to AVOps ---------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_TRANSFORMS_PASSES_H
#define CEL_DIALECT_JIT_TRANSFORMS_PASSES_H

#include "cel/Target/Machine.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::jit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_TRANSFORMS_PASSES_H
