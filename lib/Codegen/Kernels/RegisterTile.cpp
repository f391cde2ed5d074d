//===- RegisterTile.cpp - A block of sums, kept in registers --------------===//

#include "RegisterTile.h"

#include "Remainders.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
/// Some sums of a stage, each with the position of its current term.
class Adder {
public:
  using Totals = std::vector<Storage>;

  Adder(KernelContext &context, Evaluator &evaluator, StageOp stage,
        const Ranges &ranges, std::vector<Position> positions, bool guarded)
      : context(context), b(context.b), memory(context.memory),
        evaluator(evaluator), stage(stage), ranges(ranges),
        term(getLoneSum(stage).getValue()), products(getProducts(term)),
        maxBlockTerms(Thresholds::of(stage).maxBlockTerms),
        positions(std::move(positions)), guarded(guarded) {}

  Totals addAll();

private:
  int64_t getTrips(int64_t axis) {
    return llvm::divideCeilSigned(stage.getShape()[axis], getStep(stage, axis));
  }
  int64_t countSteps(ArrayRef<int64_t> axes);
  Totals createTotals(Type scalar);
  Lanes evaluate(Value field, const Position &position);
  void addStep(const Totals &totals);
  void moveTo(int64_t axis, const Index &step);
  void addTerms(ArrayRef<int64_t> axes, const Index &start, int64_t count,
                const Totals &totals);
  void addBlocks(ArrayRef<int64_t> axes, const Totals &totals);

  KernelContext &context;
  KernelBuilder &b;
  Memory &memory;
  Evaluator &evaluator;
  StageOp stage;
  const Ranges &ranges;
  Value term;
  SmallVector<Operation *> products;
  int64_t maxBlockTerms;
  std::vector<Position> positions;
  /// The fast path has no NaN guard, and takes a strong product for a plain
  /// one.
  bool guarded;
};
} // namespace

static bool sumsLanes(StageOp stage) {
  return sumsInStep(stage, axisOrNone(stage.getLanes()));
}

int64_t Adder::countSteps(ArrayRef<int64_t> axes) {
  int64_t steps = 1;
  for (int64_t axis : axes) {
    LoopOp loop = getLoopAlong(stage, axis);
    steps *= loop ? static_cast<int64_t>(loop.getTile()) / getStep(stage, axis)
                  : getTrips(axis);
  }
  return steps;
}

Adder::Totals Adder::createTotals(Type scalar) {
  Totals totals;
  while (totals.size() < positions.size())
    totals.push_back(memory.createTotal(scalar, getParts(term)));
  return totals;
}

Lanes Adder::evaluate(Value field, const Position &position) {
  return context.math.select(sumsLanes(stage) ? evaluator.testLanes(position)
                                              : Value(),
                             evaluator.evaluate(field, position), {});
}

void Adder::addStep(const Totals &totals) {
  if (guarded || products.empty()) {
    for (auto [position, total] : llvm::zip(positions, totals))
      memory.addToTotal(total, evaluate(term, position));
    return;
  }
  Arithmetic &math = context.math;
  auto sums = llvm::map_to_vector(
      totals, [&](const Storage &total) { return memory.loadTotal(total); });
  // Product by product, so that few factors are live at a time.
  for (Operation *product : products)
    for (auto [position, sum] : llvm::zip(positions, sums)) {
      Lanes x = evaluate(product->getOperand(0), position),
            y = evaluate(product->getOperand(1), position);
      // In two steps, a complex product is four fused multiply-adds.
      for (Lanes part : {Lanes{x.re, nullptr}, Lanes{nullptr, x.im}})
        sum = math.add(sum, math.mul(part, y));
    }
  for (auto [total, sum] : llvm::zip(totals, sums))
    memory.setTotal(total, sum);
}

void Adder::moveTo(int64_t axis, const Index &step) {
  int64_t size = getStep(stage, axis);
  for (Position &position : positions)
    position[axis] = step * size + (size > 1 ? Index::lane() : 0);
}

