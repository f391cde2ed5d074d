//===- Sums.cpp - Sums in the form that stages need -----------------------===//

#include "Sums.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::plan;

/// Each part of a scatter has a whole result to clear and to add up.
static constexpr int64_t minTermsPerBin = 2, maxScatterParts = 16;
/// A block of a tall product takes this fraction of the cache, and is this many
/// times as large as its result. Fewer blocks are no gain.
static constexpr int64_t blockShare = 4, minBlockGain = 8, minBlocks = 16;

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
      getSize(sum.getInput()) < maxNarrowTerms * maxNarrowTerms)
    return;
  SmallVector<int64_t> shape(plan::getShape(sum));
  shape.insert(shape.begin() + axes[0], getShape(sum.getInput())[axes[0]]);
  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  sum.getInputMutable().assign(cel::ReduceOp::create(
      b, sum.getType().clone(shape), sum.getInput(), axes.drop_front()));
  sum.setAxes(axes.take_front());
}

/// `parts` blocks of `each` planes along `axis`, from plane `first` on. The
/// blocks are a new axis before that one. Broadcasts stay outermost.
static Value cutBlocks(OpBuilder &builder, Value field, int64_t axis,
                       int64_t first, int64_t parts, int64_t each) {
  cel::Indices shape(getShape(field)), starts(shape.size(), 0);
  cel::Term x(builder, field.getLoc(), field);
  auto broadcast = field.getDefiningOp<cel::BroadcastOp>();
  if (!broadcast) {
    std::tie(shape[axis], starts[axis]) = std::pair(parts * each, first);
    x = x.slice(shape, starts);
  }
  shape[axis] = each;
  shape.insert(shape.begin() + axis, parts);
  if (!broadcast)
    return x.reshape(shape);
  Value input = broadcast.getInput();
  cel::Indices axes;
  for (auto [inner, outer] : llvm::enumerate(broadcast.getAxes())) {
    if (outer == axis && getShape(input)[inner] > 1) {
      input = cutBlocks(builder, input, inner, first, parts, each);
      axes.push_back(axis);
    }
    axes.push_back(outer + (outer >= axis));
  }
  return x.with(input).broadcast(shape, axes);
}

/// A product of tall matrices, summed over their rows, passes over both once
/// for each register tile. Blocks of rows stay in the cache meanwhile.
static void splitTallProduct(cel::ReduceOp sum) {
  Operation *product = sum.getInput().getDefiningOp();
  if (sum.getAxes().size() != 1 || sum.getAxes()[0] != 0 ||
      getShape(sum.getInput()).size() != 3 ||
      !isa_and_present<cel::MulOp, cel::StrongMulOp>(product) ||
      !product->hasOneUse() ||
      !llvm::all_of(product->getOperands(), [](Value x) {
        return x.getDefiningOp<cel::BroadcastOp>();
      }))
    return;
  ArrayRef<int64_t> shape = getShape(sum.getInput());
  Thresholds limits = Thresholds::of(sum.getResult());
  int64_t rowBytes =
      (shape[1] + shape[2]) * getBytes(sum.getResult()) / getSize(sum);
  int64_t each = limits.cacheBytes / blockShare / rowBytes;
  // Each block has a result of its own to store and to add.
  if (each < minBlockGain * std::min(shape[1], shape[2]) ||
      shape[0] < minBlocks * each || std::min(shape[1], shape[2]) < 2)
    return;
  OpBuilder builder(sum);
  auto addBlocks = [&](int64_t first, int64_t parts, int64_t rows) {
    auto cut = [&](unsigned index) {
      return cel::Term(builder, sum.getLoc(),
                       cutBlocks(builder, product->getOperand(index), 0, first,
                                 parts, rows));
    };
    cel::Term lhs = cut(0), rhs = cut(1);
    return (isa<cel::MulOp>(product) ? lhs * rhs : lhs.strongMul(rhs))
        .reduce(1)
        .reduce(0);
  };
  cel::Term total = addBlocks(0, shape[0] / each, each);
  if (int64_t rest = shape[0] % each)
    total = total + addBlocks(shape[0] - rest, 1, rest);
  sum.replaceAllUsesWith(Value(total));
  sum.erase();
  llvm::SetVector<Operation *> unused;
  for (Value operand : product->getOperands())
    unused.insert(operand.getDefiningOp());
  product->erase();
  for (Operation *op : unused)
    if (op->use_empty())
      op->erase();
}

/// Cuts the positions into parts along their first axis. Each part is scattered
/// to a result of its own, and those are then added.
static void splitScatter(cel::ScatterAddOp scatter) {
  auto axis = static_cast<int64_t>(scatter.getAxis());
  auto batch = static_cast<int64_t>(scatter.getBatch());
  ArrayRef<int64_t> shape = plan::getShape(scatter);
  int64_t terms = getSize(scatter.getInput()),
          rows = getShape(scatter.getInput())[axis];
  int64_t parts =
      std::min({maxScatterParts / llvm::product_of(shape.take_front(axis)),
                rows, terms / (minTermsPerBin * getSize(scatter)),
                terms / static_cast<int64_t>(
                            Thresholds::of(scatter.getResult()).minChunkWork)});
  if (parts < 2)
    return;
  parts = llvm::bit_floor<uint64_t>(parts);
  int64_t each = llvm::divideCeilSigned(rows, parts);
  if (axis + 1 == std::ssize(getShape(scatter.getInput())))
    each = llvm::alignTo(each, getWidth(scatter));

  // The padding adds 0 at position 0.
  OpBuilder builder(scatter);
  auto cut = [&](Value field, int64_t along) -> Value {
    SmallVector<int64_t> extents(getShape(field));
    extents[along] = parts * each;
    cel::Term padded = cel::Term(builder, scatter.getLoc(), field)
                           .pad(extents, cel::Indices(extents.size(), 0));
    extents[along] = each;
    extents.insert(extents.begin() + along, parts);
    return padded.reshape(extents);
  };
  SmallVector<int64_t> apart(shape);
  apart.insert(apart.begin() + axis, parts);
  Value input = cut(scatter.getInput(), axis),
        positions = cut(scatter.getPositions(), batch);
  Value sums = cel::ScatterAddOp::create(builder, scatter.getLoc(),
                                         scatter.getType().clone(apart), input,
                                         positions, axis + 1, batch + 1);
  scatter.replaceAllUsesWith(
      Value(cel::Term(builder, scatter.getLoc(), sums).reduce(axis)));
  scatter.erase();
}

void plan::prepareSums(func::FuncOp function) {
  function.walk(expandDot);
  function.walk(splitSum);
  function.walk(splitTallProduct);
  function.walk(splitScatter);
}
