//===- Convolution.cpp - Direct and Fourier convolution -------------------===//

#include "Convolution.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::cel;

/// A round trip through the transforms costs about as much as this many taps.
static constexpr int64_t maxDirectTaps = 27;

static Term convolveDirectly(Term x, ConvolveOp op) {
  Term kernel = x.with(op.getKernel()), sum = x.with({});
  ArrayRef<int64_t> shape = getShape(op), taps = getShape(kernel);
  Indices strides = computeStrides(taps);
  for (int64_t flat : llvm::seq(ShapedType::getNumElements(taps))) {
    Indices tap = delinearize(flat, strides);
    SmallVector<AxisIndex> indices;
    for (int64_t axis : llvm::seq<int64_t>(std::ssize(shape)))
      indices.push_back({.axis = axis});
    for (auto [index, start, j] :
         llvm::zip(MutableArrayRef(indices).take_back(taps.size()),
                   op.getStarts(), tap)) {
      index.kind = op.getPeriodic() ? AxisIndex::Periodic : AxisIndex::Window;
      index.offset = start - j;
    }
    Term weight = kernel.slice(Indices(taps.size(), 1), tap).reshape({});
    sum = sum + weight.broadcast(shape, {}) * x.view(indices, shape);
  }
  return sum;
}

/// The first length from `least` up with no prime factor above 5.
static int64_t findFastLength(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t fives = 1; fives < 5 * least; fives *= 5)
    for (int64_t odd = fives; odd < 5 * least; odd *= 3)
      best = std::min<int64_t>(
          best, odd * llvm::bit_ceil<uint64_t>(llvm::divideCeil(least, odd)));
  return best;
}

static Term transformLast(Term x, size_t count) {
  auto rank = std::ssize(getShape(x));
  auto complex = cast<ShapedType>(getComplexType(getFieldType(x)));
  return x.convert(complex.getElementType())
      .apply<FtOp>(llvm::to_vector(llvm::seq<int64_t>(rank - count, rank)),
                   false);
}

/// The frequency response on `grid`. That of a kernel which a loop captures is
/// computed outside the loop, and so is its adjoint.
static Value buildResponse(OpBuilder &builder, Location loc, Value kernel,
                           ArrayRef<int64_t> grid, ArrayRef<int64_t> starts) {
  auto loop = dyn_cast<IterateOp>(kernel.getParentBlock()->getParentOp());
  auto argument = dyn_cast<BlockArgument>(kernel);
  if (loop && argument &&
      argument.getArgNumber() >=
          loop.getNumStates() + loop.getInputs().size()) {
    OpBuilder outside(loop);
    Value response = buildResponse(
        outside, loc, loop->getOperand(argument.getArgNumber()), grid, starts);
    loop.getCapturesMutable().append(response);
    return loop.getStep().addArgument(response.getType(), loc);
  }
  Term placed = Term(builder, loc, kernel)
                    .pad(grid, Indices(grid.size(), 0))
                    .roll(llvm::map_to_vector(starts, std::negate()));
  return transformLast(placed, grid.size()) *
         std::sqrt(ShapedType::getNumElements(grid));
}

static Term convolveByTransforms(OpBuilder &builder, Term x, ConvolveOp op) {
  ArrayRef<int64_t> taps = getShape(op.getKernel());
  Indices grid(getShape(x)), origin(grid.size(), 0);
  auto rank = std::ssize(grid);
  auto axes = llvm::to_vector(llvm::seq(rank - std::ssize(taps), rank));
  // Wrapping around is harmless outside the result.
  if (!op.getPeriodic())
    for (auto [axis, count, start] : llvm::zip(axes, taps, op.getStarts()))
      grid[axis] = findFastLength(std::max(
          {grid[axis] + count - 1 - start, count, start + getShape(op)[axis]}));
  Term response = x.with(buildResponse(builder, op.getLoc(), op.getKernel(),
                                       gather(grid, axes), op.getStarts()));
  Term y = (response.broadcast(grid, axes) *
            transformLast(x.pad(grid, origin), taps.size()))
               .apply<IftOp>(axes, false);
  if (isComplex(x))
    return y.slice(getShape(op), origin);
  return y.apply<RealOp>()
      .slice(getShape(op), origin)
      .apply<KeepSignOp>(op.getInput(), op.getKernel());
}

bool cel::isDirect(ConvolveOp op) {
  return op.getMethod()
             ? op.getMethod() == ConvolutionMethod::direct
             : getFieldType(op.getKernel()).getNumElements() <= maxDirectTaps;
}

Value cel::expandConvolution(OpBuilder &builder, ConvolveOp op) {
  Term x = getTerm(builder, op);
  if (isDirect(op))
    return convolveDirectly(x, op);
  return convolveByTransforms(builder, x, op);
}
