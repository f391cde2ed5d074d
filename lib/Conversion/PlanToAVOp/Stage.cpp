//===- Stage.cpp - The loops of one stage ---------------------------------===//

#include "Stage.h"

#include "Sweep.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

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

namespace {
class StageEmitter {
public:
  StageEmitter(KernelContext &context, StageOp stage)
      : context(context), stage(stage), evaluator(context, stage),
        position(stage.getShape().size()) {}

  void emit() {
    Index innermost;
    for (auto [tile, axis] : llvm::zip(stage.getTiles(), stage.getAxes())) {
      innermost = context.tiles.at(tile);
      position[axis] = innermost * getTile(axis);
    }
    auto free = llvm::filter_to_vector(*stage.getOrder(), [&](int64_t axis) {
      return axis != getWholeAxis(stage) &&
             !llvm::is_contained(stage.getAxes(), axis);
    });
    emitLoops(free, innermost);
  }

private:
  int64_t getTile(int64_t axis) { return getTileSize(stage, axis); }

  void emitLoops(ArrayRef<int64_t> axes, const Index &innermost) {
    if (axes.empty())
      return emitBody(innermost);
    int64_t axis = axes.front();
    context.indices.loop(
        llvm::divideCeilSigned(stage.getShape()[axis], getTile(axis)),
        [&](const Index &i) {
          position[axis] = i * getTile(axis);
          emitLoops(axes.drop_front(), i.terms.empty() ? innermost : i);
        });
  }

  void emitBody(const Index &innermost) {
    // The hardware follows a plain loop, but not the legs of a butterfly.
    bool plain = getWholeAxis(stage) == noAxis && !stage.getAcross();
    context.memory.lookahead = plain ? Index() : innermost;
    if (stage.getAcross())
      return emitTransposingCopy(context, stage, position);
    Position lanes = position;
    if (std::optional<uint64_t> axis = stage.getLanes();
        axis && context.b.width > 1)
      lanes[*axis] = lanes[*axis] + Index::lane();
    if (getSweepAxis(stage) != noAxis)
      return emitSweep(context, evaluator, stage, lanes);
    if (!plain)
      return emitPacking(context, evaluator, *stage.getOps<WriteOp>().begin(),
                         lanes);
    for (Operation &op : *stage.getBody())
      if (isa<WriteOp, AccumulateOp>(op))
        evaluator.runSink(&op, lanes);
    evaluator.flushSums();
  }

  KernelContext &context;
  StageOp stage;
  Evaluator evaluator;
  Position position;
};
} // namespace

void plan::emitStage(KernelContext &context, StageOp stage) {
  context.b.setLoc(stage.getLoc());
  context.b.width = stage.getLanes() ? getWidth(stage) : 1;
  StageEmitter(context, stage).emit();
}
