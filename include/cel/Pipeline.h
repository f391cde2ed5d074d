//===- Pipeline.h - From an objective to the LLVM dialect -------*- C++ -*-===//

#ifndef CEL_PIPELINE_H
#define CEL_PIPELINE_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::cel {

void registerDialects(DialectRegistry &registry);
void registerPasses();

} // namespace mlir::cel

#endif // CEL_PIPELINE_H
