//===- Messenger.cpp - Puts transfers among the kernel calls --------------===//

#include "Messenger.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::plan;
using cel::Exchange;

static bool fits(const Exchange &exchange, Value buffer) {
  ArrayRef<int64_t> shape = getShape(buffer);
  if (exchange.round < 0 || exchange.round > INT32_MAX)
    return false;
  if (exchange.parts.empty())
    return !getElementType(buffer).isInteger();
  return exchange.axis >= 0 && exchange.axis < std::ssize(shape) &&
         llvm::all_of(
             exchange.parts,
             [&](Exchange::Part part) {
               return 0 <= part.begin && part.begin < part.end &&
                      part.end <= shape[exchange.axis];
             });
}

LogicalResult plan::checkExchanges(func::FuncOp function) {
  // For each sum, whether each of its fields is sent.
  std::map<std::pair<int64_t, int64_t>, SmallVector<bool, 2>> sums;
  for (BlockArgument buffer : function.getArguments())
    for (StringRef name : {cel::sendsAttrName, cel::receivesAttrName}) {
      if (!hasRole(buffer, name))
        continue;
      std::optional<Exchange> exchange = getExchange(buffer, name);
      if (!exchange || !fits(*exchange, buffer))
        return emitError(buffer.getLoc())
               << name << " does not fit " << buffer.getType();
      if (exchange->parts.empty())
        sums[{exchange->round, exchange->tag}].push_back(name ==
                                                         cel::sendsAttrName);
    }
  for (const auto &[key, ends] : sums)
    if (ends.size() != 2 || ends[0] == ends[1])
      return function.emitError()
             << "the sum with tag " << key.second
             << " needs one field that is sent and one that is received";
  return success();
}

static bool isOwn(Exchange::Part part, Operation *function) {
  auto rank =
      function->getParentOp()->getAttrOfType<IntegerAttr>(avop::rankAttrName);
  return rank && rank.getValue() == static_cast<uint64_t>(part.peer);
}

std::optional<Nest> plan::findNest(Value buffer) {
  std::optional<Exchange> sent = getExchange(buffer, cel::sendsAttrName);
  if (!sent)
    return std::nullopt;
  Block *body = buffer.getParentBlock();
  // The offset of this rank's part, if that is one run as long as `buffer`.
  auto locate = [&](Value field,
                    const Exchange &exchange) -> std::optional<int64_t> {
    ArrayRef<int64_t> shape = getShape(field);
    for (Exchange::Part part : exchange.parts)
      if (int64_t plane = getBytes(field) / shape[exchange.axis];
          isOwn(part, body->getParentOp()) &&
          (part.end - part.begin) * plane == getBytes(buffer) &&
          (field == buffer ||
           llvm::product_of(shape.take_front(exchange.axis)) == 1))
        return part.begin * plane;
    return std::nullopt;
  };
  if (!locate(buffer, *sent))
    return std::nullopt;
  for (Value host : body->getArguments())
    if (auto gathered = getExchange(host, cel::receivesAttrName);
        gathered && gathered->round == sent->round &&
        gathered->tag == sent->tag && !hasRole(host, cel::keptAttrName) &&
        !hasRole(host, cel::sendsAttrName) &&
        getElementType(host) == getElementType(buffer))
      if (std::optional<int64_t> offset = locate(host, *gathered))
        return Nest{host, *offset};
  return std::nullopt;
}

Messenger::Messenger(func::FuncOp function, OpBuilder &builder,
                     function_ref<FlatSymbolRefAttr(Value)> getSymbol)
    : function(function), builder(builder) {
  for (Value buffer : function.getArguments())
    for (StringRef name : {cel::sendsAttrName, cel::receivesAttrName})
      if (std::optional<Exchange> exchange = getExchange(buffer, name))
        ports.push_back(
            {buffer, getSymbol(buffer), *exchange, name == cel::sendsAttrName});
  // The terms of a sum come just before its result.
  llvm::sort(ports, [](const Port &a, const Port &b) {
    auto key = [](const Port &port) {
      return std::tuple(port.exchange.round, port.exchange.tag,
                        port.exchange.parts.empty(), !port.sends,
                        cast<BlockArgument>(port.buffer).getArgNumber());
    };
    return key(a) < key(b);
  });
  for (Port &port : ports)
    portsByBuffer[port.buffer] = &port;
  for (Port &port : ports)
    if (std::optional<Nest> nest = findNest(port.buffer)) {
      port.offsetBytes = nest->offsetBytes;
      port.nested = portsByBuffer.at(nest->host)->nested = true;
    }
}

