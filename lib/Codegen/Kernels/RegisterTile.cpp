//===- RegisterTile.cpp - A block of sums, kept in registers --------------===//

#include "RegisterTile.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

/// The first term of each sum. Rows past the end repeat the last one.
static std::vector<Position> listSums(KernelContext &context, StageOp stage,
                                      const Position &corner) {
  std::vector<Position> positions{corner};
  for (auto [axis, size] : llvm::enumerate(*stage.getRegisters())) {
    if (llvm::is_contained(getLoneSum(stage).getAxes(), axis))
      continue;
    bool isLanes = axis == *stage.getLanes();
    for (Position position : std::exchange(positions, {}))
      for (int64_t i = 0; i < size; i += isLanes ? context.b.width : 1) {
        position[axis] = isLanes
                             ? corner[axis] + i
                             : context.indices.clamp(corner[axis] + i,
                                                     stage.getShape()[axis]);
        positions.push_back(position);
      }
  }
  return positions;
}

namespace {
class TileEmitter {
public:
  TileEmitter(KernelContext &context, Evaluator &evaluator, StageOp stage,
              const Position &corner)
      : context(context), b(context.b), memory(context.memory),
        evaluator(evaluator), shape(stage.getShape()), sum(getLoneSum(stage)),
        term(sum.getValue()),
        maxBlockTerms(Thresholds::of(stage).maxBlockTerms),
        positions(listSums(context, stage, corner)) {}

  void emit();

private:
  using Totals = std::vector<Storage>;
  Totals createTotals(Type scalar);
  void addTerm(const Position &position, const Storage &total);
  void moveTo(int64_t axis, const Index &index);
  void addTerms(ArrayRef<int64_t> axes, const Index &start, int64_t count,
                const Totals &totals);
  void addBlocks(ArrayRef<int64_t> axes, int64_t terms, const Totals &totals);
  Totals addAll();
  void repair(const Totals &totals);

  KernelContext &context;
  KernelBuilder &b;
  Memory &memory;
  Evaluator &evaluator;
  ArrayRef<int64_t> shape;
  AccumulateOp sum;
  Value term;
  int64_t maxBlockTerms;
  std::vector<Position> positions;
  /// The fast path has no NaN guard, and takes a strong product for a plain
  /// one.
  bool guarded = false;
};
} // namespace

TileEmitter::Totals TileEmitter::createTotals(Type scalar) {
  Totals totals;
  while (totals.size() < positions.size())
    totals.push_back(memory.createTotal(scalar, getParts(term)));
  return totals;
}

void TileEmitter::addTerm(const Position &position, const Storage &total) {
  Operation *op = term.getDefiningOp();
  if (!isa<cel::MulOp>(op) && !(!guarded && isa<cel::StrongMulOp>(op)))
    return memory.addToTotal(total, evaluator.evaluate(term, position));
  // In two steps, a complex product is four fused multiply-adds.
  Lanes x = evaluator.evaluate(op->getOperand(0), position),
        y = evaluator.evaluate(op->getOperand(1), position);
  for (Lanes part : {Lanes{x.re, nullptr}, Lanes{nullptr, x.im}})
    memory.addToTotal(total, context.math.mul(part, y));
}

void TileEmitter::moveTo(int64_t axis, const Index &index) {
  for (Position &position : positions)
    position[axis] = index;
}

/// Adds `count` steps from `start` of the first of `axes`, and all of the rest.
void TileEmitter::addTerms(ArrayRef<int64_t> axes, const Index &start,
                           int64_t count, const Totals &totals) {
  context.indices.loop(count, [&](const Index &counter) {
    moveTo(axes[0], start + counter);
    if (axes.size() > 1)
      return addTerms(axes.drop_front(), 0, shape[axes[1]], totals);
    for (auto [position, total] : llvm::zip(positions, totals))
      addTerm(position, total);
  });
}

void TileEmitter::addBlocks(ArrayRef<int64_t> axes, int64_t terms,
                            const Totals &totals) {
  int64_t extent = shape[axes[0]], steps = maxBlockTerms / (terms / extent);
  if (steps == 0)
    return context.indices.loop(extent, [&](const Index &counter) {
      moveTo(axes[0], counter);
      addBlocks(axes.drop_front(), terms / extent, totals);
    });
  auto addBlock = [&](const Index &start, int64_t count) {
    Totals block = createTotals(getScalarType(term));
    addTerms(axes, start, count, block);
    for (auto [part, total] : llvm::zip(block, totals))
      memory.addToTotal(total, memory.loadTotal(part));
  };
  context.indices.loop(extent / steps, [&](const Index &counter) {
    addBlock(counter * steps, steps);
  });
  if (int64_t rest = extent % steps)
    addBlock(extent - rest, rest);
}

TileEmitter::Totals TileEmitter::addAll() {
  int64_t terms = getSize(term) / getSize(sum.getBuffer());
  bool inBlocks = terms > maxBlockTerms && !getScalarType(term).isF64();
  Totals totals = createTotals(inBlocks ? b.getF64Type() : getScalarType(term));
  if (inBlocks)
    addBlocks(sum.getAxes(), terms, totals);
  else
    addTerms(sum.getAxes(), 0, shape[sum.getAxes()[0]], totals);
  return totals;
}

/// Strong products differ from plain ones only where those give NaN, so their
/// tests, which cost more than the product, are left for such sums.
void TileEmitter::repair(const Totals &totals) {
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
  b.inScope(branch.thenBlock(), [&] {
    guarded = true;
    for (auto [total, again] : llvm::zip(totals, addAll())) {
      Lanes first = memory.loadTotal(total);
      memory.setTotal(
          total,
          context.math.select(isLost(first), memory.loadTotal(again), first));
    }
  });
}

void TileEmitter::emit() {
  Totals totals = addAll();
  if (term.getDefiningOp<cel::StrongMulOp>())
    repair(totals);
  for (auto [position, total] : llvm::zip(positions, totals)) {
    Position kept;
    for (auto [axis, index] : llvm::enumerate(position))
      if (!llvm::is_contained(sum.getAxes(), axis))
        kept.push_back(index);
    memory.store(context.storage.at(sum.getBuffer()), kept,
                 memory.loadTotal(total));
  }
}

void plan::emitRegisterTile(KernelContext &context, Evaluator &evaluator,
                            StageOp stage, const Position &corner) {
  TileEmitter(context, evaluator, stage, corner).emit();
}
