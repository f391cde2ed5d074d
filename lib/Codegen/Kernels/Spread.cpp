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
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::plan;

/// Tallies must fit on the stack, and are worth adding up for so many samples
/// in each cell.
static constexpr int64_t maxTallyBytes = 1 << 16, minSamplesPerTally = 8;

namespace {
class Spreader {
public:
  Spreader(KernelContext &context, Evaluator &evaluator, StageOp stage,
           const Position &corner);

  void run();

private:
  void clear(int64_t axis);
  void addAt(Lanes term);
  void addRow(Footprint &footprint, Lanes term);
  void addTaps(Footprint &footprint, int64_t axis, Lanes term, bool inLanes);
  void addSample(function_ref<void(Footprint &, Lanes, bool)> add);
  void addInside(const Corners &corners, ArrayRef<Index> addresses,
                 Footprint footprint, Lanes term);
  void addVectorOfSamples();
  void addSamples(size_t axis);
  void addSlab();
  void createTallies();
  void addTallies(int64_t axis);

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
  /// For each cell of the grid, the sums of the rows of taps that start there.
  /// No two rows overlap in part, so each is added as one short vector. A
  /// margin takes the taps that miss the grid.
  std::optional<Storage> tallies;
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

void Spreader::run() {
  clear(0);
  if (sampling.starts)
    return addSlab();
  createTallies();
  addSamples(0);
  if (tallies) {
    llvm::SaveAndRestore scalar(b.width, int64_t{1});
    addTallies(0);
  }
}

void Spreader::createTallies() {
  int64_t taps = sampling.getTaps(sampling.getRank() - 1);
  cel::Indices shape(leading, 1);
  for (int64_t axis : llvm::seq(sampling.getRank()))
    shape.push_back(sampling.countPositions(axis) + sampling.getTaps(axis));
  Layout layout = Layout::ofArray(shape, real);
  layout.parts = storage.layout.parts;
  int64_t cells = layout.size, row = taps * layout.parts;
  layout.size = llvm::alignTo(cells * row, b.width);
  for (int64_t &stride : layout.strides)
    stride *= row;
  if (!alongGrid || !isNarrow(sampling) || sampling.periodic || row == 1 ||
      !llvm::isPowerOf2_64(row) || layout.getBytes() > maxTallyBytes ||
      llvm::product_of(sampling.getSamples()) < minSamplesPerTally * cells)
    return;
  ImplicitLocOpBuilder entry = b.atEntry();
  tallies = {memref::AllocaOp::create(entry, layout.getFlatType()), layout};
  Storage flat{tallies->memref, Layout::ofArray({layout.size}, real)};
  indices.loop(layout.size / b.width, [&](const Index &counter) {
    context.memory.store(flat, {counter * b.width + Index::lane()}, {});
  });
}

void Spreader::addTallies(int64_t axis) {
  if (axis < sampling.getRank())
    return indices.loop(sampling.getGrid()[axis], [&](const Index &index) {
      target[leading + axis] = index;
      addTallies(axis + 1);
    });
  Position cell(leading);
  for (int64_t own : llvm::seq(axis))
    cell.push_back(target[leading + own] + (sampling.getTaps(own) - 1));
  Storage row = *tallies;
  for (int64_t tap : llvm::seq(sampling.getTaps(axis - 1))) {
    row.base = tap * row.layout.parts;
    addAt(context.memory.load(row, cell));
    cell.back() = cell.back() - 1;
  }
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
  footprint.forEachTapInside(axis, [&](const Index &index, Value weight) {
    target[leading + axis] = index;
    addTaps(footprint, axis + 1, math.mul(term, {weight}), inLanes);
  });
}

/// Gives `add` the sample at `source`, and whether its taps may go in lanes.
void Spreader::addSample(function_ref<void(Footprint &, Lanes, bool)> add) {
  Footprint footprint(
      context, sampling,
      Footprint::evaluate(context, evaluator, sampling, source, real));
  Lanes term =
      math.convert(evaluator.evaluate(sampling.getInput(), source), real);
  footprint.branchOnRow(
      alongGrid, [&] { add(footprint, term, alongGrid); },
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

/// For each lane, a vector of its element of each of `vectors`.
static SmallVector<Value> transpose(KernelBuilder &b,
                                    SmallVector<Value> vectors) {
  int64_t count = std::ssize(vectors);
  for (int64_t size = 2 * b.width; vectors.size() > 1; size *= 2) {
    for (size_t i : llvm::seq(vectors.size() / 2))
      vectors[i] =
          vector::ShuffleOp::create(b, vectors[2 * i], vectors[2 * i + 1],
                                    llvm::to_vector(llvm::seq(size)));
    vectors.truncate(vectors.size() / 2);
  }
  return llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) -> Value {
    return vector::ShuffleOp::create(
        b, vectors[0], vectors[0],
        llvm::map_to_vector(llvm::seq(count),
                            [&](int64_t own) { return own * b.width + lane; }));
  });
}

/// Adds a sample for each lane, all of whose taps are in the grid. Neighbours
/// share cells, so each tap goes through all lanes before the next starts.
void Spreader::addInside(const Corners &corners, ArrayRef<Index> addresses,
                         Footprint footprint, Lanes term) {
  SmallVector<Lanes> terms{term};
  for (int64_t axis : llvm::seq(sampling.getRank()))
    for (Lanes outer : std::exchange(terms, {}))
      for (int64_t tap : llvm::seq(sampling.getTaps(axis)))
        terms.push_back(math.mul(outer, {footprint.weigh(axis, tap)}));
  const Storage &sums = tallies ? *tallies : storage;
  const Layout &layout = sums.layout;
  SmallVector<Value> scalars;
  for (Lanes own : terms)
    for (int64_t part : llvm::seq(layout.parts))
      scalars.push_back(
          math.orZero(math.convert(own[part], layout.scalar), layout.scalar));
  int64_t row = tallies ? layout.strides.back() : 1;
  for (int64_t first = 0; first < std::ssize(scalars); first += row) {
    int64_t offset = corners.getOffset(first / layout.parts) +
                     first % layout.parts * layout.partStride;
    for (auto [corner, own] : llvm::zip(
             addresses, transpose(b, llvm::to_vector(ArrayRef(scalars).slice(
                                         first, row))))) {
      Value address = indices.toScalar(corner + offset);
      Value before =
          vector::LoadOp::create(b, own.getType(), sums.memref, address);
      vector::StoreOp::create(b, math.add(before, own), sums.memref, address);
    }
  }
}

void Spreader::addVectorOfSamples() {
  Footprint::Coordinates coordinates =
      Footprint::evaluate(context, evaluator, sampling, source, real);
  auto evaluateTerm = [&] {
    return math.convert(evaluator.evaluate(sampling.getInput(), source), real);
  };
  auto addLanes = [&](Value touching) {
    Lanes term = evaluateTerm();
    int64_t width = b.width;
    llvm::SaveAndRestore scalar(b.width, int64_t{1});
    emitLoop(context, width, [&](const Index &lane) {
      auto add = [&] {
        Footprint one(context, sampling,
                      Footprint::getLane(context, coordinates, lane));
        addTaps(one, 0, takeLane(context, term, lane), false);
      };
      if (!touching)
        return add();
      OpFoldResult number = indices.toScalar(lane);
      emitBranch(context, vector::ExtractOp::create(b, touching, number), add,
                 {});
    });
  };
  Corners corners(context, sampling, tallies ? *tallies : storage,
                  ArrayRef(source).take_front(leading));
  auto addAll = [&](const Footprint::Coordinates &places) {
    addInside(corners, corners.locate(places), {context, sampling, coordinates},
              evaluateTerm());
  };
  Value exists = indices.testWithin(source.back(), sampling.sampled.back());
  if (!tallies)
    return corners.branch(
        coordinates, exists, [&] { addAll(coordinates); }, addLanes);
  corners.ifTouching(coordinates, exists, [&](Value) {
    // Lanes that miss the grid, or hold no sample, go to the far margin.
    Footprint::Coordinates places = coordinates;
    for (int64_t axis : llvm::seq(sampling.getRank())) {
      auto splat = [&](int64_t n) {
        return b.splat(static_cast<double>(n), b.getI32Type());
      };
      Value &position = places[axis].position,
            margin = splat(sampling.countPositions(axis));
      position = arith::MinUIOp::create(b, position, margin);
      if (exists && axis + 1 == sampling.getRank()) {
        position = math.select(exists, {position}, {margin}).re;
        places[axis].varies = true;
      }
      position =
          arith::AddIOp::create(b, position, splat(sampling.getTaps(axis) - 1));
    }
    addAll(places);
  });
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
  Sampling sampling = *Sampling::match(getWholeOp(stage));
  if (sampling.isSortedByCell())
    return emitCell(context, evaluator, stage, corner);
  if (Ownership::of(sampling))
    return emitColumn(context, evaluator, stage, corner);
  Spreader(context, evaluator, stage, corner).run();
}
