//===- KnownLines.cpp - Selections known at compile time ------------------===//

#include "cel/Dialect/Plan/Analysis/KnownLines.h"

#include "cel/Dialect/Plan/Analysis/Access.h"

using namespace mlir;
using namespace mlir::plan;

/// A longer pass, unrolled, would not stay in the instruction cache.
static constexpr int64_t maxUnrolledLines = 256;

std::optional<double> plan::getKnownElement(Value field,
                                            ArrayRef<int64_t> position) {
  auto table = field.getDefiningOp<TableOp>();
  if (!table || getParts(table) != 1)
    return std::nullopt;
  SmallVector<uint64_t> place;
  for (auto [index, extent] : llvm::zip(position, getShape(table))) {
    if (index < 0 || index >= extent)
      return std::nullopt;
    place.push_back(index);
  }
  if (getElementType(table).isInteger(1))
    return table.getValues().getValues<bool>()[place];
  if (getElementType(table).isInteger())
    return table.getValues().getValues<APInt>()[place].getSExtValue();
  return table.getValues().getValues<APFloat>()[place].convertToDouble();
}

bool plan::selectsKnownLines(Value field, int64_t axis) {
  bool found = false;
  walkUses(field, [&](Value value, const AxisMap &map) {
    if (value.getDefiningOp<TableOp>() && cel::isDiscrete(value))
      found |= llvm::any_of(map, [&](AxisUse use) { return use.is(axis); });
    return !Transform::match(value.getDefiningOp());
  });
  return found && getShape(field)[axis] <= maxUnrolledLines;
}

llvm::BitVector plan::findWantedLines(Operation *sink, int64_t axis) {
  auto write = dyn_cast<WriteOp>(sink);
  if (!write || !write.getBuffer().getDefiningOp<AllocOp>())
    return {};
  int64_t extent = getShape(write.getBuffer())[axis];
  if (extent > maxUnrolledLines)
    return {};
  llvm::BitVector wanted(extent);
  for (Operation *read : write.getBuffer().getUsers()) {
    if (!isa<ReadOp>(read))
      continue;
    for (Operation *user : read->getUsers()) {
      auto take = dyn_cast<cel::TakeOp>(user);
      if (!take || static_cast<int64_t>(take.getAxis()) != axis ||
          !take.getPositions().getDefiningOp<TableOp>() ||
          getShape(take.getPositions()).size() != 1)
        return {};
      for (int64_t i : llvm::seq(getSize(take.getPositions())))
        if (auto line = getKnownElement(take.getPositions(), {i});
            line && *line > -1 && *line < static_cast<double>(extent))
          wanted.set(static_cast<unsigned>(*line));
    }
  }
  return wanted;
}
