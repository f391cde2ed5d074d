//===- Interpolate.cpp - One vector of samples from a grid ----------------===//
//
// Lanes that share their coordinates, as coils do, read whole vectors. Lanes
// that are samples each load their rows of taps. Short rows are transposed into
// vectors. With long ones the lanes take turns, and the taps go in lanes.
//
//===----------------------------------------------------------------------===//

#include "cel/Codegen/Vector/Footprint.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
struct Gatherer {
  Lanes sumTaps(int64_t axis, Value inside);
  Lanes sumRow(Value inside);
  void gatherTaps(const Storage &taps, int64_t axis, int64_t number,
                  Value inside);
  void loadTaps(const Storage &taps, const Footprint::Coordinates &coordinates,
                const Storage &grid);
  Lanes weighTaps(const Storage &taps, int64_t axis, int64_t number);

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

/// Vector `number` of `taps` is for the tap with that number in C order.
void Gatherer::gatherTaps(const Storage &taps, int64_t axis, int64_t number,
                          Value inside) {
  if (axis == sampling.getRank())
    return context.memory.store(taps, {number, Index::lane()},
                                sumTaps(axis, inside));
  for (int64_t own : llvm::seq(sampling.getTaps(axis))) {
    Footprint::Tap tap = footprint.locate(axis, own);
    position[sampling.getLeading() + axis] = tap.index;
    gatherTaps(taps, axis + 1, number * sampling.getTaps(axis) + own,
               context.math.both(inside, tap.inside));
  }
}

/// Loads `count` scalars at each address, and gives a vector for each of them.
static SmallVector<Value> transposeRows(KernelContext &context, Value memref,
                                        ArrayRef<Index> addresses,
                                        int64_t offset, int64_t count) {
  KernelBuilder &b = context.b;
  auto type = VectorType::get(count, getElementTypeOrSelf(memref));
  // Shuffles within 128 bits are the cheapest, so each row starts in the block
  // where its scalars will end.
  int64_t block =
      std::min<int64_t>(128 / type.getElementTypeBitWidth(), b.width);
  auto getPlace = [&](int64_t lane) {
    if (count > block)
      return lane;
    int64_t each = block / count;
    return lane % block / each * (b.width / count) + lane / block * each +
           lane % each;
  };
  SmallVector<Value> rows(b.width);
  for (int64_t lane : llvm::seq(b.width))
    rows[getPlace(lane)] = vector::LoadOp::create(
        b, type, memref, context.indices.toScalar(addresses[lane] + offset));
  for (int64_t size = 2 * count; rows.size() > 1; size *= 2) {
    for (size_t i : llvm::seq(rows.size() / 2))
      rows[i] = vector::ShuffleOp::create(b, rows[2 * i], rows[2 * i + 1],
                                          llvm::to_vector(llvm::seq(size)));
    rows.truncate(rows.size() / 2);
  }
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t own) -> Value {
    return vector::ShuffleOp::create(
        b, rows[0], rows[0],
        llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) {
          return getPlace(lane) * count + own;
        }));
  });
}

void Gatherer::loadTaps(const Storage &taps,
                        const Footprint::Coordinates &coordinates,
                        const Storage &grid) {
  const Layout &layout = grid.layout;
  int64_t count = countTaps(sampling);
  for (int64_t tap : llvm::seq(count))
    context.memory.store(taps, {tap, Index::lane()}, {});
  Corners corners(context, sampling, grid,
                  ArrayRef(position).take_front(sampling.getLeading()));
  // The scalars that follow one another: a row of taps, and perhaps its parts.
  int64_t parts = layout.partStride == 1 ? layout.parts : 1;
  int64_t row = sampling.getTaps(sampling.getRank() - 1);
  if (layout.strides.back() != parts || !llvm::isPowerOf2_64(row))
    row = 1;
  auto loadRows = [&] {
    SmallVector<Index> addresses = corners.locate(coordinates);
    for (int64_t first = 0; first < count; first += row)
      for (int64_t part = 0; part < layout.parts; part += parts) {
        SmallVector<Value> scalars = transposeRows(
            context, grid.memref, addresses,
            corners.getOffset(first) + part * layout.partStride, row * parts);
        for (int64_t i : llvm::seq(row * parts))
          context.memory.store(taps, {first + i / parts, Index::lane()},
                               {scalars[i], scalars[i]}, part + i % parts);
      }
  };
  corners.branch(coordinates, nullptr, loadRows,
                 [&](Value) { gatherTaps(taps, 0, 0, nullptr); });
}

Lanes Gatherer::weighTaps(const Storage &taps, int64_t axis, int64_t number) {
  if (axis == sampling.getRank())
    return context.memory.load(taps, {number, Index::lane()});
  Lanes total;
  for (int64_t own : llvm::seq(sampling.getTaps(axis))) {
    Lanes inner =
        weighTaps(taps, axis + 1, number * sampling.getTaps(axis) + own);
    total = context.math.add(
        total, context.math.mul(inner, {footprint.weigh(axis, own)}));
  }
  return total;
}

/// An op and its derivatives have the same taps, and load them once.
static Lanes sumNarrow(Gatherer gatherer,
                       const Footprint::Coordinates &coordinates) {
  KernelContext &context = gatherer.context;
  const Sampling &sampling = gatherer.sampling;
  auto read = sampling.getInput().getDefiningOp<ReadOp>();
  if (!read || read.getMask())
    return gatherer.sumTaps(0, nullptr);
  auto identify = [](Value value) {
    return reinterpret_cast<intptr_t>(value.getAsOpaquePointer());
  };
  KernelBuilder::Key key{KernelBuilder::Offset, identify(read),
                         sampling.periodic};
  for (int64_t axis : llvm::seq(sampling.getRank()))
    key.append({identify(coordinates[axis].position), sampling.getTaps(axis)});
  for (int64_t axis : llvm::seq(sampling.getLeading()))
    gatherer.position[axis].appendTo(key);
  Storage taps = context.memory.createScratch(countTaps(sampling),
                                              gatherer.real, getParts(read));
  auto load = [&]() -> Lanes {
    gatherer.loadTaps(taps, coordinates, context.storage.at(read.getBuffer()));
    return {taps.memref};
  };
  taps.memref = context.b.remember(key, load).re;
  return gatherer.weighTaps(taps, 0, 0);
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
  bool varies =
      llvm::any_of(coordinates, std::mem_fn(&Footprint::Coordinate::varies));
  if (varies && !isOneGrid)
    return start(coordinates).sumTaps(0, nullptr);
  if (varies && isNarrow(sampling))
    return sumNarrow(start(coordinates), coordinates);

  Storage samples =
      context.memory.createScratch(1, real, getParts(sampling.getInput()));
  if (!varies) {
    Gatherer all = start(coordinates);
    auto sum = [&] {
      context.memory.setTotal(samples, all.sumTaps(0, nullptr));
    };
    all.footprint.branchOnRow(/*inLanes=*/false, sum, sum);
    return context.memory.loadTotal(samples);
  }
  emitLoop(context, context.b.width, [&](const Index &lane) {
    Gatherer one = start(Footprint::getLane(context, coordinates, lane));
    one.hasTapsInLanes = true;
    auto sum = [&] {
      Lanes taps = one.sumTaps(0, nullptr);
      context.memory.store(
          samples, {0, lane},
          {context.math.addLanes(taps.re), context.math.addLanes(taps.im)});
    };
    one.footprint.branchOnRow(/*inLanes=*/true, sum, sum);
  });
  return context.memory.loadTotal(samples);
}
