//===- ChooseFormulas.cpp - Accurate formulas for values ------------------===//

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"

#include <limits>

namespace mlir::cel {
#define GEN_PASS_DEF_CHOOSEFORMULASPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static bool isSquareOf(Value square, Value root) {
  if (auto constant = matchConstant(root), given = matchConstant(square);
      constant && given)
    return std::abs(*constant * *constant - *given) <= 1e-15 * std::abs(*given);
  auto outer = square.getDefiningOp<BroadcastOp>();
  if (auto inner = root.getDefiningOp<BroadcastOp>(); outer && inner)
    return outer.getAxes() == inner.getAxes() &&
           isSquareOf(outer.getInput(), inner.getInput());
  auto product = square.getDefiningOp<MulOp>();
  return product && product.getLhs() == root && product.getRhs() == root;
}

/// `sqrt(s + e^2) - e = s / (sqrt(s + e^2) + e)`, which cannot cancel.
static Value rationalize(Term root, Term e) {
  auto sqrt = Value(root).getDefiningOp<SqrtOp>();
  auto sum = sqrt ? sqrt.getInput().getDefiningOp<AddOp>() : nullptr;
  if (!sum || isComplex(root))
    return {};
  for (unsigned index : {0, 1})
    if (isSquareOf(sum->getOperand(index), e)) {
      Term quotient = root.with(sum->getOperand(1 - index)) / (root + Value(e));
      return root.compare(Predicate::lt, e * 2.0)
          .apply<WhereOp>(quotient, root - e);
    }
  return {};
}

/// The sum of `x` over its last axes, or NaN if a term is negative.
static Term sumIfPositive(Term x, size_t count) {
  auto rank = std::ssize(getShape(x));
  return x.compare(Predicate::lt, 0.0)
      .apply<WhereOp>(x.constant(NAN), x)
      .reduce(llvm::to_vector(llvm::seq<int64_t>(rank - count, rank)));
}

static Value expandKeepSign(Term y, KeepSignOp op) {
  size_t count = getShape(op.getKernel()).size();
  Term field = sumIfPositive(y.with(op.getField()), count);
  ArrayRef<int64_t> batch = getShape(field);
  Term kernel =
      sumIfPositive(y.with(op.getKernel()), count).broadcast(batch, {});
  double epsilon = getFieldType(y).getElementType().isF32()
                       ? std::numeric_limits<float>::epsilon()
                       : std::numeric_limits<double>::epsilon();
  auto terms = static_cast<double>(
      ShapedType::getNumElements(getShape(op.getField()).take_back(count)));
  Term floor =
      (field * kernel * (epsilon * epsilon / terms))
          .broadcast(getShape(y),
                     llvm::to_vector(llvm::seq<int64_t>(std::ssize(batch))));
  return y.compare(Predicate::lt, floor).apply<WhereOp>(floor, y);
}

static Value choose(OpBuilder &builder, Operation *op) {
  Term x = getTerm(builder, op);
  if (auto keep = dyn_cast<KeepSignOp>(op))
    return expandKeepSign(x, keep);
  if (isa<SubOp>(op))
    return rationalize(x, getTerm(builder, op, 1));
  auto exponent = matchConstant(op->getOperand(1));
  return exponent ? Value(x.power(*exponent)) : Value();
}

namespace {
struct ChooseFormulas : cel::impl::ChooseFormulasPassBase<ChooseFormulas> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      IRRewriter rewriter(op->getContext());
      rewriter.setInsertionPoint(op);
      if (isa<KeepSignOp, SubOp, PowOp>(op))
        if (Value chosen = choose(rewriter, op))
          rewriter.replaceOp(op, chosen);
    });
  }
};
} // namespace
