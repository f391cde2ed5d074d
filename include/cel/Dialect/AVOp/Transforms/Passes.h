//===- Passes.h - From streams to the LLVM dialect --------------*- C++ -*-===//

#ifndef CEL_DIALECT_AVOP_TRANSFORMS_PASSES_H
#define CEL_DIALECT_AVOP_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::avop {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/AVOp/Transforms/AVOpPasses.h.inc"

/// The name of the `CelProgram` in a converted module.
constexpr StringLiteral programSymbol = "cel_program";

/// What `--avop-verify` does.
LogicalResult verifyProgram(ModuleOp module);

} // namespace mlir::avop

#endif // CEL_DIALECT_AVOP_TRANSFORMS_PASSES_H
