//===- Evaluator.cpp - The fields of a stage, one vector at a time --------===//

#include "cel/Codegen/Vector/Evaluator.h"

#include "cel/Codegen/Vector/KnownLines.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::plan;

static KernelBuilder::Key makeKey(Value field, const Position &position) {
  KernelBuilder::Key key{KernelBuilder::Field, reinterpret_cast<intptr_t>(
                                                   field.getAsOpaquePointer())};
  // A transform cannot be computed again, so every way to write the one index
  // of a unit axis must find the value that define() gave.
  bool defined = Transform::match(field.getDefiningOp()).has_value();
  for (auto [extent, index] : llvm::zip(getShape(field), position))
    if (!defined || extent > 1)
      index.appendTo(key);
  return key;
}

Evaluator::Evaluator(KernelContext &context, StageOp stage)
    : context(context), b(context.b), indices(context.indices),
      math(context.math), stage(stage),
      wide(llvm::product_of(stage.getShape()) == 1) {}

bool Evaluator::canEvaluate(Operation *op) {
  return isView(op) || Arithmetic::canEmit(op) || Transform::match(op) ||
         isa<cel::ConstantOp, cel::ReduceOp, ReadOp, WriteOp, AccumulateOp,
             TableOp, TakeOp>(op);
}

Type Evaluator::getPrecision(Value field) {
  if (getElementType(field).isInteger(1))
    return b.getI1Type();
  return wide ? b.getF64Type() : getScalarType(field);
}

Lanes Evaluator::evaluate(Value field, const Position &position) {
  return b.remember(makeKey(field, position),
                    [&] { return compute(field.getDefiningOp(), position); });
}

void Evaluator::define(Value field, const Position &position, Lanes value) {
  b.remember(makeKey(field, position), [&] { return value; });
}

