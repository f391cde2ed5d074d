//===- Spread.cpp - Samples that are added to a grid ----------------------===//
//
// One step of the stage owns a part of the grid, and adds to nothing else: a
// whole item of the batch or, if the samples are sorted, a slab of rows. So no
// two cores meet, and the order of each sum is fixed.
//
//===----------------------------------------------------------------------===//

#include "Spread.h"

#include "cel/Codegen/Vector/Footprint.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
class Spreader {
public:
  Spreader(KernelContext &context, Evaluator &evaluator, StageOp stage,
           const Position &corner);

  void run() {
    clear(0);
    if (sampling.starts)
      addSlab();
    else
      addSamples(0);
  }

private:
  void clear(int64_t axis);
  void addAt(Lanes term);
  void addRow(Footprint &footprint, Lanes term);
  void addTaps(Footprint &footprint, int64_t axis, Lanes term, bool inLanes);
  void addSample(function_ref<void(Footprint &, Lanes, bool)> add);
  void addInside(const Footprint::Coordinates &coordinates, Lanes term);
  void addVectorOfSamples();
  void addSamples(size_t axis);
  void addSlab();

  KernelContext &context;
  KernelBuilder &b;
  IndexBuilder &indices;
  Arithmetic &math;
  Evaluator &evaluator;
  Sampling sampling;
  const Storage &storage;
  Type real;
  int64_t leading;
  /// Whether the lanes run along the grid, and not along a leading axis.
  bool alongGrid;
  /// Among the samples, and in the grid.
  Position source, target;
  /// The rows of the grid's first axis that this step owns.
  Index firstRow;
  int64_t rows;
};
} // namespace

Spreader::Spreader(KernelContext &context, Evaluator &evaluator, StageOp stage,
                   const Position &corner)
    : context(context), b(context.b), indices(context.indices),
      math(context.math), evaluator(evaluator),
      sampling(*Sampling::match(getWholeOp(stage))),
      storage(
          context.storage.at((*stage.getOps<WriteOp>().begin()).getBuffer())),
      real(getScalarType(sampling.getInput())), leading(sampling.getLeading()),
      alongGrid(b.width > 1 && axisOrNone(stage.getLanes()) >= leading),
      source(ArrayRef(corner).take_front(leading)), target(corner),
      firstRow(corner[leading].atFirstLane()),
      rows(getWholeStep(sampling.op, leading)) {
  source.resize(sampling.sampled.size());
}

void Spreader::clear(int64_t axis) {
  if (axis == sampling.getRank())
    return context.memory.store(storage, target, {});
  bool inLanes = alongGrid && axis == sampling.getRank() - 1;
  int64_t step = inLanes ? b.width : 1;
  int64_t extent = axis == 0 ? rows : sampling.getGrid()[axis];
  indices.loop(llvm::divideCeilSigned(extent, step), [&](const Index &counter) {
    target[leading + axis] = counter * step + (inLanes ? Index::lane() : 0) +
                             (axis == 0 ? firstRow : 0);
    clear(axis + 1);
  });
}

void Spreader::addAt(Lanes term) {
  context.memory.store(storage, target,
                       math.add(context.memory.load(storage, target),
                                math.convert(term, storage.layout.scalar)));
}

/// Lanes past the last tap add 0, whatever the term is.
void Spreader::addRow(Footprint &footprint, Lanes term) {
  for (int64_t vector : llvm::seq(std::ssize(footprint.getRow()))) {
    target.back() =
        footprint
            .locate(sampling.getRank() - 1, Index::lane() + vector * b.width)
            .index;
    addAt(math.select(footprint.testRow(vector),
                      math.mul(term, {footprint.getRow()[vector]}), {}));
  }
}

