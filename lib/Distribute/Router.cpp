//===- Router.cpp - Moves planes to the ranks that need them --------------===//

#include "Router.h"

#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::cel;

Spread Spread::evenly(ArrayRef<int64_t> shape, int64_t axis, int64_t ranks) {
  Spread spread{axis, std::vector<Span>(ranks, {0, 1})};
  if (axis == whole)
    return spread;
  auto getStart = [extent = shape[axis], ranks](int64_t rank) {
    return rank * (extent / ranks) + std::min(rank, extent % ranks);
  };
  for (int64_t rank : llvm::seq(ranks))
    spread.ranges[rank] = {getStart(rank), getStart(rank + 1)};
  return spread;
}

Indices Spread::getShape(ArrayRef<int64_t> shape, int64_t rank) const {
  Indices own(shape);
  if (axis != whole)
    own[axis] = ranges[rank].size();
  return own;
}

double cel::getShareBytes(Value field, int64_t axis, int64_t ranks) {
  Indices shape(getShape(field));
  if (axis != whole)
    shape[axis] = llvm::divideCeilSigned(shape[axis], ranks);
  auto bytes = DataLayout().getTypeSize(getFieldType(field).getElementType());
  return static_cast<double>(llvm::product_of(shape)) *
         static_cast<double>(bytes.getFixedValue());
}

Value cel::cloneWith(OpBuilder &builder, Operation *op, ValueRange operands,
                     ArrayRef<int64_t> shape) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(getFieldType(op->getResult(0)).clone(shape));
  return copy->getResult(0);
}

Term cel::takePlanes(Term field, int64_t axis, Span planes) {
  if (!planes || axis == whole)
    return planes ? field : field.with({});
  Indices shape(getShape(field)), starts(shape.size(), 0);
  shape[axis] = planes.size();
  starts[axis] = planes.begin;
  return field.slice(shape, starts);
}

Term cel::placePlanes(Term field, int64_t axis, int64_t begin, int64_t extent) {
  if (!field)
    return field;
  Indices shape(getShape(field)), starts(shape.size(), 0);
  shape[axis] = extent;
  starts[axis] = begin;
  return field.pad(shape, starts);
}

Exchange Router::open(const Placement &placed, int64_t axis, double bytes) {
  needsSetup |= placed.constant;
  int64_t round =
      std::max(placed.local.round, sharding.firstRounds.lookup(placed.field));
  if (!placed.constant)
    traffic.push_back({placed.field, round, bytes});
  return {round, nextTag++, axis, {}};
}

Value Router::receive(const Placement &placed, Type type, Exchange exchange) {
  Value argument = block.addArgument(type, placed.field.getLoc());
  received.push_back({argument, std::move(exchange), placed.constant});
  return argument;
}

/// Receives the planes `span` of the divided axis from the ranks that have
/// them.
Value Router::collect(const Placement &placed, ArrayRef<int64_t> wanted,
                      Exchange exchange, Span span) {
  if (!span)
    return {};
  Indices shape(wanted);
  exchange.axis = placed.spread.axis;
  shape[exchange.axis] = span.size();
  for (auto [peer, held] : llvm::enumerate(placed.spread.ranges))
    if (Span part = held.meet(span) - span.begin)
      exchange.parts.push_back(
          {static_cast<int64_t>(peer), part.begin, part.end});
  return receive(placed, getFieldType(placed.field).clone(shape), exchange);
}

/// What this rank has stays where it is, with the planes of others on each
/// side.
Local Router::fetchHalos(const Placement &placed, const Spread &wanted) {
  int64_t axis = wanted.axis;
  Span own = placed.spread.ranges[rank], need = wanted.ranges[rank];
  Term field = getTerm(placed);
  Span kept = need.meet(own);
  Term result = placePlanes(takePlanes(field, axis, kept - own.begin), axis,
                            kept.begin - need.begin, need.size());
  if (llvm::all_of(llvm::zip(wanted.ranges, placed.spread.ranges),
                   [](auto pair) {
                     auto [need, held] = pair;
                     return !need || need.meet(held) == need;
                   }))
    return {result, placed.local.round};

  Exchange exchange = open(placed, axis, 0);
  std::map<Span, Exchange> halos;
  for (auto [peer, range] : llvm::enumerate(wanted.ranges))
    if (Span part = range.meet(own); part && static_cast<int64_t>(peer) != rank)
      halos.try_emplace(part, exchange)
          .first->second.parts.push_back(
              {static_cast<int64_t>(peer), 0, part.size()});
  for (auto &[part, halo] : halos)
    sent.push_back(
        {takePlanes(field, axis, part - own.begin), halo, placed.constant});
  for (Span side : {need.meet({0, own.begin}), need.meet({own.end, INT64_MAX})})
    result =
        result + placePlanes(field.with(collect(placed, getShape(placed.field),
                                                exchange, side)),
                             axis, side.begin - need.begin, need.size());
  return {result, exchange.round + 1};
}

