//===- Passes.h - What solvers need to know ---------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_SOLVER_PASSES_H
#define CEL_DIALECT_CEL_SOLVER_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Cel/Solver/Passes.h.inc"

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_SOLVER_PASSES_H