void Spreader::addTaps(Footprint &footprint, int64_t axis, Lanes term,
                       bool inLanes) {
  if (axis == sampling.getRank())
    return addAt(term);
  if (inLanes && axis == sampling.getRank() - 1)
    return addRow(footprint, term);
  footprint.forEachTap(axis, [&](const Index &number) {
    Footprint::Tap tap = footprint.locate(axis, number);
    target[leading + axis] = tap.index;
    auto add = [&] {
      addTaps(footprint, axis + 1,
              math.mul(term, {footprint.weigh(axis, number)}), inLanes);
    };
    if (tap.inside)
      emitBranch(context, vector::ExtractOp::create(b, tap.inside, 0), add, {});
    else
      add();
  });
}

/// Gives `add` the sample at `source`, and whether its taps may go in lanes.
void Spreader::addSample(function_ref<void(Footprint &, Lanes, bool)> add) {
  Footprint footprint(
      context, sampling,
      Footprint::evaluate(context, evaluator, sampling, source, real));
  Lanes term =
      math.convert(evaluator.evaluate(sampling.getInput(), source), real);
  if (!alongGrid)
    return add(footprint, term, false);
  footprint.branchOnRow([&] { add(footprint, term, true); },
                        [&] { add(footprint, term, false); });
}

static Lanes takeLane(KernelContext &context, Lanes lanes, const Index &lane) {
  OpFoldResult number = context.indices.toScalar(lane);
  for (int64_t part : {0, 1})
    if (lanes[part])
      lanes[part] = context.b.broadcast(
          vector::ExtractOp::create(context.b, lanes[part], number));
  return lanes;
}

/// Adds a sample for each lane, all of whose taps are in the grid. Neighbours
/// share cells, so each tap goes through all lanes before the next starts.
void Spreader::addInside(const Footprint::Coordinates &coordinates,
                         Lanes term) {
  Footprint footprint(context, sampling, coordinates);
  int64_t width = b.width;
  std::vector<Position> corners(width);
  for (auto [axis, own] : llvm::enumerate(coordinates)) {
    int64_t taps = sampling.getTaps(static_cast<int64_t>(axis));
    int64_t starts = sampling.getGrid()[axis] - taps + 1;
    Value first = arith::MinUIOp::create(
        b,
        arith::SubIOp::create(
            b, own.position,
            b.splat(static_cast<double>(taps - 1), b.getI32Type())),
        b.splat(static_cast<double>(starts - 1), b.getI32Type()));
    for (int64_t lane : llvm::seq(width))
      corners[lane].push_back(lane == 0 || own.varies
                                  ? evaluator.toIndex(first, lane, starts)
                                  : corners.front().back());
  }
  cel::Indices taps;
  auto add = [&](auto &self, Lanes value) -> void {
    if (int64_t axis = std::ssize(taps); axis < sampling.getRank()) {
      for (taps.push_back(0); taps.back() < sampling.getTaps(axis);
           ++taps.back())
        self(self, math.mul(value, {footprint.weigh(axis, taps.back())}));
      return taps.pop_back();
    }
    llvm::SaveAndRestore scalar(b.width, int64_t{1});
    for (int64_t lane : llvm::seq(width)) {
      for (auto [axis, corner, tap] : llvm::enumerate(corners[lane], taps))
        target[leading + axis] = corner + tap;
      addAt(takeLane(context, value, lane));
    }
  };
  add(add, term);
}

