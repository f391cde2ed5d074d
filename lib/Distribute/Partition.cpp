//===- Partition.cpp - Builds one rank's part of each field ---------------===//

#include "Partition.h"

#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Dialect/Cel/IR/Loop.h"
#include <numeric>

using namespace mlir;
using namespace mlir::cel;

/// Equal needs must compare equal, or their planes would be sent twice.
static Spread normalize(Spread spread) {
  for (Span &range : spread.ranges)
    range = !range ? Span() : spread.axis == whole ? Span{0, 1} : range;
  return spread;
}

Local Partition::readParameter(BlockArgument parameter, const Spread &wanted) {
  if (!wanted.ranges[rank])
    return {};
  Indices shape = wanted.getShape(getShape(parameter), rank);
  Value value = block.addArgument(getFieldType(parameter).clone(shape),
                                  parameter.getLoc());
  parameters.push_back({value, parameter,
                        shape == getShape(parameter) ? whole : wanted.axis,
                        wanted.ranges[rank]});
  return {value};
}

Local Partition::get(Value field, const Spread &given) {
  auto key = std::pair(field.getAsOpaquePointer(), normalize(given));
  const Spread &wanted = key.second;
  if (llvm::count(wanted.ranges, Span()) == ranks)
    return {};
  if (auto found = known.find(key); found != known.end())
    return found->second;

  Local local;
  if (isPartial(field)) {
    auto [total, added] = totals.try_emplace({field, wanted.axis});
    if (added)
      total->second = router.sum(placements.at(field), wanted.axis);
    local = router.fetch(total->second, wanted);
  } else if (placements.contains(field)) {
    local = router.fetch(placements.at(field), wanted);
  } else if (auto parameter = dyn_cast<BlockArgument>(field)) {
    local = readParameter(parameter, wanted);
  } else {
    local = compute(field.getDefiningOp(), wanted);
  }
  return known[key] = local;
}

/// The setup function's rounds are over before the main one starts.
Local Partition::getOperand(OpOperand &operand, const Spread &wanted) {
  Local local = get(operand.get(), wanted);
  if (sharding.constants.contains(operand.get()) &&
      !sharding.constants.contains(operand.getOwner()->getResult(0)))
    local.round = 0;
  return local;
}

/// Planes of a field that repeats along the axis without end.
Local Partition::getWrapped(Value field, const Spread &wanted) {
  int64_t extent = getShape(field)[wanted.axis], round = 0;
  Span own = wanted.ranges[rank], hull;
  for (Span range : wanted.ranges)
    hull = hull.join(range);
  Term sum(builder, field.getLoc(), {});
  for (int64_t origin = hull.end - 1 - wrap(hull.end - 1, extent);
       origin + extent > hull.begin; origin -= extent) {
    Spread source = wanted;
    for (Span &range : source.ranges)
      range = (range - origin).meet({0, extent});
    Local period = get(field, source);
    round = std::max(round, period.round);
    sum = sum + placePlanes(sum.with(period.value), wanted.axis,
                            source.ranges[rank].begin + origin - own.begin,
                            own.size());
  }
  return {sum, round};
}

static Spread getFootprints(const AxisRule &rule, unsigned operand,
                            const Spread &wanted) {
  Spread read{rule.getOperandAxis(operand, wanted.axis), wanted.ranges};
  for (Span &range : read.ranges)
    range = rule.getFootprint(operand, wanted.axis, range);
  return read;
}

