//===- Toeplitz.cpp - A squared NUFFT residual as a convolution -----------===//
//
// |w A z + r|^2 = z' (A' |w|^2 A) z + 2 Re(z' A' conj(w) r) + |r|^2, and the
// matrix in it depends only on the lag between two pixels. So it is a product
// on the spectrum of z, padded to twice its size (Wajer and Pruessmann, 2001).
// Frames that are sums of a few fields make that product a small matrix.
//
// The three terms nearly cancel, so both adjoints are computed as precisely as
// the model's type allows, whatever the tolerance of A.
//
//===----------------------------------------------------------------------===//

#include "Basis.h"
#include "Residuals.h"
#include "cel/Dialect/Cel/IR/Sampling.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EMBEDTOEPLITZPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Where one tap of a sample costs 1: each cell of a grid and factor of 2 in
/// its size, for gridding and for the fused convolution; and an entry of the
/// matrix.
static constexpr double transformCost = 1.4, convolutionCost = 1,
                        mixingCost = 3;
/// The value loses digits and the setup takes time, which a small gain, or a
/// small model, does not repay.
static constexpr double minGain = 2.5, minCost = 2e7;
/// Bounds the memory of the setup, which has this many grids at once.
static constexpr double maxSetupCells = 1 << 28, maxSetupGrids = 16;
/// What the precise kernel is fitted to.
static constexpr int64_t preciseOversampling = 2;

static int64_t findSmooth(int64_t least) {
  for (int64_t n = least;; ++n) {
    int64_t rest = n;
    for (int64_t factor : {2, 3, 5, 7})
      while (rest % factor == 0)
        rest /= factor;
    if (rest == 1)
      return n;
  }
}

static Indices join(ArrayRef<int64_t> first, ArrayRef<int64_t> second) {
  return llvm::to_vector(llvm::concat<const int64_t>(first, second));
}

static Indices getRange(size_t begin, size_t end) {
  return llvm::to_vector(llvm::seq<int64_t>(begin, end));
}

/// Pads or crops the last axes about their centres.
static Term resize(Term field, ArrayRef<int64_t> extents) {
  Indices shape = join(getShape(field).drop_back(extents.size()), extents),
          starts;
  for (auto [from, to] : llvm::zip(getShape(field), shape))
    starts.push_back(std::abs(from / 2 - to / 2));
  return ArrayRef(shape) < getShape(field) ? field.slice(shape, starts)
                                           : field.pad(shape, starts);
}

template <typename Op> static Term transform(Term field, size_t rank) {
  size_t end = getShape(field).size();
  return field.apply<Op>(getRange(end - rank, end), /*centered=*/true);
}

namespace {
/// `y[s] = sum(taper[p] image[p] exp(-2 pi i f[s] p))` over the pixels `p`.
struct Nufft {
  static std::optional<Nufft> match(Value samples);

  Sampling sampling;
  Value image;
  /// The filter whose spectrum is the taper, and the precise kernel.
  DenseElementsAttr taper, precise;
};

class Embedder {
public:
  Embedder(DotOp dot, const Nufft &nufft)
      : builder(dot), nufft(nufft), sampling(nufft.sampling),
        image(builder, dot.getLoc(), nufft.image),
        type(getFieldType(dot.getLhs()).getElementType()),
        pixels(getShape(image).take_back(sampling.getRank())),
        lags(llvm::map_range(pixels,
                             [](int64_t n) { return findSmooth(2 * n - 1); })) {
  }

  void chooseBasis(const DenseSet<Value> &varying);
  bool pays(uint64_t uniform) const;
  /// `uniform` has the axes along which `weights` are.
  Value build(Term weights, uint64_t uniform, Term offsets);

  OpBuilder builder;

private:
  Indices getFineGrid(ArrayRef<int64_t> extents) const;
  Indices getKernelShape(uint64_t uniform) const;
  Term moveFramesLast(Term field, int64_t axis, int64_t leading) const;
  Term arrange(Value coordinates);
  std::pair<Value, Value> locate(int64_t axis, int64_t cells);
  Term getTaper(DenseElementsAttr kernel, ArrayRef<int64_t> grid,
                ArrayRef<int64_t> shape);
  Term sumWaves(Term samples, int64_t leading, ArrayRef<int64_t> extents);
  Term addBasisAxis(Term samples, int64_t axis, bool conjugate) const;

