//===- Scalar.h - What each pointwise op does to one element ----*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_SCALAR_H
#define CEL_DIALECT_CEL_IR_SCALAR_H

#include "mlir/IR/Operation.h"

#include <complex>

namespace mlir::cel {

using Scalar = std::complex<double>;
/// Takes an element of each operand, and ignores the arguments left over.
using ScalarFunction = Scalar (*)(Scalar, Scalar, Scalar);

/// The meaning of a pointwise op, for the interpreter and for constant folding.
ScalarFunction getScalarFunction(Operation *op);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_SCALAR_H