Lanes Evaluator::compute(Operation *op, Position position) {
  Type real = getPrecision(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Lanes>(op)
      .Case([&](ReadOp op) { return read(op, position); })
      .Case([&](TableOp op) { return readTable(op, position); })
      .Case([&](TakeOp op) { return take(op, position); })
      .Case([&](cel::PadOp op) { return pad(op, position); })
      .Case([&](cel::RollOp op) { return roll(op, position, 0); })
      .Case([&](cel::ReshapeOp op) { return reshape(op, position); })
      .Case([&](cel::ReduceOp op) { return sum(op, position, 0); })
      .Case([&](cel::ConstantOp op) {
        auto part = [&](const APFloat &value) {
          if (value.isZero())
            return Value();
          return b.splat(real.isInteger() ? -1 : value.convertToDouble(), real);
        };
        return Lanes{part(op.getRe()), part(op.getIm())};
      })
      .Case([&](cel::BroadcastOp op) {
        Position inner;
        for (auto [extent, axis] :
             llvm::zip(getShape(op.getInput()), op.getAxes()))
          inner.push_back(extent == 1 ? 0 : position[axis]);
        return evaluate(op.getInput(), inner);
      })
      .Case([&](cel::TransposeOp op) {
        Position inner(position.size());
        for (auto [index, axis] : llvm::zip(position, op.getAxes()))
          inner[axis] = index;
        return evaluate(op.getInput(), inner);
      })
      .Case([&](cel::SliceOp op) {
        for (auto [index, start, stride] :
             llvm::zip(position, op.getStarts(), op.getStrides()))
          index = index * stride + start;
        return evaluate(op.getInput(), position);
      })
      .Default([&](Operation *) {
        auto operands = llvm::map_to_vector(
            op->getOperands(), [&](Value x) { return evaluate(x, position); });
        if (isa<cel::ProjectOp>(op) && !operands.front().re)
          return Lanes();
        if (isa<cel::CompareOp>(op))
          real = getPrecision(op->getOperand(0));
        return math.emit(op, operands, real);
      });
}

Value Evaluator::testLanes(const Position &position) {
  int64_t lanes = axisOrNone(stage.getLanes());
  return lanes == noAxis
             ? nullptr
             : indices.testWithin(position[lanes], stage.getShape()[lanes]);
}

Value Evaluator::evaluateMask(Value mask, const Position &position) {
  Value kept = math.orZero(evaluate(mask, position).re, b.getI1Type());
  return math.both(kept, testLanes(position));
}

Lanes Evaluator::read(ReadOp op, const Position &position) {
  if (op.getMask() && !evaluate(op.getMask(), position).re)
    return {};
  const Storage &storage = context.storage.at(op.getBuffer());
  Lanes value =
      op.getMask()
          ? context.memory.loadPacked(storage, position,
                                      evaluateMask(op.getMask(), position))
          : context.memory.load(storage, position);
  return math.convert(value, getPrecision(op));
}

Lanes Evaluator::readTable(TableOp op, const Position &position) {
  bool isMask = getElementType(op).isInteger(1);
  if (auto known = getKnownElement(op, position); known && isMask)
    return {*known != 0 ? b.splat(-1, b.getI1Type()) : Value()};
  SmallVector<double> values;
  if (isMask)
    llvm::append_range(values, op.getValues().getValues<bool>());
  else if (getParts(op) == 2)
    for (std::complex<APFloat> value :
         op.getValues().getValues<std::complex<APFloat>>())
      values.append(
          {value.real().convertToDouble(), value.imag().convertToDouble()});
  else
    for (const APFloat &value : op.getValues().getValues<APFloat>())
      values.push_back(value.convertToDouble());
  Storage storage{b.table(getScalarType(op), values), Layout::of(op)};
  return math.convert(context.memory.load(storage, position), getPrecision(op));
}

Lanes Evaluator::pad(cel::PadOp op, Position position) {
  Value inside;
  for (auto [axis, index] : llvm::enumerate(position)) {
    int64_t extent = getShape(op.getInput())[axis];
    int64_t stride = op.getStrides()[axis];
    index = (index - op.getStarts()[axis]) * (stride < 0 ? -1 : 1);
    Index remainder = indices.mod(index, std::abs(stride));
    index = indices.floorDiv(index, std::abs(stride));
    if (indices.isOutside(index, extent) || indices.isOutside(remainder, 1))
      return {};
    inside = math.both(inside, indices.testWithin(remainder, 1));
    if (extent < getShape(op)[axis])
      inside = math.both(inside, indices.testWithin(index, extent));
  }
  return math.select(inside, evaluate(op.getInput(), position), {});
}

Lanes Evaluator::roll(cel::RollOp op, Position position, size_t axis) {
  if (axis == position.size())
    return evaluate(op.getInput(), position);
  int64_t extent = getShape(op)[axis];
  int64_t shift = llvm::mod(op.getShifts()[axis], extent);
  Index &index = position[axis];
  if (shift != 0)
    indices.markEdges(index - shift, extent);
  if (shift == 0 || !indices.isVarying(index)) {
    index = shift == 0 ? index : indices.mod(index - shift, extent);
    return roll(op, position, axis + 1);
  }
  // Two masked loads, one from each side of the seam, beat a gather.
  index = index - shift;
  if (indices.isOutside(index, extent))
    index = index + extent;
  Value unwrapped = indices.testWithin(index, extent);
  Lanes near = roll(op, position, axis + 1);
  if (!unwrapped)
    return near;

  index = index + extent;
  return math.select(unwrapped, near, roll(op, position, axis + 1));
}

Lanes Evaluator::reshape(cel::ReshapeOp op, const Position &position) {
  // Runs of axes with equal products map onto each other, and no further: an
  // index in the padding of one run must not carry into the next.
  ArrayRef<int64_t> from = getShape(op.getInput()), to = getShape(op);
  Position inner(from.size());
  size_t i = from.size(), j = to.size();
  while (i > 0) {
    if (from[i - 1] == 1) {
      --i;
      continue;
    }
    size_t end = i;
    int64_t fromSize = from[--i], toSize = 1;
    Index flat;
    while (toSize != fromSize)
      if (toSize > fromSize) {
        fromSize *= from[--i];
      } else if (to[--j] > 1) {
        flat = flat + position[j] * toSize;
        toSize *= to[j];
      }
    for (size_t axis = end - 1; axis > i; --axis) {
      inner[axis] = indices.mod(flat, from[axis]);
      flat = indices.floorDiv(flat, from[axis]);
    }
    inner[i] = flat;
  }
  return evaluate(op.getInput(), inner);
}

Lanes Evaluator::sum(cel::ReduceOp op, Position position, size_t done) {
  if (done == op.getAxes().size())
    return evaluate(op.getInput(), position);
  int64_t axis = op.getAxes()[done];
  position.insert(position.begin() + axis, 0);
  Lanes total;
  for (int64_t term : llvm::seq(getShape(op.getInput())[axis])) {
    position[axis] = term;
    total = math.add(total, sum(op, position, done + 1));
  }
  return total;
}

Lanes Evaluator::take(TakeOp op, Position position) {
  Index *first = &position[op.getAxis()];
  Position taken(first, first + getShape(op.getPositions()).size());
  Index &index = *position.erase(first, first + taken.size() - 1);
  if (auto known = getKnownElement(op.getPositions(), taken)) {
    if (!(*known > -1 &&
          *known < static_cast<double>(getShape(op.getInput())[op.getAxis()])))
      return {};
    index = static_cast<int64_t>(*known);
    return evaluate(op.getInput(), position);
  }
  int64_t extent = getShape(op.getInput())[op.getAxis()];
  Type real = getPrecision(op.getPositions()), i32 = b.getI32Type();
  Value found = math.orZero(evaluate(op.getPositions(), taken).re, real);
  Value inside = math.both(
      arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, found,
                            b.splat(-1, real)),
      arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, found,
                            b.splat(static_cast<double>(extent), real)));
  // The minimum changes nothing, but the verifier must see the range.
  found = arith::MinUIOp::create(
      b,
      arith::FPToSIOp::create(b, b.vectorOf(i32),
                              math.select(inside, {found}, {}).re),
      b.splat(static_cast<double>(extent - 1), i32));
  if (llvm::none_of(taken,
                    [&](const Index &i) { return indices.isVarying(i); }))
    found = arith::IndexCastOp::create(b, b.getIndexType(),
                                       vector::ExtractOp::create(b, found, 0));
  index = indices.wrap(found, 0, extent - 1);
  return math.select(inside, evaluate(op.getInput(), position), {});
}

