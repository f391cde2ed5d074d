//===- Passes.h - Towards an object file ------------------------*- C++ -*-===//

#ifndef CEL_EXPORT_PASSES_H
#define CEL_EXPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Export/ExportPasses.h.inc"

} // namespace mlir::cel

#endif // CEL_EXPORT_PASSES_H
