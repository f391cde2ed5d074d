//===- Reals.h - Complex fields that stand for real ones --------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_FOURIER_REALS_H
#define CEL_LIB_DIALECT_PLAN_FOURIER_REALS_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// Whether a complex field is built from a real one.
bool isReal(Value field);
/// Whether nothing uses the imaginary part of a complex field.
bool isUsedAsReal(Value field);
/// Whether a real line of this length is worth transforming in pairs.
inline bool canBePaired(int64_t length) {
  constexpr int64_t minLength = 16;
  return length % 2 == 0 && length >= minLength;
}

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_FOURIER_REALS_H