avop::BoxAttr Messenger::getBox(const Port &port,
                                std::optional<Exchange::Part> part) const {
  int64_t offset = port.offsetBytes;
  SmallVector<int64_t> sizes{getBytes(port.buffer)}, strides{1};
  if (part) {
    ArrayRef<int64_t> shape = getShape(port.buffer);
    int64_t rows = llvm::product_of(shape.take_front(port.exchange.axis));
    int64_t stride = sizes[0] / rows,
            plane = stride / shape[port.exchange.axis];
    int64_t run = (part->end - part->begin) * plane;
    offset += part->begin * plane;
    if (rows == 1 || run == stride) {
      sizes = {rows * run};
    } else {
      sizes = {rows, run};
      strides = {stride, 1};
    }
  }
  return avop::BoxAttr::get(builder.getContext(),
                            port.sends ? avop::Mode::read : avop::Mode::write,
                            port.symbol, offset, sizes, strides);
}

void Messenger::start(Port &port) {
  if (std::exchange(port.started, true))
    return;
  Location loc = port.buffer.getLoc();
  Type none = builder.getNoneType();
  for (Exchange::Part part : port.exchange.parts) {
    if (port.nested && isOwn(part, function))
      continue;
    avop::BoxAttr box = getBox(port, part);
    port.pending.push_back(
        port.sends ? Value(avop::SendOp::create(builder, loc, none, part.peer,
                                                port.exchange.tag, box))
                   : Value(avop::SignalOp::create(builder, loc, none, part.peer,
                                                  port.exchange.tag, box)));
  }
  if (port.exchange.parts.empty() && !port.sends)
    port.pending.push_back(avop::AllReduceOp::create(
        builder, loc, none, getScalarType(port.buffer),
        getBox(*std::prev(&port), std::nullopt), getBox(port, std::nullopt)));
}

void Messenger::startSignals(int64_t round) {
  for (; signalled < ports.size() && ports[signalled].exchange.round <= round;
       ++signalled)
    if (Port &port = ports[signalled];
        !port.sends && !port.exchange.parts.empty())
      start(port);
}

void Messenger::startThrough(int64_t round) {
  startSignals(round);
  for (; started < ports.size() && ports[started].exchange.round <= round;
       ++started)
    start(ports[started]);
  // By now the peers have most likely taken the round before.
  for (; released < started && ports[released].exchange.round < round;
       ++released)
    if (ports[released].sends)
      wait(ports[released]);
}

void Messenger::wait(Port &port) {
  for (Value transfer : std::exchange(port.pending, {}))
    avop::WaitOp::create(builder, port.buffer.getLoc(), transfer);
}

void Messenger::before(Operation *op) {
  op->walk([&](ReadOp read) {
    if (Port *port = portsByBuffer.lookup(read.getBuffer());
        port && !port->sends) {
      startThrough(port->exchange.round);
      wait(*port);
    }
  });
}

void Messenger::after(Operation *op) {
  op->walk([&](WriteOp write) {
    if (Port *port = portsByBuffer.lookup(write.getBuffer());
        port && !port->exchange.parts.empty()) {
      startSignals(port->exchange.round);
      start(*port);
    }
  });
}

void Messenger::finish() {
  startThrough(INT64_MAX);
  for (Port &port : ports)
    wait(port);
}

std::string Messenger::describe() const {
  if (ports.empty())
    return {};
  int64_t messages = 0, sent = 0, summed = 0;
  std::set<int64_t> rounds;
  for (const Port &port : ports) {
    rounds.insert(port.exchange.round);
    if (!port.sends)
      continue;
    summed += port.exchange.parts.empty() ? getBytes(port.buffer) : 0;
    for (Exchange::Part part : port.exchange.parts)
      if (!isOwn(part, function)) {
        ++messages;
        sent += llvm::product_of(getBox(port, part).getSizes());
      }
  }
  return llvm::formatv("transfers on each call: {0:N} bytes sent in {1} "
                       "messages, {2:N} bytes all-reduced, in {3} round{4}\n",
                       sent, messages, summed, rounds.size(),
                       rounds.size() == 1 ? "" : "s");
}
