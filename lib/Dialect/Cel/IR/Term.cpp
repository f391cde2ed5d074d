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
         llvm::any_of(std::array{1U, 32U, 64U}, [&](unsigned bits) {
           return tensor.getElementType().isSignlessInteger(bits);
         });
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

/// By doubling a lone zero, as data are never constants.
Term Term::ramp(int64_t count, int64_t step) const {
  Term zero =
      with(createConstant(*builder, loc, getFieldType(value).clone({1}), 0));
  Term all = zero;
  for (int64_t n = 1; n < count; n *= 2) {
    Term rise = zero.constant(static_cast<double>(n * step)).pad(2, 1);
    all = (rise.broadcast({2, n}, 0) + all.broadcast({2, n}, 1)).reshape(2 * n);
  }
  return all.slice(count, 0);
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
Term Term::create(ArrayRef<int64_t> shape, Attributes... attributes) const {
  Type type = getFieldType(value).clone(shape);
  return with(Op::create(*builder, loc, type, value, attributes...));
}

Term Term::broadcast(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) const {
  return shape == getShape(value) ? *this : create<BroadcastOp>(shape, axes);
}

Term Term::reduce(ArrayRef<int64_t> axes) const {
  if (axes.empty())
    return *this;
  ArrayRef<int64_t> shape = getShape(value);
  return create<ReduceOp>(gather(shape, getOtherAxes(axes, shape.size())),
                          axes);
}

Term Term::transpose(ArrayRef<int64_t> axes) const {
  if (llvm::is_sorted(axes))
    return *this;
  return create<TransposeOp>(gather(getShape(value), axes), axes);
}

Term Term::reshape(ArrayRef<int64_t> shape) const {
  return shape == getShape(value) ? *this : create<ReshapeOp>(shape);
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
  return create<Op>(shape, starts, ArrayRef(steps));
}

Term Term::slice(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
                 ArrayRef<int64_t> strides) const {
  return window<SliceOp>(shape, starts, strides);
}

Term Term::pad(ArrayRef<int64_t> shape, ArrayRef<int64_t> starts,
               ArrayRef<int64_t> strides) const {
  return window<PadOp>(shape, starts, strides);
}

namespace {
/// Evenly spaced positions along each axis.
struct Lattice {
  void add(int64_t start, int64_t stride) {
    starts.push_back(start);
    strides.push_back(stride);
  }
  Indices starts, strides;
};
} // namespace

Term Term::view(ArrayRef<AxisIndex> indices, ArrayRef<int64_t> shape) const {
  if (llvm::any_of(indices, [](const AxisIndex &index) {
        return index.kind == AxisIndex::Regrouped;
      }))
    return reshape(shape);

  // Each axis is sliced to the elements that are read, padded and rolled.
  Lattice read, placed;
  Indices counts, extents, shifts;
  for (auto [index, from] : llvm::zip_equal(indices, getShape(value))) {
    int64_t to = index.axis == noAxis ? 1 : shape[index.axis];
    bool wraps = index.kind == AxisIndex::Periodic;
    int64_t offset = wraps ? 0 : index.offset;
    Span steps;
    if (index.dilation == 1) {
      steps = findSteps({0, from}, offset, index.stride, to);
      read.add(offset + index.stride * steps.begin, index.stride);
      placed.add(steps.begin, 1);
    } else {
      int64_t step = index.stride * index.dilation;
      steps = findSteps({0, to}, -index.stride * offset, step, from);
      read.add(steps.begin, 1);
      placed.add(step * steps.begin - index.stride * offset, step);
    }
    if (!steps)
      return with(
          createConstant(*builder, loc, getFieldType(value).clone(shape), 0));
    counts.push_back(steps.size());
    extents.push_back(to);
    shifts.push_back(wraps ? -index.offset : 0);
  }
  Term x = slice(counts, read.starts, read.strides)
               .pad(extents, placed.starts, placed.strides)
               .roll(shifts);

  Indices kept, axes;
  for (auto [index, extent] : llvm::zip(indices, extents))
    if (index.axis != noAxis) {
      kept.push_back(extent);
      axes.push_back(index.axis);
    }
  Indices order = getOtherAxes({}, std::ssize(axes));
  llvm::sort(order, [&](int64_t a, int64_t b) { return axes[a] < axes[b]; });
  return x.reshape(kept).transpose(order).broadcast(shape, gather(axes, order));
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
