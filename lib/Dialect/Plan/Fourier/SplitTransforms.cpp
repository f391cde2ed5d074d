//===- SplitTransforms.cpp - One axis for each transform ------------------===//

#include "Reals.h"
#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_SPLITTRANSFORMSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

static constexpr double transformedAxisBonus = 2;
/// An earlier axis costs a transposition, so it has to be clearly better.
static constexpr double earlierAxisMargin = 1.4;
/// An axis of which more is kept does not repay another order of the axes.
static constexpr double maxKeptShare = 0.6;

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
                   (llvm::is_contained(axes, axis) ? transformedAxisBonus : 1);
    if (score > earlierAxisMargin * bestScore)
      std::tie(best, bestScore) = std::pair(axis, score);
  }
  return best;
}

static bool isNearVariable(Value field, int steps = 3) {
  Operation *op = field.getDefiningOp();
  if (!op)
    return !hasRole(field, cel::parameterAttrName);
  return steps > 0 && op->hasTrait<cel::Pointwise>() &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return isNearVariable(operand, steps - 1);
         });
}

/// Whether a transform would start on columns of a caller's array that evict
/// one another, as rows of a power of two meet in few sets of the cache.
static bool startsOnThrashingColumns(const Transform &whole) {
  Value input = whole.getInput();
  ArrayRef<int64_t> shape = getShape(input);
  if (whole.inverse || whole.axes.size() != 2 ||
      whole.axes.back() != getContiguousAxis(shape) || !isNearVariable(input))
    return false;
  int64_t pitch =
      getBytes(input) / llvm::product_of(shape.take_front(whole.getAxis() + 1));
  return 2 * shape[whole.getAxis()] * (pitch & -pitch) >=
         Thresholds::of(input).cacheBytes;
}

/// A round trip can start and end on rows, for two more transpositions. A mask
/// of known lines is worth more.
static bool goesByRows(const Transform &whole, ArrayRef<Transform> all) {
  auto alike = llvm::make_filter_range(all, [&](const Transform &other) {
    return other.axes == whole.axes &&
           other.getResult().getType() == whole.getResult().getType();
  });
  return llvm::any_of(alike, startsOnThrashingColumns) &&
         llvm::any_of(alike, std::mem_fn(&Transform::inverse)) &&
         llvm::none_of(whole.op->getBlock()->getArguments(),
                       [](Value argument) {
                         return hasRole(argument, cel::countAttrName);
                       });
}

/// An axis that is cut afterwards goes first and one that was padded last, so
/// that the others skip those lines. The halved axis of a real field is at the
/// real end, with its neighbours next so that they can share a loop.
static SmallVector<int64_t> orderAxes(const Transform &whole, bool rowsFirst) {
  SmallVector<int64_t> axes(whole.axes);
  auto pad = whole.getInput().getDefiningOp<cel::PadOp>();
  auto slice = whole.op->hasOneUse()
                   ? dyn_cast<cel::SliceOp>(*whole.op->user_begin())
                   : nullptr;
  auto getShift = [&](int64_t axis) {
    double most = maxKeptShare * getShape(whole.getResult())[axis];
    bool isPadded = pad && getShape(pad.getInput())[axis] <= most;
    bool isCut = slice && getShape(slice.getResult())[axis] <= most;
    return std::pair(isPadded, isCut);
  };
  int64_t halved = noAxis;
  bool fromReal = isReal(whole.getInput());
  for (int64_t axis : axes)
    if (auto [isPadded, isCut] = getShift(axis);
        canBePaired(getShape(whole.getResult())[axis]) && !whole.centered &&
        (fromReal ? isCut : isPadded && isUsedAsReal(whole.getResult())))
      halved = axis;
  bool descends = halved == axes.back() ? fromReal : whole.inverse != rowsFirst;
  auto getPlace = [&](int64_t axis) {
    auto [isPadded, isCut] = getShift(axis);
    int place = axis != halved ? isPadded - isCut : fromReal ? -2 : 2;
    return std::pair(place, descends ? -axis : axis);
  };
  llvm::sort(axes,
             [&](int64_t a, int64_t b) { return getPlace(a) < getPlace(b); });
  return axes;
}

static void split(const Transform &whole, int64_t width, bool rowsFirst) {
  OpBuilder builder(whole.op);
  Value value = whole.getInput();
  ArrayRef<int64_t> shape = getShape(value);
  SmallVector<int64_t> axes = orderAxes(whole, rowsFirst);
  for (int64_t axis : axes)
    if (shape[axis] > 1)
      value = createTransform(builder, whole.op->getLoc(), value, axis,
                              whole.inverse, whole.centered,
                              chooseLanes(shape, axes, axis, width));
  whole.getResult().replaceAllUsesWith(value);
  whole.op->erase();
}

namespace {
struct SplitTransforms : plan::impl::SplitTransformsPassBase<SplitTransforms> {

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
    if (!function->hasAttr(widthAttrName))
      function->setAttr(
          widthAttrName,
          Builder(function).getI64IntegerAttr(
              target::isForDevice(function)
                  ? 1
                  : target::getMachine(function).getVectorBits() / bits));

    auto byRows = llvm::map_to_vector(transforms, [&](const Transform &whole) {
      return !target::isForDevice(function) && goesByRows(whole, transforms);
    });
    for (auto [transform, rowsFirst] : llvm::zip(transforms, byRows))
      split(transform, getWidth(function), rowsFirst);
  }
};
} // namespace
