//===- Elimination.h - A small symmetric system in each lane ----*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_SOLVER_ELIMINATION_H
#define CEL_LIB_DIALECT_CEL_SOLVER_ELIMINATION_H

#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {

using Terms = SmallVector<Term>;

/// The factors `L D L'` of a symmetric matrix, each of whose entries is a
/// field. Rows and columns that are not `free` are left out, and get zeros.
class Elimination {
public:
  /// `coupling` is the upper triangle, by rows.
  Elimination(const Terms &diagonal, const Terms &coupling, const Terms &free);

  /// Where it is not, the other results mean nothing.
  Term isDefinite() const { return definite; }
  Terms solve(const Terms &right) const;
  Terms getInverseDiagonal() const;

private:
  Terms solveLower(Terms x) const;

  Terms free, inversePivots;
  /// The rows of `L`, up to its diagonal of ones.
  SmallVector<Terms> lower;
  Term definite;
};

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_SOLVER_ELIMINATION_H
