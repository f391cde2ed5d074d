//===- Interpolate.cpp - One vector of samples from a grid ----------------===//
//
// Lanes that share their coordinates, as coils do, read whole vectors. Lanes
// that are samples gather their taps if those are few. Otherwise they take
// turns, and each reads its rows of taps as vectors.
//
//===----------------------------------------------------------------------===//

#include "cel/Codegen/Vector/Footprint.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
struct Gatherer {
  Lanes sumTaps(int64_t axis, Value inside);
  Lanes sumRow(Value inside);

  KernelContext &context;
  Evaluator &evaluator;
  const Sampling &sampling;
  Footprint footprint;
  /// In the grid.
  Position position;
  Type real;
  bool hasTapsInLanes = false;
};
} // namespace

Lanes Gatherer::sumRow(Value inside) {
  Arithmetic &math = context.math;
  int64_t axis = sampling.getRank() - 1;
  Lanes total;
  for (int64_t vector : llvm::seq(std::ssize(footprint.getRow()))) {
    Footprint::Tap tap =
        footprint.locate(axis, Index::lane() + vector * context.b.width);
    position.back() = tap.index;
    Value kept =
        math.both(math.both(inside, tap.inside), footprint.testRow(vector));
    total = math.add(
        total, math.mul(sumTaps(axis + 1, kept), {footprint.getRow()[vector]}));
  }
  return total;
}

Lanes Gatherer::sumTaps(int64_t axis, Value inside) {
  Arithmetic &math = context.math;
  if (axis == sampling.getRank())
    return math.select(inside,
                       evaluator.evaluate(sampling.getInput(), position), {});
  if (hasTapsInLanes && axis == sampling.getRank() - 1)
    return sumRow(inside);
  std::optional<Storage> running;
  if (!footprint.isUnrolled(axis))
    running = context.memory.createTotal(real, getParts(sampling.getInput()));
  Lanes total;
  footprint.forEachTap(axis, [&](const Index &number) {
    Footprint::Tap tap = footprint.locate(axis, number);
    position[sampling.getLeading() + axis] = tap.index;
    Lanes inner = sumTaps(axis + 1, math.both(inside, tap.inside));
    Lanes term = math.mul(inner, {footprint.weigh(axis, number)});
    if (running)
      context.memory.addToTotal(*running, term);
    else
      total = math.add(total, term);
  });
  return running ? context.memory.loadTotal(*running) : total;
}

Lanes plan::interpolate(KernelContext &context, Evaluator &evaluator,
                        const Sampling &sampling, const Position &position,
                        Type real) {
  Footprint::Coordinates coordinates =
      Footprint::evaluate(context, evaluator, sampling, position, real);
  // Where the taps of one sample lie says little about those of the next.
  llvm::SaveAndRestore<Places *> noPrefetch(context.memory.log, nullptr);
  Position grid(ArrayRef(position).take_front(sampling.getLeading()));
  bool isOneGrid = llvm::none_of(grid, [&](const Index &index) {
    return context.indices.isVarying(index);
  });
  grid.resize(sampling.gridded.size());
  auto start = [&](const Footprint::Coordinates &own) {
    return Gatherer{context, evaluator, sampling, {context, sampling, own},
                    grid,    real};
  };
  if (!isOneGrid || isNarrow(sampling) ||
      llvm::none_of(coordinates, std::mem_fn(&Footprint::Coordinate::varies)))
    return start(coordinates).sumTaps(0, nullptr);

  Storage samples =
      context.memory.createScratch(1, real, getParts(sampling.getInput()));
  emitLoop(context, context.b.width, [&](const Index &lane) {
    Gatherer one = start(Footprint::getLane(context, coordinates, lane));
    one.hasTapsInLanes = true;
    auto sum = [&] {
      Lanes taps = one.sumTaps(0, nullptr);
      context.memory.store(
          samples, {0, lane},
          {context.math.addLanes(taps.re), context.math.addLanes(taps.im)});
    };
    one.footprint.branchOnRow(sum, sum);
  });
  return context.memory.loadTotal(samples);
}