/// Adds `count` steps from `start` of the first of `axes`, and all of the rest.
void Adder::addTerms(ArrayRef<int64_t> axes, const Index &start, int64_t count,
                     const Totals &totals) {
  auto body = [&](const Index &counter) {
    moveTo(axes[0], start + counter);
    if (axes.size() > 1)
      return addTerms(axes.drop_front(), 0, getTrips(axes[1]), totals);
    addStep(totals);
  };
  if (axes.size() == 1 && sumsLanes(stage) && !guarded)
    return emitInnermostLoop(context, stage, count, ranges.lookup(axes[0]),
                             body);
  context.indices.loop({0, count}, ranges.lookup(axes[0]), body);
}

void Adder::addBlocks(ArrayRef<int64_t> axes, const Totals &totals) {
  auto addBlock = [&](function_ref<void(const Totals &)> add) {
    Totals block = createTotals(getScalarType(term));
    add(block);
    for (auto [part, total] : llvm::zip(block, totals))
      memory.addToTotal(total, memory.loadTotal(part));
  };
  if (axes.empty())
    return addBlock([&](const Totals &block) { addStep(block); });
  int64_t trips = getTrips(axes[0]);
  int64_t steps = maxBlockTerms / countSteps(axes.drop_front());
  if (steps == 0 || ranges.contains(axes[0]))
    return context.indices.loop({0, trips}, ranges.lookup(axes[0]),
                                [&](const Index &counter) {
                                  moveTo(axes[0], counter);
                                  addBlocks(axes.drop_front(), totals);
                                });
  auto addRun = [&](const Index &start, int64_t count) {
    addBlock([&](const Totals &block) { addTerms(axes, start, count, block); });
  };
  context.indices.loop(trips / steps, [&](const Index &counter) {
    addRun(counter * steps, steps);
  });
  if (int64_t rest = trips % steps)
    addRun(trips - rest, rest);
}

Adder::Totals Adder::addAll() {
  auto axes = llvm::filter_to_vector(
      *stage.getOrder(), [&](int64_t axis) { return sumsInStep(stage, axis); });
  bool inBlocks =
      countSteps(axes) > maxBlockTerms && !getScalarType(term).isF64();
  Totals totals = createTotals(inBlocks ? b.getF64Type() : getScalarType(term));
  if (inBlocks)
    addBlocks(axes, totals);
  else
    addTerms(axes, 0, getTrips(axes[0]), totals);
  return totals;
}

namespace {
class TileEmitter {
public:
  TileEmitter(KernelContext &context, Evaluator &evaluator, StageOp stage,
              const Position &corner, const Ranges &ranges);

  void emit();

private:
  Position locate(const Index &number);
  void repair(const Adder::Totals &totals);
  void store(ArrayRef<Position> positions, const Adder::Totals &totals);

  KernelContext &context;
  KernelBuilder &b;
  Memory &memory;
  Evaluator &evaluator;
  StageOp stage;
  AccumulateOp sum;
  const Position &corner;
  const Ranges &ranges;
  /// The sums along each axis of the block. Those of the shortest side are
  /// neighbours, so that only its factors are held.
  SmallVector<std::pair<int64_t, int64_t>> sides;
  int64_t count = 1;
};
} // namespace

TileEmitter::TileEmitter(KernelContext &context, Evaluator &evaluator,
                         StageOp stage, const Position &corner,
                         const Ranges &ranges)
    : context(context), b(context.b), memory(context.memory),
      evaluator(evaluator), stage(stage), sum(getLoneSum(stage)),
      corner(corner), ranges(ranges) {
  for (auto [axis, size] : llvm::enumerate(*stage.getRegisters()))
    if (!sumsInStep(stage, static_cast<int64_t>(axis))) {
      sides.emplace_back(axis == stage.getLanes() ? size / b.width : size,
                         axis);
      count *= sides.back().first;
    }
  llvm::sort(sides);
}

