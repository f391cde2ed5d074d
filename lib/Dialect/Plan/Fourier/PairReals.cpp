//===- PairReals.cpp - Real transforms at half the length -----------------===//
//
// With z[j] = x[2j] + i x[2j + 1], the spectra of the even and of the odd
// samples are the Hermitian and the anti-Hermitian part of z's. One butterfly
// with the roots w^k of the whole length joins them, and its adjoint parts
// them.
//
//===----------------------------------------------------------------------===//

#include "../Stages/Storage.h"
#include "Reals.h"
#include "Roots.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <numbers>

namespace mlir::plan {
#define GEN_PASS_DEF_PAIRREALSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;
using mlir::cel::Indices;
using mlir::cel::Term;

/// A longer table compiles slowly, and so is a product of two.
static constexpr int64_t maxTableLength = 4096;
/// A half from the sum of a spectrum and its mirror, and the rest from keeping
/// the transform unitary.
static constexpr double scale = 0.5 / std::numbers::sqrt2;

bool plan::isReal(Value field) {
  while (cel::isView(field.getDefiningOp()))
    field = field.getDefiningOp()->getOperand(0);
  auto embedding = field.getDefiningOp<cel::ConvertOp>();
  return embedding && !cel::isComplex(embedding.getInput());
}

bool plan::isUsedAsReal(Value field) {
  return llvm::all_of(field.getUsers(), [](Operation *user) {
    return isa<cel::RealOp>(user) ||
           (isa<cel::SliceOp>(user) &&
            llvm::all_of(user->getUsers(), llvm::IsaPred<cel::RealOp>));
  });
}

/// Whether `op` is a slice or a pad along other axes.
static bool keepsAxis(Operation *op, int64_t axis) {
  return isa_and_present<cel::SliceOp, cel::PadOp>(op) &&
         cel::getAxisRule(op).isIdentity(0, axis);
}

static Term cloneWindow(Operation *op, Term x, ArrayRef<int64_t> shape) {
  if (auto slice = dyn_cast<cel::SliceOp>(op))
    return x.slice(shape, slice.getStarts(), slice.getStrides());
  auto pad = cast<cel::PadOp>(op);
  return x.pad(shape, pad.getStarts(), pad.getStrides());
}

namespace {
class Pairer {
public:
  explicit Pairer(const Transform &line)
      : b(line.op->getLoc(), line.op), line(line), axis(line.getAxis()),
        half(getShape(line.getResult())[axis] / 2) {}

  void transformReals();
  void transformToReals();

private:
  Term get(Value field) { return {b, b.getLoc(), field}; }
  Indices resize(Value field, int64_t extent) const {
    Indices shape(getShape(field));
    shape[axis] = extent;
    return shape;
  }
  Indices along(int64_t own, int64_t others) const {
    Indices indices(getShape(line.getResult()).size(), others);
    indices[axis] = own;
    return indices;
  }
  Term slice(Term x, int64_t count, int64_t start, int64_t stride = 1) const {
    return x.slice(resize(x, count), along(start, 0), along(stride, 1));
  }
  Term pad(Term x, int64_t count, int64_t start, int64_t stride = 1) const {
    return x.pad(resize(x, count), along(start, 0), along(stride, 1));
  }
  Term store(Term x) {
    Value(x).getDefiningOp()->setAttr(storedAttrName, b.getUnitAttr());
    return x;
  }
  Term transform(Term x) {
    return store(get(createTransform(b, b.getLoc(), x, axis, line.inverse,
                                     false, line.getLanes())));
  }
  Term createRoots(int64_t count, int64_t step, std::complex<double> factor,
                   Type element);
  Term combine(Term own, Term mirror, double turn);
  void replaceByHalf(Value whole, Term part);
  Term getHalf(Value whole);

