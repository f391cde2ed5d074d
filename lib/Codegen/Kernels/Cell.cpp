//===- Cell.cpp - A cell of a grid that gathers its samples ---------------===//

#include "Spread.h"

#include "cel/Codegen/Vector/Footprint.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
class CellGatherer {
public:
  CellGatherer(KernelContext &context, Evaluator &evaluator,
               const Sampling &sampling, const Position &cell)
      : context(context), indices(context.indices), evaluator(evaluator),
        sampling(sampling), real(getScalarType(sampling.getInput())),
        cell(ArrayRef(cell).drop_front(sampling.getLeading())),
        source(ArrayRef(cell).take_front(sampling.getLeading() + 1)),
        bin(llvm::map_range(sampling.batch,
                            [&](int64_t axis) { return cell[axis]; })),
        // With one tap this is a scatter, whose sums are in f64.
        total(context.memory.createTotal(
            countTaps(sampling) == 1 ? context.b.getF64Type() : real,
            getParts(sampling.getInput()))) {}

  Lanes run() {
    addRows();
    return context.memory.loadTotal(total);
  }

private:
  void addRows();
  void addRun(const Index &first);

  KernelContext &context;
  IndexBuilder &indices;
  Evaluator &evaluator;
  const Sampling &sampling;
  Type real;
  ArrayRef<Index> cell;
  /// Among the samples, and in `starts`.
  Position source, bin;
  /// Along each axis but the last, the tap that the cell is to the samples.
  Position taps;
  Storage total;
};
} // namespace

void CellGatherer::addRows() {
  int64_t axis = std::ssize(taps), count = sampling.getTaps(axis),
          extent = sampling.getGrid()[axis];
  if (axis + 1 == sampling.getRank())
    return emitLoop(
        context,
        sampling.periodic ? llvm::divideCeilSigned(count - 1, extent) + 1 : 1,
        [&](const Index &turn) { addRun(cell[axis] - turn * extent); });
  emitLoop(context, count, [&](const Index &offset) {
    Index position = cell[axis] + offset;
    bin.push_back(sampling.periodic ? indices.mod(position, extent) : position);
    taps.push_back(offset * -1 + (count - 1));
    addRows();
  });
}

/// The samples whose last position is `first`, or one of the next that reach as
/// far back, lie side by side.
void CellGatherer::addRun(const Index &first) {
  int64_t last = sampling.getRank() - 1, count = sampling.getTaps(last),
          positions = sampling.countPositions(last),
          samples = sampling.sampled.back();
  auto getStart = [&](Index position) {
    Position place = bin;
    if (auto [low, high] = indices.getRange(position); low < 0)
      position = indices.wrap(arith::MaxSIOp::create(context.b,
                                                     indices.toScalar(position),
                                                     context.b.index(0)),
                              0, std::max<int64_t>(high, 0));
    place.push_back(indices.clamp(position, positions + 1));
    return indices.toScalar(clampPosition(
        context, evaluator.evaluate(sampling.starts, place).re, samples + 1));
  };
  Value begin = getStart(first), end = getStart(first + count);
  emitLoop(context, begin, end, {0, samples}, [&](const Index &sample) {
    source.back() = sample;
    Footprint::Coordinates coordinates =
        Footprint::evaluate(context, evaluator, sampling, source, real);
    Footprint footprint(context, sampling, coordinates);
    Index position =
        clampPosition(context, coordinates.back().position, positions);
    Value weight = footprint.weigh(
        last,
        count == 1 ? 0 : indices.clamp(first + (count - 1) - position, count));
    for (auto [axis, tap] : llvm::enumerate(taps))
      weight = context.math.mul(
          weight, footprint.weigh(static_cast<int64_t>(axis), tap));
    Lanes term = context.math.convert(
        evaluator.evaluate(sampling.getInput(), source), real);
    context.memory.addToTotal(total, context.math.mul(term, {weight}));
  });
}

void plan::emitCell(KernelContext &context, Evaluator &evaluator, StageOp stage,
                    const Position &cell) {
  Sampling sampling = *Sampling::match(getWholeOp(stage));
  const Storage &storage =
      context.storage.at((*stage.getOps<WriteOp>().begin()).getBuffer());
  context.memory.store(
      storage, cell,
      context.math.convert(
          CellGatherer(context, evaluator, sampling, cell).run(),
          storage.layout.scalar));
}
