//===- Stage.cpp - The loops of one stage ---------------------------------===//

#include "Stage.h"

#include "RegisterTile.h"
#include "Remainders.h"
#include "Spread.h"
#include "Sweep.h"
#include "Transpose.h"
#include "cel/Codegen/Vector/Prefetch.h"

#include "Scatter.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::plan;

/// Iterations of a pointwise loop that hide one trip to memory.
static constexpr int64_t plainLookahead = 8;
/// A tile of so many rows lasts far longer than that trip.
static constexpr int64_t manyRows = 64;

bool plan::hasOwnLoops(StageOp stage) {
  return loopsInStep(stage) || !getLoopAxes(stage).empty();
}

Value plan::testFirstTile(KernelContext &context, StageOp stage,
                          const Position &corner) {
  Index progress;
  for (int64_t axis : getLoneSum(stage).getAxes())
    progress = progress + corner[axis].atFirstLane();
  return context.indices.testWithin(progress, 1);
}

static bool isPrefetched(const Access &access) {
  return llvm::TypeSwitch<Operation *, bool>(access.op)
      .Case<ReadOp, WriteOp, AccumulateOp>(
          [](auto op) { return op.getPrefetch().value_or(false); });
}

namespace {
class StageEmitter {
public:
  StageEmitter(KernelContext &context, StageOp stage)
      : context(context), stage(stage), evaluator(context, stage),
        position(stage.getShape().size()) {}

  void emit() {
    SmallVector<int64_t> own = getLoopAxes(stage);
    for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes())) {
      const Index &number = context.tiles.at(tile);
      if (!llvm::is_contained(own, axis) && !sumsInStep(stage, axis)) {
        enter(axis, number);
        continue;
      }
      int64_t step = getStep(stage, axis), halo = getHalo(stage, axis) / step;
      int64_t steps = static_cast<int64_t>(getLoop(tile).getTile()) / step;
      position[axis] = number * (steps * step);
      ranges[axis] = {context.indices.toAffine(number * steps - halo),
                      context.indices.toAffine((number + 1) * steps + halo)};
      if (getLoop(tile).getSliding() && halo > 0)
        slide(axis, number, own);
    }
    if (stage.getBand())
      ranges[own.front()] = context.band;
    emitLoops(own);
  }

