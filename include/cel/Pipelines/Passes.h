//===- Passes.h - Pipelines that depend on their input ----------*- C++ -*-===//

#ifndef CEL_PIPELINES_PASSES_H
#define CEL_PIPELINES_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Pipelines/Passes.h.inc"

} // namespace mlir::cel

#endif // CEL_PIPELINES_PASSES_H