  const Nufft &nufft;
  const Sampling &sampling;
  /// With a basis, its coefficients take the place of the frames.
  Term image;
  std::optional<Term> basis;
  int64_t frames = noAxis;
  Type type;
  Indices pixels, lags;
};
} // namespace

std::optional<Nufft> Nufft::match(Value samples) {
  auto op = samples.getDefiningOp<InterpolateOp>();
  auto kernels = op ? op->getAttrOfType<ArrayAttr>(fourierAttrName) : nullptr;
  auto isKernel = [](Attribute attribute) {
    auto table = dyn_cast<DenseElementsAttr>(attribute);
    return table && table.getType().getRank() == 2;
  };
  if (!kernels || kernels.size() != 2 || !llvm::all_of(kernels, isKernel) ||
      !op.getPeriodic() || !llvm::all_of(op.getPositions(), [](Value whole) {
        return whole.getDefiningOp<ToPositionOp>();
      }))
    return std::nullopt;
  Sampling sampling = *Sampling::match(op);
  auto ft = op.getInput().getDefiningOp<FtOp>();
  auto pad = ft ? ft.getInput().getDefiningOp<PadOp>() : nullptr;
  if (!pad || !ft.getCentered() ||
      ft.getAxes() !=
          ArrayRef(getRange(sampling.getLeading(), sampling.gridded.size())))
    return std::nullopt;
  for (auto [axis, from, to, start, stride] :
       llvm::enumerate(getShape(pad.getInput()), sampling.gridded,
                       pad.getStarts(), pad.getStrides()))
    if (start != to / 2 - from / 2 || stride != 1 ||
        (std::cmp_less(axis, sampling.getLeading()) && from != to))
      return std::nullopt;
  return Nufft{sampling, pad.getInput(), cast<DenseElementsAttr>(kernels[0]),
               cast<DenseElementsAttr>(kernels[1])};
}

void Embedder::chooseBasis(const DenseSet<Value> &varying) {
  for (int64_t axis : llvm::seq(sampling.getLeading()))
    if (std::optional<Expansion> found = findBasis(image, axis, varying);
        found && getShape(found->basis)[1] < getShape(image)[axis]) {
      basis = found->basis.convert(type);
      image = found->coefficients;
      frames = axis;
      return;
    }
}

/// A whole multiple of the model's grid, so that coordinates scale exactly.
Indices Embedder::getFineGrid(ArrayRef<int64_t> extents) const {
  Indices grid;
  for (auto [extent, cells] : llvm::zip_equal(extents, sampling.getGrid()))
    grid.push_back(cells *
                   llvm::divideCeilSigned(preciseOversampling * extent, cells));
  return grid;
}

/// That of the samples, but with one item for all that share their kernel.
Indices Embedder::getKernelShape(uint64_t uniform) const {
  Indices shape(sampling.sampled);
  for (int64_t axis : llvm::seq(sampling.getLeading()))
    if ((uniform >> axis & 1) && axis != frames &&
        !llvm::is_contained(sampling.batch, axis))
      shape[axis] = 1;
  return shape;
}

bool Embedder::pays(uint64_t uniform) const {
  auto count = [](ArrayRef<int64_t> shape) {
    return llvm::product_of(shape, 1.0);
  };
  int64_t leading = sampling.getLeading();
  double cells = count(sampling.getGrid()), taps = 1;
  for (int64_t axis : llvm::seq(sampling.getRank()))
    taps *= static_cast<double>(sampling.getTaps(axis));
  double direct = transformCost * count(sampling.gridded) * std::log2(cells) +
                  taps * count(sampling.sampled);
  double items = count(getShape(image).take_front(leading));
  double terms = basis ? static_cast<double>(getShape(*basis)[1]) : 0;
  double embedded =
      items * count(lags) *
      (convolutionCost * std::log2(count(lags)) + mixingCost * terms);
  Indices shape = getKernelShape(uniform);
  if (basis)
    shape[frames] = getShape(*basis)[1] * getShape(*basis)[1];
  double kernels = count(ArrayRef(shape).take_front(leading));
  double setup =
      std::max(kernels * count(getFineGrid(lags)),
               std::min(items, maxSetupGrids) * count(getFineGrid(pixels)));
  return direct >= std::max(minCost, minGain * embedded) &&
         setup <= maxSetupCells;
}