/// A view is built again from its rule, for the planes that it reads.
Local Partition::computeView(Operation *op, const AxisRule &rule,
                             const Spread &wanted) {
  int64_t axis = wanted.axis;
  Spread source = getFootprints(rule, 0, wanted);
  auto indices = rule.operands[0].indices;
  bool wraps =
      source.axis != whole && indices[source.axis].kind == AxisIndex::Periodic;
  Local input = wraps ? getWrapped(op->getOperand(0), source)
                      : get(op->getOperand(0), source);
  Span own = wanted.ranges[rank], read = source.ranges[rank];
  if (!own)
    return {Value(), input.round};

  Indices shape = wanted.getShape(rule.shape, rank);
  Term term(builder, op->getLoc(), input.value);
  if (!read)
    return {createConstant(builder, op->getLoc(),
                           getFieldType(op->getResult(0)).clone(shape), 0),
            input.round};
  if (source.axis != whole &&
      indices[source.axis].kind != AxisIndex::Regrouped) {
    AxisIndex &index = indices[source.axis];
    index.kind = AxisIndex::Window;
    index.offset += index.stride * own.begin - index.dilation * read.begin;
    return {term.view(indices, shape), input.round};
  }
  // A reshape may make more planes than are wanted.
  Span made{0, rule.shape[axis]};
  if (source.axis != whole) {
    int64_t from = rule.operands[0].shape[source.axis], to = made.end;
    made = from >= to ? own
                      : Span{read.begin * (to / from), read.end * (to / from)};
  }
  shape[axis] = made.size();
  return {takePlanes(term.view(indices, shape), axis, own - made.begin),
          input.round};
}

/// The part of `axis` on which an op, with its attributes as they are, computes
/// `own`. Whole periods are cut off both ends, so each window keeps its offset.
static Span cropDomain(const AxisRule &rule, int64_t axis, Span own) {
  int64_t period = 1, extent = rule.shape[axis], before = own.begin,
          after = extent - own.end;
  for (auto [number, field] : llvm::enumerate(rule.operands)) {
    int64_t source = rule.getOperandAxis(number, axis);
    if (source == whole)
      continue;
    const AxisIndex &index = field.indices[source];
    Span read = rule.getFootprint(number, axis, own);
    if (!read || index.stride < 0 || index.kind == AxisIndex::Regrouped)
      return {0, extent};
    period = std::lcm(period, index.dilation);
    before = std::min(before, read.begin * index.dilation / index.stride);
    after = std::min(after, (field.shape[source] - read.end) * index.dilation /
                                index.stride);
  }
  // A periodic window reaches outside, and the planes there repeat.
  return {before - wrap(before, period), extent - after + wrap(after, period)};
}

/// Any other op runs on its planes and their halos, and the halos are dropped.
Local Partition::computeWindows(Operation *op, const AxisRule &rule,
                                const Spread &wanted) {
  int64_t axis = wanted.axis;
  Span own = wanted.ranges[rank];
  Span domain = own && axis != whole ? cropDomain(rule, axis, own) : own;
  Local result;
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    const AxisRule::Field &field = rule.operands[operand.getOperandNumber()];
    Spread read = getFootprints(rule, operand.getOperandNumber(), wanted);
    AxisIndex index =
        read.axis == whole ? AxisIndex() : field.indices[read.axis];
    Local local = index.kind == AxisIndex::Periodic
                      ? getWrapped(operand.get(), read)
                      : getOperand(operand, read);
    result.round = std::max(result.round, local.round);
    Term term(builder, op->getLoc(), local.value);
    if (own && read.axis != whole) {
      int64_t begin = domain.begin * index.stride / index.dilation;
      int64_t extent =
          field.shape[read.axis] +
          (domain.size() - rule.shape[axis]) * index.stride / index.dilation;
      Indices shape(field.shape);
      shape[read.axis] = extent;
      term = term ? placePlanes(term, read.axis,
                                read.ranges[rank].begin - begin, extent)
                  : term.with(createConstant(
                        builder, op->getLoc(),
                        getFieldType(operand.get()).clone(shape), 0));
    }
    operands.push_back(term);
  }
  if (!own)
    return result;
  int64_t resultAxis = rule.getResultAxis(axis);
  Value made =
      cloneWith(builder, op, operands,
                Spread{resultAxis, {domain}}.getShape(rule.result.shape, 0));
  result.value = takePlanes(Term(builder, op->getLoc(), made), resultAxis,
                            own - domain.begin);
  return result;
}

