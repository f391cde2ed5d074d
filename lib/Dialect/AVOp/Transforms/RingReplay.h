//===- RingReplay.h - Finds the hazards in a scheduled stream ---*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_TRANSFORMS_RINGREPLAY_H
#define CEL_LIB_DIALECT_AVOP_TRANSFORMS_RINGREPLAY_H

#include "cel/Dialect/AVOp/IR/AVOp.h"

namespace mlir::avop {

/// From the first byte of `box` to just past its last; 0 if it has none.
int64_t getSpan(BoxAttr box);

/// Reports the first two operations that could use one byte at the same time,
/// where either writes it. Boxes must lie in their buffers, and buffers must
/// have their offsets.
LogicalResult replayRings(ModuleOp module);

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_TRANSFORMS_RINGREPLAY_H
