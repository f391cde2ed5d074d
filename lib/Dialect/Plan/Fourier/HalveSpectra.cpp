//===- HalveSpectra.cpp - Real-input symmetry in convolutions -------------===//
//
// The spectrum X of a real field is Hermitian, so real(ift(P X)) only sees the
// Hermitian part H of the filter P. H X is Hermitian too, so half of its
// frequencies, counted twice, give the same real part. So it is with any
// product of Hermitian spectra. Pruning does the rest.
//
//===----------------------------------------------------------------------===//

#include "../Stages/Storage.h"
#include "Selection.h"

#include "Reals.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_HALVESPECTRAPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Shorter axes do not repay the extra pass that drops half of them.
static constexpr int64_t minExtent = 8;
/// The most ops between the transforms.
static constexpr int reach = 8;

/// `P[k] + conj(P[-k])`
static Value addMirror(ImplicitLocOpBuilder &b, Value filter,
                       ArrayRef<int64_t> axes) {
  ArrayRef<int64_t> shape = getShape(filter);
  SmallVector<int64_t> starts(shape.size(), 0), strides(shape.size(), 1);
  SmallVector<int64_t> shifts(shape.size(), 0);
  for (int64_t axis : axes) {
    starts[axis] = shape[axis] - 1;
    strides[axis] = -1;
    shifts[axis] = 1;
  }
  Value flipped =
      cel::SliceOp::create(b, filter.getType(), filter, starts, strides);
  return cel::AddOp::create(
      b, filter,
      cel::ConjOp::create(b, cel::RollOp::create(b, flipped, shifts)));
}

/// The last axis that can be transformed in pairs, as it is read in order.
static int64_t getHalvedAxis(Value spectrum, ArrayRef<int64_t> axes) {
  for (int64_t axis : llvm::reverse(axes))
    if (canBePaired(getShape(spectrum)[axis]))
      return axis;
  return axes.front();
}

static Selection getHalf(Value spectrum, ArrayRef<int64_t> axes) {
  int64_t axis = getHalvedAxis(spectrum, axes),
          extent = getShape(spectrum)[axis];
  return {{axis, Pick{extent / 2 + 1, extent}}};
}

/// Multiplies the kept frequencies by `weight`, and those that are their own
/// mirror by half of it.
static Value weigh(ImplicitLocOpBuilder &b, Value kept, const Selection &half,
                   double weight) {
  auto [axis, pick] = *half.begin();
  // A long table compiles slowly, so only the ends of a long line are in one.
  constexpr int64_t maxTableLength = 4096;
  bool isLong = pick.kept > maxTableLength;
  SmallVector<double> weights(isLong ? 2 : pick.kept, weight);
  weights.front() /= 2;
  weights.back() /= pick.extent % 2 == 0 ? 2 : 1;
  cel::Term line(b, b.getLoc(),
                 createTable<double>(b, b.getF64Type(), weights));
  if (isLong)
    line =
        line.pad(pick.kept, 0, pick.kept - 1) +
        line.with(cel::createConstant(
                      b, b.getLoc(),
                      cel::getFieldType(line).clone({pick.kept - 2}), weight))
            .pad(pick.kept, 1);
  return cel::MulOp::create(
      b, kept,
      line.convert(getElementType(kept)).broadcast(getShape(kept), axis));
}

static bool isRealSpectrum(Value field, ArrayRef<int64_t> axes) {
  auto ft = field.getDefiningOp<cel::FtOp>();
  if (!ft || ft.getAxes() != axes || ft.getCentered())
    return false;
  auto embedding = ft.getInput().getDefiningOp<cel::ConvertOp>();
  return embedding && !cel::isComplex(embedding.getInput());
}

namespace {
class Halver {
public:
  explicit Halver(func::FuncOp function)
      : b(function.getLoc(), function.getContext()),
        fields(findDependences(function)) {}

  void halve(cel::IftOp ift);

private:
  /// One step from a spectrum to the filtered one.
  struct Step {
    Operation *op;
    /// Null for a slice or a pad.
    Value factor;
  };

  /// What settles a filter, whatever the order of its steps.
  struct Recipe {
    Recipe(ArrayRef<Step> steps, Value spectrum, ArrayRef<int64_t> axes);
    bool isConjugateOf(const Recipe &other) const;

    Type type;
    /// The filter is zero beyond these extents.
    cel::Indices axes, support;
    /// Each factor, and whether it is conjugated.
    SmallVector<std::pair<Value, bool>> factors;
    double scale = 1;
  };

  bool isVariable(Value field) const {
    auto known = fields.find(field);
    return known == fields.end() || known->second.variable;
  }
  Value matchFilter(Value field, ArrayRef<int64_t> axes,
                    SmallVectorImpl<Step> &steps) const;
  Value buildFilter(ArrayRef<Step> steps, Value spectrum,
                    ArrayRef<int64_t> axes);
  Value applyFilter(ArrayRef<Step> steps, Value spectrum,
                    ArrayRef<int64_t> axes);
  Value getKept(Value field, ArrayRef<int64_t> axes);

