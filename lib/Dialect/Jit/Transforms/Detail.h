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

inline Value buildTest(ImplicitLocOpBuilder &b, arith::CmpIPredicate test,
                       Value x, int64_t y) {
  return b.createOrFold<arith::CmpIOp>(test, x, makeInteger(b, x.getType(), y));
}

/// How many blocks of `size` cover `count`, which may be negative.
inline Value buildBlockCount(ImplicitLocOpBuilder &b, Value count,
                             int64_t size) {
  Value padded = b.createOrFold<arith::AddIOp>(
      b.createOrFold<arith::MaxSIOp>(count, makeIndex(b, 0)),
      makeIndex(b, size - 1));
  return b.createOrFold<arith::DivUIOp>(padded, makeIndex(b, size));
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

/// The cycles of work below which starting threads costs more than it saves.
constexpr double threadedCycles = 40000;
/// The most AVOps for one loop: enough to balance the cores, and few enough to
/// verify quickly. It fixes the order of sums, so it cannot follow the cores.
constexpr int64_t maxChunks = 64;

} // namespace mlir::jit

#endif // CEL_LIB_DIALECT_JIT_TRANSFORMS_DETAIL_H
