//===- Races.h - Proves that a GPU's threads do not meet --------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_RACES_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_RACES_H

#include "cel/Dialect/AVOp/IR/AVOp.h"

namespace mlir::avop {

/// Fails, with an error, if two threads of the launch `run` could conflict with
/// no barrier between them. It accepts any kernel of a CPU. The arguments of
/// `run` must match its kernel.
LogicalResult proveNoRace(RunOp run, SymbolTable &symbols);

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_RACES_H
