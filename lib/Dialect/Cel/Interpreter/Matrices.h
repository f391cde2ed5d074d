//===- Matrices.h - The values of the ops on matrices -----------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_INTERPRETER_MATRICES_H
#define CEL_LIB_DIALECT_CEL_INTERPRETER_MATRICES_H

#include "cel/Dialect/Cel/Interpreter/Interpreter.h"

namespace mlir::cel {

/// `last` is the op's last operand.
void evaluateMatrices(Operation *op, const Field &input, const Field &last,
                      Field &result);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_INTERPRETER_MATRICES_H
