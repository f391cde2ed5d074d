//===- Form.h - Integers as linear forms ------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_ANALYSIS_FORM_H
#define CEL_DIALECT_JIT_ANALYSIS_FORM_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Builders.h"

namespace mlir::jit {

/// Closed, and wide enough for the product of any two integers.
struct Interval {
  __int128 low, high;
  bool isWithin(__int128 from, __int128 to) const {
    return from <= low && high <= to;
  }
  bool fitsIn(Type type) const;
};

/// A constant plus multiples of atoms, which are the values that are not sums.
/// Integers of every width are read as signed.
struct Form {
  Form(int64_t constant = 0) : constant(constant) {}
  static Form atom(Value value);
  static Form of(Value value);
  static Form of(AffineExpr expr, AffineMap map, ValueRange operands);

  int64_t operator[](Value atom) const;
  Form operator+(const Form &other) const;
  Form operator*(int64_t factor) const;
  Form operator-(const Form &other) const { return *this + other * -1; }
  bool operator==(const Form &other) const;
  Form replace(Value atom, const Form &by) const;
  bool isConstant() const { return terms.empty(); }
  Interval getInterval() const;

  /// As an `index`. Every atom must dominate the insertion point.
  Value build(ImplicitLocOpBuilder &b) const;

  int64_t constant;
  SmallVector<std::pair<Value, int64_t>, 3> terms;
};

Interval getInterval(Value value);

/// The bounds of a float where `at` runs, if it is then known to be a number.
std::optional<std::pair<double, double>> getFloatBounds(Value value,
                                                        Operation *at);

/// The interval of a sum, difference or product before it wraps.
std::optional<Interval> getUnwrappedInterval(Operation *op);

/// How much `value` grows with `index`, if evenly. With `exact`, that holds
/// modulo 2^64; without, it holds until something wraps.
std::optional<int64_t> getGrowth(Value value, Value index,
                                 const DenseSet<Value> &varying, bool exact);

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_ANALYSIS_FORM_H