/// To the end of the first `leading` axes, if there is a basis.
Term Embedder::moveFramesLast(Term field, int64_t axis, int64_t leading) const {
  if (!basis)
    return field;
  Indices order = getOtherAxes(axis, std::ssize(getShape(field)));
  order.insert(order.begin() + leading - 1, axis);
  return field.transpose(order);
}

/// With a basis, the frames become the first axis of the samples.
Term Embedder::arrange(Value coordinates) {
  Term field = image.with(coordinates);
  int64_t items = std::ssize(sampling.batch);
  const int64_t *own = llvm::find(sampling.batch, frames);
  if (!basis || own != sampling.batch.end())
    return moveFramesLast(field, own - sampling.batch.begin(), items);
  Indices shape(getShape(field));
  shape.insert(shape.begin() + items, sampling.sampled[frames]);
  return field.broadcast(shape, getOtherAxes(items, std::ssize(shape)));
}

/// The positions and fractions of the precise kernel, on a grid of `cells`.
std::pair<Value, Value> Embedder::locate(int64_t axis, int64_t cells) {
  int64_t coarse = sampling.getGrid()[axis], factor = cells / coarse;
  auto scale = static_cast<double>(factor);
  Term whole = arrange(sampling.positions[axis].getDefiningOp()->getOperand(0));
  // A sample lies `fraction + (1 - taps) / 2` from its position.
  auto shift = static_cast<double>(factor * (1 - sampling.getTaps(axis)) +
                                   nufft.precise.getType().getDimSize(0));
  double carry = std::floor(shift / 2);
  Term rest = arrange(sampling.fractions[axis]) * scale + (shift / 2 - carry);
  Term step = rest.apply<FloorOp>();
  // The extra turns keep the remainder's operand positive.
  int64_t origin =
      wrap(cells / 2 - factor * (coarse / 2) + static_cast<int64_t>(carry),
           cells) +
      cells;
  Term last = (whole * scale + step + static_cast<double>(origin))
                  .apply<FmodOp>(whole.constant(static_cast<double>(cells)));
  return {ToPositionOp::create(builder, Value(last).getLoc(),
                               getFieldType(last).clone(builder.getI32Type()),
                               last),
          rest - step + -0.5};
}

/// What spreading with `kernel` and transforming multiply each pixel by. That
/// is what they make of one sample at the frequency 0.
Term Embedder::getTaper(DenseElementsAttr kernel, ArrayRef<int64_t> grid,
                        ArrayRef<int64_t> shape) {
  Location loc = nufft.image.getLoc();
  int64_t taps = kernel.getType().getDimSize(0);
  auto fill = [&](Type element, double value) {
    return createConstant(builder, loc, RankedTensorType::get(1, element),
                          value);
  };
  Term product = image.with({});
  for (auto [number, cells] : llvm::enumerate(grid)) {
    auto axis = static_cast<int64_t>(shape.size() - grid.size() + number);
    Value line = SpreadOp::create(
        builder, loc, RankedTensorType::get(cells, type), fill(type, 1),
        fill(builder.getI32Type(),
             static_cast<double>(wrap(cells / 2 + taps / 2, cells))),
        fill(cast<ComplexType>(type).getElementType(), taps % 2 ? 0 : -0.5),
        Value(), builder.getArrayAttr({kernel}), ArrayRef<int64_t>(),
        /*periodic=*/true);
    Term factor = resize(transform<IftOp>(image.with(line), 1), shape[axis])
                      .apply<RealOp>()
                      .broadcast(shape, axis);
    product = product ? product * factor : factor;
  }
  return product;
}

/// `sum(samples[s] exp(2 pi i f[s] p))` over `s`, for each `p` within
/// `extents`.
Term Embedder::sumWaves(Term samples, int64_t leading,
                        ArrayRef<int64_t> extents) {
  Indices grid = getFineGrid(extents), batch;
  for (int64_t axis : sampling.batch)
    if (axis != frames)
      batch.push_back(axis - (basis && axis > frames));
  SmallVector<Value> positions(grid.size()), fractions(grid.size());
  for (int64_t axis : llvm::seq(sampling.getRank()))
    std::tie(positions[axis], fractions[axis]) = locate(axis, grid[axis]);
  Value spread = SpreadOp::create(
      builder, nufft.image.getLoc(),
      RankedTensorType::get(join(getShape(samples).take_front(leading), grid),
                            type),
      samples, positions, fractions, Value(),
      builder.getArrayAttr(SmallVector<Attribute>(grid.size(), nufft.precise)),
      batch, /*periodic=*/true);
  Term sums =
      resize(transform<IftOp>(image.with(spread), grid.size()), extents);
  return sums * getTaper(nufft.precise, grid, getShape(sums))
                    .reciprocal()
                    .convert(type);
}