void Evaluator::accumulate(AccumulateOp op, const Position &position) {
  Lanes term = evaluate(op.getValue(), position);
  if (llvm::is_contained(op.getAxes(), axisOrNone(stage.getLanes())))
    term = math.select(testLanes(position), term, {});
  if (getSize(op.getBuffer()) == 1) {
    Lanes &pending = terms[op.getBuffer()];
    pending = math.add(pending, term);
  } else if (held.contains(op)) {
    context.memory.addToTotal(held[op], term);
  } else {
    addToBuffer(op, position, term);
  }
}

void Evaluator::addToBuffer(AccumulateOp op, const Position &position,
                            Lanes term) {
  bool acrossLanes =
      llvm::is_contained(op.getAxes(), axisOrNone(stage.getLanes()));

  const Storage &storage = context.storage.at(op.getBuffer());
  term = math.convert(term, storage.layout.scalar);
  if (acrossLanes)
    term = {math.addLanes(term.re), math.addLanes(term.im)};
  Position kept;
  Index progress;
  for (auto [axis, index] : llvm::enumerate(position))
    if (llvm::is_contained(op.getAxes(), axis))
      progress = progress + index.atFirstLane();
    else
      kept.push_back(index);
  Value first = indices.testWithin(progress, 1);
  Lanes before = math.select(first, {}, context.memory.load(storage, kept));
  context.memory.store(storage, kept, math.add(before, term));
}

void Evaluator::runSink(Operation *sink, const Position &position) {
  auto write = dyn_cast<WriteOp>(sink);
  if (!write)
    return accumulate(cast<AccumulateOp>(sink), position);
  const Storage &storage = context.storage.at(write.getBuffer());
  Lanes value = evaluate(write.getValue(), position);
  if (write.getMask())
    context.memory.storePacked(storage, position,
                               evaluateMask(write.getMask(), position), value);
  else
    context.memory.store(storage, position, value);
}

void Evaluator::flushSums() {
  for (auto [buffer, term] : terms.takeVector())
    context.memory.addToTotal(context.storage.at(buffer), term);
}

void Evaluator::holdSums(const Position &position, function_ref<void()> loops) {
  for (AccumulateOp sum : stage.getOps<AccumulateOp>())
    if (Value buffer = sum.getBuffer(); getSize(buffer) > 1)
      held[sum] =
          context.memory.createTotal(getScalarType(buffer), getParts(buffer));
  loops();
  for (const auto &[sum, total] : held.takeVector())
    addToBuffer(cast<AccumulateOp>(sum), position,
                context.memory.loadTotal(total));
}
