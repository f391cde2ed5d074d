//===- Basis.h - Frames that are sums of a few fields -----------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_TRANSFORMS_BASIS_H
#define CEL_LIB_DIALECT_CEL_TRANSFORMS_BASIS_H

#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {

/// `field[t] = sum(basis[t, k] coefficients[k])` over `k`, along one axis.
struct Expansion {
  /// A fixed matrix.
  Term basis;
  Term coefficients;
};

/// Finds a product with a fixed matrix behind the views, and the factors that
/// all frames share, which lead to `field`. It may leave dead ops behind.
std::optional<Expansion> findBasis(Term field, int64_t axis,
                                   const DenseSet<Value> &varying);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_TRANSFORMS_BASIS_H
