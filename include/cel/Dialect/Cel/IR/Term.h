//===- Term.h - Builds cel ops from formulas --------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_TERM_H
#define CEL_DIALECT_CEL_IR_TERM_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// Whether `type` is a field, of any size.
bool isField(Type type);

inline ArrayRef<int64_t> getShape(Value field) {
  return getFieldType(field).getShape();
}

/// The remainder in `[0, n)`.
inline int64_t wrap(int64_t index, int64_t n) { return (index % n + n) % n; }

/// The axes in `[0, rank)` that `axes` does not name.
Indices getOtherAxes(ArrayRef<int64_t> axes, int64_t rank);
/// The entries of `values` at `positions`.
Indices gather(ArrayRef<int64_t> values, ArrayRef<int64_t> positions);

/// A field, with the builder and location for the ops that are applied to it.
/// A null term is a symbolic zero for `+`, `-`, `*` and `strongMul`. Views that
/// would change nothing build no op.
class Term {
public:
  Term(OpBuilder &builder, Location loc, Value value)
      : builder(&builder), loc(loc), value(value) {}

  operator Value() const { return value; }
  explicit operator bool() const { return bool(value); }
  Term with(Value other) const { return {*builder, loc, other}; }

  /// Builds an op whose first operand is this, and whose type is inferred.
  template <typename Op, typename... Rest> Term apply(Rest... rest) const {
    return with(Op::create(*builder, loc, value, rest...));
  }

  /// The same, for an op that needs its type.
  template <typename Op, typename... Rest>
  Term applyAs(Type type, Rest... rest) const {
    return with(Op::create(*builder, loc, type, value, rest...));
  }

  /// A constant of this term's type.
  Term constant(std::complex<double> number) const;
  /// `0, step, 2 step, ...`, in this term's element type.
  Term ramp(int64_t count, int64_t step = 1) const;
  Term compare(Predicate predicate, Value other) const;
  Term compare(Predicate predicate, double other) const;
  Term project(Value mask) const;
  Term strongMul(Value other) const;
  Term conj() const;
  Term convert(Type elementType) const;

  Term broadcast(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) const;
  Term reduce(ArrayRef<int64_t> axes) const;
  Term transpose(ArrayRef<int64_t> axes) const;
  Term reshape(ArrayRef<int64_t> shape) const;
  Term roll(ArrayRef<int64_t> shifts) const;
  /// Strides default to 1.
  Term slice(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
             ArrayRef<int64_t> strides = {}) const;
  Term pad(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
           ArrayRef<int64_t> strides = {}) const;

  /// The view with these indices, as an axis rule has them, in simple views.
  Term view(ArrayRef<AxisIndex> indices, ArrayRef<int64_t> shape) const;

  Term operator-() const;
  Term operator+(Value other) const;
  Term operator-(Value other) const;
  Term operator*(Value other) const;
  Term operator/(Value other) const;
  Term operator+(double other) const { return *this + constant(other); }
  Term operator*(double other) const;
  /// By repeated squaring; null unless `exponent` is small and whole, or a
  /// half.
  Term power(std::complex<double> exponent) const;
  Term reciprocal() const { return constant(1) / value; }

private:
  template <typename Op, typename... Attributes>
  Term create(ArrayRef<int64_t> shape, Attributes... attributes) const;
  template <typename Op>
  Term window(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
              ArrayRef<int64_t> strides) const;

  OpBuilder *builder;
  Location loc;
  Value value;
};

/// Operand `index` of `op`, building at the op's location.
inline Term getTerm(OpBuilder &builder, Operation *op, unsigned index = 0) {
  return {builder, op->getLoc(), op->getOperand(index)};
}

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_TERM_H