/// Multiplies by each function of the basis, along a new axis. The frames are
/// at `axis`, and move up one.
Term Embedder::addBasisAxis(Term samples, int64_t axis, bool conjugate) const {
  Indices shape(getShape(samples));
  shape.insert(shape.begin() + axis, getShape(*basis)[1]);
  Term functions = (conjugate ? basis->conj() : *basis).transpose({1, 0});
  return samples.broadcast(shape, getOtherAxes(axis, std::ssize(shape))) *
         functions.broadcast(shape, {axis, axis + 1});
}

Value Embedder::build(Term weights, uint64_t uniform, Term offsets) {
  int64_t leading = sampling.getLeading(), rank = sampling.getRank();
  Term z = moveFramesLast(image, frames, leading);
  z = z * getTaper(nufft.taper, sampling.getGrid(), getShape(z)).convert(type);
  Term spectrum = transform<FtOp>(resize(z, lags), rank);

  Indices shared = getKernelShape(uniform);
  Term own = weights.slice(shared, Indices(shared.size(), 0));
  Term squares = moveFramesLast(own.conj() * own, frames, leading);
  Term data = moveFramesLast(weights.conj() * offsets, frames, leading);
  Indices shape(getShape(spectrum));
  if (basis) {
    squares =
        addBasisAxis(addBasisAxis(squares, leading - 1, true), leading, false);
    data = addBasisAxis(data, leading - 1, true);
    shape.insert(shape.begin() + leading, shape[leading - 1]);
  }
  Term kernel =
      transform<FtOp>(sumWaves(squares, leading + bool(basis), lags), rank) *
      std::sqrt(llvm::product_of(lags, 1.0));
  if (!basis)
    kernel = kernel.apply<RealOp>().convert(type);
  Indices all = getRange(0, shape.size());
  Term filtered =
      kernel.broadcast(shape, all) *
      (basis ? spectrum.broadcast(shape,
                                  getOtherAxes(leading - 1, std::ssize(shape)))
             : spectrum);
  if (basis)
    filtered = filtered.reduce(leading);
  return spectrum.apply<DotOp>(filtered) +
         z.apply<DotOp>(sumWaves(data, leading, pixels) * 2.0) +
         offsets.apply<DotOp>(offsets);
}

static void embed(DotOp dot, const DenseSet<Value> &varying, bool always) {
  Chain chain = findChain(dot.getLhs(), varying);
  Value samples = chain.empty() ? dot.getLhs() : chain.back()->get();
  std::optional<Nufft> nufft = Nufft::match(samples);
  if (!nufft ||
      llvm::any_of(getCoordinates(nufft->sampling.op),
                   [&](Value field) { return varying.contains(field); }) ||
      llvm::any_of(dot.getLhs().getUsers(),
                   [&](Operation *user) { return user != dot; }))
    return;
  uint64_t uniform = ~uint64_t{0};
  for (OpOperand *link : chain) {
    if (!link->get().hasOneUse())
      return;
    if (!isOffset(link) && !isa<NegOp>(link->getOwner()))
      uniform &= getUniformAxes(getFixedOperand(link).get());
  }
  Embedder embedder(dot, *nufft);
  embedder.chooseBasis(varying);
  if (!always && !embedder.pays(uniform))
    return;
  OpBuilder &builder = embedder.builder;
  Term weights = Term(builder, dot.getLoc(), samples).constant(1);
  Term offsets = weights.constant(0);
  for (OpOperand *link : llvm::reverse(chain)) {
    offsets = offsets.with(replay(builder, link, offsets));
    if (!isOffset(link))
      weights = weights.with(replay(builder, link, weights));
    else if (isa<SubOp>(link->getOwner()) && link->getOperandNumber() == 1)
      weights = -weights;
  }
  dot.replaceAllUsesWith(embedder.build(weights, uniform, offsets));
}

namespace {
struct EmbedToeplitz : cel::impl::EmbedToeplitzPassBase<EmbedToeplitz> {
  using Base::Base;
  void runOnOperation() override {
    forEachNorm(getOperation(), [&](DotOp dot, DenseSet<Value> &varying) {
      embed(dot, varying, always);
    });
  }
};
} // namespace
