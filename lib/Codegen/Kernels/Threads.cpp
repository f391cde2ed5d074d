//===- Threads.cpp - Loops that a GPU's threads share ---------------------===//
//
// On a GPU a vector has one lane, and a thread takes the place of a step. Each
// sum to a field belongs to one thread, so none needs an atomic.
//
//===----------------------------------------------------------------------===//

#include "Threads.h"

#include "Scatter.h"
#include "Spread.h"
#include "Sweep.h"
#include "cel/Codegen/Kernels/Kernel.h"
#include "cel/Codegen/Vector/Footprint.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::plan;
using avop::Level;

static constexpr int64_t gridThreads = 256;
/// With more, a thread would have under 128 registers.
static constexpr int64_t maxThreads = 512;
/// Fixed, so that sums have the same bits on every GPU.
static constexpr int64_t maxBlocks = 4096;

/// Whether `stage` is a kernel whose threads need nothing from one another.
static bool coversGrid(StageOp stage) {
  return stage.getTiles().empty() && stage.getKind() != StageKind::sweep;
}

/// The threads' steps along each axis of a tile; 1 if a step covers it.
static SmallVector<int64_t> countSteps(StageOp stage) {
  SmallVector<int64_t> steps, summed = getSummedAxes(stage);
  for (int64_t axis : llvm::seq(std::ssize(stage.getShape()))) {
    LoopOp loop = getLoopAlong(stage, axis);
    int64_t extent =
        loop ? static_cast<int64_t>(loop.getTile()) + 2 * getHalo(stage, axis)
             : stage.getShape()[axis];
    steps.push_back(axis == getSweepAxis(stage) ||
                            llvm::is_contained(summed, axis)
                        ? 1
                        : llvm::divideCeilSigned(extent, getStep(stage, axis)));
  }
  return steps;
}

/// Whether threads take turns along an axis of a register tile, so that a warp
/// reads and writes neighbours.
static bool isInterleaved(StageOp stage, int64_t axis) {
  return hasRegisterTile(stage) && axis == getWarpAxis(stage);
}

/// The loops of blocks that start at `root`, outermost first.
static SmallVector<LoopOp> getBlockLoops(Operation *root) {
  SmallVector<LoopOp> loops;
  for (auto loop = dyn_cast<LoopOp>(root);
       loop && loop.getMapping() == Mapping::blocks;
       loop = dyn_cast<LoopOp>(loop.getBody()->front()))
    loops.push_back(loop);
  return loops;
}

avop::Launch plan::chooseLaunch(Operation *root) {
  auto toWarps = [](int64_t threads, int64_t most) -> int64_t {
    return llvm::alignTo(std::min(threads, most), warpThreads);
  };
  if (auto stage = dyn_cast<StageOp>(root); stage && coversGrid(stage)) {
    int64_t points = llvm::product_of(countSteps(stage));
    // Few threads go further if they are spread over the multiprocessors.
    int64_t threads = toWarps(
        points <= gridThreads ? points : llvm::divideCeilSigned(points, 128),
        gridThreads);
    return {std::min(llvm::divideCeilSigned(points, threads), maxBlocks),
            threads};
  }
  int64_t blocks = 1, threads = 1;
  for (LoopOp loop : getBlockLoops(root))
    blocks *= loop.getTrips();
  root->walk([&](StageOp stage) {
    if (std::optional<ArrayRef<int64_t>> radices = stage.getRadices())
      threads = std::max(threads, llvm::product_of(countSteps(stage)) *
                                      llvm::product_of(*radices) /
                                      *llvm::max_element(*radices));
    else if (stage.getHalo())
      threads = std::max(
          threads, std::min(llvm::product_of(countSteps(stage)), gridThreads));
  });
  return {std::min(blocks, maxBlocks), toWarps(threads, maxThreads)};
}

void plan::emitForall(KernelContext &context, Level level,
                      ArrayRef<int64_t> extents,
                      function_ref<void(ArrayRef<Index>)> body) {
  KernelBuilder &b = context.b;
  auto loop = avop::ForallOp::create(
      b, level, llvm::filter_to_vector(extents, [](auto n) { return n > 1; }));
  avop::ForallOp::ensureTerminator(loop.getRegion(), b, b.getLoc());
  auto counters = llvm::map_to_vector(extents, [&](int64_t extent) -> Index {
    if (extent == 1)
      return 0;
    return context.indices.wrap(
        loop.getBody()->addArgument(b.getIndexType(), b.getLoc()), 0,
        extent - 1);
  });
  b.inScope(loop.getBody(), [&] { body(counters); });
}

