//===- Partition.cpp - Builds one rank's part of each field ---------------===//

#include "Partition.h"

#include "cel/Dialect/Cel/Autodiff/Objective.h"

using namespace mlir;
using namespace mlir::cel;

/// The `i` in `[0, count)` that put `start + stride * i` in `range`.
static Planes findSteps(Planes range, int64_t start, int64_t stride,
                        int64_t count) {
  if (stride < 0)
    return findSteps({1 - range.end, 1 - range.begin}, -start, -stride, count);
  return Planes{llvm::divideCeilSigned(range.begin - start, stride),
                llvm::divideCeilSigned(range.end - start, stride)}
      .meet({0, count});
}

/// The planes of a view's input that those of its result come from.
static Planes findSource(Operation *op, int64_t axis, Planes range) {
  int64_t source = getOperandAxis(op, axis);
  if (!range || source == whole)
    return range;
  int64_t from = getShape(op->getOperand(0))[source],
          to = getShape(op->getResult(0))[axis];
  if (auto slice = dyn_cast<SliceOp>(op)) {
    int64_t start = slice.getStarts()[axis], stride = slice.getStrides()[axis];
    int64_t first = start + stride * range.begin,
            last = start + stride * (range.end - 1);
    return {std::min(first, last), std::max(first, last) + 1};
  }
  if (auto pad = dyn_cast<PadOp>(op))
    return findSteps(range, pad.getStarts()[axis], pad.getStrides()[axis],
                     from);
  if (from >= to)
    return {range.begin * (from / to), range.end * (from / to)};
  return {range.begin / (to / from),
          llvm::divideCeilSigned(range.end, to / from)};
}

/// Equal needs must compare equal, or their planes would be sent twice.
static Spread normalize(Spread spread) {
  for (Planes &range : spread.ranges)
    range = !range ? Planes() : spread.axis == whole ? Planes{0, 1} : range;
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
  if (llvm::count(wanted.ranges, Planes()) == ranks)
    return {};
  if (auto found = known.find(key); found != known.end())
    return found->second;

  Local local;
  if (isPartial(field)) {
    auto [total, added] = totals.try_emplace({field, wanted.axis});
    if (added)
      total->second = router.sum(homes.at(field), wanted.axis);
    local = router.fetch(total->second, wanted);
  } else if (homes.contains(field)) {
    local = router.fetch(homes.at(field), wanted);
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

Local Partition::computeRoll(RollOp roll, const Spread &wanted) {
  int64_t axis = wanted.axis, extent = getShape(roll)[axis];
  Indices shifts(roll.getShifts());
  int64_t shift = wrap(std::exchange(shifts[axis], 0), extent);
  Planes own = wanted.ranges[rank];
  Term sum(builder, roll.getLoc(), {});
  int64_t round = 0;
  // The planes on each side of the seam.
  for (int64_t offset : {shift, shift - extent}) {
    Spread source = wanted;
    for (Planes &range : source.ranges)
      range = (range - offset).meet({0, extent});
    Local side = get(roll.getInput(), source);
    round = std::max(round, side.round);
    sum = sum + placePlanes(sum.with(side.value), axis,
                            source.ranges[rank].begin + offset - own.begin,
                            own.size());
  }
  return {sum ? Value(sum.roll(shifts)) : Value(), round};
}

Local Partition::computeView(Operation *op, const Spread &wanted) {
  int64_t axis = wanted.axis;
  Spread source{getOperandAxis(op, axis), wanted.ranges};
  for (Planes &range : source.ranges)
    range = findSource(op, axis, range);
  Local input = get(op->getOperand(0), source);
  Planes own = wanted.ranges[rank], read = source.ranges[rank];
  if (!own)
    return {Value(), input.round};

  Value result = op->getResult(0);
  Indices shape = wanted.getShape(getShape(result), rank);
  Term term(builder, op->getLoc(), input.value);
  if (auto slice = dyn_cast<SliceOp>(op)) {
    Indices starts(slice.getStarts());
    starts[axis] += slice.getStrides()[axis] * own.begin - read.begin;
    term = term.slice(shape, starts, slice.getStrides());
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    Indices starts(pad.getStarts());
    starts[axis] += pad.getStrides()[axis] * read.begin - own.begin;
    term =
        read ? term.pad(shape, starts, pad.getStrides())
             : term.with(createConstant(builder, op->getLoc(),
                                        getFieldType(result).clone(shape), 0));
  } else {
    // A reshape may make more planes than are wanted.
    Planes made{0, getShape(result)[axis]};
    if (source.axis != whole) {
      int64_t from = getShape(op->getOperand(0))[source.axis], to = made.end;
      made = from >= to
                 ? own
                 : Planes{read.begin * (to / from), read.end * (to / from)};
    }
    shape[axis] = made.size();
    term = takePlanes(term.reshape(shape), axis, own - made.begin);
  }
  return {term, input.round};
}

Local Partition::compute(Operation *op, const Spread &wanted) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (auto slice = dyn_cast<SliceOp>(op);
      slice && wanted.axis == whole && !shape.empty()) {
    // Ask only for the planes of the axis that it narrows most.
    ArrayRef<int64_t> from = getShape(slice.getInput());
    Spread narrow = wanted;
    narrow.axis = *llvm::max_element(
        getOtherAxes({}, std::ssize(shape)), [&](int64_t a, int64_t b) {
          return from[a] / shape[a] < from[b] / shape[b];
        });
    for (Planes &range : narrow.ranges)
      range.end *= shape[narrow.axis];
    return computeView(op, narrow);
  }
  if (wanted.axis != whole && isa<RollOp>(op))
    return computeRoll(cast<RollOp>(op), wanted);
  if (wanted.axis != whole && isa<SliceOp, PadOp, ReshapeOp>(op))
    return computeView(op, wanted);

  Local result;
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands().drop_back(isa<GatherOp>(op))) {
    Local local = getOperand(
        operand, {getOperandAxis(op, wanted.axis, operand.getOperandNumber()),
                  wanted.ranges});
    operands.push_back(local.value);
    result.round = std::max(result.round, local.round);
  }
  // No share is differentiated again, so a gather needs no targets.
  if (auto lookup = dyn_cast<GatherOp>(op))
    operands.push_back(createConstant(builder, op->getLoc(),
                                      lookup.getTargets().getType(), -1));
  if (wanted.ranges[rank]) {
    Spread made{getResultAxis(op, wanted.axis), wanted.ranges};
    result.value = cloneWith(builder, op, operands, made.getShape(shape, rank));
  }
  return result;
}

