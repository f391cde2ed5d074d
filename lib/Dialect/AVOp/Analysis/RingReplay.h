//===- RingReplay.h - Finds the hazards in a scheduled stream ---*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_RINGREPLAY_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_RINGREPLAY_H

#include "cel/Dialect/AVOp/IR/AVOp.h"

namespace mlir::avop {

/// Reports the first two operations that could use one byte at the same time,
/// where either writes it. Boxes must lie in their buffers, and buffers must
/// have their offsets.
LogicalResult replayRings(ModuleOp module);

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_RINGREPLAY_H
