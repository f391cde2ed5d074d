//===- NearGathers.cpp - Gathers and scatters as shuffles -----------------===//

#include "NearGathers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

/// With fewer lanes for each masked access and its shuffle, a gather or a
/// scatter is as fast.
static constexpr int64_t minLanesPerPiece = 2;
/// Keeps the differences of offsets from overflowing.
static constexpr unsigned maxOffsetBits = 62;

namespace {
/// One vector of memory that holds some of the lanes.
struct Piece {
  Value address, mask;
  /// The shuffle from lanes to memory: for each element, a lane that accesses
  /// it, or else the width.
  SmallVector<int64_t> lanes;
  /// The shuffle from memory to lanes: for each lane, the width plus its
  /// element, or the lane itself if it is in another piece.
  SmallVector<int64_t> elements;
};
} // namespace

/// Covers the lanes of `op` with contiguous vectors. Empty if the offsets are
/// not constant, or are too far apart.
template <typename Op>
static std::vector<Piece> findPieces(ImplicitLocOpBuilder &b, Op op) {
  Value offsets = op.getIndices(), start;
  if (auto sum = offsets.getDefiningOp<arith::AddIOp>())
    if (auto uniform =
            sum.getLhs().template getDefiningOp<vector::BroadcastOp>())
      std::tie(start, offsets) = std::pair(uniform.getSource(), sum.getRhs());
  DenseIntElementsAttr known;
  auto buffer = dyn_cast<MemRefType>(op.getBase().getType());
  if (!buffer || buffer.getRank() != 1 ||
      op.getMaskVectorType().getRank() != 1 ||
      (start && !start.getType().isInteger()) ||
      !matchPattern(offsets, m_Constant(&known)))
    return {};
  auto places =
      llvm::map_to_vector(known.getValues<APInt>(),
                          [](const APInt &n) { return n.getSExtValue(); });
  int64_t width = std::ssize(places);
  std::set<int64_t> distinct(places.begin(), places.end());
  // Lanes that share an element could disagree about its mask.
  if (!llvm::all_of(places, llvm::isInt<maxOffsetBits>) ||
      (std::ssize(distinct) < width && !(std::is_same_v<Op, vector::GatherOp> &&
                                         matchPattern(op.getMask(), m_One()))))
    return {};

  SmallVector<int64_t> firsts;
  for (int64_t place : distinct)
    if (firsts.empty() || place >= firsts.back() + width)
      firsts.push_back(place);
  // A masked load from a page that is not mapped takes hundreds of cycles.
  bool isFar =
      firsts.back() - firsts.front() >= width * width / minLanesPerPiece;
  if (std::ssize(firsts) * minLanesPerPiece > width ||
      (isFar && !matchPattern(op.getMask(), m_One())))
    return {};

  Value base = op.getOffsets().front();
  if (start)
    base = arith::AddIOp::create(
        b, base, arith::IndexCastOp::create(b, b.getIndexType(), start));
  Value none =
      arith::ConstantOp::create(b, b.getZeroAttr(op.getMaskVectorType()));
  std::vector<Piece> pieces;
  for (int64_t first : firsts) {
    Piece &piece = pieces.emplace_back();
    piece.lanes.assign(width, width);
    for (int64_t lane : llvm::seq(width)) {
      int64_t element = places[lane] - first;
      bool inside = element >= 0 && element < width;
      piece.elements.push_back(inside ? width + element : lane);
      if (inside)
        piece.lanes[element] = lane;
    }
    piece.address = arith::AddIOp::create(
        b, base, arith::ConstantIndexOp::create(b, first));
    piece.mask = vector::ShuffleOp::create(b, op.getMask(), none, piece.lanes);
  }
  return pieces;
}

static void expandGather(vector::GatherOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  std::vector<Piece> pieces = findPieces(b, op);
  if (pieces.empty())
    return;
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(op.getType()));
  Value result = zero;
  for (const Piece &piece : pieces)
    result = vector::ShuffleOp::create(
        b, result,
        vector::MaskedLoadOp::create(b, op.getType(), op.getBase(),
                                     piece.address, piece.mask, zero),
        piece.elements);
  if (!matchPattern(op.getPassThru(), m_PosZeroFloat()))
    result = arith::SelectOp::create(b, op.getMask(), result, op.getPassThru());
  op.getResult().replaceAllUsesWith(result);
  op.erase();
}

static void expandScatter(vector::ScatterOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  std::vector<Piece> pieces = findPieces(b, op);
  Value value = op.getValueToStore();
  for (const Piece &piece : pieces)
    vector::MaskedStoreOp::create(
        b, op.getBase(), piece.address, piece.mask,
        vector::ShuffleOp::create(b, value, value, piece.lanes));
  if (!pieces.empty())
    op.erase();
}

/// The footprint proof needs the offsets' formulas, so they are folded only
/// now.
static void foldOffsets(Operation *op) {
  if (!isa_and_present<arith::ArithDialect>(op->getDialect()) ||
      op->getNumOperands() == 0 || op->getNumResults() != 1 ||
      !isa<VectorType>(op->getResult(0).getType()) ||
      !getElementTypeOrSelf(op->getResult(0)).isInteger() ||
      !llvm::all_of(op->getOperands(),
                    [](Value x) { return matchPattern(x, m_Constant()); }))
    return;
  IRRewriter rewriter(op);
  SmallVector<Value> folded;
  if (succeeded(rewriter.tryFold(op, folded)) && !folded.empty())
    rewriter.replaceOp(op, folded);
}

void avop::expandNearGathers(ModuleOp module) {
  module.walk(foldOffsets);
  module.walk(expandGather);
  module.walk(expandScatter);
}
