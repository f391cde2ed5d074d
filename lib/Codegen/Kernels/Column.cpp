//===- Column.cpp - A thread that owns a column of a grid -----------------===//

#include "Spread.h"

#include "Threads.h"
#include "cel/Codegen/Vector/Footprint.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
class ColumnSpreader {
public:
  ColumnSpreader(KernelContext &context, Evaluator &evaluator, StageOp stage,
                 const Position &corner)
      : context(context), b(context.b), evaluator(evaluator),
        sampling(*Sampling::match(getWholeOp(stage))),
        owner(*Ownership::of(sampling)),
        storage(
            context.storage.at((*stage.getOps<WriteOp>().begin()).getBuffer())),
        real(getScalarType(sampling.getInput())), target(corner),
        owned(corner[sampling.getLeading() + owner.axis]) {}

  void run();

private:
  Index findTap(const Position &source);
  void ifTouching(const Position &source, function_ref<void()> body);
  void addLine(Position source);
  void addTaps(Footprint &footprint, int64_t axis, Lanes term);

  KernelContext &context;
  KernelBuilder &b;
  Evaluator &evaluator;
  Sampling sampling;
  Ownership owner;
  const Storage &storage;
  Type real;
  Position target;
  Index owned;
};
} // namespace

void ColumnSpreader::run() {
  int64_t leading = sampling.getLeading();
  auto others =
      llvm::to_vector(llvm::seq(leading, leading + sampling.getRank()));
  llvm::erase(others, leading + owner.axis);
  loopAlong(
      context, sampling.gridded, others, target,
      [&](const Position &cell) { context.memory.store(storage, cell, {}); });
  Position source(ArrayRef(target).take_front(leading));
  source.resize(sampling.sampled.size());
  loopAlong(context, sampling.sampled, ArrayRef(owner.tested).drop_back(),
            source, [&](const Position &line) { addLine(line); });
}

/// Which of the sample's taps falls in the column. It may be out of range.
Index ColumnSpreader::findTap(const Position &source) {
  Value position = Footprint::evaluate(context, evaluator, sampling, source,
                                       real)[owner.axis]
                       .position;
  return owned + (sampling.getTaps(owner.axis) - 1) -
         clampPosition(context, position,
                       sampling.countPositions(owner.axis) + 1);
}

void ColumnSpreader::ifTouching(const Position &source,
                                function_ref<void()> body) {
  emitBranch(context,
             arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                   context.indices.toScalar(findTap(source)),
                                   b.index(sampling.getTaps(owner.axis))),
             body, {});
}

/// Finds the first and last runs that touch the column before it adds any, so
/// that the threads of a warp add theirs at the same time.
void ColumnSpreader::addLine(Position source) {
  Memory &memory = context.memory;
  int64_t axis = owner.tested.back(), extent = sampling.sampled[axis];
  Type whole = b.getI32Type();
  Storage begin = memory.createTotal(whole, 1),
          end = memory.createTotal(whole, 1);
  memory.setTotal(begin, {b.splat(static_cast<double>(extent), whole)});
  emitLoop(context, extent, [&](const Index &run) {
    source[axis] = run;
    ifTouching(source, [&] {
      memory.setTotal(begin, {arith::MinUIOp::create(
                                 b, memory.loadTotal(begin).re,
                                 context.indices.toVector(run, whole))});
      memory.setTotal(end, {context.indices.toVector(run + 1, whole)});
    });
  });
  auto load = [&](const Storage &bound) {
    return context.indices.toScalar(
        clampPosition(context, memory.loadTotal(bound).re, extent + 1));
  };
  Value first = load(begin), last = load(end);
  emitLoop(context, first, last, {0, extent}, [&](const Index &run) {
    source[axis] = run;
    Index tap =
        context.indices.clamp(findTap(source), sampling.getTaps(owner.axis));
    ifTouching(source, [&] {
      loopAlong(
          context, sampling.sampled, owner.runs, source,
          [&](const Position &sample) {
            Footprint footprint(context, sampling,
                                Footprint::evaluate(context, evaluator,
                                                    sampling, sample, real));
            Lanes term = context.math.convert(
                evaluator.evaluate(sampling.getInput(), sample), real);
            addTaps(footprint, 0,
                    context.math.mul(term, {footprint.weigh(owner.axis, tap)}));
          });
    });
  });
}

void ColumnSpreader::addTaps(Footprint &footprint, int64_t axis, Lanes term) {
  Arithmetic &math = context.math;
  if (axis == owner.axis)
    return addTaps(footprint, axis + 1, term);
  if (axis == sampling.getRank())
    return context.memory.store(
        storage, target,
        math.add(context.memory.load(storage, target),
                 math.convert(term, storage.layout.scalar)));
  footprint.forEachTapInside(axis, [&](const Index &index, Value weight) {
    target[sampling.getLeading() + axis] = index;
    addTaps(footprint, axis + 1, math.mul(term, {weight}));
  });
}

void plan::emitColumn(KernelContext &context, Evaluator &evaluator,
                      StageOp stage, const Position &corner) {
  ColumnSpreader(context, evaluator, stage, corner).run();
}
