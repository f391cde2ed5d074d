//===- Transfers.h - Checks of messages -------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_AVOP_ANALYSIS_TRANSFERS_H
#define CEL_DIALECT_AVOP_ANALYSIS_TRANSFERS_H

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Runtime/Transfers.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::avop {

/// Checks what one rank can of its transfers, apart from their hazards.
LogicalResult checkTransfers(ModuleOp module);

/// The runtime's record of each transfer and wait of a checked module.
llvm::MapVector<Operation *, ::cel::runtime::Transfer>
describeTransfers(ModuleOp module);

/// Checks that the ranks' messages match, and that no wait lasts for ever.
LogicalResult matchTransfers(ArrayRef<ModuleOp> ranks);

} // namespace mlir::avop

#endif // CEL_DIALECT_AVOP_ANALYSIS_TRANSFERS_H
