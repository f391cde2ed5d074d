//===- AVOp.h - The avop dialect --------------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_AVOP_IR_AVOP_H
#define CEL_DIALECT_AVOP_IR_AVOP_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "cel/Dialect/AVOp/IR/AVOpDialect.h.inc"
#include "cel/Dialect/AVOp/IR/AVOpEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "cel/Dialect/AVOp/IR/AVOpAttrs.h.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/AVOp/IR/AVOpOps.h.inc"

namespace mlir::avop {
constexpr StringLiteral explanationAttrName = "avop.explanation";
constexpr StringLiteral rankAttrName = "avop.rank";
constexpr StringLiteral ranksAttrName = "avop.ranks";
constexpr StringLiteral blocksAttrName = "avop.blocks";
constexpr StringLiteral threadsAttrName = "avop.threads";

/// Bounds sizes, offsets and strides, so that sums of a few cannot overflow.
constexpr int64_t maxBytes = int64_t(1) << 56;
constexpr int64_t maxCores = 1024;
constexpr int64_t maxDepth = 1024;

/// How a kernel runs on a GPU. Both are 0 for a kernel of a CPU.
struct Launch {
  static Launch of(Operation *kernel);
  int64_t blocks = 0, threads = 0;
};

inline bool startsTransfer(Operation *op) {
  return isa<SendOp, SignalOp, AllReduceOp>(op);
}
/// What an op of a stream uses. A wait has the boxes of its transfer.
SmallVector<BoxAttr, 8> getBoxes(Operation *op);
} // namespace mlir::avop

#endif // CEL_DIALECT_AVOP_IR_AVOP_H
