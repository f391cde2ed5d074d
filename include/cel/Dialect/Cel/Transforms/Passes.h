//===- Passes.h - Passes over field expressions -----------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_TRANSFORMS_PASSES_H
#define CEL_DIALECT_CEL_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_TRANSFORMS_PASSES_H
