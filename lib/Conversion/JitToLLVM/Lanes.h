//===- Lanes.h - Offsets and masks as plain arithmetic ----------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_JITTOLLVM_LANES_H
#define CEL_LIB_CONVERSION_JITTOLLVM_LANES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::jit {

void expandOffsets(func::FuncOp function);
/// Spells out masks, and the masked accesses that LLVM would lower badly.
void expandMasks(func::FuncOp function);

} // namespace mlir::jit

#endif // CEL_LIB_CONVERSION_JITTOLLVM_LANES_H
