//===- Passes.h - Passes over field expressions -----------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_TRANSFORMS_PASSES_H
#define CEL_DIALECT_CEL_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"

/// Adds, to a pass manager on modules, the passes that take a model to its
/// value and gradients. What remains are constants, views, sums, transforms,
/// dots and pointwise ops, with `exp`, `abs` and `angle` the only functions of
/// a complex number beyond arithmetic.
void buildGradientPipeline(OpPassManager &pm, bool plan = true);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_TRANSFORMS_PASSES_H
