//===- AssignPhases.cpp - Rounds of transfers, as the planner's phases ----===//

#include "Exchange.h"
#include "cel/Distribute/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_ASSIGNPHASESPASS
#include "cel/Distribute/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

namespace {
struct AssignPhases : mlir::cel::impl::AssignPhasesPassBase<AssignPhases> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Builder b(function);
    for (unsigned index : llvm::seq(function.getNumArguments()))
      if (auto received =
              Exchange::match(function.getArgAttr(index, receivesAttrName)))
        function.setArgAttr(index, plan::readyAttrName,
                            b.getI64IntegerAttr(received->round + 1));
    for (unsigned index : llvm::seq(function.getNumResults()))
      if (auto sent =
              Exchange::match(function.getResultAttr(index, sendsAttrName))) {
        function.setResultAttr(index, plan::dueAttrName,
                               b.getI64IntegerAttr(sent->round));
        if (!sent->parts.empty())
          function.setResultAttr(index, plan::deferredAttrName,
                                 b.getUnitAttr());
      }
  }
};
} // namespace
