//===- Passes.h - Derivatives and adjoints ----------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_AUTODIFF_PASSES_H
#define CEL_DIALECT_CEL_AUTODIFF_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Cel/Autodiff/Passes.h.inc"

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_AUTODIFF_PASSES_H