private:
  int64_t getTrips(int64_t axis) {
    return llvm::divideCeilSigned(stage.getShape()[axis], getStep(stage, axis));
  }

  /// After its first tile, a chunk lacks only the row at the front of the halo.
  void slide(int64_t axis, const Index &tile, SmallVector<int64_t> &own) {
    KernelBuilder &b = context.b;
    int64_t halo = getHalo(stage, axis), extent = stage.getShape()[axis];
    AffineExpr now = b.getAffineDimExpr(0), first = b.getAffineDimExpr(1);
    ranges[axis].begin = affine::AffineApplyOp::create(
        b,
        AffineMap::get(2, 0,
                       now - halo + (now - first).ceilDiv(extent) * (2 * halo)),
        ValueRange{context.indices.toScalar(tile), context.chunk.begin});
    sliding = axis;
    llvm::erase(own, axis);
    own.insert(own.begin(), axis);
  }

  void emitSlidingLoop(ArrayRef<int64_t> inner) {
    KernelBuilder &b = context.b;
    IndexBuilder &indices = context.indices;
    int64_t extent = stage.getShape()[sliding];
    int64_t past = getLoopAlong(stage, sliding).getPeriodic()
                       ? getHalo(stage, sliding)
                       : 0;
    indices.loop(
        {-past, extent + past}, ranges.lookup(sliding), [&](const Index &row) {
          auto test = [&](arith::CmpIPredicate predicate, Value limit) {
            return arith::CmpIOp::create(b, predicate, indices.toScalar(row),
                                         limit);
          };
          evaluator.isOwn = b.broadcast(arith::AndIOp::create(
              b, test(arith::CmpIPredicate::sge, context.chunk.begin),
              test(arith::CmpIPredicate::slt, context.chunk.end)));
          // It stays affine, so that a stencil's core can be told from its
          // edges.
          enter(sliding,
                past == 0 ? row
                          : indices.wrap(
                                affine::AffineApplyOp::create(
                                    b,
                                    AffineMap::get(
                                        1, 0, (b.getAffineDimExpr(0)) % extent),
                                    indices.toScalar(row)),
                                0, extent - 1, /*isAffine=*/true));
          emitLoops(inner);
          counters.pop_back();
        });
  }

  void enter(int64_t axis, const Index &counter) {
    position[axis] = counter * getStep(stage, axis);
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
    return !loopsInStep(stage) &&
           llvm::all_of(stage.getOps<AccumulateOp>(), [&](AccumulateOp sum) {
             return llvm::all_of(axes, [&](int64_t axis) {
               return llvm::is_contained(sum.getAxes(), axis);
             });
           });
  }

  void emitLoops(ArrayRef<int64_t> axes, bool holding = false) {
    if (axes.empty())
      return emitBody();
    if (axes.front() == sliding)
      return emitSlidingLoop(axes.drop_front());
    if (!holding && allSumOver(axes))
      return evaluator.holdSums(withLanes(), [&] { emitLoops(axes, true); });
    auto body = [&](const Index &counter) {
      enter(axes.front(), counter);
      emitLoops(axes.drop_front(), holding);
      counters.pop_back();
    };
    Chunk range = ranges.lookup(axes.front());
    int64_t trips = getTrips(axes.front());
    if (axes.size() > 1 || loopsInStep(stage))
      return context.indices.loop({0, trips}, range, body);
    if (!range.begin && stage.getUnrolled() && !stage.getUnrolled()->empty() &&
        axes.front() == stage.getOrder()->back())
      return context.indices.loopOrUnroll(trips, true, body);
    emitInnermostLoop(context, stage, trips, range, body);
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
      ahead[axis] = sum * getStep(stage, axis);
    }
    return ahead;
  }

  /// The accesses that bring a large buffer into the cache.
  SmallVector<Access> findStreams() {
    int64_t lanes = axisOrNone(stage.getLanes()), sweep = getSweepAxis(stage);
    SmallVector<Access> streams;
    for (const Access &a : getAccesses(stage))
      if (!counters.empty() && isPrefetched(a) && !isGrid(a) &&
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

  /// The vectors of one step of a map.
  std::vector<Position> listBlock() {
    std::vector<Position> block{withLanes()};
    for (auto [axis, size] :
         llvm::enumerate(stage.getRegisters().value_or(ArrayRef<int64_t>())))
      if (axis != stage.getLanes())
        for (Position own : std::exchange(block, {}))
          for (int64_t i = 0; i < size; ++i, own[axis] = own[axis] + 1)
            block.push_back(own);
    return block;
  }

  /// The steps of the innermost loop that are near each other in time. The next
  /// tile is not, if there are many rows to go through first.
  int64_t getRun(int64_t rows) {
    int64_t axis = counters.back().first;
    for (auto [tile, own] : llvm::zip(stage.getTiles(), stage.getAxes()))
      if (own == axis && rows != noAxis && ranges.contains(axis) &&
          !llvm::is_contained(stage.getAxes(), rows) &&
          getTrips(rows) >= manyRows)
        return static_cast<int64_t>(getLoop(tile).getTile()) /
               getStep(stage, axis);
    return getTrips(axis);
  }

  void emitPointwise(ArrayRef<Access> streams) {
    DenseMap<const Storage *, int64_t> leads;
    int64_t rows = counters.size() > 1 ? counters.end()[-2].first : noAxis;
    for (const Access &access : streams) {
      const Storage &storage = context.storage.at(access.buffer);
      int64_t axis = access.getAxisMovingWith(counters.back().first);
      if (axis != noAxis && storage.layout.isInnermost(axis))
        leads[&storage] =
            getLead(storage.layout, getRun(rows) * context.b.width,
                    access.getAxisMovingWith(rows));
      else if (axis != noAxis)
        prefetch(context,
                 findLines(context, access, lookAhead(plainLookahead)));
    }
    // A row that is read again is in the cache, so memory can bring the next.
    for (const Access &access : getAccesses(stage))
      if (const Storage &storage = context.storage.at(access.buffer);
          isPrefetched(access) && access.isRead() && access.isIdentity() &&
          hasPartialSums() && !leads.contains(&storage))
        leads[&storage] = storage.layout.getStride(stage.getAxes().front());
    Places touched;
    context.memory.log = &touched;
    for (const Position &own : listBlock())
      for (Operation &op : *stage.getBody())
        if (isa<WriteOp, AccumulateOp>(op))
          evaluator.runSink(&op, own);
    context.memory.log = nullptr;
    evaluator.flushSums();
    prefetch(context, findLinesAhead(context, std::move(touched), leads));
  }

  void emitBody() {
    if (hasRegisterTile(stage))
      return emitRegisterTile(context, evaluator, stage, withLanes(), ranges);
    if (stage.getKind() == StageKind::scatter)
      return emitScatter(context, evaluator, stage, withLanes(), ranges);
    if (stage.getKind() == StageKind::spread)
      return emitSpread(context, evaluator, stage, withLanes());
    if (stage.getKind() == StageKind::sort)
      return emitSort(context, evaluator, stage, position);
    SmallVector<Access> streams = findStreams();
    if (stage.getKind() == StageKind::transpose) {
      if (!movesChannels(stage))
        for (const Access &access : streams)
          prefetchTile(access);
      emitTransposingCopy(context, stage, position);
    } else if (stage.getKind() == StageKind::sweep) {
      emitPeeledStep(context, stage, [&] {
        emitSweep(context, evaluator, stage, withLanes(), lookAhead(1),
                  streams);
      });
    } else if (stage.getKind() == StageKind::pack) {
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
  Ranges ranges;
  /// The axis along which its halo slides.
  int64_t sliding = noAxis;
  /// The axis and counter of each loop around the body, outermost first.
  SmallVector<std::pair<int64_t, Index>> counters;
};
} // namespace

void plan::emitStage(KernelContext &context, StageOp stage) {
  context.b.setLoc(stage.getLoc());
  context.b.width = stage.getLanes() ? getWidth(stage) : 1;
  StageEmitter(context, stage).emit();
}
