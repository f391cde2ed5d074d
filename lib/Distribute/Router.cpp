//===- Router.cpp - Moves planes to the ranks that need them --------------===//

#include "Router.h"

#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::cel;

Spread Spread::evenly(ArrayRef<int64_t> shape, int64_t axis, int64_t ranks) {
  Spread spread{axis, std::vector<Planes>(ranks, {0, 1})};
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

Term cel::takePlanes(Term field, int64_t axis, Planes planes) {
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

Exchange Router::open(const Home &home, int64_t axis, double bytes) {
  needsSetup |= home.constant;
  int64_t round =
      std::max(home.local.round, sharding.firstRounds.lookup(home.field));
  if (!home.constant)
    traffic.push_back({home.field, round, bytes});
  return {round, nextTag++, axis, {}};
}

Value Router::receive(const Home &home, Type type, Exchange exchange) {
  Value argument = block.addArgument(type, home.field.getLoc());
  received.push_back({argument, std::move(exchange), home.constant});
  return argument;
}

/// Receives the planes `span` of the home's axis from the ranks that have them.
Value Router::collect(const Home &home, ArrayRef<int64_t> wanted,
                      Exchange exchange, Planes span) {
  if (!span)
    return {};
  Indices shape(wanted);
  exchange.axis = home.spread.axis;
  shape[exchange.axis] = span.size();
  for (auto [peer, held] : llvm::enumerate(home.spread.ranges))
    if (Planes part = held.meet(span) - span.begin)
      exchange.parts.push_back(
          {static_cast<int64_t>(peer), part.begin, part.end});
  return receive(home, getFieldType(home.field).clone(shape), exchange);
}

/// What this rank has stays where it is, with the planes of others on each
/// side.
Local Router::fetchHalos(const Home &home, const Spread &wanted) {
  int64_t axis = wanted.axis;
  Planes own = home.spread.ranges[rank], need = wanted.ranges[rank];
  Term field = getTerm(home);
  Planes kept = need.meet(own);
  Term result = placePlanes(takePlanes(field, axis, kept - own.begin), axis,
                            kept.begin - need.begin, need.size());
  if (llvm::all_of(llvm::zip(wanted.ranges, home.spread.ranges), [](auto pair) {
        auto [need, held] = pair;
        return !need || need.meet(held) == need;
      }))
    return {result, home.local.round};

  Exchange exchange = open(home, axis, 0);
  std::map<Planes, Exchange> halos;
  for (auto [peer, range] : llvm::enumerate(wanted.ranges))
    if (Planes part = range.meet(own);
        part && static_cast<int64_t>(peer) != rank)
      halos.try_emplace(part, exchange)
          .first->second.parts.push_back(
              {static_cast<int64_t>(peer), 0, part.size()});
  for (auto &[part, halo] : halos)
    sent.push_back(
        {takePlanes(field, axis, part - own.begin), halo, home.constant});
  for (Planes side :
       {need.meet({0, own.begin}), need.meet({own.end, INT64_MAX})})
    result = result + placePlanes(field.with(collect(home, getShape(home.field),
                                                     exchange, side)),
                                  axis, side.begin - need.begin, need.size());
  return {result, exchange.round + 1};
}

/// Sends each rank in `wanted`, even this one, its planes of this rank's field.
void Router::scatter(const Home &home, Exchange exchange,
                     const Spread &wanted) {
  Planes hull;
  for (Planes range : wanted.ranges)
    hull = hull.join(range);
  if (!home.local.value || !hull)
    return;
  exchange.axis = std::max<int64_t>(wanted.axis, 0);
  for (auto [peer, range] : llvm::enumerate(wanted.ranges))
    if (Planes part = wanted.axis == whole
                          ? Planes{0, getShape(home.local.value)[0]}
                          : range - hull.begin;
        range)
      exchange.parts.push_back(
          {static_cast<int64_t>(peer), part.begin, part.end});
  sent.push_back(
      {takePlanes(getTerm(home), wanted.axis, hull), exchange, home.constant});
}

Local Router::transpose(const Home &home, const Spread &wanted) {
  int64_t ranks = std::ssize(wanted.ranges);
  Exchange exchange =
      open(home, wanted.axis,
           std::max(getShareBytes(home.field, home.spread.axis, ranks),
                    getShareBytes(home.field, wanted.axis, ranks)));
  scatter(home, exchange, wanted);
  Planes all{0,
             wanted.ranges[rank] ? getShape(home.field)[home.spread.axis] : 0};
  return {
      collect(home, wanted.getShape(getShape(home.field), rank), exchange, all),
      exchange.round + 1};
}

Local Router::fetch(const Home &home, const Spread &wanted) {
  if (home.spread.axis == whole)
    return {takePlanes(getTerm(home), wanted.axis, wanted.ranges[rank]),
            home.local.round};
  return home.spread.axis == wanted.axis ? fetchHalos(home, wanted)
                                         : transpose(home, wanted);
}

Home Router::sum(const Home &home, int64_t axis) {
  RankedTensorType type = getFieldType(home.field);
  Exchange exchange = open(home, 0, getShareBytes(home.field, whole, 1));
  Term term = getTerm(home);
  Home total{
      home.field,
      Spread::evenly(type.getShape(), axis, std::ssize(home.spread.ranges)),
      {Value(), exchange.round + 1},
      false,
      home.constant};
  if (axis == whole) {
    if (!term)
      term = term.with(createConstant(builder, home.field.getLoc(), type, 0));
    // The planner keeps scalars in f64, and so does their sum.
    Type wide = builder.getF64Type();
    if (type.getRank() == 0)
      term = term.convert(isComplex(term) ? ComplexType::get(wide) : wide);
    sent.push_back({term, exchange, home.constant});
    total.local.value = term.with(receive(home, getFieldType(term), exchange))
                            .convert(type.getElementType());
    return total;
  }

  // A rank keeps its planes of its own term, and gets those of the others.
  Planes own = total.spread.ranges[rank];
  for (Planes side : {Planes{0, own.begin}, Planes{own.end, INT64_MAX}}) {
    Spread others = total.spread;
    for (Planes &range : others.ranges)
      range = range.meet(side);
    scatter(home, exchange, others);
  }
  if (!own)
    return total;
  for (auto [peer, range] : llvm::enumerate(home.spread.ranges))
    if (int64_t row = std::ssize(exchange.parts);
        range && static_cast<int64_t>(peer) != rank)
      exchange.parts.push_back({static_cast<int64_t>(peer), row, row + 1});
  term = term ? takePlanes(term, axis, own) : term;
  Indices shape = total.spread.getShape(type.getShape(), rank);
  shape.insert(shape.begin(), std::ssize(exchange.parts));
  if (!exchange.parts.empty())
    term = term +
           term.with(receive(home, type.clone(shape), exchange)).reduce({0});
  total.local.value = term;
  return total;
}
