//===- Problems.h - Independent problems in one objective -------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_SOLVER_PROBLEMS_H
#define CEL_LIB_DIALECT_CEL_SOLVER_PROBLEMS_H

#include "Structure.h"

#include <cfloat>
#include <map>

namespace mlir::cel {

/// The axes along which an objective is a sum of problems that share no
/// unknown. With no such axis it is one problem.
class Problems {
public:
  explicit Problems(const Structure &structure, bool inOneBlock = false);

  /// Whether each is small enough to solve with a dense matrix.
  bool areSmall() const { return unknowns > 0; }
  int64_t getCount() const { return ShapedType::getNumElements(shape); }
  /// The real numbers in one problem.
  int64_t getUnknowns() const { return unknowns; }
  /// The problems in one block.
  int64_t getLanes() const { return lanes; }
  Type getElementType() const;
  /// The spacing of numbers near 1, and the least normal one, in that type.
  double getEpsilon() const {
    return getElementType().isF32() ? FLT_EPSILON : DBL_EPSILON;
  }
  double getTiny() const {
    return getElementType().isF32() ? FLT_MIN : DBL_MIN;
  }
  /// Reports an error unless they are small.
  LogicalResult checkSmall() const;

  /// For each axis of a varying field, the axis of the problems that it is, or
  /// `inner`.
  Indices getAxes(Value field) const;
  /// How many problems have been added up in each element of a varying field.
  int64_t countSummed(Value field) const;

  static constexpr int64_t inner = -1;

private:
  bool separates(unsigned axisClass);
  bool canSplit(Value fixed, int64_t axis);
  unsigned getClass(Value field, int64_t axis) const {
    return classes[firstAxes.at(field) + axis];
  }

  const Structure &structure;
  /// The axes of all varying fields are numbered, and those that run together
  /// share a class.
  DenseMap<Value, unsigned> firstAxes;
  SmallVector<unsigned> classes, chosen;
  DenseMap<std::pair<Value, int64_t>, bool> splittable;
  Indices shape;
  int64_t unknowns = 0, lanes = 1;
};

/// The objective is a constant plus a weighted sum of these fields.
struct Losses {
  explicit Losses(const Structure &structure);

  /// Whether the objective depends on this use only through that sum.
  bool isSummand(OpOperand &use) const;
  bool areScored() const;

  const Structure &structure;
  SmallVector<Value> squares, others;
  /// A mean and its logarithm, as in a Poisson likelihood.
  SmallVector<std::pair<Value, Value>> logarithms;
};

/// A copy of the objective for one block of problems. Each field keeps its
/// inner axes, and has the lanes as its last.
class LaneModel {
public:
  LaneModel(OpBuilder &builder, const Problems &problems, const Losses &losses);

  Term get(Value field) const { return term(copies.at(field)); }
  /// Stands for a loss where it is a summand, and nowhere else.
  Value getSummand(Value loss) const { return summands.at(loss); }

  /// Each has one number for each lane.
  SmallVector<Value> unknowns;

private:
  Term term(Value value) const { return {builder, function->getLoc(), value}; }
  Indices getLaneShape(Value field, ArrayRef<int64_t> axes) const;
  Term addBlock(Value argument, ArrayRef<int64_t> axes, RankedTensorType type);
  void copyVariable(Value variable);
  Value copyFixed(Value field, const Indices &axes);
  Value copyVarying(Operation *op);
  Value rebuild(Operation *op, ValueRange operands, ArrayRef<int64_t> from,
                ArrayRef<int64_t> to);

  OpBuilder &builder;
  const Problems &problems;
  const Losses &losses;
  func::FuncOp function;
  DenseMap<Value, Value> copies, summands;
  /// The elements of each variable, in C order.
  DenseMap<Value, SmallVector<Value>> elements;
  DenseMap<Value, std::map<Indices, Value>> fixedCopies;
};

/// For each axis of an op's first operand, or of any operand of a pointwise op
/// or a dot: the result's axis that it becomes unchanged, or one of these.
inline constexpr int64_t summedAxis = -1, mixedAxis = -2;
Indices followAxes(Operation *op);

/// The operands that `followAxes` describes.
inline OperandRange getFollowed(Operation *op) {
  return op->getOperands().take_front(
      op->hasTrait<Pointwise>() || isa<DotOp>(op) ? op->getNumOperands() : 1);
}

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_SOLVER_PROBLEMS_H