void Spreader::addVectorOfSamples() {
  Footprint::Coordinates coordinates =
      Footprint::evaluate(context, evaluator, sampling, source, real);
  Value exists = indices.testWithin(source.back(), sampling.sampled.back());
  Value inside = exists, touches = exists;
  for (auto [axis, own] : llvm::enumerate(coordinates)) {
    auto isIn = [&](int64_t begin, int64_t end) -> Value {
      auto splat = [&](int64_t n) {
        return b.splat(static_cast<double>(n), b.getI32Type());
      };
      return arith::CmpIOp::create(
          b, arith::CmpIPredicate::ult,
          arith::SubIOp::create(b, own.position, splat(begin)),
          splat(std::max<int64_t>(end - begin, 0)));
    };
    auto number = static_cast<int64_t>(axis);
    inside = math.both(
        inside, isIn(sampling.getTaps(number) - 1, sampling.getGrid()[axis]));
    if (!sampling.periodic)
      touches = math.both(touches, isIn(0, sampling.countPositions(number)));
  }
  auto evaluateTerm = [&] {
    return math.convert(evaluator.evaluate(sampling.getInput(), source), real);
  };
  auto addLanes = [&] {
    Lanes term = evaluateTerm();
    int64_t width = b.width;
    llvm::SaveAndRestore scalar(b.width, int64_t{1});
    emitLoop(context, width, [&](const Index &lane) {
      auto add = [&] {
        Footprint one(context, sampling,
                      Footprint::getLane(context, coordinates, lane));
        addTaps(one, 0, takeLane(context, term, lane), false);
      };
      if (!touches)
        return add();
      emitBranch(context,
                 vector::ExtractOp::create(
                     b, touches, OpFoldResult(indices.toScalar(lane))),
                 add, {});
    });
  };
  auto reduce = [&](vector::CombiningKind kind, Value lanes) -> Value {
    return vector::ReductionOp::create(b, kind, lanes);
  };
  auto addAtEdge = [&] {
    if (!touches)
      return addLanes();
    emitBranch(context, reduce(vector::CombiningKind::OR, touches), addLanes,
               {});
  };
  if (llvm::any_of(llvm::seq(sampling.getRank()), [&](int64_t axis) {
        return sampling.getTaps(axis) > sampling.getGrid()[axis];
      }))
    return addAtEdge();
  emitBranch(
      context, reduce(vector::CombiningKind::AND, inside),
      [&] { addInside(coordinates, evaluateTerm()); }, addAtEdge);
}

void Spreader::addSamples(size_t axis) {
  ArrayRef<int64_t> samples = sampling.getSamples();
  bool inLanes = alongGrid && isNarrow(sampling);
  if (axis == samples.size() && inLanes)
    return addVectorOfSamples();
  if (axis == samples.size())
    return addSample([&](Footprint &footprint, Lanes term, bool asRows) {
      addTaps(footprint, 0, term, asRows);
    });
  int64_t step = inLanes && axis + 1 == samples.size() ? b.width : 1;
  indices.loop(llvm::divideCeilSigned(samples[axis], step),
               [&](const Index &counter) {
                 source[leading + axis] =
                     counter * step + (step > 1 ? Index::lane() : 0);
                 addSamples(axis + 1);
               });
}

/// Goes through the positions whose taps reach the slab. Each has a run of
/// samples, which all add to the same rows.
void Spreader::addSlab() {
  int64_t taps = sampling.getTaps(0), samples = sampling.sampled.back();
  emitLoop(context, rows + taps - 1, [&](const Index &offset) {
    Index last = firstRow + offset;
    if (sampling.periodic)
      last = indices.mod(last, sampling.getGrid().front());
    auto getStart = [&](const Index &position) {
      Position place(llvm::map_range(
          sampling.batch, [&](int64_t axis) { return source[axis]; }));
      place.push_back(position);
      return indices.toScalar(clampPosition(
          context, evaluator.evaluate(sampling.starts, place).re, samples + 1));
    };
    Value begin = getStart(last), end = getStart(last + 1);
    Value low = arith::MaxSIOp::create(b, indices.toScalar(offset - (taps - 1)),
                                       b.index(0));
    Value high =
        arith::MinSIOp::create(b, indices.toScalar(offset + 1), b.index(rows));
    emitLoop(context, begin, end, {0, samples}, [&](const Index &sample) {
      source.back() = sample;
      addSample([&](Footprint &footprint, Lanes term, bool asRows) {
        auto addToRow = [&](const Index &row) {
          target[leading] = firstRow + row;
          Value weight = footprint.weigh(0, row - offset + (taps - 1));
          addTaps(footprint, 1, math.mul(term, {weight}), asRows);
        };
        if (rows == 1)
          addToRow(0);
        else
          emitLoop(context, low, high, {0, rows}, addToRow);
      });
    });
  });
}

void plan::emitSpread(KernelContext &context, Evaluator &evaluator,
                      StageOp stage, const Position &corner) {
  Spreader(context, evaluator, stage, corner).run();
}
