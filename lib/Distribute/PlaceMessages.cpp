//===- PlaceMessages.cpp - Puts transfers among the stages ----------------===//

#include "Exchange.h"

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Distribute/Passes.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <set>

namespace mlir::cel {
#define GEN_PASS_DEF_PLACEMESSAGESPASS
#include "cel/Distribute/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::plan;
using cel::Exchange;

namespace {
struct Nest {
  BlockArgument host;
  int64_t offsetBytes;
};

class Messenger {
public:
  explicit Messenger(func::FuncOp function);

  void run();

private:
  struct Port {
    BlockArgument buffer;
    Exchange exchange;
    bool sends, started = false;
    /// Whether it is either end of a `Nest`, whose own part need not travel.
    bool nested = false;
    SmallVector<Value> pending = {};
  };

  void start(Port &port);
  void startSignals(int64_t round);
  void startThrough(int64_t round);
  void wait(Port &port);
  /// These go around each op at the top of the function.
  void before(Operation *op);
  void after(Operation *op);
  /// A line for `explain`.
  std::string describe() const;

  func::FuncOp function;
  OpBuilder builder;
  /// By round and tag, which is the order of the all-reduces.
  std::vector<Port> ports;
  DenseMap<Value, Port *> portsByBuffer;
  /// The ports before these have signalled, started, and finished sending.
  size_t signalled = 0, started = 0, released = 0;
};
} // namespace

static std::optional<Exchange> getExchange(Value buffer, StringRef attrName) {
  auto function = cast<func::FuncOp>(buffer.getParentBlock()->getParentOp());
  return Exchange::match(function.getArgAttr(
      cast<BlockArgument>(buffer).getArgNumber(), attrName));
}

static bool fits(const Exchange &exchange, Value buffer) {
  if (!isa<MemRefType>(buffer.getType()))
    return false;
  ArrayRef<int64_t> shape = getShape(buffer);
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

/// Reports an exchange that does not fit its buffer.
static LogicalResult checkExchanges(func::FuncOp function) {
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

/// A rank that would send all of `buffer` to itself computes it in place,
/// within the field that gathers it.
static std::optional<Nest> findNest(Value buffer) {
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
  for (BlockArgument host : body->getArguments())
    if (auto gathered = getExchange(host, cel::receivesAttrName);
        gathered && gathered->round == sent->round &&
        gathered->tag == sent->tag && !hasRole(host, cel::keptAttrName) &&
        !hasRole(host, cel::sendsAttrName) &&
        getElementType(host) == getElementType(buffer))
      if (std::optional<int64_t> offset = locate(host, *gathered))
        return Nest{host, *offset};
  return std::nullopt;
}

Messenger::Messenger(func::FuncOp function)
    : function(function), builder(function.getContext()) {
  for (BlockArgument buffer : function.getArguments())
    for (StringRef name : {cel::sendsAttrName, cel::receivesAttrName})
      if (std::optional<Exchange> exchange = getExchange(buffer, name))
        ports.push_back({buffer, *exchange, name == cel::sendsAttrName});
  // The terms of a sum come just before its result.
  llvm::sort(ports, [](const Port &a, const Port &b) {
    auto key = [](const Port &port) {
      return std::tuple(port.exchange.round, port.exchange.tag,
                        port.exchange.parts.empty(), !port.sends,
                        port.buffer.getArgNumber());
    };
    return key(a) < key(b);
  });
  for (Port &port : ports)
    portsByBuffer[port.buffer] = &port;
  for (Port &port : ports) {
    unsigned number = port.buffer.getArgNumber();
    function.setArgAttr(number,
                        hasRole(port.buffer, cel::keptAttrName)
                            ? resultAttrName
                            : temporaryAttrName,
                        builder.getUnitAttr());
    if (std::optional<Nest> nest = findNest(port.buffer)) {
      function.setArgAttr(number, withinAttrName,
                          builder.getDenseI64ArrayAttr(
                              {nest->host.getArgNumber(), nest->offsetBytes}));
      port.nested = portsByBuffer.at(nest->host)->nested = true;
    }
  }
}

void Messenger::start(Port &port) {
  if (std::exchange(port.started, true))
    return;
  Location loc = port.buffer.getLoc();
  Type none = builder.getNoneType();
  for (Exchange::Part part : port.exchange.parts) {
    if (port.nested && isOwn(part, function))
      continue;
    const Exchange &exchange = port.exchange;
    port.pending.push_back(
        port.sends
            ? Value(SendOp::create(builder, loc, none, port.buffer,
                                   exchange.axis, part.begin, part.end,
                                   part.peer, exchange.tag))
            : ReceiveOp::create(builder, loc, none, port.buffer, exchange.axis,
                                part.begin, part.end, part.peer, exchange.tag));
  }
  if (port.exchange.parts.empty() && !port.sends)
    port.pending.push_back(AllReduceOp::create(
        builder, loc, none, std::prev(&port)->buffer, port.buffer));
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
    WaitOp::create(builder, port.buffer.getLoc(), transfer);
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

void Messenger::run() {
  if (ports.empty())
    return;
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (!isa<StageOp, LoopOp>(op))
      continue;
    builder.setInsertionPoint(&op);
    before(&op);
    builder.setInsertionPointAfter(&op);
    after(&op);
  }
  builder.setInsertionPoint(function.front().getTerminator());
  startThrough(INT64_MAX);
  for (Port &port : ports)
    wait(port);
  function->setAttr(noteAttrName, builder.getStringAttr(describe()));
}

std::string Messenger::describe() const {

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
        sent += getBytes(port.buffer) /
                getShape(port.buffer)[port.exchange.axis] *
                (part.end - part.begin);
      }
  }
  return llvm::formatv("transfers on each call: {0:N} bytes sent in {1} "
                       "messages, {2:N} bytes all-reduced, in {3} round{4}\n",
                       sent, messages, summed, rounds.size(),
                       rounds.size() == 1 ? "" : "s");
}

namespace {
struct PlaceMessages : cel::impl::PlaceMessagesPassBase<PlaceMessages> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || !function.getOps<WaitOp>().empty())
      return;
    if (failed(checkExchanges(function)))
      return signalPassFailure();
    Messenger(function).run();
  }
};
} // namespace
