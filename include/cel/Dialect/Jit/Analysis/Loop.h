//===- Loop.h - Loops and their accesses ------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_ANALYSIS_LOOP_H
#define CEL_DIALECT_JIT_ANALYSIS_LOOP_H

#include "cel/Dialect/Jit/Analysis/Form.h"
#include "cel/Dialect/Jit/IR/Jit.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::jit {

/// An `affine.for`, or an `scf.for` whose bounds depend on data. Step 1.
class Loop {
public:
  /// Null unless `op` is a loop.
  Loop(Operation *op = nullptr);
  /// The loop that counts `value`, if any.
  static Loop counting(Value value);

  operator Operation *() const { return op; }
  Operation *operator->() const { return op; }
  Block &getBody() const { return op->getRegion(0).front(); }
  Value getIndex() const { return getBody().getArgument(0); }
  ArrayRef<BlockArgument> getCarried() const {
    return getBody().getArguments().drop_front();
  }
  OperandRange getInits() const {
    return op->getOperands().take_back(op->getNumResults());
  }
  Operation *getYield() const { return getBody().getTerminator(); }
  Form getLower() const;
  Form getUpper() const;
  Form getTrips() const { return getUpper() - getLower(); }
  bool hasBoundsFixedIn(Operation *scope) const;

  /// The one loop in the body, if all else there is cheap to repeat.
  Loop getOnlyChild() const;
  /// A loop like this one, with an empty body that has no terminator.
  Loop recreate(OpBuilder &b, ValueRange inits) const;
  /// 0 if it is not set.
  int64_t getMark(StringRef name) const;

private:
  Operation *op;
};

/// A load or a store of one element.
struct Access {
  static std::optional<Access> get(Operation *op);
  /// In program order.
  static SmallVector<Access, 0> getAll(Operation *scope);

  MemRefType getType() const { return cast<MemRefType>(memref.getType()); }
  bool isSameElement(const Access &other) const {
    return memref == other.memref && indices == other.indices;
  }

  /// Whether a check in `scope` keeps it in range, so that it cannot run
  /// earlier.
  bool isCheckedIn(Operation *scope) const;

  Operation *op;
  Value memref;
  SmallVector<Form, 2> indices;
  bool writes;
};

bool isInside(Value value, Operation *scope);
/// Whether all of its atoms are defined outside `scope`.
bool isOutside(const Form &form, Operation *scope);
bool isWrittenIn(Value memref, Operation *scope);
/// Whether `op` gives the same wherever in `scope` it runs, and however often.
bool isRepeatable(Operation *op, Operation *scope);
/// Whether `value` is the same throughout one run of `scope`.
bool isFixedIn(Value value, Operation *scope);
/// The loops in `op` that no other loop in it encloses.
SmallVector<Loop> getChildren(Operation *op);
/// The values in `loop` that differ between its iterations.
DenseSet<Value> getVarying(Loop loop);
/// Whether the operands of `op`, or any inside it, are in `values`.
bool usesAny(Operation *op, const DenseSet<Value> &values);
/// Copies to `b` whatever computes `value` inside `scope`.
Value recompute(OpBuilder &b, Value value, Operation *scope, IRMapping &map);
/// An `scf.for` of step 1, leaving `b` in its body.
scf::ForOp enterLoop(ImplicitLocOpBuilder &b, Value lower, Value upper);

/// The name in a value's location, in quotes.
std::string getName(Value value);
/// Adds a line about `loop` to the module's explanation.
void explain(Operation *loop, const Twine &text);
/// Refuses what the analyses would misread.
LogicalResult verifyLoops(ModuleOp module);

/// Of a number, or of a vector's element.
inline unsigned getBits(Type type) {
  type = getElementTypeOrSelf(type);
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

/// For small values of any integer or vector type.
Value makeInteger(ImplicitLocOpBuilder &b, Type type, int64_t value);
inline Value makeIndex(ImplicitLocOpBuilder &b, int64_t value) {
  return makeInteger(b, b.getIndexType(), value);
}

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_ANALYSIS_LOOP_H
