//===- Stage.cpp - The loops of one stage ---------------------------------===//

#include "Stage.h"

#include "cel/Codegen/Vector/KnownLines.h"
#include "cel/Codegen/Vector/Prefetch.h"
#include "cel/Codegen/Kernels/RegisterTile.h"
#include "Remainders.h"
#include "Sweep.h"
#include "Transpose.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::plan;

/// Iterations of a pointwise loop that hide one trip to memory.
static constexpr int64_t plainLookahead = 8;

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
  int64_t cacheBytes = Thresholds::of(loop).cacheBytes;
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

  bool hasPartialSums() {
    return llvm::any_of(stage.getOps<AccumulateOp>(), [&](AccumulateOp sum) {
      return !context.storage.at(sum.getBuffer()).base.terms.empty();
    });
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
    // A row that is read again is in the cache, so memory can bring the next.
    for (const Access &access : getAccesses(stage))
      if (const Storage &storage = context.storage.at(access.buffer);
          storage.far && access.isRead() && access.isIdentity() &&
          hasPartialSums() && !leads.contains(&storage))
        leads[&storage] = storage.layout.getStride(stage.getAxes().front());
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
      if (!movesChannels(stage))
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