Local Partition::compute(Operation *op, const Spread &wanted) {
  AxisRule rule = getAxisRule(op);
  if (!isView(op))
    return computeWindows(op, rule, wanted);
  if (wanted.axis != whole)
    return rule.isBatch(wanted.axis) ? computeWindows(op, rule, wanted)
                                     : computeView(op, rule, wanted);
  if (!rule.getSkippedAxes(0) || rule.shape.empty())
    return computeWindows(op, rule, wanted);

  // Ask only for the planes of the axis that it narrows most.
  auto getRatio = [&](int64_t axis) -> int64_t {
    int64_t source = rule.getOperandAxis(0, axis);
    return source == whole ? 0
                           : rule.operands[0].shape[source] / rule.shape[axis];
  };
  Spread narrow = wanted;
  narrow.axis = *llvm::max_element(
      getOtherAxes({}, rule.getRank()),
      [&](int64_t a, int64_t b) { return getRatio(a) < getRatio(b); });
  for (Span &range : narrow.ranges)
    range.end *= rule.shape[narrow.axis];
  return computeView(op, rule, narrow);
}

/// Transforms along all axes but the middle one, transposes, and does that one.
Placement Partition::placeTransform(Operation *op, Sharding::Choice choice) {
  Value field = op->getResult(0);
  auto transform = [&](Local &local, auto keeps) {
    auto axes =
        llvm::filter_to_vector(getAxisRule(op).getAxes(AxisKind::Whole), keeps);
    if (!local.value || axes.empty())
      return;
    local.value = cloneWith(builder, op, local.value, getShape(local.value));
    local.value.getDefiningOp()->setAttr("axes",
                                         builder.getDenseI64ArrayAttr(axes));
  };
  Placement placed{field,
                   spreadEvenly(field, choice.middle),
                   {},
                   false,
                   sharding.constants.contains(field)};
  placed.local = get(op->getOperand(0), placed.spread);
  transform(placed.local, [&](int64_t axis) { return axis != choice.middle; });
  Spread after = spreadEvenly(field, choice.axis);
  placed.local = router.fetch(placed, after);
  placed.spread = after;
  transform(placed.local, [&](int64_t axis) { return axis == choice.middle; });
  return placed;
}

bool Partition::isPartial(Value field) const {
  auto placed = placements.find(field);
  return placed != placements.end() && placed->second.partial;
}

Spread Partition::getFirstRank() const {
  Spread first{whole, std::vector<Span>(ranks)};
  first.ranges[0] = {0, 1};
  return first;
}

/// A scalar that is no sum over the ranks counts on the first alone.
Placement Partition::makePartial(Value scalar) {
  if (isPartial(scalar))
    return placements.at(scalar);
  Spread first = getFirstRank();
  return {scalar, first, get(scalar, first), true,
          sharding.constants.contains(scalar)};
}

/// Sums over the ranks commute with linear ops, so one all-reduce serves all of
/// an objective's terms.
std::optional<Placement> Partition::placePartialScalar(Operation *op) {
  Value result = op->getResult(0);
  auto partials =
      llvm::count_if(op->getOperands(), [&](Value x) { return isPartial(x); });
  bool adds = isa<AddOp, SubOp>(op);
  if (!getShape(result).empty() || partials == 0 ||
      !(adds || isa<NegOp, ConvertOp>(op) || (isa<MulOp>(op) && partials == 1)))
    return std::nullopt;
  Placement placed{result,
                   spreadEvenly(result, whole),
                   {},
                   true,
                   sharding.constants.contains(result)};
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    Value field = operand.get();
    Local local = adds || isPartial(field) ? makePartial(field).local
                                           : get(field, placed.spread);
    if (placed.constant || !sharding.constants.contains(field))
      placed.local.round = std::max(placed.local.round, local.round);
    operands.push_back(local.value);
  }
  if (Term first(builder, op->getLoc(), operands[0]); adds)
    placed.local.value =
        isa<AddOp>(op) ? first + operands[1] : first - operands[1];
  else if (!llvm::is_contained(operands, Value()))
    placed.local.value = cloneWith(builder, op, operands, {});
  return placed;
}

