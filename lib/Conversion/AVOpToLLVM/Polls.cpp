//===- Polls.cpp - Lets long kernels be interrupted -----------------------===//

#include "Polls.h"

#include "cel/Runtime/Poll.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using ::cel::runtime::pollSymbol;

/// A loop that executes this many ops polls: some tens of milliseconds.
static constexpr double longLoopOps = 1 << 27;
/// The ops between two polls: about a millisecond.
static constexpr double pollPeriodOps = 1 << 22;

/// The most iterations that any call can give a loop, or 1 if that is unknown.
static double getMaxTrips(affine::AffineForOp loop) {
  auto findConstant = [](AffineMap map) -> std::optional<int64_t> {
    for (AffineExpr bound : map.getResults())
      if (auto constant = dyn_cast<AffineConstantExpr>(bound))
        return constant.getValue();
    return std::nullopt;
  };
  auto begin = findConstant(loop.getLowerBoundMap());
  auto end = findConstant(loop.getUpperBoundMap());
  if (!begin || !end)
    return 1;
  return (static_cast<double>(*end) - static_cast<double>(*begin)) /
         static_cast<double>(loop.getStepAsInt());
}

static void insertPoll(affine::AffineForOp loop, double opsPerTrip) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  auto trips =
      llvm::bit_floor(static_cast<uint64_t>(pollPeriodOps / opsPerTrip) + 1);
  Value phase = arith::AndIOp::create(
      b, loop.getInductionVar(),
      arith::ConstantIndexOp::create(b, static_cast<int64_t>(trips - 1)));
  Value isDue = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, phase,
                                      arith::ConstantIndexOp::create(b, 0));
  b.setInsertionPointToStart(scf::IfOp::create(b, isDue).thenBlock());
  func::CallOp::create(b, pollSymbol, b.getI32Type());
}

/// Polls in the innermost long loops. Returns the ops that run with no poll.
static double addPolls(Operation *op, bool &added) {
  double ops = 1;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      ops += addPolls(&inner, added);
  auto loop = dyn_cast<affine::AffineForOp>(op);
  if (!loop)
    return ops;
  if (double total = ops * std::max(getMaxTrips(loop), 0.0);
      total < longLoopOps)
    return total;
  insertPoll(loop, ops);
  added = true;
  return 1;
}

void avop::insertPolls(ModuleOp module) {
  bool added = false;
  if (module.lookupSymbol(pollSymbol))
    return;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.getNumResults() == 0)
      addPolls(function, added);
  if (!added)
    return;
  auto b = OpBuilder::atBlockEnd(module.getBody());
  func::FuncOp::create(b, module.getLoc(), pollSymbol,
                       b.getFunctionType({}, b.getI32Type()))
      .setPrivate();
}

void avop::returnOnPolls(ModuleOp module) {
  SmallVector<LLVM::CallOp> polls;
  module.walk([&](LLVM::CallOp call) {
    if (call.getCallee() == pollSymbol && call.use_empty())
      polls.push_back(call);
  });
  for (LLVM::CallOp poll : polls) {
    Block *head = poll->getBlock();
    Block *tail = head->splitBlock(poll->getNextNode());
    ImplicitLocOpBuilder b(poll.getLoc(), poll.getContext());
    Block *exit = b.createBlock(tail);
    LLVM::ReturnOp::create(b, ValueRange());
    b.setInsertionPointToEnd(head);
    Value stops =
        LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, poll.getResult(),
                             LLVM::ConstantOp::create(b, b.getI32Type(), 0));
    LLVM::CondBrOp::create(b, stops, exit, tail);
  }
}
