//===- Integers.h - A kernel's integers as linear forms ---------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_INTEGERS_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_INTEGERS_H

#include "Atoms.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Operation.h"

namespace mlir::avop {

/// What follows from each value of an `i1`.
struct Condition {
  Facts ifTrue, ifFalse;
};

/// Follows a kernel's ops in order. The form of an integer is exactly its
/// signed value: whatever might wrap around is an atom of its own. For a
/// vector, forms and conditions describe one lane, the same for all of them.
class Integers {
public:
  explicit Integers(Atoms &atoms) : atoms(atoms) {}

  /// Describes the results of an op that has no regions.
  void visit(Operation *op);

  Form get(Value value) const;
  Condition getCondition(Value value) const { return conditions.lookup(value); }
  void set(Value value, const Form &form) { forms[value] = form; }
  void copy(Value from, Value to);
  /// Gives `value` an atom about which only its type says anything.
  void forget(Value value);
  /// `value` is `a` where `condition` holds, and `b` elsewhere.
  void choose(Value value, const Condition &condition, Value a, Value b);

  /// The number of the lane, in a vector of this type.
  Form getLane(Type type);
  Form evaluate(AffineExpr expr, unsigned numDims, ValueRange operands);
  /// The `Min` or `Max` of the results of `map`.
  Form evaluate(Definition::Kind kind, AffineMap map, ValueRange operands);
  Form divide(const Form &form, Wide divisor);

  /// Whether `form` is in `range` wherever `facts` hold.
  bool isWithin(const Form &form, Bounds range) const;
  bool isNatural(const Form &form) const {
    return isWithin(form, {0, INT64_MAX});
  }
  /// Undoes the wrapping that `facts` rule out, though they did not yet hold
  /// where the value was computed. Adds to `facts`.
  Form unwrap(Form form, int depth = 8);

  /// What holds at the op being visited.
  Facts facts;

private:
  Form compute(Operation *op, unsigned bits);
  Form computeConstant(Attribute value, Type type);
  Form computeDivision(Operation *op);
  Form computeMinUnsigned(const Form &a, const Form &b);
  Form computeRange(Operation *op, unsigned bits);
  Condition computeCondition(Operation *op);
  Condition compare(Operation *op);
  Form wrap(const Form &form, unsigned bits);
  Form remainder(const Form &form, Wide divisor);

  Atoms &atoms;
  DenseMap<Value, Form> forms;
  DenseMap<Value, Condition> conditions;
  DenseMap<int64_t, Form> lanes;
};

/// The width of an integer, or of a vector's; 0 unless it is from 2 to 64.
unsigned getTrackedBits(Type type);

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_INTEGERS_H
