//===- SplitTransforms.cpp - One axis for each transform ------------------===//

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <numbers>

namespace mlir::plan {
#define GEN_PASS_DEF_SPLITTRANSFORMSPASS
#include "cel/Dialect/Plan/Transforms/PlanPasses.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Lanes go on the last of the other transformed axes. No loop can be shared
/// along those anyway, which leaves the batch axes free for fusion.
static int64_t chooseLanes(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes,
                           int64_t own, int64_t width) {
  int64_t best = noAxis;
  double bestScore = 0;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (axis == own || shape[axis] == 1)
      continue;
    double score = getLaneUse(shape[axis], width) *
                   (llvm::is_contained(axes, axis) ? 2 : 1);
    // An earlier axis costs a transposition, so it has to be clearly better.
    if (score > 1.4 * bestScore)
      std::tie(best, bestScore) = std::pair(axis, score);
  }
  return best;
}

namespace {
struct Splitter {
  Value transform(Value input, int64_t axis, bool inverse, bool centered,
                  int64_t lanes) {
    Operation *op = inverse
                        ? cel::IftOp::create(b, input, ArrayRef(axis), centered)
                              .getOperation()
                        : cel::FtOp::create(b, input, ArrayRef(axis), centered);
    if (lanes != noAxis)
      op->setAttr(lanesAttrName, b.getI64IntegerAttr(lanes));
    return op->getResult(0);
  }

  /// `scale * exp(sign * i pi (k - center)^2 / period)` for `k < length`.
  Value chirp(Type element, int64_t length, int64_t center, int64_t period,
              double sign, double scale) {
    SmallVector<std::complex<double>> values;
    for (int64_t k = -center; k < length - center; ++k) {
      auto turn = static_cast<double>(__int128{k} * k % (__int128{2} * period));
      values.push_back(std::polar(scale, sign * std::numbers::pi * turn /
                                             static_cast<double>(period)));
    }
    auto type = RankedTensorType::get(length, ComplexType::get(b.getF64Type()));
    Value table = TableOp::create(
        b, type, DenseElementsAttr::get(type, ArrayRef(values)));
    return element == type.getElementType()
               ? table
               : cel::ConvertOp::create(b, type.clone(element), table);
  }

  Value multiplyAlong(Value field, Value line, int64_t axis) {
    return cel::MulOp::create(
        b, field,
        cel::BroadcastOp::create(b, field.getType(), line, ArrayRef(axis)));
  }

  Value padAlong(Value field, int64_t axis, int64_t extent) {
    SmallVector<int64_t> shape(getShape(field));
    shape[axis] = extent;
    return cel::PadOp::create(b, cel::getFieldType(field).clone(shape), field,
                              SmallVector<int64_t>(shape.size(), 0),
                              SmallVector<int64_t>(shape.size(), 1));
  }

  /// Bluestein: `2jk = j^2 + k^2 - (k - j)^2` makes the transform a
  /// convolution, which may be padded to any convenient length.
  Value convolveWithChirp(Value input, int64_t axis, bool inverse,
                          bool centered, int64_t lanes) {
    int64_t n = getShape(input)[axis], m = 2 * n - 1;
    while (getLargestPrimeFactor(m) > 5)
      ++m;
    double sign = inverse ? 1 : -1;
    double scale = std::sqrt(static_cast<double>(m) / static_cast<double>(n));
    Type element = getElementType(input);
    Value twist = chirp(element, n, centered ? n / 2 : 0, n, sign, 1);
    Value kernel = chirp(element, 2 * n - 1, n - 1, n, -sign, scale);
    kernel = transform(padAlong(kernel, 0, m), 0, false, false, noAxis);

    Value y = padAlong(multiplyAlong(input, twist, axis), axis, m);
    y = multiplyAlong(transform(y, axis, false, false, lanes), kernel, axis);
    y = transform(y, axis, true, false, lanes);
    SmallVector<int64_t> starts(getShape(y).size(), 0);
    starts[axis] = n - 1;
    y = cel::SliceOp::create(b, input.getType(), y, starts,
                             SmallVector<int64_t>(starts.size(), 1));
    return multiplyAlong(y, twist, axis);
  }

  Value split(const Transform &whole) {
    Value value = whole.getInput();
    ArrayRef<int64_t> shape = getShape(value);
    SmallVector<int64_t> axes(whole.axes);
    if (whole.inverse)
      std::reverse(axes.begin(), axes.end());
    for (int64_t axis : axes) {
      int64_t lanes = chooseLanes(shape, axes, axis, width);
      if (getLargestPrimeFactor(shape[axis]) > largestPrimeRadix)
        value = convolveWithChirp(value, axis, whole.inverse, whole.centered,
                                  lanes);
      else if (shape[axis] > 1)
        value = transform(value, axis, whole.inverse, whole.centered, lanes);
    }
    return value;
  }

  ImplicitLocOpBuilder b;
  int64_t width;
};

struct SplitTransforms : plan::impl::SplitTransformsPassBase<SplitTransforms> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    int64_t bits = 32;
    SmallVector<Transform> transforms;
    function.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (isa<TensorType>(operand.getType()) && getSize(operand) > 1 &&
            getScalarType(operand).isF64() && !operand.getDefiningOp<TableOp>())
          bits = 64;
      if (auto transform = Transform::match(op))
        transforms.push_back(*transform);
    });
    function->setAttr(widthAttrName,
                      Builder(function).getI64IntegerAttr(vectorBits / bits));

    for (const Transform &transform : transforms) {
      Splitter splitter{{transform.op->getLoc(), transform.op},
                        getWidth(function)};
      transform.getResult().replaceAllUsesWith(splitter.split(transform));
      transform.op->erase();
    }
  }
};
} // namespace
