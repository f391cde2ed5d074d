//===- Stage.cpp - The loops of one stage ---------------------------------===//

#include "Stage.h"

#include "KnownLines.h"
#include "Prefetch.h"
#include "RegisterTile.h"
#include "Remainders.h"
#include "Sweep.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

/// Iterations of a pointwise loop that hide one trip to memory.
static constexpr int64_t plainLookahead = 8;

/// Transposes a square of vectors by shuffles that x86 has as one instruction
/// each: first within 128-bit groups, then among whole groups.
static void transpose(KernelBuilder &b, MutableArrayRef<Value> rows) {
  int64_t width = b.width;
  int64_t group = std::min<int64_t>(
      width, 128 / getElementTypeOrSelf(rows[0]).getIntOrFloatBitWidth());
  auto shuffle = [&](Value x, Value y, auto source) -> Value {
    return vector::ShuffleOp::create(
        b, x, y, llvm::map_to_vector(llvm::seq(width), source));
  };
  SmallVector<Value> next(width);
  for (int64_t done = 1; done < width; done *= 2) {
    for (int64_t row : llvm::seq(width)) {
      int64_t low = row % group, base = row - low;
      if (done < group) {
        int64_t pair = base + low / 2, half = low % 2 * group / 2;
        next[row] = shuffle(rows[pair], rows[pair + group / 2], [&](int64_t i) {
          return i % 2 * width + i / group * group + half + i % group / 2;
        });
      } else {
        int64_t pair = 2 * base % width + low, odd = 2 * base / width;
        next[row] = shuffle(rows[pair], rows[pair + group], [&](int64_t i) {
          return (i / group * 2 + odd) * group + i % group;
        });
      }
    }
    llvm::copy(next, rows.begin());
  }
}

/// Copies the tile whose corner is `corner`.
static void emitTransposingCopy(KernelContext &context, StageOp stage,
                                const Position &corner) {
  KernelBuilder &b = context.b;
  const Storage &from =
      context.storage.at((*stage.getOps<ReadOp>().begin()).getBuffer());
  const Storage &to =
      context.storage.at((*stage.getOps<WriteOp>().begin()).getBuffer());
  auto row = [&](uint64_t lanes, uint64_t rows, int64_t i) {
    Position position = corner;
    position[lanes] = position[lanes] + Index::lane();
    position[rows] = position[rows] + i;
    return position;
  };

  // One part at a time where layouts allow, so that a tile fits in registers.
  bool split = from.layout.partStride > 1 && to.layout.partStride > 1;
  for (int64_t round : llvm::seq(split ? to.layout.parts : 1)) {
    std::optional<int64_t> onlyPart;
    if (split)
      onlyPart = round;
    SmallVector<Lanes> tile;
    for (int64_t i : llvm::seq(b.width))
      tile.push_back(context.memory.load(
          from, row(*stage.getLanes(), *stage.getAcross(), i)));
    for (int64_t part : llvm::seq(to.layout.parts)) {
      if (onlyPart.value_or(part) != part)
        continue;
      auto rows = llvm::map_to_vector(tile, [&](Lanes value) {
        return context.math.orZero(value[part], from.layout.scalar);
      });
      transpose(b, rows);
      for (auto [value, transposed] : llvm::zip(tile, rows))
        value[part] = transposed;
    }
    // Rows past the end land on the last one, which is then written for good.
    int64_t extent = stage.getShape()[*stage.getLanes()];
    for (int64_t i : llvm::reverse(llvm::seq(std::min(b.width, extent))))
      context.memory.store(to, row(*stage.getAcross(), *stage.getLanes(), i),
                           tile[i], onlyPart);
  }
}

/// The axes, in order, that neither a `plan.loop` nor a sweep goes along.
static SmallVector<int64_t> getLoopAxes(StageOp stage) {
  return llvm::filter_to_vector(*stage.getOrder(), [&](int64_t axis) {
    return axis != getWholeAxis(stage) &&
           stage.getShape()[axis] > getTileSize(stage, axis) &&
           !llvm::is_contained(stage.getAxes(), axis);
  });
}

