//===- Passes.h - Towards an object file ------------------------*- C++ -*-===//

#ifndef CEL_TARGET_PASSES_H
#define CEL_TARGET_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Target/Passes.h.inc"

} // namespace mlir::cel

#endif // CEL_TARGET_PASSES_H