  ImplicitLocOpBuilder b;
  DenseMap<Value, FieldInfo> fields;
  /// By the spectrum and the axis that is halved.
  DenseMap<std::pair<Value, int64_t>, Value> halves;
  SmallVector<std::pair<Recipe, Value>> filters;
};
} // namespace

/// The spectrum of a real field, if `field` is a fixed filter of it: a chain of
/// factors, in which pads put back what slices cut from the end.
Value Halver::matchFilter(Value field, ArrayRef<int64_t> axes,
                          SmallVectorImpl<Step> &steps) const {
  Type whole = field.getType();
  auto keepsPlaces = [&](auto window) {
    return llvm::all_of(window.getStarts(), [](int64_t i) { return i == 0; }) &&
           llvm::all_of(window.getStrides(),
                        [](int64_t i) { return i == 1; }) &&
           llvm::all_of(cel::getOtherAxes(axes, getShape(field).size()),
                        [&](int64_t axis) {
                          return getShape(field)[axis] ==
                                 getShape(window.getInput())[axis];
                        });
  };
  for (Operation *op; (op = field.getDefiningOp()) && field.hasOneUse() &&
                      std::ssize(steps) <= reach;) {
    if (isRealSpectrum(field, axes))
      return field.getType() == whole ? field : nullptr;
    auto slice = dyn_cast<cel::SliceOp>(op);
    auto pad = dyn_cast<cel::PadOp>(op);
    Value factor;
    if (isa<cel::MulOp>(op))
      factor = op->getOperand(isVariable(op->getOperand(0)));
    if (factor ? isVariable(factor)
               : !(slice && keepsPlaces(slice)) && !(pad && keepsPlaces(pad)))
      break;
    steps.push_back({op, factor});
    field = op->getOperand(factor == op->getOperand(0));
  }
  return nullptr;
}

/// The filter for the kept frequencies. It is built at its size before any
/// broadcast.
Value Halver::buildFilter(ArrayRef<Step> steps, Value spectrum,
                          ArrayRef<int64_t> axes) {
  uint64_t uniform = ~cel::getAxisBits(axes);
  for (const Step &step : steps)
    if (step.factor) {
      auto conj = step.factor.getDefiningOp<cel::ConjOp>();
      uniform &= cel::getUniformAxes(conj ? conj.getInput() : step.factor);
    }
  ArrayRef<int64_t> shape = getShape(spectrum);
  Selection distinct, half = getHalf(spectrum, axes);
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(shape)))
    if (uniform >> axis & 1)
      distinct.emplace(axis, Pick{1, shape[axis]});

  cel::Indices origin(shape.size(), 0);
  cel::Term filter(b, b.getLoc(), {});
  for (const Step &step : llvm::reverse(steps)) {
    if (step.factor) {
      Value factor = narrow(b, step.factor, distinct);
      filter = filter ? filter * factor : filter.with(factor);
      continue;
    }
    if (!filter)
      filter = filter.with(cel::createConstant(
          b, b.getLoc(), getNarrowType(spectrum, distinct), 1));
    ArrayRef<int64_t> next =
        getNarrowType(step.op->getResult(0), distinct).getShape();
    filter = isa<cel::PadOp>(step.op) ? filter.pad(next, origin)
                                      : filter.slice(next, origin);
  }
  return cel::BroadcastOp::create(
      b, getNarrowType(spectrum, half),
      weigh(b, narrow(b, addMirror(b, filter, axes), half), half, 1),
      cel::getOtherAxes({}, shape.size()));
}

Halver::Recipe::Recipe(ArrayRef<Step> steps, Value spectrum,
                       ArrayRef<int64_t> axes)
    : type(spectrum.getType()), axes(axes), support(getShape(spectrum)) {
  for (auto [op, factor] : steps) {
    for (auto [least, own] : llvm::zip(support, getShape(op->getResult(0))))
      least = std::min(least, own);
    if (!factor)
      continue;
    if (auto number = cel::matchConstant(factor); number && number->imag() == 0)
      scale *= number->real();
    else if (auto conj = factor.getDefiningOp<cel::ConjOp>())
      factors.emplace_back(conj.getInput(), true);
    else
      factors.emplace_back(factor, false);
  }
}

bool Halver::Recipe::isConjugateOf(const Recipe &other) const {
  auto flipped = llvm::map_to_vector(factors, [](auto factor) {
    return std::pair(factor.first, !factor.second);
  });
  return type == other.type && axes == other.axes && support == other.support &&
         std::ranges::is_permutation(flipped, other.factors);
}