static bool loopsInBody(StageOp stage) {
  return getWholeAxis(stage) != noAxis || !getRegisterTile(stage).empty();
}

bool plan::hasOwnLoops(StageOp stage) {
  return loopsInBody(stage) || !getLoopAxes(stage).empty();
}

Bands plan::chooseBands(LoopOp loop) {
  auto stage = dyn_cast<StageOp>(loop.getBody()->front());
  if (!stage || !llvm::hasSingleElement(*loop.getBody()) || loopsInBody(stage))
    return {};
  SmallVector<int64_t> axes = getLoopAxes(stage);
  if (axes.size() < 2 || getTileSize(stage, axes.front()) != 1)
    return {};
  // A stencil needs each plane of its input for about three iterations.
  DenseSet<Value> revisited;
  int64_t bytes = 0;
  for (const Access &access : getAccesses(stage)) {
    if (isa<AccumulateOp>(access.op) && getSize(access.buffer) > 1)
      return {};
    int64_t axis = access.getAxisMovingWith(stage.getAxes().back());
    if (axis != noAxis && access.map[axis].kind == AxisUse::Shifted &&
        revisited.insert(access.buffer).second)
      bytes += 3 * getBytes(access.buffer) / getShape(access.buffer)[axis];
  }
  if (bytes <= cacheBytes / 2)
    return {};
  int64_t extent = stage.getShape()[axes.front()];
  int64_t rows = std::max<int64_t>(extent * (cacheBytes / 8) / bytes, 16);
  return {llvm::divideCeilSigned(extent, rows), rows};
}

namespace {
class StageEmitter {
public:
  StageEmitter(KernelContext &context, StageOp stage)
      : context(context), stage(stage), evaluator(context, stage),
        position(stage.getShape().size()) {}

  void emit() {
    for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes()))
      enter(axis, context.tiles.at(tile));
    emitLoops(getLoopAxes(stage));
  }

