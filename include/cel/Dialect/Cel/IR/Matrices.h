//===- Matrices.h - Formulas on batches of matrices -------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_MATRICES_H
#define CEL_DIALECT_CEL_IR_MATRICES_H

#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {

inline bool isMatrixOp(Operation *op) {
  return isa<InverseOp, EigenvectorsOp, EigenvaluesOp, SingularValuesOp,
             ShrinkOp>(op);
}

/// The spacing of a field's numbers near 1.
double getEpsilon(Value field);
/// `1 / x`, or 0 where that would overflow.
Term invertOrZero(Term x);
Term getRealPart(Term x);
/// Scales a field by a real one.
Term scaleBy(Term x, Term factor);

Term multiplyMatrices(Term a, Term b);
/// The conjugate transposes.
Term getAdjoint(Term a);
/// `a diag(factors)`, for real factors.
Term scaleColumns(Term a, Term factors);
/// The real inner product of each column of `a` with the same one of `b`.
Term dotColumns(Term a, Term b);
/// Scales each matrix so that products of its elements stay in range. Also
/// gives the factors that undo that.
std::pair<Term, Term> normalizeMatrices(Term a);

Term buildEigenvectors(Term a);
Term buildSingularValues(Term a);
Term buildShrunk(Term a, Term threshold);

/// `a = left adjoint(right)`. The columns of `right` are orthonormal, and those
/// of `left` orthogonal, with falling lengths.
struct Factors {
  static Factors of(Term a);
  Term left, right;
};

/// What `cel.shrink` multiplies each singular value by.
Term getShrinkFactors(Term values, Term threshold);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_MATRICES_H
