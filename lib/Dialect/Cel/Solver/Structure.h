//===- Structure.h - The terms of an objective ------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_SOLVER_STRUCTURE_H
#define CEL_LIB_DIALECT_CEL_SOLVER_STRUCTURE_H

#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Dialect/Cel/Autodiff/Squares.h"

namespace mlir::cel {

/// A non-smooth term of the penalty: an L1 norm, a sum of Euclidean norms of
/// groups, such as isotropic total variation, or a nuclear norm.
struct Length {
  bool isNuclear() const { return value.getDefiningOp<SingularValuesOp>(); }

  /// An `abs` or the `singular_values` of an affine field, or a `sqrt`.
  Value value;
  /// For a `sqrt`, the squares of affine fields whose weighted sum it takes.
  /// The groups do not overlap: each element of a square is in at most one.
  SmallVector<Value> squares;
};

/// The words of the attribute `cel.structure`; see `--cel-find-structure`.
struct Traits {
  static Traits read(func::FuncOp function);
  void write(func::FuncOp function) const;

  bool penalty, separable, quadratic, leastSquares, residuals;
  bool independent, batched, scored;
};

/// Classifies the terms of an objective of one block, by the polynomial degree
/// of each field in the variables. A field is fixed if no variable affects it.
class Structure {
public:
  explicit Structure(func::FuncOp function);

  bool isFixed(Value field) const { return degrees.lookup(field) == 0; }
  bool isAffine(Value field) const { return degrees.lookup(field) == 1; }

  bool isSeparable() const;
  bool isQuadratic() const;
  bool isSumOfSquares() const;
  /// As `isSumOfSquares`, with only ops that `--cel-extract-diagonal` handles.
  bool isLeastSquares() const;
  /// Whether the user is linear in this operand, with a fixed coefficient.
  bool passesOn(OpOperand &use) const;

  /// The objective's gradient in each of these fields. For a term of the
  /// objective, that is its fixed weight.
  FailureOr<SmallVector<Value>> buildWeights(OpBuilder &builder,
                                             ValueRange terms) const;

  func::FuncOp function;
  Value objective;
  SmallVector<Length> lengths;
  /// The squares that are terms of the objective.
  SmallVector<Value> squares;
  /// The other fields in which the objective is affine, with a fixed weight.
  DenseSet<Value> terms;

private:
  using Degrees = DenseMap<Value, int>;
  /// Each field's degree in the variables, with `heldFixed` taken as constants.
  Degrees findDegrees(ArrayRef<Value> heldFixed) const;
  SmallVector<Value> getLengthValues() const;
  bool areFixed(ValueRange fields) const {
    return llvm::all_of(fields, [&](Value x) { return isFixed(x); });
  }
  /// Whether `sum` is a weighted sum of distinct squares of affine fields.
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
/// its end, and erases the dead ops.
LogicalResult extractPart(
    ModuleOp module,
    function_ref<FailureOr<SmallVector<Value>>(OpBuilder &, Structure &)>
        build);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_SOLVER_STRUCTURE_H
