//===- Squares.h - Squares and real weights ---------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_AUTODIFF_SQUARES_H
#define CEL_DIALECT_CEL_AUTODIFF_SQUARES_H

#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {

/// The field whose squared magnitude or squared norm `value` is, or null.
Value matchSquare(Value value);

/// `|x|^2`, element by element.
Term squareMagnitude(Term x);

inline Type getRealElementType(Value field) {
  return cast<RankedTensorType>(getRealType(field.getType())).getElementType();
}

/// A real scalar or field, in the shape and type of `like`.
inline Term conform(Term real, Value like) {
  if (getShape(real).empty())
    real = real.convert(getRealElementType(like)).broadcast(getShape(like), {});
  return real.convert(getFieldType(like).getElementType());
}

inline Term scale(Term field, Term real) {
  return field * Value(conform(real, field));
}

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_AUTODIFF_SQUARES_H