  ImplicitLocOpBuilder b;
  Transform line;
  int64_t axis, half;
};
} // namespace

/// `factor w^(step k)` for `k < count`.
Term Pairer::createRoots(int64_t count, int64_t step,
                         std::complex<double> factor, Type element) {
  Type real = cast<ComplexType>(element).getElementType();
  auto round = [&](double x) { return b.getFloatAttr(real, x).getValue(); };
  double angle = (line.inverse ? 1 : -1) * std::numbers::pi *
                 static_cast<double>(step) / static_cast<double>(half);
  auto roots = llvm::map_to_vector(llvm::seq(count), [&](int64_t k) {
    // The last frequency of a real line is real.
    auto root =
        factor * (k * step == half
                      ? -1.0
                      : std::polar(1.0, angle * static_cast<double>(k)));
    return std::complex<APFloat>(round(root.real()), round(root.imag()));
  });
  auto type = RankedTensorType::get(count, element);
  return get(TableOp::create(b, type, DenseElementsAttr::get(type, roots)));
}

/// `scale (own + mirror + turn i w^k (own - mirror))`
Term Pairer::combine(Term own, Term mirror, double turn) {
  ArrayRef<int64_t> shape = cel::getShape(own);
  int64_t count = shape[axis];
  std::complex<double> factor(0, turn * scale);
  Type element = getElementType(own);
  Term even = (own + mirror) * scale, odd = own - mirror;
  if (count <= maxTableLength)
    return even +
           createRoots(count, 1, factor, element).broadcast(shape, axis) * odd;
  int64_t columns = maxTableLength;
  Indices grid{llvm::divideCeilSigned(count, columns), columns};
  auto createDigit = [&](int64_t digit, Type type) {
    return (digit == 0 ? createRoots(grid[0], columns, factor, type)
                       : createRoots(columns, 1, 1, type))
        .broadcast(grid, digit);
  };
  auto flatten = [&](Term x) {
    return x.reshape(grid[0] * columns).slice(count, 0);
  };
  if (!isWorthTabulating(own, count)) {
    for (int64_t digit : {0, 1})
      odd = odd * flatten(createDigit(digit, element)).broadcast(shape, axis);
    return even + odd;
  }
  Type wide = ComplexType::get(b.getF64Type());
  Term roots = createDigit(0, wide);
  roots = store(flatten(roots * createDigit(1, wide)).convert(element));
  return even + roots.broadcast(shape, axis) * odd;
}

/// Only slices along the axis, perhaps after windows along others, use `whole`.
void Pairer::replaceByHalf(Value whole, Term part) {
  for (Operation *user : llvm::to_vector(whole.getUsers())) {
    Value result = user->getResult(0);
    if (keepsAxis(user, axis))
      replaceByHalf(result, cloneWindow(user, part, resize(result, half + 1)));
    else
      result.replaceAllUsesWith(cloneWindow(user, part, getShape(result)));
  }
}

/// `whole` is a pad along the axis, perhaps before windows along others.
Term Pairer::getHalf(Value whole) {
  Operation *op = whole.getDefiningOp();
  Value input = op->getOperand(0);
  return cloneWindow(op, keepsAxis(op, axis) ? getHalf(input) : get(input),
                     resize(whole, half + 1));
}

void Pairer::transformReals() {
  Term x = get(line.getInput()).apply<cel::RealOp>();
  Term z = transform(
      slice(x, half, 0, 2).apply<cel::ComplexOp>(Value(slice(x, half, 1, 2))));
  // The spectrum of the pairs has a period of `half`.
  Term own = pad(z, half + 1, 0) + pad(slice(z, 1, 0), half + 1, half);
  Term mirror = pad(slice(z, half, half - 1, -1), half + 1, 1) +
                pad(slice(z, 1, 0), half + 1, 0);
  replaceByHalf(line.getResult(), store(combine(own, mirror.conj(), -1)));
}

void Pairer::transformToReals() {
  Term h = getHalf(line.getInput());
  // The two frequencies that are their own mirror count twice, as real numbers.
  Term ends = combine(slice(h, 1, 0).conj(), slice(h, 1, half), 1);
  Term z = transform(
      store(combine(slice(h, half, 0), slice(h, half, half, -1).conj(), 1) +
            pad(ends, half, 0)));
  Term x = store(pad(z.apply<cel::RealOp>(), 2 * half, 0, 2) +
                 pad(z.apply<cel::ImagOp>(), 2 * half, 1, 2));
  line.getResult().replaceAllUsesWith(x.convert(getElementType(z)));
}

/// Whether a slice or a pad has just frequencies of the first half.
template <typename Op>
static bool isInFirstHalf(Op window, Value part, Value whole, int64_t axis) {
  return window.getStrides()[axis] == 1 &&
         window.getStarts()[axis] + getShape(part)[axis] <=
             getShape(whole)[axis] / 2 + 1;
}

static bool usesFirstHalf(Value spectrum, int64_t axis) {
  return llvm::all_of(spectrum.getUsers(), [&](Operation *user) {
    if (keepsAxis(user, axis))
      return usesFirstHalf(user->getResult(0), axis);
    auto kept = dyn_cast<cel::SliceOp>(user);
    return kept && isInFirstHalf(kept, kept, spectrum, axis);
  });
}

static bool hasOnlyFirstHalf(Value spectrum, int64_t axis) {
  while (keepsAxis(spectrum.getDefiningOp(), axis))
    spectrum = spectrum.getDefiningOp()->getOperand(0);
  auto pad = spectrum.getDefiningOp<cel::PadOp>();
  return pad && isInFirstHalf(pad, pad.getInput(), spectrum, axis);
}

static void pairReals(const Transform &line) {
  int64_t axis = line.getAxis();
  Value result = line.getResult();
  if (line.centered || result.use_empty() ||
      !canBePaired(getShape(result)[axis]))
    return;
  if (isReal(line.getInput()) && usesFirstHalf(result, axis))
    Pairer(line).transformReals();
  else if (isUsedAsReal(result) && hasOnlyFirstHalf(line.getInput(), axis))
    Pairer(line).transformToReals();
}

namespace {
struct PairReals : plan::impl::PairRealsPassBase<PairReals> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkSplit(function)))
      return signalPassFailure();
    for (Operation &op : function.front())
      if (auto line = Transform::match(&op))
        pairReals(*line);
    eraseDeadOps(function);
  }
};
} // namespace
