//===- Contract.cpp - Marks sums for fused multiply-adds ------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_CONTRACTPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// A sum of up to this many terms is a short formula, such as a 3-D dot
/// product, and keeps Python's rounding.
static constexpr int64_t shortTrips = 8;

/// Whether a rounding error in the operands of `compare` stays small. It does
/// if the comparison only selects a minimum or a maximum, or feeds an error
/// check.
static bool isHarmless(Operation *compare) {
  return llvm::all_of(compare->getUsers(), [&](Operation *user) {
    if (isa<arith::OrIOp, arith::AndIOp, arith::XOrIOp>(user))
      return user->hasOneUse() && isa<CheckOp>(*user->user_begin());
    return isa<CheckOp>(user) ||
           (isa<arith::SelectOp>(user) &&
            std::ranges::is_permutation(
                SmallVector<Value>(user->getOperands().drop_front()),
                SmallVector<Value>(compare->getOperands())));
  });
}

/// The floats whose last bit could decide a comparison or an integer.
static SetVector<Value> findDecisive(func::FuncOp function) {
  SetVector<Value> decisive;
  function.walk([&](Operation *op) {
    if (isa<arith::FPToSIOp, arith::FPToUIOp, math::FloorOp, math::CeilOp,
            math::RoundEvenOp, math::TruncOp>(op) ||
        (isa<arith::CmpFOp>(op) && !isHarmless(op)))
      decisive.insert_range(op->getOperands());
  });
  for (size_t i = 0; i < decisive.size(); ++i) {
    Value value = decisive[i];
    if (isa<FloatType>(value.getType()))
      decisive.insert_range(getSources(value));
    if (isa<MemRefType>(value.getType()))
      for (Operation *user : value.getUsers())
        if (isa<affine::AffineStoreOp, memref::StoreOp>(user))
          decisive.insert(user->getOperand(0));
  }
  return decisive;
}

/// The one operation that adds to a sum in each iteration, if there is one.
static Operation *findStep(Loop loop, unsigned position) {
  if (Reduction::match(loop, position).kind != Reduction::Add)
    return nullptr;
  Value sum = loop.getCarried()[position];
  SetVector<Value> last;
  last.insert(loop.getYield()->getOperand(position));
  Operation *step = nullptr;
  for (size_t i = 0; i < last.size(); ++i) {
    Operation *op = last[i].getDefiningOp();
    if (last[i] == sum || last[i].getType() != sum.getType())
      continue;
    if (isa_and_present<scf::IfOp, arith::SelectOp>(op))
      last.insert_range(getSources(last[i]));
    else if (!step && isa_and_present<arith::AddFOp, arith::SubFOp>(op) &&
             llvm::is_contained(op->getOperands(), sum))
      step = op;
    else
      return nullptr;
  }
  return step;
}

/// The iterations of `loop` and of the loops around it that carry the sum.
static double countTerms(Loop loop, unsigned position) {
  double trips = double(loop.getTrips().getInterval().high);
  auto init = dyn_cast<BlockArgument>(loop.getInits()[position]);
  Loop outer = init ? init.getOwner()->getParentOp() : nullptr;
  return outer ? trips * countTerms(outer, init.getArgNumber() - 1) : trips;
}

namespace {
struct Contract : LoopPass<jit::impl::ContractPassBase<Contract>> {
  void run(func::FuncOp function) override {
    SetVector<Value> decisive = findDecisive(function);
    auto contract = arith::FastMathFlagsAttr::get(
        &getContext(), arith::FastMathFlags::contract);
    for (Loop loop : getLoops(function))
      for (unsigned position : llvm::seq(loop->getNumResults())) {
        Operation *step = findStep(loop, position);
        if (!step || decisive.contains(step->getResult(0)) ||
            countTerms(loop, position) <= shortTrips)
          continue;
        for (Value term : step->getOperands())
          if (auto product = term.getDefiningOp<arith::MulFOp>();
              product && product->hasOneUse()) {
            product.setFastmathAttr(contract);
            step->setAttr(product.getFastmathAttrName(), contract);
          }
      }
  }
};
} // namespace
