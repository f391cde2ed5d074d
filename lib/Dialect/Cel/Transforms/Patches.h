//===- Patches.h - A stack of slices as one lookup --------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_TRANSFORMS_PATCHES_H
#define CEL_LIB_DIALECT_CEL_TRANSFORMS_PATCHES_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// A `cel.take` if `op` stacks many like slices of one field, and otherwise
/// null. As a sum of pads, the work would grow with the square of their number.
Value takePatches(OpBuilder &builder, ConcatOp op);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_TRANSFORMS_PATCHES_H
