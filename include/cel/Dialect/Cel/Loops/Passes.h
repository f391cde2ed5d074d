//===- Passes.h - From time loops to segments -------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_LOOPS_PASSES_H
#define CEL_DIALECT_CEL_LOOPS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Cel/Loops/Passes.h.inc"

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_LOOPS_PASSES_H
