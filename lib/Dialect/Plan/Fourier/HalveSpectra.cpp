//===- HalveSpectra.cpp - Real-input symmetry in convolutions -------------===//
//
// The spectrum X of a real field is Hermitian, so real(ift(P X)) only sees the
// Hermitian part H of the filter P. H X is Hermitian too, so half of its
// frequencies, counted twice, give the same real part. Pruning does the rest.
//
//===----------------------------------------------------------------------===//

#include "../Stages/Storage.h"
#include "Selection.h"

#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_HALVESPECTRAPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Shorter axes do not repay the extra pass that drops half of them.
static constexpr int64_t minExtent = 8;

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

/// The filter for the kept frequencies, at its size before any broadcast.
static Value foldFilter(ImplicitLocOpBuilder &b, Value filter,
                        ArrayRef<int64_t> axes, const Selection &half) {
  auto [axis, pick] = *half.begin();
  auto conj = filter.getDefiningOp<cel::ConjOp>();
  SmallVector<int64_t> shape(getShape(filter));
  uint64_t uniform = cel::getUniformAxes(conj ? conj.getInput() : filter);
  Selection distinct;
  for (int64_t other : llvm::seq<int64_t>(std::ssize(shape)))
    if (other != axis && (uniform >> other & 1))
      distinct.emplace(other, Pick{1, shape[other]});
  Value folded =
      narrow(b, addMirror(b, narrow(b, filter, distinct), axes), half);

  // Frequencies that are their own mirror must count once.
  SmallVector<double> weights(pick.kept, 1);
  weights.front() = 0.5;
  weights.back() = pick.extent % 2 == 0 ? 0.5 : 1;

  Value weight = cel::ConvertOp::create(
      b, RankedTensorType::get(pick.kept, getElementType(filter)),
      createTable<double>(b, b.getF64Type(), weights));
  folded = cel::MulOp::create(
      b, folded,
      cel::BroadcastOp::create(b, folded.getType(), weight, ArrayRef(axis)));
  return cel::BroadcastOp::create(
      b, getNarrowType(filter, half), folded,
      llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape))));
}

static void halve(cel::IftOp ift, const DenseMap<Value, FieldInfo> &fields) {
  auto product = ift.getInput().getDefiningOp<cel::MulOp>();
  ArrayRef<int64_t> axes = ift.getAxes();
  if (!product || !product->hasOneUse() || ift.getCentered() ||
      axes.size() < 2 || getShape(ift)[axes.front()] < minExtent ||
      !llvm::all_of(ift->getUsers(), llvm::IsaPred<cel::RealOp>))
    return;
  Value spectrum = product.getLhs(), filter = product.getRhs();
  if (!fields.at(spectrum).variable)
    std::swap(spectrum, filter);
  auto ft = spectrum.getDefiningOp<cel::FtOp>();
  if (fields.at(filter).variable || !ft || !ft->hasOneUse() ||
      ft.getAxes() != axes || ft.getCentered())
    return;
  auto embedding = ft.getInput().getDefiningOp<cel::ConvertOp>();
  if (!embedding || cel::isComplex(embedding.getInput()))
    return;

  ImplicitLocOpBuilder b(product.getLoc(), product);
  int64_t extent = getShape(ift)[axes.front()];
  Selection half{{axes.front(), Pick{extent / 2 + 1, extent}}};
  Value kept = narrow(b, spectrum, half);
  kept = cel::MulOp::create(b, kept, foldFilter(b, filter, axes, half));
  product.replaceAllUsesWith(widen(b, kept, half));
  product.erase();
}

namespace {
struct HalveSpectra : plan::impl::HalveSpectraPassBase<HalveSpectra> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkLowerable(function)))
      return signalPassFailure();
    DenseMap<Value, FieldInfo> fields = findDependences(function);
    for (cel::IftOp ift : function.getOps<cel::IftOp>())
      halve(ift, fields);
  }
};
} // namespace
