//===- Rules.h - The parts of canonicalization ------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_IR_RULES_H
#define CEL_LIB_DIALECT_CEL_IR_RULES_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::cel {

/// The rules that compute with axes or numbers, which PDLL cannot. Builds a
/// simpler form of the result of `op`, or returns null and builds nothing.
Value simplify(OpBuilder &builder, Operation *op);

/// Defines the constraints and rewrites that PDLL rules may call.
void registerRuleFunctions(PDLPatternModule &rules);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_IR_RULES_H