Placement Partition::place(Operation *op, Sharding::Choice choice) {
  if (choice.middle != whole)
    return placeTransform(op, choice);
  if (std::optional<Placement> placed = placePartialScalar(op))
    return *placed;
  Value field = op->getResult(0);
  AxisRule rule = getAxisRule(op);
  bool sums = rule.has(AxisKind::Reduction);
  Spread spread = Spread::evenly(rule.shape, choice.axis, ranks);
  Placement placed{field, spread, compute(op, spread), false,
                   sharding.constants.contains(field)};
  placed.spread.axis = rule.getResultAxis(choice.axis);
  placed.partial = choice.axis != whole && placed.spread.axis == whole;
  if (sums && placed.constant && getShape(field).empty())
    constantSums.push_back(placed.local.value);
  return placed;
}

/// Each rank runs the loop on its items of the batch, with no message.
void Partition::placeLoop(IterateOp loop, const LoopBatch &batch) {
  std::vector<Span> ranges =
      Spread::evenly(batch.extent, batch.extent ? 0 : whole, ranks).ranges;
  Span own = ranges[rank];
  SmallVector<Value> operands;
  int64_t round = 0;
  for (OpOperand &operand : loop->getOpOperands()) {
    bool once = batch.partials.contains(getArgument(operand));
    Local local =
        getOperand(operand, once ? getFirstRank()
                                 : Spread{batch.getAxis(operand), ranges});
    round = std::max(round, local.round);
    operands.push_back(local.value || !own
                           ? local.value
                           : createConstant(builder, loop.getLoc(),
                                            operand.get().getType(), 0));
  }
  IterateOp copy =
      own ? batch.build(builder, loop, operands, own.size(), rank == 0)
          : nullptr;
  for (OpResult result : loop.getResults()) {
    Placement placed{
        result,
        {batch.getAxis(result), ranges},
        {copy ? copy.getResult(result.getResultNumber()) : Value(), round},
        batch.partials.contains(result),
        sharding.constants.contains(result)};
    // A rank with no item gets from the first what the others all have.
    if (placed.spread.axis == whole && !placed.partial && !ranges.back()) {
      known[{result.getAsOpaquePointer(), normalize(placed.spread)}] =
          placed.local;
      placed.spread = getFirstRank();
      placed.partial = true;
      if (rank > 0)
        placed.local.value = nullptr;
    }
    placements[result] = std::move(placed);
  }
}

Partition::Partition(func::FuncOp function, const Sharding &sharding,
                     int64_t ranks, int64_t rank)
    : builder(function.getContext()), router(block, builder, sharding, rank),
      sharding(sharding), ranks(ranks), rank(rank) {
  builder.setInsertionPointToEnd(&block);
  for (Value variable : getVariables(function)) {
    Spread spread =
        spreadEvenly(variable, sharding.axes.at(getShape(variable)));
    Value value;
    if (spread.ranges[rank])
      value = block.addArgument(getFieldType(variable).clone(
                                    spread.getShape(getShape(variable), rank)),
                                variable.getLoc());
    variables.push_back({value, cast<BlockArgument>(variable), spread.axis,
                         spread.ranges[rank]});
    placements[variable] = {variable, spread, {value}};
  }
  for (Operation &op : function.front().without_terminator())
    if (auto loop = dyn_cast<IterateOp>(op)) {
      placeLoop(loop, sharding.loops.at(loop));
    } else if (auto choice = sharding.choices.find(&op);
               choice != sharding.choices.end()) {
      Placement placed = place(&op, choice->second);
      placements[op.getResult(0)] = std::move(placed);
    }
  for (Value result : function.front().getTerminator()->getOperands()) {
    if (!getShape(result).empty()) {
      results.push_back(
          get(result, spreadEvenly(result, sharding.axes.at(getShape(result))))
              .value);
      continue;
    }
    // Ranks may round differently, yet solvers need the same bits on all.
    Placement term = makePartial(result);
    term.constant = false;
    results.push_back(router.sum(term, whole).local.value);
  }
}
