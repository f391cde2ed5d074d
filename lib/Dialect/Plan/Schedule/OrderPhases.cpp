//===- OrderPhases.cpp - Work in the order of its phases ------------------===//

#include "cel/Dialect/Plan/Analysis/Phases.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <map>

namespace mlir::plan {
#define GEN_PASS_DEF_ORDERPHASESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

namespace {
struct OrderPhases : plan::impl::OrderPhasesPassBase<OrderPhases> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    // Transfers fix the order.
    if (!function.getOps<WaitOp>().empty())
      return;
    DenseMap<Operation *, Phase> phases = findPhases(function);
    std::multimap<Phase, Operation *> order;
    for (Operation &op : function.front())
      if (phases.contains(&op))
        order.emplace(phases.at(&op), &op);
    for (Operation *op : llvm::make_second_range(order))
      op->moveBefore(function.front().getTerminator());
  }
};
} // namespace
