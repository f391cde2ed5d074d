//===- Residuals.h - The ops between a model and its norm -------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_TRANSFORMS_RESIDUALS_H
#define CEL_LIB_DIALECT_CEL_TRANSFORMS_RESIDUALS_H

#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::cel {

/// For each op of a chain of fixed masks, weights and offsets, the operand that
/// depends on the variables. The op next to the norm comes first.
using Chain = SmallVector<OpOperand *>;
Chain findChain(Value residual, const DenseSet<Value> &varying);

inline OpOperand &getFixedOperand(OpOperand *link) {
  return link->getOwner()->getOpOperand(1 - link->getOperandNumber());
}
inline bool isOffset(OpOperand *link) {
  return isa<AddOp, SubOp>(link->getOwner());
}
/// The link's op, applied to another field.
Value replay(OpBuilder &builder, OpOperand *link, Value input);

/// Visits each `dot(r, r)` that varies, with all the fields that do.
void forEachNorm(ModuleOp module,
                 function_ref<void(DotOp, DenseSet<Value> &)> visit);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_TRANSFORMS_RESIDUALS_H
