//===- Passes.h - From one dialect to the next ------------------*- C++ -*-===//

#ifndef CEL_CONVERSION_PASSES_H
#define CEL_CONVERSION_PASSES_H

#include "cel/Target/Machine.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Conversion/Passes.h.inc"

/// Maps, schedules, verifies and converts a module of streams.
void buildBackendPipeline(OpPassManager &pm, int cores);

} // namespace mlir::cel

#endif // CEL_CONVERSION_PASSES_H
