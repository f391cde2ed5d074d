//===- Interpreter.h - The reference semantics of the dialect ---*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_INTERPRETER_INTERPRETER_H
#define CEL_DIALECT_CEL_INTERPRETER_INTERPRETER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <complex>
#include <vector>

namespace mlir::cel {

/// The elements of a field in C order, whatever its type: a real field has no
/// imaginary parts, and a mask holds 0 and 1.
struct Field {
  std::vector<int64_t> shape;
  std::vector<std::complex<double>> values;
};

/// Evaluates a verified function of `cel` ops in f64, one op at a time. Emits a
/// diagnostic if the arguments do not fit it or it holds any other op.
FailureOr<std::vector<Field>> interpret(func::FuncOp function,
                                        ArrayRef<Field> arguments);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_INTERPRETER_INTERPRETER_H
