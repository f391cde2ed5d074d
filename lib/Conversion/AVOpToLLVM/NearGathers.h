//===- NearGathers.h - Gathers and scatters as shuffles ---------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_NEARGATHERS_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_NEARGATHERS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::avop {

/// Rewrites each gather or scatter whose lanes lie at constant offsets within a
/// few vectors as masked accesses of those vectors. The same bytes are touched.
void expandNearGathers(ModuleOp module);

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_NEARGATHERS_H
