//===- Messenger.h - Puts transfers among the kernel calls ------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_PLANTOAVOP_MESSENGER_H
#define CEL_LIB_CONVERSION_PLANTOAVOP_MESSENGER_H

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

/// Reports an exchange that does not fit its buffer.
LogicalResult checkExchanges(func::FuncOp function);

/// Where a field that is sent lies within the one that gathers it.
struct Nest {
  Value host;
  int64_t offsetBytes;
};
/// A rank that would send all of `buffer` to itself computes it in place.
std::optional<Nest> findNest(Value buffer);

/// Starts each transfer early and waits for it late. No wait comes before every
/// transfer of its round has started, so ranks cannot block one another.
class Messenger {
public:
  Messenger(func::FuncOp function, OpBuilder &builder,
            function_ref<FlatSymbolRefAttr(Value)> getSymbol);

  /// These go around the calls of each op at the top of the function.
  void before(Operation *op);
  void after(Operation *op);
  void finish();

  /// A line for `explain`, or nothing if there are no transfers.
  std::string describe() const;

private:
  struct Port {
    Value buffer;
    FlatSymbolRefAttr symbol;
    cel::Exchange exchange;
    bool sends, started = false;
    /// Whether it is either end of a `Nest`, whose own part need not travel.
    bool nested = false;
    int64_t offsetBytes = 0;
    SmallVector<Value> pending = {};
  };

  avop::BoxAttr getBox(const Port &port,
                       std::optional<cel::Exchange::Part> part) const;
  void start(Port &port);
  void startSignals(int64_t round);
  void startThrough(int64_t round);
  void wait(Port &port);

  func::FuncOp function;
  OpBuilder &builder;
  /// By round and tag, which is the order of the all-reduces.
  std::vector<Port> ports;
  DenseMap<Value, Port *> portsByBuffer;
  /// The ports before these have signalled, started, and finished sending.
  size_t signalled = 0, started = 0, released = 0;
};

} // namespace mlir::plan

#endif // CEL_LIB_CONVERSION_PLANTOAVOP_MESSENGER_H
