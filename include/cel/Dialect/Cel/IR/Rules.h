//===- Rules.h - Rules that PDLL cannot express -----------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_RULES_H
#define CEL_DIALECT_CEL_IR_RULES_H

#include "mlir/IR/Builders.h"

namespace mlir::cel {

/// Builds a simpler form of the result of `op`, or returns null.
Value simplify(OpBuilder &builder, Operation *op);

using FieldTest = bool (*)(Value);
/// The PDLL constraint on one field that has this name, or null.
FieldTest getFieldTest(StringRef name);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_RULES_H
