//===- Scatter.cpp - Terms that are added at positions --------------------===//

#include "Scatter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
class ScatterEmitter {
public:
  ScatterEmitter(KernelContext &context, Evaluator &evaluator, StageOp stage,
                 const Position &corner, const Ranges &ranges)
      : context(context), b(context.b), evaluator(evaluator), stage(stage),
        ranges(ranges), sum(getLoneSum(stage)),
        storage(context.storage.at(sum.getBuffer())),
        axis(sum.getAxes().front()), extent(getShape(sum.getBuffer())[axis]),
        lanes(axisOrNone(stage.getLanes())),
        acrossLanes(b.width > 1 && llvm::is_contained(sum.getAxes(), lanes)),
        position(corner), target(corner) {
    target.erase(target.begin() + axis + 1,
                 target.begin() + sum.getAxes().back() + 1);
  }

  void clear();
  void addTerms(ArrayRef<int64_t> axes);

private:
  void addAt(const Index &index, Lanes term);
  void addLaneByLane(Value found, Lanes term);
  void addTerm();

  KernelContext &context;
  KernelBuilder &b;
  Evaluator &evaluator;
  StageOp stage;
  const Ranges &ranges;
  AccumulateOp sum;
  const Storage &storage;
  /// Of the buffer: the axis that the positions point into.
  int64_t axis, extent;
  int64_t lanes;
  /// Whether the lanes hold terms of one line, which may share a position.
  bool acrossLanes;
  /// In the stage, and in the buffer.
  Position position, target;
};
} // namespace

void ScatterEmitter::clear() {
  int64_t step = acrossLanes ? b.width : 1;
  context.indices.loop(
      llvm::divideCeilSigned(extent, step), [&](const Index &counter) {
        target[axis] = counter * step + (acrossLanes ? Index::lane() : 0);
        context.memory.store(storage, target, {});
      });
}

void ScatterEmitter::addAt(const Index &index, Lanes term) {
  target[axis] = index;
  context.memory.store(
      storage, target,
      context.math.add(context.memory.load(storage, target), term));
}

void ScatterEmitter::addLaneByLane(Value found, Lanes term) {
  for (int64_t lane : llvm::seq(b.width)) {
    Index index = evaluator.toIndex(found, lane, extent);
    llvm::SaveAndRestore scalar(b.width, int64_t{1});
    Lanes own;
    for (int64_t part : {0, 1})
      if (term[part])
        own[part] = b.broadcast(vector::ExtractOp::create(b, term[part], lane));
    addAt(index, own);
  }
}

void ScatterEmitter::addTerm() {
  Arithmetic &math = context.math;
  auto [found, inside] = evaluator.lookUp(sum.getPositions(), position, extent);
  Lanes term = math.convert(
      math.select(math.both(inside, evaluator.testLanes(position)),
                  evaluator.evaluate(sum.getValue(), position), {}),
      storage.layout.scalar);
  if (!acrossLanes) {
    bool isUniform =
        b.width == 1 ||
        (mlir::cel::getUniformAxes(sum.getPositions()) >> lanes & 1);
    return addAt(evaluator.toIndex(found,
                                   isUniform ? std::optional(0) : std::nullopt,
                                   extent),
                 term);
  }
  if (extent < b.width ||
      storage.layout.getStride(axis) != storage.layout.parts)
    return addLaneByLane(found, term);

  // The sums are the same either way.
  evaluator.branchOnRow(
      found, extent,
      [&](const Index &row) {
        addAt(row, term);
        return Lanes();
      },
      [&] {
        addLaneByLane(found, term);
        return Lanes();
      });
}

void ScatterEmitter::addTerms(ArrayRef<int64_t> axes) {
  if (axes.empty())
    return addTerm();
  int64_t own = axes.front(), step = own == lanes ? b.width : 1;
  context.indices.loop({0, llvm::divideCeilSigned(stage.getShape()[own], step)},
                       ranges.lookup(own), [&](const Index &counter) {
                         position[own] =
                             counter * step + (step > 1 ? Index::lane() : 0);
                         addTerms(axes.drop_front());
                       });
}

void plan::emitScatter(KernelContext &context, Evaluator &evaluator,
                       StageOp stage, const Position &corner,
                       const Ranges &ranges) {
  ScatterEmitter emitter(context, evaluator, stage, corner, ranges);
  // A partial sum starts at zero. Any other does in the first of its tiles.
  if (!getLoneSum(stage).getPartial()) {
    Value isFirst = testFirstTile(context, stage, corner);
    if (isFirst)
      context.b.inScope(
          scf::IfOp::create(context.b,
                            vector::ExtractOp::create(context.b, isFirst, 0),
                            /*withElseRegion=*/false)
              .thenBlock(),
          [&] { emitter.clear(); });
    else
      emitter.clear();
  }
  emitter.addTerms(llvm::filter_to_vector(*stage.getOrder(), [&](int64_t axis) {
    return llvm::is_contained(getLoneSum(stage).getAxes(), axis);
  }));
}
