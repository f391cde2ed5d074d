//===- Passes.h - From a model to one rank's share --------------*- C++ -*-===//

#ifndef CEL_DISTRIBUTE_PASSES_H
#define CEL_DISTRIBUTE_PASSES_H

#include "cel/Dialect/Plan/IR/Plan.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Distribute/Passes.h.inc"

} // namespace mlir::cel

#endif // CEL_DISTRIBUTE_PASSES_H