/// The first term of one sum. Rows past the end repeat the last one.
Position TileEmitter::locate(const Index &number) {
  IndexBuilder &indices = context.indices;
  Position position = corner;
  Index rest = number;
  for (auto [size, axis] : sides) {
    Index own = size > 1 ? indices.mod(rest, size) : 0;
    rest = indices.floorDiv(rest, size);
    position[axis] =
        axis == axisOrNone(stage.getLanes())
            ? corner[axis] + own * b.width
            : indices.clamp(corner[axis] + own, stage.getShape()[axis]);
  }
  return position;
}

/// Strong products differ from plain ones only where those give NaN, so their
/// tests, which cost more than the product, are left for such sums.
void TileEmitter::repair(const Adder::Totals &totals) {
  auto isLost = [&](Lanes sums) -> Value {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, sums.re,
                                 sums.im ? sums.im : sums.re);
  };
  Lanes all;
  for (const Storage &total : totals)
    all = context.math.add(all, memory.loadTotal(total));
  auto branch = scf::IfOp::create(
      b, vector::ReductionOp::create(b, vector::CombiningKind::OR, isLost(all)),
      /*withElseRegion=*/false);
  // One sum at a time, which keeps this seldom-used code short.
  b.inScope(branch.thenBlock(), [&] {
    const Layout &layout = totals.front().layout;
    Storage saved = memory.createScratch(count, layout.scalar, layout.parts);
    Index lane = b.width > 1 ? Index::lane() : 0;
    for (int64_t number : llvm::seq(count))
      memory.store(saved, {number, lane}, memory.loadTotal(totals[number]));
    context.indices.loop(count, [&](const Index &number) {
      Adder adder(context, evaluator, stage, ranges, {locate(number)},
                  /*guarded=*/true);
      Lanes again = memory.loadTotal(adder.addAll().front());
      Lanes first = memory.load(saved, {number, lane});
      memory.store(saved, {number, lane},
                   context.math.select(isLost(first), again, first));
    });
    for (int64_t number : llvm::seq(count))
      memory.setTotal(totals[number], memory.load(saved, {number, lane}));
  });
}

void TileEmitter::store(ArrayRef<Position> positions,
                        const Adder::Totals &totals) {
  Arithmetic &math = context.math;
  const Storage &storage = context.storage.at(sum.getBuffer());
  Value isFirst = testFirstTile(context, stage, corner);
  // All loads come first, as a row may be there twice.
  std::vector<std::pair<Position, Lanes>> sums;
  for (auto [position, total] : llvm::zip(positions, totals)) {
    Position kept;
    for (auto [axis, index] : llvm::enumerate(position))
      if (!llvm::is_contained(sum.getAxes(), axis))
        kept.push_back(index);
    Lanes value = memory.loadTotal(total);
    if (sumsLanes(stage))
      value = {math.addLanes(value.re), math.addLanes(value.im)};
    if (isFirst) {
      // A partial sum starts at zero.
      Lanes before = memory.load(storage, kept);
      value =
          math.add(sum.getPartial() ? before : math.select(isFirst, {}, before),
                   math.convert(value, storage.layout.scalar));
    }
    sums.emplace_back(kept, value);
  }
  for (const auto &[kept, value] : sums)
    memory.store(storage, kept, value);
}

void TileEmitter::emit() {
  std::vector<Position> positions;
  for (int64_t number : llvm::seq(count))
    positions.push_back(locate(number));
  Adder::Totals totals =
      Adder(context, evaluator, stage, ranges, positions, /*guarded=*/false)
          .addAll();
  if (llvm::any_of(getProducts(sum.getValue()),
                   llvm::IsaPred<cel::StrongMulOp>))
    repair(totals);
  store(positions, totals);
}

void plan::emitRegisterTile(KernelContext &context, Evaluator &evaluator,
                            StageOp stage, const Position &corner,
                            const Ranges &ranges) {
  auto emit = [&] {
    TileEmitter(context, evaluator, stage, corner, ranges).emit();
  };
  // Dot products peel their own loop.
  if (sumsLanes(stage))
    return emit();
  emitPeeledStep(context, stage, emit);
}
