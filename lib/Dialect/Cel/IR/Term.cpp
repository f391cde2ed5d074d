//===- Term.cpp - Builds cel ops from formulas ----------------------------===//

#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

bool cel::isField(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape() || tensor.getEncoding())
    return false;
  Type real = cast<RankedTensorType>(getRealType(type)).getElementType();
  return real.isF32() || real.isF64() ||
         tensor.getElementType().isSignlessInteger(1);
}

Indices cel::getOtherAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Indices others;
  for (int64_t axis = 0; axis < rank; ++axis)
    if (!llvm::is_contained(axes, axis))
      others.push_back(axis);
  return others;
}

Indices cel::gather(ArrayRef<int64_t> values, ArrayRef<int64_t> positions) {
  Indices gathered;
  for (int64_t position : positions)
    gathered.push_back(values[position]);
  return gathered;
}

Term Term::constant(std::complex<double> number) const {
  return with(createConstant(*builder, loc, value.getType(), number));
}

Term Term::compare(Predicate predicate, Value other) const {
  return with(CompareOp::create(*builder, loc, predicate, value, other));
}

Term Term::compare(Predicate predicate, double other) const {
  return compare(predicate, constant(other));
}

Term Term::project(Value mask) const {
  return value ? with(mask).apply<ProjectOp>(value) : *this;
}

Term Term::strongMul(Value other) const {
  return value && other ? apply<StrongMulOp>(other) : with({});
}

Term Term::conj() const { return isComplex(value) ? apply<ConjOp>() : *this; }

Term Term::convert(Type elementType) const {
  Type type = getFieldType(value).clone(elementType);
  if (type == value.getType())
    return *this;
  return with(ConvertOp::create(*builder, loc, type, value));
}

template <typename Op, typename... Attributes>
Term Term::view(ArrayRef<int64_t> shape, Attributes... attributes) const {
  Type type = getFieldType(value).clone(shape);
  return with(Op::create(*builder, loc, type, value, attributes...));
}

Term Term::broadcast(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) const {
  return shape == getShape(value) ? *this : view<BroadcastOp>(shape, axes);
}

Term Term::reduce(ArrayRef<int64_t> axes) const {
  if (axes.empty())
    return *this;
  ArrayRef<int64_t> shape = getShape(value);
  return view<ReduceOp>(gather(shape, getOtherAxes(axes, shape.size())), axes);
}

Term Term::transpose(ArrayRef<int64_t> axes) const {
  if (llvm::is_sorted(axes))
    return *this;
  return view<TransposeOp>(gather(getShape(value), axes), axes);
}

Term Term::reshape(ArrayRef<int64_t> shape) const {
  return shape == getShape(value) ? *this : view<ReshapeOp>(shape);
}

Term Term::roll(ArrayRef<int64_t> shifts) const {
  for (auto [shift, extent] : llvm::zip_equal(shifts, getShape(value)))
    if (shift % extent != 0)
      return apply<RollOp>(shifts);
  return *this;
}

template <typename Op>
Term Term::window(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
                  ArrayRef<int64_t> strides) const {
  Indices steps(shape.size(), 1);
  for (auto [axis, stride] : llvm::enumerate(strides))
    if (std::min(shape[axis], getShape(value)[axis]) > 1)
      steps[axis] = stride;
  if (shape == getShape(value) && !llvm::is_contained(steps, -1))
    return *this;
  return view<Op>(shape, starts, ArrayRef(steps));
}

Term Term::slice(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
                 ArrayRef<int64_t> strides) const {
  return window<SliceOp>(shape, starts, strides);
}

Term Term::pad(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
               ArrayRef<int64_t> strides) const {
  return window<PadOp>(shape, starts, strides);
}

Term Term::operator-() const { return value ? apply<NegOp>() : *this; }

Term Term::operator+(Value other) const {
  if (!value || !other)
    return with(value ? value : other);
  return isMask(value) ? apply<OrOp>(other) : apply<AddOp>(other);
}

Term Term::operator-(Value other) const {
  if (!other)
    return *this;
  return value ? apply<SubOp>(other) : -with(other);
}

Term Term::operator*(Value other) const {
  return value && other ? apply<MulOp>(other) : with({});
}

Term Term::operator*(double other) const {
  if (!value || other == 1)
    return *this;
  return other == -1 ? -*this : *this * constant(other);
}

Term Term::operator/(Value other) const { return apply<DivOp>(other); }

Term Term::power(std::complex<double> exponent) const {
  double size = std::abs(exponent.real());
  Term result = with({}), x = *this;
  if (exponent == 0.0)
    return constant(1);
  if (exponent.imag() != 0)
    return result;
  if (size == 0.5)
    result = apply<SqrtOp>();
  else if (size > 16 || size != std::floor(size))
    return result;
  for (int bits = int(size); bits > 0; bits /= 2) {
    if (bits % 2)
      result = result ? result * x : x;
    if (bits > 1)
      x = x * x;
  }
  return exponent.real() < 0 ? result.reciprocal() : result;
}
