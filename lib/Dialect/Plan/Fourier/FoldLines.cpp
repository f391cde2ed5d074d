//===- FoldLines.cpp - A lone transform as a matrix of short ones ---------===//
//
// With j = j1 n2 + j2 and k = k1 + n1 k2, a transform of length n1 n2 is one
// over j1, a twiddle by j2 k1, and one over j2. Each takes the other's axis for
// its lanes and its threads.
//
//===----------------------------------------------------------------------===//

#include "../Stages/Storage.h"
#include "Roots.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <numbers>

namespace mlir::plan {
#define GEN_PASS_DEF_FOLDLINESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// The largest factor up to the square root; whole vectors if possible.
static int64_t chooseRows(int64_t n, int64_t width) {
  int64_t step = n % (width * width) == 0 ? width : 1, rows = step;
  for (int64_t factor = step; factor * factor <= n; factor += step)
    if (n % (factor * step) == 0)
      rows = factor;
  return rows;
}

/// `exp(i turn row column)`. Computed in `prepare`, in f64, since a table of
/// this size compiles slowly.
static Value createTwiddles(ImplicitLocOpBuilder &b, int64_t rows,
                            int64_t columns, double turn, Type element) {
  auto type = RankedTensorType::get({rows, columns}, b.getF64Type());
  auto along = [&](int64_t axis, double step) -> Value {
    auto values =
        llvm::map_to_vector(llvm::seq(type.getDimSize(axis)), [&](int64_t i) {
          return step * static_cast<double>(i);
        });
    return cel::BroadcastOp::create(
        b, type, createTable<double>(b, b.getF64Type(), values),
        ArrayRef(axis));
  };
  Value row = along(0, 1);
  Value angle = cel::MulOp::create(b, row, along(1, turn));
  Value re = cel::CosOp::create(b, angle), im = cel::SinOp::create(b, angle);
  Value roots = cel::ComplexOp::create(b, cel::getComplexType(type), re, im);
  return cel::ConvertOp::create(b, type.clone(element), roots);
}

/// Multiplies the matrix at `axis` by its twiddles. Where they would come from
/// memory, each is a product of two: one for each digit of the column.
static Value twiddle(ImplicitLocOpBuilder &b, Value matrix, int64_t axis,
                     double turn) {
  cel::Term x(b, b.getLoc(), matrix);
  ArrayRef<int64_t> shape = getShape(matrix), own = shape.slice(axis, 2);
  int64_t rows = own[0], columns = own[1];
  auto create = [&](int64_t count, int64_t step) {
    return x.with(createTwiddles(b, rows, count,
                                 turn * static_cast<double>(step),
                                 getElementType(matrix)));
  };
  if (isWorthTabulating(matrix, rows * columns))
    return x * create(columns, 1).broadcast(shape, {axis, axis + 1});
  int64_t low = chooseRows(columns, 1);
  cel::Indices digits{rows, columns / low, low};
  for (int64_t digit : {1, 2})
    x = x * create(digits[digit], digit == 1 ? low : 1)
                .broadcast(digits, {0, digit})
                .reshape(own)
                .broadcast(shape, {axis, axis + 1});
  return x;
}

static Value fold(const Transform &line, int64_t rows) {
  ImplicitLocOpBuilder b(line.op->getLoc(), line.op);
  RankedTensorType type = cel::getFieldType(line.getInput());
  int64_t axis = line.getAxis(), n = type.getDimSize(axis);
  auto rotate = [&](Value field, int64_t shift) -> Value {
    SmallVector<int64_t> shifts(type.getRank(), 0);
    shifts[axis] = shift;
    return line.centered ? cel::RollOp::create(b, field, shifts) : field;
  };
  SmallVector<int64_t> shape(type.getShape());
  shape[axis] = n / rows;
  shape.insert(shape.begin() + axis, rows);

  Value x = cel::ReshapeOp::create(b, type.clone(shape),
                                   rotate(line.getInput(), -(n / 2)));
  x = createTransform(b, b.getLoc(), x, axis, line.inverse, false, axis + 1);
  x = twiddle(b, x, axis,
              (line.inverse ? 2 : -2) * std::numbers::pi /
                  static_cast<double>(n));
  x = createTransform(b, b.getLoc(), x, axis + 1, line.inverse, false, axis);

  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  std::swap(order[axis], order[axis + 1]);
  std::swap(shape[axis], shape[axis + 1]);
  x = cel::TransposeOp::create(b, type.clone(shape), x, order);
  return rotate(cel::ReshapeOp::create(b, type, x), n / 2);
}

static bool isWorthFolding(const Transform &line, int64_t width) {
  ArrayRef<int64_t> shape = getShape(line.getResult());
  int64_t n = shape[line.getAxis()], lanes = line.getLanes();
  if (n < Thresholds::of(line.op).minFoldedLength)
    return false;
  target::MachineAttr machine = target::getMachine(line.op);
  if (!machine.isDevice())
    return lanes == noAxis || !fillsLanes(shape[lanes], width);
  // Shared memory must hold a row, or whole sectors of columns, and padding.
  constexpr int64_t sectorBytes = 32;
  int64_t each = getBytes(line.getResult()) / getSize(line.getResult());
  if (line.getAxis() != getContiguousAxis(shape))
    each = sectorBytes;
  return 3 * n * each > 2 * machine.getBlockBytes() / machine.getScale();
}

namespace {
struct FoldLines : plan::impl::FoldLinesPassBase<FoldLines> {
  void runOnOperation() override {
    if (failed(checkSplit(getOperation())))
      return signalPassFailure();
    int64_t width = getWidth(getOperation());
    getOperation().walk([&](Operation *op) {
      auto line = Transform::match(op);
      if (!line)
        return;
      ArrayRef<int64_t> shape = getShape(line->getResult());
      int64_t n = shape[line->getAxis()];
      if (!isWorthFolding(*line, width) ||
          getLargestPrimeFactor(n) > largestPrimeRadix ||
          shape.size() >= cel::maxRank)
        return;
      Value folded = fold(*line, chooseRows(n, width));
      if (Attribute stored = op->getAttr(storedAttrName))
        folded.getDefiningOp()->setAttr(storedAttrName, stored);
      line->getResult().replaceAllUsesWith(folded);
      op->erase();
    });
  }
};
} // namespace
