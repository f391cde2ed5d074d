//===- Machine.h - The machine that code is planned for ---------*- C++ -*-===//

#ifndef CEL_TARGET_MACHINE_H
#define CEL_TARGET_MACHINE_H

#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "cel/Target/MachineDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "cel/Target/MachineAttrs.h.inc"

namespace mlir::target {

constexpr StringLiteral machineAttrName = "target.machine";

CostsAttr getDefaultCosts(MLIRContext *context);

/// That of the nearest module around `op` that has one, or else the defaults.
/// A pass that asks must depend on `TargetDialect`.
MachineAttr getMachine(Operation *op);
inline bool isForDevice(Operation *op) { return getMachine(op).isDevice(); }

} // namespace mlir::target

#endif // CEL_TARGET_MACHINE_H
