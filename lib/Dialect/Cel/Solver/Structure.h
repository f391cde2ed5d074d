//===- Structure.h - The terms of an objective ------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_SOLVER_STRUCTURE_H
#define CEL_LIB_DIALECT_CEL_SOLVER_STRUCTURE_H

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Autodiff/Objective.h"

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

/// A term of the penalty.
struct Length {
  /// An `abs` of an affine field, or a `sqrt`.
  Value value;
  /// For a `sqrt`, the squares of affine fields whose weighted sum it takes.
  /// Each of their elements is in at most one length.
  SmallVector<Value> squares;
};

/// What `--cel-find-structure` reports, for a function of one block.
class Structure {
public:
  explicit Structure(func::FuncOp function);

  bool isFixed(Value field) const { return degrees.lookup(field) == 0; }
  bool isAffine(Value field) const { return degrees.lookup(field) == 1; }

  bool isSeparable() const;
  bool isQuadratic() const;
  bool isSumOfSquares() const;
  /// As `isSumOfSquares`, with only ops that the diagonal can go back through.
  bool isLeastSquares() const;
  /// Whether the user is linear in this operand, with a fixed slope.
  bool passesOn(OpOperand &use) const;

  /// The fixed weight that the objective gives each element of these terms.
  FailureOr<SmallVector<Value>> buildWeights(OpBuilder &builder,
                                             ValueRange terms) const;

  func::FuncOp function;
  Value objective;
  SmallVector<Length> lengths;
  /// The squares that are terms of the objective.
  SmallVector<Value> squares;
  /// The other fields in which the objective is affine, with a fixed slope.
  DenseSet<Value> terms;

private:
  using Degrees = DenseMap<Value, int>;
  Degrees findDegrees(ArrayRef<Value> heldFixed) const;
  SmallVector<Value> getLengthValues() const;
  bool areFixed(ValueRange fields) const {
    return llvm::all_of(fields, [&](Value x) { return isFixed(x); });
  }
  bool collectSquares(Value sum, SmallVector<Value> &found, int &budget) const;

  Block &body;
  Degrees degrees;
};

/// Appends an argument, whose `role` is variable or parameter, as `cel.NAME`.
Value addArgument(func::FuncOp function, const Twine &name, Type type,
                  StringRef role = variableAttrName);

/// The name of a variable or a parameter.
StringRef getName(func::FuncOp function, Value argument);

/// Replaces the results of the module's one objective with what `build` adds at
/// its end, and erases all that they do not need.
LogicalResult extractPart(
    ModuleOp module,
    function_ref<FailureOr<SmallVector<Value>>(OpBuilder &, Structure &)>
        build);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_SOLVER_STRUCTURE_H
