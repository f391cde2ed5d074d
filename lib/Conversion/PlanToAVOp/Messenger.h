//===- Messenger.h - Puts transfers among the kernel calls ------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_PLANTOAVOP_MESSENGER_H
#define CEL_LIB_CONVERSION_PLANTOAVOP_MESSENGER_H

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

/// Reports an exchange that does not fit its buffer.
LogicalResult checkExchanges(func::FuncOp function);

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