/// Runs `body` unless `position` is past the end of a last, partial tile.
static void ifInside(KernelContext &context, ArrayRef<Index> position,
                     ArrayRef<int64_t> shape, function_ref<void()> body) {
  if (position.empty())
    return body();
  auto rest = [&] {
    ifInside(context, position.drop_front(), shape.drop_front(), body);
  };
  IndexBuilder &indices = context.indices;
  if (indices.isWithin(position.front(), shape.front()))
    return rest();
  emitBranch(
      context,
      arith::CmpIOp::create(context.b, arith::CmpIPredicate::ult,
                            indices.toScalar(position.front()),
                            context.b.index(shape.front())),
      [&] { indices.assumeBelow(position.front(), shape.front(), rest); }, {});
}

void plan::forEachPosition(
    KernelContext &context, StageOp stage, ArrayRef<int64_t> outer,
    ArrayRef<int64_t> inner,
    function_ref<void(const Position &, ArrayRef<Index>)> body) {
  SmallVector<int64_t> steps = countSteps(stage);
  auto axes = llvm::filter_to_vector(
      *stage.getOrder(), [&](int64_t axis) { return steps[axis] > 1; });
  SmallVector<int64_t> extents = cel::gather(steps, axes);
  size_t split = std::max<size_t>(axes.size(), 1) - 1;
  extents.insert(extents.begin() + split, outer.begin(), outer.end());
  llvm::append_range(extents, inner);

  Level level = coversGrid(stage) ? Level::grid : Level::threads;
  emitForall(context, level, extents, [&](ArrayRef<Index> counters) {
    Position position(steps.size());
    for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes()))
      position[axis] = context.tiles.at(tile) *
                           static_cast<int64_t>(getLoop(tile).getTile()) -
                       getHalo(stage, axis);
    for (auto [number, axis] : llvm::enumerate(axes))
      position[axis] =
          position[axis] +
          counters[number < split ? number : split + outer.size()] *
              (isInterleaved(stage, axis) ? 1 : getStep(stage, axis));
    SmallVector<Index> more(counters.slice(split, outer.size()));
    llvm::append_range(more, counters.take_back(inner.size()));
    // A halo past the field's edge is computed like any other, and never used.
    if (stage.getHalo())
      return body(position, more);
    ifInside(context, position, stage.getShape(),
             [&] { body(position, more); });
  });
}

void plan::loopAlong(KernelContext &context, ArrayRef<int64_t> shape,
                     ArrayRef<int64_t> axes, Position position,
                     function_ref<void(const Position &)> body) {
  if (axes.empty())
    return body(position);
  context.indices.loop(shape[axes.front()], [&](const Index &counter) {
    position[axes.front()] = counter;
    loopAlong(context, shape, axes.drop_front(), position, body);
  });
}

static void emitTile(KernelContext &context, Evaluator &evaluator,
                     StageOp stage, const Position &corner) {
  AccumulateOp sum = getLoneSum(stage);
  const Storage &storage = context.storage.at(sum.getBuffer());
  cel::Indices kept = cel::getOtherAxes(sum.getAxes(), std::ssize(corner)),
               shape = cel::gather(stage.getShape(), kept);
  std::vector<Position> places(1);
  for (int64_t axis : kept) {
    int64_t stride = isInterleaved(stage, axis) ? countSteps(stage)[axis] : 1;
    for (const Position &outer : std::exchange(places, {}))
      for (int64_t number : llvm::seq(getStep(stage, axis)))
        if (number * stride < stage.getShape()[axis])
          places.emplace_back(outer).push_back(corner[axis] + number * stride);
  }
  auto totals = llvm::map_to_vector<1>(places, [&](const Position &) {
    return context.memory.createTotal(storage.layout.scalar,
                                      storage.layout.parts);
  });
  loopAlong(context, stage.getShape(), sum.getAxes(), corner,
            [&](Position position) {
              for (auto [place, total] : llvm::zip(places, totals)) {
                for (auto [axis, index, extent] : llvm::zip(kept, place, shape))
                  position[axis] = context.indices.clamp(index, extent);
                context.memory.addToTotal(
                    total, evaluator.evaluate(sum.getValue(), position));
              }
            });
  for (auto [place, total] : llvm::zip(places, totals))
    ifInside(context, place, shape, [&] {
      context.memory.store(storage, place, context.memory.loadTotal(total));
    });
}

static void emitPointwise(KernelContext &context, Evaluator &evaluator,
                          StageOp stage, const Position &corner) {
  auto axes = llvm::filter_to_vector(getSummedAxes(stage), [&](int64_t axis) {
    return !getLoopAlong(stage, axis);
  });
  auto terms = [&] {
    loopAlong(context, stage.getShape(), axes, corner,
              [&](const Position &position) {
                for (Operation &op : *stage.getBody())
                  if (isa<WriteOp, AccumulateOp>(op))
                    evaluator.runSink(&op, position);
                evaluator.flushSums();
              });
  };
  bool allSumOverAll =
      llvm::all_of(stage.getOps<AccumulateOp>(), [&](AccumulateOp sum) {
        return llvm::all_of(axes, [&](int64_t axis) {
          return llvm::is_contained(sum.getAxes(), axis);
        });
      });
  if (!axes.empty() && allSumOverAll)
    evaluator.holdSums(corner, terms);
  else
    terms();
}

