//===- Convolution.cpp - Direct and Fourier convolution -------------------===//

#include "Convolution.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::cel;

/// A round trip through the transforms costs about as much as this many taps.
static constexpr int64_t maxDirectTaps = 27;
/// A block of overlap-save is this many times as long as the kernel, or more.
static constexpr int64_t blockPerTap = 6;
/// With fewer blocks, vector lanes and threads would stay idle.
static constexpr int64_t minBlocks = 64;

/// The window of `x` that begins at `offsets` on its last axes.
static Term shift(Term x, ConvolveOp op, ArrayRef<int64_t> offsets,
                  ArrayRef<int64_t> shape) {
  SmallVector<AxisIndex> indices;
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(shape)))
    indices.push_back({.axis = axis});
  for (auto [index, offset] :
       llvm::zip(MutableArrayRef(indices).take_back(offsets.size()), offsets)) {
    index.kind = op.getPeriodic() ? AxisIndex::Periodic : AxisIndex::Window;
    index.offset = offset;
  }
  return x.view(indices, shape);
}

static Term convolveDirectly(Term x, ConvolveOp op) {
  Term kernel = x.with(op.getKernel()), sum = x.with({});
  ArrayRef<int64_t> shape = getShape(op), taps = getShape(kernel);
  Indices strides = computeStrides(taps);
  for (int64_t flat : llvm::seq(ShapedType::getNumElements(taps))) {
    Indices tap = delinearize(flat, strides), offsets;
    for (auto [start, j] : llvm::zip(op.getStarts(), tap))
      offsets.push_back(start - j);
    Term weight = kernel.slice(Indices(taps.size(), 1), tap).reshape({});
    sum = sum + weight.broadcast(shape, {}) * shift(x, op, offsets, shape);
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

static int64_t getBlockLength(ConvolveOp op) {
  return llvm::bit_ceil<uint64_t>(blockPerTap *
                                  getShape(op.getKernel()).back());
}

/// Overlap-save along the last axis: the transforms of short blocks stay in the
/// cache. Two halves of a real signal share them, as real and imaginary parts.
static Term convolveByBlocks(OpBuilder &builder, Term x, ConvolveOp op) {
  constexpr int64_t alignment = 16;
  int64_t taps = getShape(op.getKernel()).back(), length = getBlockLength(op);
  int64_t overlap = llvm::alignTo(taps - 1, alignment), step = length - overlap;
  int64_t halves = isComplex(x) ? 1 : 2, extent = getShape(op).back();
  int64_t blocks = llvm::divideCeilSigned(extent, halves * step);
  ArrayRef<int64_t> batch = getShape(x).drop_back();
  auto shapeOf = [&](ArrayRef<int64_t> last) {
    return llvm::to_vector(llvm::concat<const int64_t>(batch, last));
  };
  auto at = [&](ArrayRef<int64_t> last) {
    Indices starts(batch.size(), 0);
    llvm::append_range(starts, last);
    return starts;
  };
  // One more row holds the overlap of the last block.
  int64_t numRows = halves * blocks + 1;
  Term rows = shift(x, op, op.getStarts().back() - (taps - 1),
                    shapeOf({numRows * step}))
                  .reshape(shapeOf({numRows, step}));
  Indices grid(shapeOf({blocks, length}));
  auto getBlocks = [&](int64_t first) {
    Term own = rows.slice(shapeOf({blocks, step}), at({first, 0}))
                   .pad(grid, at({0, 0}));
    if (overlap == 0)
      return own;
    return own + rows.slice(shapeOf({blocks, overlap}), at({first + 1, 0}))
                     .pad(grid, at({0, step}));
  };
  Term y = getBlocks(0);
  if (halves == 2)
    y = y.apply<ComplexOp>(Value(getBlocks(blocks)));
  Indices last{std::ssize(grid) - 1};
  Term response = x.with(
      buildResponse(builder, op.getLoc(), op.getKernel(), length, taps - 1));
  y = (response.broadcast(grid, last) * transformLast(y, 1))
          .apply<IftOp>(last, false)
          .slice(shapeOf({blocks, step}), at({0, 0}));
  if (Indices both(shapeOf({2 * blocks, step})); halves == 2)
    y = y.apply<RealOp>().pad(both, at({0, 0})) +
        y.apply<ImagOp>().pad(both, at({blocks, 0}));
  return y.reshape(shapeOf({halves * blocks * step}))
      .slice(getShape(op), at({0}));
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
  // A kernel in the corner leaves lines of zeros for its transform to skip.
  Indices starts(grid.size() - taps.size(), 0), shifts(taps.size(), 0);
  llvm::append_range(starts, op.getStarts());
  if (op.getPeriodic())
    std::tie(starts, shifts) = std::pair(origin, Indices(op.getStarts()));
  Term response = x.with(buildResponse(builder, op.getLoc(), op.getKernel(),
                                       gather(grid, axes), shifts));
  Term y = (response.broadcast(grid, axes) *
            transformLast(x.pad(grid, origin), taps.size()))
               .apply<IftOp>(axes, false);
  return (isComplex(x) ? y : y.apply<RealOp>()).slice(getShape(op), starts);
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
  bool isLong = getShape(op.getKernel()).size() == 1 && !op.getPeriodic() &&
                getShape(op).back() >= minBlocks * getBlockLength(op);
  Term y = (isLong ? convolveByBlocks : convolveByTransforms)(builder, x, op);
  return isComplex(x) ? y : y.apply<KeepSignOp>(op.getInput(), op.getKernel());
}
