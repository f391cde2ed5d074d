//===- Sort.cpp - A counting sort of samples ------------------------------===//

#include "Spread.h"

#include "cel/Codegen/Vector/Footprint.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::plan;

void plan::emitSort(KernelContext &context, Evaluator &evaluator, StageOp stage,
                    const Position &corner) {
  KernelBuilder &b = context.b;
  IndexBuilder &indices = context.indices;
  auto sort = cast<SortOp>(getWholeOp(stage));
  const Storage &table =
      context.storage.at((*stage.getOps<WriteOp>().begin()).getBuffer());
  int64_t samples = getShape(sort.getPositions().front()).back();
  int64_t bins = getBinsOffset(samples, std::ssize(sort.getPositions()));
  cel::Indices counts = countBins(sort.getLimits(), sort.getShifts());

  auto at = [&](const Index &index) {
    Position position = corner;
    position.back() = index;
    return position;
  };
  auto store = [&](const Index &index, Value value) {
    context.memory.store(table, at(index), {value});
  };
  // Returns what was there before.
  auto increase = [&](const Index &index, Value step) {
    Value before = context.memory.load(table, at(index)).re;
    store(index, arith::AddIOp::create(b, before, step));
    return before;
  };
  auto findBin = [&](const Index &sample) {
    Index bin;
    for (auto [field, limit, shift, count] : llvm::zip(
             sort.getPositions(), sort.getLimits(), sort.getShifts(), counts))
      bin = bin * count +
            indices.floorDiv(
                clampPosition(context, evaluator.evaluate(field, at(sample)).re,
                              limit + 1),
                int64_t{1} << shift);
    return bins + bin;
  };
  Value one = b.splat(1, b.getI32Type());

  // A bin is counted two places up. The place between is then its cursor, which
  // ends at the start of the next bin.
  int64_t places = llvm::product_of(counts) + 2;
  indices.loop(places, [&](const Index &bin) { store(bins + bin, nullptr); });
  indices.loop(samples, [&](const Index &sample) {
    increase(findBin(sample) + 2, one);
  });
  indices.loop(places - 1, [&](const Index &bin) {
    increase(bins + bin + 1, context.memory.load(table, at(bins + bin)).re);
  });
  indices.loop(samples, [&](const Index &sample) {
    auto getRow = [&](SortRow row, size_t axis = 0) {
      return static_cast<int64_t>(llvm::to_underlying(row) + axis) * samples;
    };
    Value rank = increase(findBin(sample) + 1, one);
    Index place = clampPosition(context, rank, samples);
    store(place + getRow(SortRow::Order),
          indices.toVector(sample, b.getI32Type()));
    store(sample + getRow(SortRow::Ranks), rank);
    for (auto [axis, field] : llvm::enumerate(sort.getPositions()))
      store(place + getRow(SortRow::Positions, axis),
            evaluator.evaluate(field, at(sample)).re);
  });
}
