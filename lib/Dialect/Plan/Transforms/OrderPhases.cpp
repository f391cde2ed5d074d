//===- OrderPhases.cpp - Work that overlaps with transfers ----------------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_ORDERPHASESPASS
#include "cel/Dialect/Plan/Transforms/PlanPasses.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

namespace {
struct OrderPhases : plan::impl::OrderPhasesPassBase<OrderPhases> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    DenseMap<Operation *, int64_t> phases = findPhases(function);
    if (phases.empty())
      return;
    auto ops =
        llvm::filter_to_vector(llvm::make_pointer_range(function.front()),
                               llvm::IsaPred<StageOp, LoopOp>);

    // The earliest round whose messages need each buffer. Sums are left out, as
    // nearly all work leads to one.
    DenseMap<Value, int64_t> neededIn;
    for (Value argument : function.getArguments())
      if (auto sent = getExchange(argument, cel::sendsAttrName);
          sent && !sent->parts.empty())
        neededIn[argument] = sent->round;
    SmallVector<std::tuple<int64_t, int64_t, size_t>> order;
    for (size_t index : llvm::reverse(llvm::seq(ops.size()))) {
      Operation *op = ops[index];
      int64_t round = INT64_MAX;
      op->walk([&](Operation *sink) {
        if (isa<WriteOp, AccumulateOp>(sink))
          round = std::min(round,
                           neededIn.lookup_or(sink->getOperand(1), INT64_MAX));
      });
      op->walk([&](ReadOp read) {
        int64_t &needed =
            neededIn.try_emplace(read.getBuffer(), round).first->second;
        needed = std::min(needed, round);
      });
      order.emplace_back(phases[op], round, index);
    }

    llvm::sort(order);
    for (auto [phase, round, index] : order)
      ops[index]->moveBefore(function.front().getTerminator());
  }
};
} // namespace
