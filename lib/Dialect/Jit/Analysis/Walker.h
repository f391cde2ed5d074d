//===- Walker.h - Finds a function's touches --------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_JIT_ANALYSIS_WALKER_H
#define CEL_LIB_DIALECT_JIT_ANALYSIS_WALKER_H

#include "../../AVOp/Analysis/Integers.h"
#include "Touches.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::jit {

class Walker {
public:
  /// Without a `scope`, the function is the final one.
  Walker(Touches &found, Operation *scope)
      : found(found), integers(found.atoms), scope(scope) {}
  LogicalResult walkFunction(func::FuncOp function);

private:
  LogicalResult walk(Region &region, ArrayRef<avop::Form> facts = {});
  LogicalResult visit(Operation *op);
  LogicalResult visitLoop(scf::ForOp op);
  LogicalResult visitBranch(scf::IfOp op);
  std::optional<avop::Form> computeIndex(Operation *op);
  void visitPlain(Operation *op);
  void addCases(Value failure, SmallVector<avop::Facts> &cases);
  avop::Form multiply(const avop::Form &x, const avop::Form &y);
  avop::Form getSize(Value memref, int64_t axis);
  LogicalResult record(Operation *op);
  void addActive(avop::Facts &facts, Value mask);
  avop::Form addLane(Touch &touch, VectorType type, Value mask);
  LogicalResult locate(Touch &touch, avop::Form address);
  SmallVector<avop::Form, 2> getForms(ValueRange values) const {
    return llvm::map_to_vector<2>(values,
                                  [&](Value x) { return integers.get(x); });
  }
  void forget(ValueRange values) {
    for (Value value : values)
      if (inLanes)
        integers.set(value, avop::Form::ofUnknown());
      else
        integers.forget(value);
  }
  bool isLocal(const avop::Form &form) const {
    return llvm::any_of(form.terms,
                        [&](auto term) { return found.isLocal[term.first]; });
  }
  void classifyAtoms(bool local);

  Touches &found;
  avop::Integers integers;
  Operation *scope;
  /// What holds here. `integers` is not told, as its proofs would be slow.
  avop::Facts known;
  /// In a loop that will be vectorised: the first atom that may vary with it.
  /// Only sums and extremes of its counters are followed there.
  std::optional<avop::Atom> inLanes;
  ChunksOp chunks;
  avop::Form block;
  /// What holds for some lane, in a branch that runs if any is active.
  avop::Facts witness;
  DenseMap<avop::Atom, OffsetOp> offsets;
  DenseMap<Value,
           std::pair<SmallVector<avop::Form, 2>, SmallVector<avop::Form, 2>>>
      layouts;
  std::map<std::pair<avop::Form, avop::Form>, avop::Form> products;
  std::map<std::pair<void *, int64_t>, avop::Form> sizes;
};

} // namespace mlir::jit

#endif // CEL_LIB_DIALECT_JIT_ANALYSIS_WALKER_H
