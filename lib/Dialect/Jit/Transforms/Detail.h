//===- Detail.h - What the passes share -------------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_JIT_TRANSFORMS_DETAIL_H
#define CEL_LIB_DIALECT_JIT_TRANSFORMS_DETAIL_H

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Jit/Analysis/Loop.h"
#include "cel/Dialect/Jit/Transforms/Passes.h"

namespace mlir::jit {

/// A pass that works on each function of a module that it can analyse.
template <typename Base> struct LoopPass : Base {
  using Base::Base;
  virtual void run(func::FuncOp function) = 0;
  void runOnOperation() final {
    ModuleOp module = this->getOperation();
    if (failed(verifyLoops(module)))
      return this->signalPassFailure();
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal())
        run(function);
  }
};

/// A pass that changes the order of iterations, which a journal must keep.
template <typename Base> struct ReorderingPass : LoopPass<Base> {
  using LoopPass<Base>::LoopPass;
  virtual void reorder(func::FuncOp function) = 0;
  void run(func::FuncOp function) final {
    if (!this->getOperation()->hasAttr(journalAttrName))
      reorder(function);
  }
};

/// Inner loops first.
inline SmallVector<Loop> getLoops(Operation *root) {
  SmallVector<Loop> loops;
  root->walk([&](Operation *op) {
    if (Loop(op))
      loops.push_back(op);
  });
  return loops;
}

inline void buildYield(OpBuilder &b, Loop loop, ValueRange values) {
  b.setInsertionPointToEnd(&loop.getBody());
  if (isa<scf::ForOp>(*loop))
    scf::YieldOp::create(b, loop->getLoc(), values);
  else
    affine::AffineYieldOp::create(b, loop->getLoc(), values);
}

inline void mark(Loop loop, StringRef name, int64_t value) {
  if (value)
    loop->setAttr(name, Builder(loop->getContext()).getI64IntegerAttr(value));
}

/// Threads the outermost loops of a nest that deserve it, once it has lanes.
void markThreads(Loop loop);

inline int64_t countOps(Operation *root) {
  int64_t count = 0;
  root->walk([&](Operation *) { ++count; });
  return count;
}

inline scf::ForOp cloneRange(OpBuilder &b, scf::ForOp loop, Value lower,
                             Value upper, ValueRange inits) {
  auto copy = cast<scf::ForOp>(b.clone(*loop));
  copy.setLowerBound(lower);
  copy.setUpperBound(upper);
  copy.getInitArgsMutable().assign(inits);
  return copy;
}

/// Replaces `accesses`, which are all of one element, by the value that it has.
/// That is `current` before `op`, and the result after it.
Value carryThrough(Operation *op, Value current,
                   const DenseSet<Operation *> &accesses);

inline Value buildTest(ImplicitLocOpBuilder &b, arith::CmpIPredicate test,
                       Value x, int64_t y) {
  return b.createOrFold<arith::CmpIOp>(test, x, makeInteger(b, x.getType(), y));
}

/// Rounds down.
inline Value buildQuotient(ImplicitLocOpBuilder &b, const Form &form,
                           int64_t divisor) {
  if (llvm::isPowerOf2_64(divisor))
    return b.createOrFold<arith::ShRSIOp>(form.build(b),
                                          makeIndex(b, llvm::Log2_64(divisor)));
  return b.createOrFold<arith::FloorDivSIOp>(form.build(b),
                                             makeIndex(b, divisor));
}

/// How many blocks of `size` cover `count`. Not positive unless that is.
inline Value buildBlockCount(ImplicitLocOpBuilder &b, const Form &count,
                             int64_t size) {
  return buildQuotient(b, count + (size - 1), size);
}

inline Value buildAtLeastZero(ImplicitLocOpBuilder &b, Value value) {
  return b.createOrFold<arith::MaxSIOp>(value, makeIndex(b, 0));
}

/// The values that flow into `value`: what a loop or a branch passes to it, or
/// else the operands of its op.
SmallVector<Value> getSources(Value value);

/// The wrapped result, and whether it wrapped. On scalars or vectors.
std::pair<Value, Value> buildArithmetic(ImplicitLocOpBuilder &b,
                                        Arithmetic kind, Value x, Value y);
/// Python's indexing: the index with `size` added if it is negative, and
/// whether it is out of range.
std::pair<Value, Value> buildIndex(ImplicitLocOpBuilder &b, Value value,
                                   Value size, bool nonnegative);

/// Floats below this convert to i32, for which there are vector instructions.
constexpr double smallFloatLimit = 0x1p31;
/// The cycles of work below which starting threads costs more than it saves.
constexpr double threadedCycles = 40000;
/// The most AVOps for one loop: enough to balance the cores, and few enough to
/// launch quickly. It fixes the order of sums, so it cannot follow the cores.
constexpr int64_t maxChunks = 64;

} // namespace mlir::jit

#endif // CEL_LIB_DIALECT_JIT_TRANSFORMS_DETAIL_H