/// Keeps the halo out of the stage's sums, and wraps it around periodic axes.
static Position enterHalo(KernelContext &context, Evaluator &evaluator,
                          StageOp stage, Position position) {
  IndexBuilder &indices = context.indices;
  for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes())) {
    auto size = static_cast<int64_t>(getLoop(tile).getTile());
    Index &index = position[axis];
    int64_t extent = stage.getShape()[axis];
    for (Value test :
         {indices.testWithin(index - context.tiles.at(tile) * size, size),
          indices.testWithin(index, extent)})
      evaluator.isOwn = context.math.both(evaluator.isOwn, test);
    if (getLoop(tile).getPeriodic())
      index = indices.mod(index, extent);
  }
  return position;
}

static void emitStageOnThreads(KernelContext &context, StageOp stage) {
  context.b.setLoc(stage.getLoc());
  Evaluator evaluator(context, stage);
  if (stage.getKind() == StageKind::sweep) {
    Position origin(stage.getShape().size());
    return emitSweep(context, evaluator, stage, origin, origin, {});
  }
  forEachPosition(context, stage, {}, {}, [&](const Position &corner, auto) {
    if (stage.getKind() == StageKind::scatter)
      emitScatter(context, evaluator, stage, corner, Ranges());
    else if (stage.getKind() == StageKind::spread)
      emitSpread(context, evaluator, stage, corner);
    else if (stage.getKind() == StageKind::sort)
      emitSort(context, evaluator, stage, corner);
    else if (stage.getHalo())
      emitPointwise(context, evaluator, stage,
                    enterHalo(context, evaluator, stage, corner));
    else if (hasRegisterTile(stage))
      emitTile(context, evaluator, stage, corner);
    else
      emitPointwise(context, evaluator, stage, corner);
  });
}

static void emitInBlock(KernelContext &context, Operation *op) {
  if (auto alloc = dyn_cast<AllocOp>(op))
    return setOrigins(context, alloc);
  if (auto stage = dyn_cast<StageOp>(op))
    return emitStageOnThreads(context, stage);
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop)
    return;
  auto body = [&] {
    for (Operation &inner : *loop.getBody())
      emitInBlock(context, &inner);
  };
  if (loop.getMapping() == Mapping::blocks)
    return body();
  context.indices.loop(loop.getTrips(), [&](const Index &tile) {
    context.tiles[loop.getBody()->getArgument(0)] = tile;
    body();
  });
}

void plan::emitOnThreads(KernelContext &context, Operation *root) {
  if (auto stage = dyn_cast<StageOp>(root); stage && coversGrid(stage))
    return emitStageOnThreads(context, stage);
  SmallVector<LoopOp> loops = getBlockLoops(root);
  emitForall(context, Level::blocks,
             llvm::map_to_vector(loops, std::mem_fn(&LoopOp::getTrips)),
             [&](ArrayRef<Index> tiles) {
               for (auto [loop, tile] : llvm::zip(loops, tiles))
                 context.tiles[loop.getBody()->getArgument(0)] = tile;
               emitInBlock(context, root);
             });
}

int64_t plan::getBlockSumBytes() { return maxThreads * sizeof(double); }

void plan::addOverThreads(KernelContext &context, Value local,
                          function_ref<Value()> total,
                          function_ref<void(Value)> finish) {
  KernelBuilder &b = context.b;
  Layout layout = Layout::ofArray({context.threads}, b.getF64Type());
  Storage shared{memref::ViewOp::create(b, layout.getFlatType(), local,
                                        b.index(0), ValueRange()),
                 layout};
  auto addEvery = [&](int64_t stride, const Index &first, int64_t end) {
    Value sum;
    for (int64_t next = 0; next < end; next += stride)
      sum =
          context.math.add(sum, context.memory.load(shared, {first + next}).re);
    return sum;
  };
  constexpr int64_t ways = 16;
  emitForall(context, Level::threads, context.threads, [&](auto thread) {
    context.memory.store(shared, {thread[0]}, {total()});
  });
  emitForall(context, Level::threads, ways, [&](auto way) {
    context.memory.store(shared, {way[0]},
                         {addEvery(ways, way[0], context.threads)});
  });
  emitForall(context, Level::threads, {},
             [&](auto) { finish(addEvery(1, 0, ways)); });
}