/// The kept frequencies, filtered. An adjoint shares its filter with the model.
Value Halver::applyFilter(ArrayRef<Step> steps, Value spectrum,
                          ArrayRef<int64_t> axes) {
  cel::Term kept(b, b.getLoc(), narrow(b, spectrum, getHalf(spectrum, axes)));
  Recipe recipe(steps, spectrum, axes);
  for (const auto &[known, filter] : filters)
    if (auto ratio = static_cast<float>(recipe.scale / known.scale);
        recipe.isConjugateOf(known) && std::isnormal(ratio) &&
        filter.getDefiningOp()->isBeforeInBlock(&*b.getInsertionPoint()))
      return kept * kept.with(filter).conj() * (recipe.scale / known.scale);
  return kept * filters.emplace_back(recipe, buildFilter(steps, spectrum, axes))
                    .second;
}

/// The axes of the operands that `axes` of `op`'s result are, if the op keeps
/// them Hermitian.
static std::optional<cel::Indices> getOperandAxes(Operation *op,
                                                  ArrayRef<int64_t> axes) {
  if (isa<cel::MulOp, cel::AddOp, cel::SubOp, cel::NegOp, cel::ConjOp>(op))
    return cel::Indices(axes);
  if (auto sum = dyn_cast<cel::ReduceOp>(op))
    return cel::gather(
        cel::getOtherAxes(sum.getAxes(), getShape(sum.getInput()).size()),
        axes);
  auto broadcast = dyn_cast<cel::BroadcastOp>(op);
  if (!broadcast)
    return std::nullopt;
  cel::Indices inner;
  for (int64_t axis : axes) {
    const int64_t *found = llvm::find(broadcast.getAxes(), axis);
    inner.push_back(found - broadcast.getAxes().begin());
    if (found == broadcast.getAxes().end() ||
        getShape(broadcast.getInput())[inner.back()] !=
            getShape(broadcast.getResult())[axis])
      return std::nullopt;
  }
  return inner;
}

static bool isHermitian(Value field, ArrayRef<int64_t> axes,
                        int steps = reach) {
  if (std::optional<std::complex<double>> number = cel::matchConstant(field))
    return number->imag() == 0;
  if (isRealSpectrum(field, axes))
    return true;
  Operation *op = field.getDefiningOp();
  auto inner = op && steps > 0 ? getOperandAxes(op, axes) : std::nullopt;
  return inner && llvm::all_of(op->getOperands(), [&](Value operand) {
           return isHermitian(operand, *inner, steps - 1);
         });
}

/// The kept frequencies of a Hermitian field. All users share them, which
/// leaves each transform with one use, as pruning needs.
Value Halver::getKept(Value field, ArrayRef<int64_t> axes) {
  if (Value known = halves.lookup({field, getHalvedAxis(field, axes)}))
    return known;
  Operation *op = field.getDefiningOp();
  Selection half = getHalf(field, axes);
  OpBuilder::InsertionGuard guard(b);
  Value kept;
  if (std::optional<std::complex<double>> number = cel::matchConstant(field)) {
    b.setInsertionPointAfter(op);
    kept =
        cel::createConstant(b, b.getLoc(), getNarrowType(field, half), *number);
  } else if (std::optional<cel::Indices> inner = getOperandAxes(op, axes)) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value x) { return getKept(x, *inner); });
    b.setInsertionPoint(op);
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    kept = copy->getResult(0);
    kept.setType(getNarrowType(field, half));
  } else {
    b.setInsertionPointAfter(op);
    kept = narrow(b, field, half);
  }
  return halves[{field, getHalvedAxis(field, axes)}] = kept;
}

void Halver::halve(cel::IftOp ift) {
  Value input = ift.getInput();
  ArrayRef<int64_t> axes = ift.getAxes();
  if (!input.getDefiningOp() || !isVariable(input) || ift.getCentered() ||
      (axes.size() < 2 && !canBePaired(getShape(input)[axes.front()])) ||
      getShape(input)[getHalvedAxis(input, axes)] < minExtent ||
      !llvm::all_of(ift->getUsers(), llvm::IsaPred<cel::RealOp>))
    return;
  b.setInsertionPoint(input.getDefiningOp());
  b.setLoc(input.getLoc());
  Selection half = getHalf(input, axes);
  SmallVector<Step> steps;
  Value kept;
  if (Value spectrum = matchFilter(input, axes, steps);
      spectrum && !steps.empty()) {
    kept = applyFilter(steps, spectrum, axes);
  } else if (isHermitian(input, axes)) {
    b.setInsertionPoint(ift);
    kept = weigh(b, getKept(input, axes), half, 2);
  } else {
    return;
  }
  ift.getInputMutable().set(widen(b, kept, half));
}

namespace {
struct HalveSpectra : plan::impl::HalveSpectraPassBase<HalveSpectra> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkLowerable(function)))
      return signalPassFailure();
    Halver halver(function);
    for (cel::IftOp ift : function.getOps<cel::IftOp>())
      halver.halve(ift);
    // Pruning counts uses.
    eraseDeadOps(function);
  }
};
} // namespace
