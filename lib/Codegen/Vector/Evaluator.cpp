//===- Evaluator.cpp - The fields of a stage, one vector at a time --------===//

#include "cel/Codegen/Vector/Evaluator.h"

#include "cel/Dialect/Plan/Analysis/KnownLines.h"

#include "Taps.h"
#include "cel/Codegen/Vector/Footprint.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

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
  return op->hasTrait<cel::SumOfTaps>() || Arithmetic::canEmit(op) ||
         Transform::match(op) || Sampling::match(op) ||
         isa<cel::ConstantOp, cel::TakeOp, SearchOp, SortOp, ReadOp, WriteOp,
             AccumulateOp, TableOp>(op);
}

static std::optional<double> findElement(Value field,
                                         const Position &position) {
  SmallVector<int64_t> place;
  for (const Index &index : position)
    place.push_back(index.terms.empty() ? index.offset : -1);
  return plan::getKnownElement(field, ArrayRef(place));
}

Type Evaluator::getPrecision(Value field) {
  if (cel::isDiscrete(field))
    return getElementType(field);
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
  if (op->hasTrait<cel::SumOfTaps>())
    return sumTaps(context, *this, op, position);
  Type real = getPrecision(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Lanes>(op)
      .Case([&](ReadOp op) { return read(op, position); })
      .Case([&](TableOp op) { return readTable(op, position); })
      .Case([&](cel::TakeOp op) { return take(op, position); })
      .Case([&](SearchOp op) { return search(op, position); })
      .Case([&](cel::InterpolateOp op) {
        return interpolate(context, *this, *Sampling::match(op), position,
                           real);
      })
      .Case([&](cel::ConstantOp op) {
        auto part = [&](const APFloat &value) {
          if (value.isZero())
            return Value();
          return b.splat(real.isInteger(1) ? -1 : value.convertToDouble(),
                         real);
        };
        return Lanes{part(op.getRe()), part(op.getIm())};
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
  if (auto known = findElement(op, position); known && isMask)
    return {*known != 0 ? b.splat(-1, b.getI1Type()) : Value()};
  SmallVector<double> values;
  if (isMask)
    llvm::append_range(values, op.getValues().getValues<bool>());
  else if (cel::isDiscrete(op))
    for (const APInt &value : op.getValues().getValues<APInt>())
      values.push_back(static_cast<double>(value.getSExtValue()));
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

Evaluator::Lookup Evaluator::lookUp(Value positions, const Position &position,
                                    int64_t extent) {
  Value found =
      math.orZero(evaluate(positions, position).re, getElementType(positions));
  if (!llvm::isInt<31>(extent) && !getElementType(positions).isInteger(64))
    found = arith::ExtSIOp::create(b, b.vectorOf(b.getI64Type()), found);
  // A negative position is a large unsigned one.
  Type type = getElementTypeOrSelf(found);
  Value last = b.splat(static_cast<double>(extent - 1), type);
  return {arith::MinUIOp::create(b, found, last),
          arith::CmpIOp::create(b, arith::CmpIPredicate::ule, found, last)};
}

Index Evaluator::toIndex(Value positions, std::optional<int64_t> lane,
                         int64_t extent) {
  if (lane)
    positions = arith::IndexCastOp::create(
        b, b.getIndexType(), vector::ExtractOp::create(b, positions, *lane));
  return indices.wrap(positions, 0, extent - 1);
}

Lanes Evaluator::branchOnRow(Value positions, int64_t extent,
                             function_ref<Lanes(const Index &)> inRow,
                             function_ref<Lanes()> apart) {
  Type type = getElementTypeOrSelf(positions);
  Value start = arith::MinUIOp::create(
      b, positions, b.splat(static_cast<double>(extent - b.width), type));
  Index row = toIndex(start, 0, extent - b.width + 1) + Index::lane();
  Value isRow = vector::ReductionOp::create(
      b, vector::CombiningKind::AND,
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, positions,
                            indices.toVector(row, type)));
  auto branch = scf::IfOp::create(b, isRow, /*withElseRegion=*/true);
  // An address that a branch computes cannot be prefetched after it.
  llvm::SaveAndRestore<Places *> noPrefetch(context.memory.log, nullptr);
  std::array<Lanes, 2> results;
  b.inScope(branch.thenBlock(), [&] { results[0] = inRow(row); });
  b.inScope(branch.elseBlock(), [&] { results[1] = apart(); });

  // Only now is it known which parts the branches give.
  auto parts = llvm::filter_to_vector(llvm::seq<int64_t>(2), [&](int64_t part) {
    return results[0][part] || results[1][part];
  });
  auto types = llvm::map_to_vector(parts, [&](int64_t part) {
    return results[!results[0][part]][part].getType();
  });
  auto typed = scf::IfOp::create(b, types, isRow, /*withElseRegion=*/true);
  for (auto [index, result] : llvm::enumerate(results)) {
    typed->getRegion(index).takeBody(branch->getRegion(index));
    Operation *yield = typed->getRegion(index).front().getTerminator();
    for (auto [part, type] : llvm::zip(parts, types))
      yield->insertOperands(
          yield->getNumOperands(),
          math.orZero(result[part], getElementTypeOrSelf(type)));
  }
  branch.erase();
  Lanes value;
  for (auto [part, result] : llvm::zip(parts, typed.getResults()))
    value[part] = result;
  return value;
}

Lanes Evaluator::take(cel::TakeOp op, const Position &position) {
  cel::AxisRule rule = op.getAxisRule();
  auto select = [&](unsigned operand) {
    return Position(llvm::map_range(
        rule.operands[operand].indices,
        [&](const cel::AxisIndex &index) { return position[index.axis]; }));
  };
  Position inner = select(0), taken = select(1);
  int64_t extent = getShape(op.getInput())[op.getAxis()];
  if (auto known = findElement(op.getPositions(), taken)) {
    inner[op.getAxis()] = static_cast<int64_t>(*known);
    return indices.isWithin(inner[op.getAxis()], extent)
               ? evaluate(op.getInput(), inner)
               : Lanes();
  }
  auto [found, inside] = lookUp(op.getPositions(), taken, extent);
  bool varies =
      llvm::any_of(taken, [&](const Index &i) { return indices.isVarying(i); });
  auto readAt = [&](const Index &index) {
    inner[op.getAxis()] = index;
    return evaluate(op.getInput(), inner);
  };
  auto gather = [&] {
    return readAt(
        toIndex(found, varies ? std::nullopt : std::optional(0), extent));
  };
  bool mayBeRow = varies && extent >= b.width && !loopsInStep(stage) &&
                  static_cast<int64_t>(op.getAxis()) ==
                      getContiguousAxis(getShape(op.getInput()));
  return math.select(
      inside, mayBeRow ? branchOnRow(found, extent, readAt, gather) : gather(),
      {});
}

/// Bisects with no branch, so that a warp stays together.
Lanes Evaluator::search(SearchOp op, Position position) {
  Type real = b.getF64Type(), whole = b.getI32Type();
  auto splat = [&](int64_t n) {
    return b.splat(static_cast<double>(n), whole);
  };
  Value query = math.orZero(evaluate(op.getQueries(), position).re, real);
  int64_t extent = getShape(op.getSorted()).back();
  // The answer lies in `[count, count + rest]`.
  Value count = splat(0);
  for (int64_t rest = extent; rest > 0; rest /= 2) {
    // The bound is for the verifier.
    Value probe = arith::MinUIOp::create(
        b, arith::AddIOp::create(b, count, splat((rest - 1) / 2)),
        splat(extent - 1));
    position.back() =
        toIndex(probe, b.width > 1 ? std::nullopt : std::optional(0), extent);
    Value isBelow = arith::CmpFOp::create(
        b, arith::CmpFPredicate::OLT,
        math.orZero(evaluate(op.getSorted(), position).re, real), query);
    count = arith::SelectOp::create(
        b, isBelow, arith::AddIOp::create(b, count, splat((rest + 1) / 2)),
        count);
  }
  return {arith::SIToFPOp::create(b, b.vectorOf(real), count)};
}

void Evaluator::accumulate(AccumulateOp op, const Position &position) {
  Lanes term = evaluate(op.getValue(), position);
  if (llvm::is_contained(op.getAxes(), axisOrNone(stage.getLanes())))
    term = math.select(testLanes(position), term, {});
  if (getSize(op.getBuffer()) == 1) {
    Lanes &pending = terms[op.getBuffer()];
    pending = math.add(pending, math.select(isOwn, term, {}));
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
  Lanes before;
  if (context.threads == 0) {
    before = math.select(first, {}, context.memory.load(storage, kept));
  } else if (first) {
    // A GPU gains from a branch that spares a load.
    Storage old =
        context.memory.createTotal(storage.layout.scalar, storage.layout.parts);
    emitBranch(
        context, vector::ExtractOp::create(b, first, 0), [] {},
        [&] {
          context.memory.setTotal(old, context.memory.load(storage, kept));
        });
    before = context.memory.loadTotal(old);
  }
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
