//===- Sums.cpp - Sums in the form that stages need -----------------------===//

#include "Sums.h"

#include "Privatize.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::plan;

/// Leaves `cel.reduce` as the only sum.
static void expandDot(cel::DotOp dot) {
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  Value lhs = dot.getLhs();
  if (cel::isComplex(lhs))
    lhs = cel::ConjOp::create(b, lhs);
  Value term = cel::MulOp::create(b, lhs, dot.getRhs());
  if (cel::isComplex(term))
    term = cel::RealOp::create(b, cel::getRealType(term.getType()), term);
  auto axes = llvm::to_vector(llvm::seq<int64_t>(std::ssize(getShape(term))));
  dot.replaceAllUsesWith(
      cel::ReduceOp::create(b, dot.getType(), term, axes).getResult());
  dot.erase();
}

/// A large sum to a few elements keeps its first axis for a second step, so
/// that there is something to share among cores.
static void splitSum(cel::ReduceOp sum) {
  ArrayRef<int64_t> axes = sum.getAxes();
  int64_t maxNarrowTerms = Thresholds::of(sum.getResult()).maxNarrowTerms;
  if (axes.size() < 2 || getSize(sum) == 1 || getSize(sum) >= maxNarrowTerms ||
      getSize(sum.getInput()) < maxNarrowTerms * maxNarrowTerms ||
      (getSize(sum) >= minContractionTerms &&
       !getProducts(sum.getInput()).empty()))
    return;
  SmallVector<int64_t> shape(plan::getShape(sum));
  shape.insert(shape.begin() + axes[0], getShape(sum.getInput())[axes[0]]);
  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  sum.getInputMutable().assign(cel::ReduceOp::create(
      b, sum.getType().clone(shape), sum.getInput(), axes.drop_front()));
  sum.setAxes(axes.take_front());
}

/// On a GPU each element of a sum has one thread. So a long sum to few elements
/// is taken in steps, with neighbouring terms in different parts.
static void splitForThreads(cel::ReduceOp sum) {
  constexpr int64_t termsInPart = 32, leastParts = 4;
  int64_t scale = target::getMachine(sum).getScale();
  int64_t terms = getSize(sum.getInput()) / getSize(sum);
  // A thread holds several sums of a contraction.
  int64_t held = getProducts(sum.getInput()).empty() ? 1 : 8;
  int64_t parts = std::min(held * wantedThreads / scale / getSize(sum),
                           terms / std::max<int64_t>(termsInPart / scale, 4));
  cel::Indices shape(getShape(sum.getInput())), axes(sum.getAxes());
  if (getSize(sum) == 1 || parts < leastParts || shape.size() >= cel::maxRank)
    return;
  // The last axes are kept whole, and then a part of the one before.
  cel::Indices kept;
  for (; shape[axes.back()] <= 2 * parts; parts /= shape[kept.front()])
    kept.insert(kept.begin(), axes.pop_back_val());
  OpBuilder builder(sum);
  if (parts >= leastParts) {
    int64_t axis = axes.back(),
            each = llvm::divideCeilSigned(shape[axis], parts);
    int64_t even = each;
    while (even < 2 * each && shape[axis] % even != 0)
      ++even;
    each = shape[axis] % even == 0 ? even : each;
    parts = llvm::divideCeilSigned(shape[axis], each);
    shape[axis] = each * parts;
    cel::Term padded =
        cel::getTerm(builder, sum).pad(shape, cel::Indices(shape.size(), 0));
    shape[axis] = each;
    shape.insert(shape.begin() + axis + 1, parts);
    sum.getInputMutable().assign(padded.reshape(shape));
    kept.insert(kept.begin(), axis);
    for (int64_t &other : kept)
      ++other;
  }
  sum.getInputMutable().assign(
      cel::ReduceOp::create(builder, sum.getLoc(),
                            sum.getType().clone(cel::gather(
                                shape, cel::getOtherAxes(axes, shape.size()))),
                            sum.getInput(), axes));
  for (int64_t &axis : kept)
    axis -= std::ssize(axes);
  sum.setAxes(kept);
  splitForThreads(sum);
}

void plan::prepareSums(func::FuncOp function) {
  function.walk(expandDot);
  if (target::isForDevice(function)) {
    function.walk(privatize);
    function.walk(splitForThreads);
  } else {
    function.walk(splitSum);
    function.walk(privatize);
  }
}
