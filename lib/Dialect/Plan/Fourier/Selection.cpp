//===- Selection.cpp - Keeping some positions of some axes ----------------===//

#include "Selection.h"
#include "../Stages/Storage.h"

#include "cel/Dialect/Plan/Analysis/Access.h"

using namespace mlir;
using namespace mlir::plan;

/// Index tables take quadratic time to build.
static constexpr int64_t maxMaskExtent = 8192;
/// A mask that keeps more does not repay its lookups.
static constexpr double maxKeptShare = 0.75;

std::pair<Selection, Selection> plan::splitSelection(Selection all,
                                                     int64_t axis) {
  Selection own;
  own.insert(all.extract(axis));
  return {own, all};
}

static RankedTensorType resize(Value field, int64_t axis, int64_t extent) {
  SmallVector<int64_t> shape(getShape(field));
  shape[axis] = extent;
  return cel::getFieldType(field).clone(shape);
}

RankedTensorType plan::getNarrowType(Value field, const Selection &selection) {
  SmallVector<int64_t> shape(getShape(field));
  for (const auto &[axis, pick] : selection)
    shape[axis] = pick.kept;
  return cel::getFieldType(field).clone(shape);
}

template <typename StridedOp>
static Value apply(ImplicitLocOpBuilder &b, Value field,
                   const Selection &selection, int64_t Pick::*extent,
                   Value Pick::*table) {
  for (const auto &[axis, pick] : selection) {
    RankedTensorType type = resize(field, axis, pick.*extent);
    SmallVector<int64_t> starts(type.getRank(), 0), strides(type.getRank(), 1);
    starts[axis] = pick.start;
    strides[axis] = pick.stride;
    if (pick.*table) {
      field = cel::TakeOp::create(b, type, field, pick.*table, axis);
      field.getDefiningOp()->setAttr(orderedAttrName, b.getUnitAttr());
    } else {
      field = StridedOp::create(b, type, field, starts, strides);
    }
  }
  return field;
}

Value plan::narrow(ImplicitLocOpBuilder &b, Value field,
                   const Selection &selection) {
  return apply<cel::SliceOp>(b, field, selection, &Pick::kept,
                             &Pick::positions);
}

Value plan::widen(ImplicitLocOpBuilder &b, Value field,
                  const Selection &selection) {
  return apply<cel::PadOp>(b, field, selection, &Pick::extent, &Pick::ranks);
}

/// Peels ops for as long as each concerns axes of its own.
template <typename StridedOp>
static std::pair<Selection, Value>
match(Value field, const DenseMap<Value, Pick> &picks, Value Pick::*table) {
  Selection selection;
  while (Operation *op = field.getDefiningOp()) {
    Selection more;
    if (auto strided = dyn_cast<StridedOp>(op)) {
      for (int64_t axis : llvm::seq<int64_t>(std::ssize(getShape(field)))) {
        auto [kept, extent] = std::minmax(getShape(field)[axis],
                                          getShape(strided.getInput())[axis]);
        if (kept < extent || strided.getStrides()[axis] != 1)
          more.emplace(axis, Pick{kept, extent, strided.getStarts()[axis],
                                  strided.getStrides()[axis]});
      }
    } else if (auto take = dyn_cast<cel::TakeOp>(op)) {
      for (const Pick &pick : picks.values())
        if (pick.*table == take.getPositions())
          more.emplace(take.getAxis(), pick);
    }
    if (more.empty() || llvm::any_of(more, [&](const auto &entry) {
          return selection.contains(entry.first);
        }))
      break;
    selection.merge(more);
    field = op->getOperand(0);
  }
  return {selection, field};
}

std::pair<Selection, Value> SelectionMatcher::matchNarrowed(Value field) const {
  return match<cel::SliceOp>(field, picks, &Pick::positions);
}

std::pair<Selection, Value> SelectionMatcher::matchWidened(Value field) const {
  return match<cel::PadOp>(field, picks, &Pick::ranks);
}

template <typename Attr> static Attr getPromise(Value mask, StringRef name) {
  auto argument = dyn_cast<BlockArgument>(mask);
  if (!argument)
    return {};
  return cast<func::FuncOp>(argument.getOwner()->getParentOp())
      .getArgAttrOfType<Attr>(argument.getArgNumber(), name);
}

static int64_t getCount(Value mask) {
  auto count = getPromise<IntegerAttr>(mask, cel::countAttrName);
  return count ? count.getInt() : 0;
}