/// Transforms along all axes but the middle one, transposes, and does that one.
Home Partition::placeTransform(Operation *op, Sharding::Choice choice) {
  Value field = op->getResult(0);
  auto transform = [&](Local &local, auto keeps) {
    auto axes = llvm::filter_to_vector(getFourierAxes(op), keeps);
    if (!local.value || axes.empty())
      return;
    local.value = cloneWith(builder, op, local.value, getShape(local.value));
    local.value.getDefiningOp()->setAttr("axes",
                                         builder.getDenseI64ArrayAttr(axes));
  };
  Home home{field,
            spreadEvenly(field, choice.middle),
            {},
            false,
            sharding.constants.contains(field)};
  home.local = get(op->getOperand(0), home.spread);
  transform(home.local, [&](int64_t axis) { return axis != choice.middle; });
  Spread after = spreadEvenly(field, choice.axis);
  home.local = router.fetch(home, after);
  home.spread = after;
  transform(home.local, [&](int64_t axis) { return axis == choice.middle; });
  return home;
}

bool Partition::isPartial(Value field) const {
  auto home = homes.find(field);
  return home != homes.end() && home->second.partial;
}

/// A scalar that is no sum over the ranks counts on the first alone.
Home Partition::makePartial(Value scalar) {
  if (isPartial(scalar))
    return homes.at(scalar);
  Spread first{whole, std::vector<Planes>(ranks)};
  first.ranges[0] = {0, 1};
  return {scalar, first, get(scalar, first), true,
          sharding.constants.contains(scalar)};
}

/// Sums over the ranks commute with linear ops, so one all-reduce serves all of
/// an objective's terms.
std::optional<Home> Partition::placePartialScalar(Operation *op) {
  Value result = op->getResult(0);
  auto partials =
      llvm::count_if(op->getOperands(), [&](Value x) { return isPartial(x); });
  bool adds = isa<AddOp, SubOp>(op);
  if (!getShape(result).empty() || partials == 0 ||
      !(adds || isa<NegOp, ConvertOp>(op) || (isa<MulOp>(op) && partials == 1)))
    return std::nullopt;
  Home home{result,
            spreadEvenly(result, whole),
            {},
            true,
            sharding.constants.contains(result)};
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    Value field = operand.get();
    Local local = adds || isPartial(field) ? makePartial(field).local
                                           : get(field, home.spread);
    if (home.constant || !sharding.constants.contains(field))
      home.local.round = std::max(home.local.round, local.round);
    operands.push_back(local.value);
  }
  if (Term first(builder, op->getLoc(), operands[0]); adds)
    home.local.value =
        isa<AddOp>(op) ? first + operands[1] : first - operands[1];
  else if (!llvm::is_contained(operands, Value()))
    home.local.value = cloneWith(builder, op, operands, {});
  return home;
}

Home Partition::place(Operation *op, Sharding::Choice choice) {
  if (choice.middle != whole)
    return placeTransform(op, choice);
  if (std::optional<Home> home = placePartialScalar(op))
    return *home;
  Value field = op->getResult(0);
  bool sums = isa<ReduceOp, DotOp>(op);
  Spread spread = spreadEvenly(sums ? op->getOperand(0) : field, choice.axis);
  Home home{field, spread, compute(op, spread), false,
            sharding.constants.contains(field)};
  home.spread.axis = getResultAxis(op, choice.axis);
  home.partial = choice.axis != whole && home.spread.axis == whole;
  if (sums && home.constant && getShape(field).empty())
    constantSums.push_back(home.local.value);
  return home;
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
    homes[variable] = {variable, spread, {value}};
  }
  for (Operation &op : function.front().without_terminator())
    if (auto choice = sharding.choices.find(&op);
        choice != sharding.choices.end()) {
      Home home = place(&op, choice->second);
      homes[op.getResult(0)] = std::move(home);
    }
  for (Value result : function.front().getTerminator()->getOperands()) {
    if (!getShape(result).empty()) {
      results.push_back(
          get(result, spreadEvenly(result, sharding.axes.at(getShape(result))))
              .value);
      continue;
    }
    // Ranks may round differently, yet solvers need the same bits on all.
    Home term = makePartial(result);
    term.constant = false;
    results.push_back(router.sum(term, whole).local.value);
  }
}
