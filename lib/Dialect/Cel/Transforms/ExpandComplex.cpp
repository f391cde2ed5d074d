//===- ExpandComplex.cpp - Complex functions in terms of real ones --------===//

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXPANDCOMPLEXPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static Term expandLog(Term z) {
  // Near the unit circle, the rounding of |z| would be all of its logarithm.
  Term x = z.apply<RealOp>(), y = z.apply<ImagOp>();
  Term excess = (x + -1.0) * (x + 1.0) + Value(y * y);
  Term re = excess.apply<AbsOp>()
                .compare(Predicate::lt, 0.5)
                .apply<WhereOp>(excess.apply<Log1pOp>() * 0.5,
                                z.apply<AbsOp>().apply<LogOp>());
  return re.apply<ComplexOp>(z.apply<AngleOp>());
}

/// Takes the larger part from a sum that cannot cancel, and the smaller from
/// `2 re im = y`.
static Term expandSqrt(Term z) {
  Term x = z.apply<RealOp>(), y = z.apply<ImagOp>();
  Term half = z.apply<AbsOp>() * 0.5;
  Term large = (half + x.apply<AbsOp>() * 0.5).apply<SqrtOp>();
  Term small = (y / large * 0.5).project(large.compare(Predicate::ne, 0.0));
  Term left = x.compare(Predicate::lt, 0.0);
  // The reciprocal tells -0 from 0, and so the two sides of the cut.
  Term below = (y + y.reciprocal()).compare(Predicate::lt, 0.0);
  Term re = left.apply<WhereOp>(small.apply<AbsOp>(), large);
  return re.apply<ComplexOp>(
      left.apply<WhereOp>(below.apply<WhereOp>(-large, large), small));
}

/// `F(x) G(y) + sign i DF(x) DG(y)`: the shape of each addition theorem.
template <typename F, typename G, typename DF, typename DG>
static Term expandSum(Term z, double sign) {
  Term x = z.apply<RealOp>(), y = z.apply<ImagOp>();
  // On an axis, one part is 0 even where the other overflows.
  Term re = x.apply<F>().strongMul(y.apply<G>());
  return re.apply<ComplexOp>(x.apply<DF>().strongMul(y.apply<DG>()) * sign);
}

static Term expandPow(Term a, Term b) {
  Term power = (b * expandLog(a)).apply<ExpOp>();
  Term vanishes = a.apply<AbsOp>().compare(Predicate::eq, 0.0);
  vanishes =
      vanishes.apply<AndOp>(b.apply<RealOp>().compare(Predicate::gt, 0.0));
  power = power.project(vanishes.apply<NotOp>());
  return b.apply<AbsOp>()
      .compare(Predicate::eq, 0.0)
      .apply<WhereOp>(a.constant(1), power);
}

static Term expandSign(Term z) {
  Term length = z.apply<AbsOp>(), re = z.apply<RealOp>() / length;
  return re.apply<ComplexOp>(z.apply<ImagOp>() / length)
      .project(length.compare(Predicate::ne, 0.0));
}

static Value expand(OpBuilder &builder, Operation *op) {
  Term z = getTerm(builder, op);
  if (isa<LogOp>(op))
    return expandLog(z);
  if (isa<SqrtOp>(op))
    return expandSqrt(z);
  if (isa<SinOp>(op))
    return expandSum<SinOp, CoshOp, CosOp, SinhOp>(z, 1);
  if (isa<CosOp>(op))
    return expandSum<CosOp, CoshOp, SinOp, SinhOp>(z, -1);
  if (isa<SinhOp>(op))
    return expandSum<SinhOp, CosOp, CoshOp, SinOp>(z, 1);
  if (isa<CoshOp>(op))
    return expandSum<CoshOp, CosOp, SinhOp, SinOp>(z, 1);
  if (isa<PowOp>(op))
    return expandPow(z, getTerm(builder, op, 1));
  return isa<SignOp>(op) ? expandSign(z) : Value();
}

namespace {
struct ExpandComplex : cel::impl::ExpandComplexPassBase<ExpandComplex> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!op->hasTrait<Pointwise>() || !isComplex(op->getOperand(0)))
        return;
      IRRewriter rewriter(op);
      if (Value expanded = expand(rewriter, op))
        rewriter.replaceOp(op, expanded);
    });
  }
};
} // namespace