private:
  int64_t getTrips(int64_t axis) {
    return llvm::divideCeilSigned(stage.getShape()[axis],
                                  getTileSize(stage, axis));
  }

  void enter(int64_t axis, const Index &counter) {
    position[axis] = counter * getTileSize(stage, axis);
    if (getTrips(axis) > 1)
      counters.emplace_back(axis, counter);
  }

  Position withLanes() {
    Position lanes = position;
    if (std::optional<uint64_t> axis = stage.getLanes();
        axis && context.b.width > 1)
      lanes[*axis] = lanes[*axis] + Index::lane();
    return lanes;
  }

  bool allSumOver(ArrayRef<int64_t> axes) {
    return !loopsInBody(stage) &&
           llvm::all_of(stage.getOps<AccumulateOp>(), [&](AccumulateOp sum) {
             return llvm::all_of(axes, [&](int64_t axis) {
               return llvm::is_contained(sum.getAxes(), axis);
             });
           });
  }

  void emitLoops(ArrayRef<int64_t> axes, bool holding = false) {
    if (axes.empty())
      return emitBody();
    if (!holding && allSumOver(axes))
      return evaluator.holdSums(withLanes(), [&] { emitLoops(axes, true); });
    auto body = [&](const Index &counter) {
      enter(axes.front(), counter);
      emitLoops(axes.drop_front(), holding);
      counters.pop_back();
    };
    if (axes.size() > 1 || loopsInBody(stage))
      return context.indices.loop({0, getTrips(axes.front())},
                                  std::exchange(context.band, {}), body);
    if (onlyTakesKnownLines(axes.front()))
      return context.indices.loopOrUnroll(getTrips(axes.front()), true, body);
    emitInnermostLoop(context, stage, getTrips(axes.front()), {}, body);
  }

  bool onlyTakesKnownLines(int64_t axis) {
    Block &body = *stage.getBody();
    return getTileSize(stage, axis) == 1 &&
           llvm::all_of(body,
                        llvm::IsaPred<ReadOp, TableOp, TakeOp, WriteOp>) &&
           selectsKnownLines(body.back().getOperand(0), axis);
  }

  /// Where the stage will be after `steps` more iterations.
  Position lookAhead(int64_t steps) {
    Position ahead = position;
    Index carry = steps;
    auto inner = ArrayRef(counters).take_back(2);
    for (const auto &[axis, counter] : llvm::reverse(inner)) {
      Index sum = counter + carry;
      if (axis != inner.front().first) {
        carry = context.indices.floorDiv(sum, getTrips(axis));
        sum = context.indices.mod(sum, getTrips(axis));
      }
      ahead[axis] = sum * getTileSize(stage, axis);
    }
    return ahead;
  }

  /// The accesses that bring a large buffer into the cache.
  SmallVector<Access> findStreams() {
    int64_t lanes = axisOrNone(stage.getLanes()), sweep = getSweepAxis(stage);
    SmallVector<Access> streams;
    for (const Access &a : getAccesses(stage))
      if (!counters.empty() && context.storage.at(a.buffer).far &&
          !context.storage.at(a.buffer).streamed &&
          a.getAxisMovingWith(lanes) != noAxis &&
          (sweep == noAxis || a.getAxisMovingWith(sweep) != noAxis) &&
          context.fetched.insert(a.buffer).second)
        streams.push_back(a);
    // Later stages must fetch for themselves what this one only takes a part
    // of.
    for (const Access &a : streams)
      if (getSize(a.buffer) >= 2 * llvm::product_of(stage.getShape()))
        context.fetched.erase(a.buffer);
    return streams;
  }

  void prefetchTile(const Access &access) {
    Position ahead = lookAhead(1);
    Index &row =
        ahead[access.isRead() ? *stage.getAcross() : *stage.getLanes()];
    for (int64_t i = 0; i < context.b.width; ++i, row = row + 1)
      prefetch(context, findLines(context, access, ahead));
  }

  void emitPointwise(ArrayRef<Access> streams) {
    DenseMap<const Storage *, int64_t> leads;
    int64_t rows = counters.size() > 1 ? counters.end()[-2].first : noAxis;
    for (const Access &access : streams) {
      const Storage &storage = context.storage.at(access.buffer);
      int64_t axis = access.getAxisMovingWith(counters.back().first);
      if (axis != noAxis && storage.layout.isInnermost(axis))
        leads[&storage] = getLead(
            storage.layout, getTrips(counters.back().first) * context.b.width,
            access.getAxisMovingWith(rows));
      else if (axis != noAxis)
        prefetch(context,
                 findLines(context, access, lookAhead(plainLookahead)));
    }
    Places touched;
    context.memory.log = &touched;
    for (Operation &op : *stage.getBody())
      if (isa<WriteOp, AccumulateOp>(op))
        evaluator.runSink(&op, withLanes());
    context.memory.log = nullptr;
    evaluator.flushSums();
    prefetch(context, findLinesAhead(context, std::move(touched), leads));
  }

  void emitBody() {
    if (!getRegisterTile(stage).empty())
      return emitRegisterTile(context, evaluator, stage, withLanes());
    SmallVector<Access> streams = findStreams();
    if (stage.getAcross()) {
      for (const Access &access : streams)
        prefetchTile(access);
      emitTransposingCopy(context, stage, position);
    } else if (getSweepAxis(stage) != noAxis) {
      emitSweep(context, evaluator, stage, withLanes(), lookAhead(1), streams);
    } else if (getWholeAxis(stage) != noAxis) {
      emitPacking(context, evaluator, *stage.getOps<WriteOp>().begin(),
                  withLanes());
    } else {
      emitPointwise(streams);
    }
  }

  KernelContext &context;
  StageOp stage;
  Evaluator evaluator;
  Position position;
  /// The axis and counter of each loop around the body, outermost first.
  SmallVector<std::pair<int64_t, Index>> counters;
};
} // namespace

void plan::emitStage(KernelContext &context, StageOp stage) {
  context.b.setLoc(stage.getLoc());
  context.b.width = stage.getLanes() ? getWidth(stage) : 1;
  StageEmitter(context, stage).emit();
}