/// Sends each rank in `wanted`, even this one, its planes of this rank's field.
void Router::scatter(const Placement &placed, Exchange exchange,
                     const Spread &wanted) {
  Span hull;
  for (Span range : wanted.ranges)
    hull = hull.join(range);
  if (!placed.local.value || !hull)
    return;
  exchange.axis = std::max<int64_t>(wanted.axis, 0);
  for (auto [peer, range] : llvm::enumerate(wanted.ranges))
    if (Span part = wanted.axis == whole
                        ? Span{0, getShape(placed.local.value)[0]}
                        : range - hull.begin;
        range)
      exchange.parts.push_back(
          {static_cast<int64_t>(peer), part.begin, part.end});
  sent.push_back({takePlanes(getTerm(placed), wanted.axis, hull), exchange,
                  placed.constant});
}

Local Router::transpose(const Placement &placed, const Spread &wanted) {
  int64_t ranks = std::ssize(wanted.ranges);
  Exchange exchange =
      open(placed, wanted.axis,
           std::max(getShareBytes(placed.field, placed.spread.axis, ranks),
                    getShareBytes(placed.field, wanted.axis, ranks)));
  scatter(placed, exchange, wanted);
  Span all{0, wanted.ranges[rank] ? getShape(placed.field)[placed.spread.axis]
                                  : 0};
  return {collect(placed, wanted.getShape(getShape(placed.field), rank),
                  exchange, all),
          exchange.round + 1};
}

Local Router::fetch(const Placement &placed, const Spread &wanted) {
  if (placed.spread.axis == whole)
    return {takePlanes(getTerm(placed), wanted.axis, wanted.ranges[rank]),
            placed.local.round};
  return placed.spread.axis == wanted.axis ? fetchHalos(placed, wanted)
                                           : transpose(placed, wanted);
}

Placement Router::sum(const Placement &placed, int64_t axis) {
  RankedTensorType type = getFieldType(placed.field);
  Exchange exchange = open(placed, 0, getShareBytes(placed.field, whole, 1));
  Term term = getTerm(placed);
  Placement total{
      placed.field,
      Spread::evenly(type.getShape(), axis, std::ssize(placed.spread.ranges)),
      {Value(), exchange.round + 1},
      false,
      placed.constant};
  if (axis == whole) {
    if (!term)
      term = term.with(createConstant(builder, placed.field.getLoc(), type, 0));
    // The planner keeps scalars in f64, and so does their sum.
    Type wide = builder.getF64Type();
    if (type.getRank() == 0)
      term = term.convert(isComplex(term) ? ComplexType::get(wide) : wide);
    sent.push_back({term, exchange, placed.constant});
    total.local.value = term.with(receive(placed, getFieldType(term), exchange))
                            .convert(type.getElementType());
    return total;
  }

  // A rank keeps its planes of its own term, and gets those of the others.
  Span own = total.spread.ranges[rank];
  for (Span side : {Span{0, own.begin}, Span{own.end, INT64_MAX}}) {
    Spread others = total.spread;
    for (Span &range : others.ranges)
      range = range.meet(side);
    scatter(placed, exchange, others);
  }
  if (!own)
    return total;
  for (auto [peer, range] : llvm::enumerate(placed.spread.ranges))
    if (int64_t row = std::ssize(exchange.parts);
        range && static_cast<int64_t>(peer) != rank)
      exchange.parts.push_back({static_cast<int64_t>(peer), row, row + 1});
  term = term ? takePlanes(term, axis, own) : term;
  Indices shape = total.spread.getShape(type.getShape(), rank);
  shape.insert(shape.begin(), std::ssize(exchange.parts));
  if (!exchange.parts.empty())
    term = term +
           term.with(receive(placed, type.clone(shape), exchange)).reduce({0});
  total.local.value = term;
  return total;
}