/// Empty unless they are promised.
static ArrayRef<int64_t> getKnownPositions(Value mask) {
  auto positions = getPromise<DenseI64ArrayAttr>(mask, cel::positionsAttrName);
  return positions ? positions.asArrayRef() : ArrayRef<int64_t>();
}

static void markAssumed(Value mask) {
  cast<func::FuncOp>(mask.getParentBlock()->getParentOp())
      .setArgAttr(cast<BlockArgument>(mask).getArgNumber(), assumedAttrName,
                  UnitAttr::get(mask.getContext()));
}

void plan::inlineKnownMask(BlockArgument mask) {
  ArrayRef<int64_t> positions = getKnownPositions(mask);
  if (positions.empty())
    return;
  markAssumed(mask);
  SmallVector<bool> values(getSize(mask));
  for (int64_t position : positions)
    values[position] = true;
  auto b = ImplicitLocOpBuilder::atBlockBegin(mask.getLoc(), mask.getOwner());
  RankedTensorType type = cel::getFieldType(mask);
  mask.replaceAllUsesWith(
      TableOp::create(b, type, DenseElementsAttr::get(type, values)));
}

int64_t SelectionMatcher::matchMask(Value mask) {
  auto broadcast = mask.getDefiningOp<cel::BroadcastOp>();
  if (!broadcast)
    return noAxis;
  Value line = broadcast.getInput();
  int64_t extent = getSize(line), count = getCount(line);
  if (count <= 0 ||
      static_cast<double>(count) > maxKeptShare * static_cast<double>(extent) ||
      extent > maxMaskExtent)
    return noAxis;
  int64_t axis = getContiguousAxis(getShape(line));
  return getShape(line)[axis] == extent ? broadcast.getAxes()[axis] : noAxis;
}

static Pick buildTables(Value mask) {
  markAssumed(mask);
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(mask.getLoc(), mask.getParentBlock());
  int64_t extent = getSize(mask), kept = getCount(mask);
  if (ArrayRef<int64_t> known = getKnownPositions(mask); !known.empty()) {
    SmallVector<int32_t> ranks(extent, -1);
    for (auto [rank, position] : llvm::enumerate(known))
      ranks[position] = static_cast<int32_t>(rank);
    return {kept,
            extent,
            0,
            1,
            createTable<int32_t>(b, b.getI32Type(),
                                 llvm::to_vector_of<int32_t>(known)),
            createTable<int32_t>(b, b.getI32Type(), ranks)};
  }
  auto numbers = [&](ArrayRef<int64_t> shape) {
    return RankedTensorType::get(shape, b.getF32Type());
  };
  auto iota = [&](int64_t n) -> Value {
    return createTable<float>(b, b.getF32Type(),
                              llvm::to_vector_of<float>(llvm::seq(n)));
  };
  // For each i, the sum of `terms[j]` over all j with `keys[j] predicate i`.
  auto sumWhere = [&](Value terms, Value keys, cel::Predicate predicate,
                      int64_t n) -> Value {
    RankedTensorType square = numbers({extent, n});
    auto along = [&](Value line, int64_t axis) -> Value {
      return cel::BroadcastOp::create(b, square, line, ArrayRef(axis));
    };
    Value rows = along(keys, 0), columns = along(iota(n), 1);
    Value chosen = cel::CompareOp::create(b, cel::getMaskType(square),
                                          predicate, rows, columns);
    return cel::ReduceOp::create(
        b, numbers(n),
        cel::ProjectOp::create(b, square, chosen, along(terms, 0)),
        ArrayRef<int64_t>{0});
  };

  RankedTensorType line = numbers(extent);
  mask = cel::ReshapeOp::create(b, cel::getMaskType(line), mask);
  Value all = iota(extent), ones = cel::ConvertOp::create(b, line, mask);
  Value before = sumWhere(ones, all, cel::Predicate::lt, extent);
  Value ranks = cel::WhereOp::create(
      b, line, mask, before, cel::createConstant(b, b.getLoc(), line, -1));
  auto toPositions = [&](Value real) -> Value {
    return cel::ToPositionOp::create(
        b, cel::getFieldType(real).clone(b.getI32Type()), real);
  };
  return {kept,
          extent,
          0,
          1,
          toPositions(sumWhere(all, ranks, cel::Predicate::eq, kept)),
          toPositions(ranks)};
}

Selection SelectionMatcher::getSelection(Value mask) {
  Value line = mask.getDefiningOp()->getOperand(0);
  if (!picks.contains(line))
    picks.try_emplace(line, buildTables(line));
  return {{matchMask(mask), picks.at(line)}};
}
