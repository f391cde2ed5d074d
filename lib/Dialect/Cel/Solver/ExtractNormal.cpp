//===- ExtractNormal.cpp - Conjugate gradients for Gauss-Newton -----------===//
//
// One iteration of preconditioned conjugate gradients on the damped normal
// equations. The product with J' W J is a JVP followed by a VJP, so no matrix
// is formed. The names follow the formulas of --cel-extract-normal.
//
//===----------------------------------------------------------------------===//

#include "Structure.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Solver/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTNORMALPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

using Terms = SmallVector<Term>;

/// Applies `f` to the real parts of two fields, and to their imaginary parts.
static Term byParts(Term a, Term b, function_ref<Term(Term, Term)> f) {
  if (!isComplex(a))
    return f(a, b);
  Term re = f(a.apply<RealOp>(), b.apply<RealOp>());
  return re.apply<ComplexOp>(f(a.apply<ImagOp>(), b.apply<ImagOp>()));
}

static FailureOr<SmallVector<Value>> buildIteration(OpBuilder &builder,
                                                    Structure &structure) {
  func::FuncOp function = structure.function;
  if (!structure.isSumOfSquares() || !structure.lengths.empty())
    return function.emitError("the objective is not a sum of squares");
  auto weights = structure.buildWeights(builder, structure.squares);
  if (failed(weights))
    return failure();
  function->removeAttr(objectiveAttrName);

  SmallVector<Value> variables = getVariables(function);
  Term zero(builder, function.getLoc(), {});
  auto scalar = RankedTensorType::get({}, builder.getF64Type());
  Term damping = zero.with(addArgument(function, "damping", scalar));
  Term previous = zero.with(addArgument(function, "previous", scalar));
  auto each = [&](auto field) {
    return llvm::map_to_vector(llvm::seq(variables.size()), field);
  };
  auto addVector = [&](StringRef name) {
    return each([&](size_t v) {
      return zero.with(
          addArgument(function, name + "." + Twine(v), variables[v].getType()));
    });
  };
  Terms m = addVector("metric"), s = addVector("step");
  Terms r = addVector("residual"), d = addVector("direction");
  auto dot = [&](const Terms &a, const Terms &b) {
    Term sum = zero;
    for (auto [left, right] : llvm::zip(a, b))
      sum = sum + left.apply<DotOp>(right).convert(builder.getF64Type());
    return sum;
  };
  auto precondition = [&](const Terms &x) {
    return each([&](size_t v) {
      return byParts(x[v], m[v], [](Term a, Term b) { return a.strongMul(b); });
    });
  };

  Terms z = precondition(r);
  Term before = dot(r, z), beta = before / previous;
  d = each([&](size_t v) { return scale(d[v], beta) - z[v]; });
  SmallVector<Value> residuals =
      llvm::map_to_vector(structure.squares, matchSquare);
  auto changes =
      buildJvp(builder, residuals, variables, llvm::to_vector_of<Value>(d));
  if (failed(changes))
    return failure();
  for (auto [change, weight] : llvm::zip(*changes, *weights))
    change = scale(zero.with(change), zero.with(weight) * 2.0);
  auto products = buildVjp(builder, residuals, variables, *changes);
  if (failed(products))
    return failure();
  Terms q = each([&](size_t v) {
    Term undone = byParts(
        d[v], m[v], [](Term a, Term b) { return a.strongMul(b.reciprocal()); });
    return scale(undone, damping) + (*products)[v];
  });
  Term curvature = dot(d, q), alpha = before / curvature;
  s = each([&](size_t v) { return s[v] + scale(d[v], alpha); });
  r = each([&](size_t v) { return r[v] + scale(q[v], alpha); });

  SmallVector<Value> results{before, curvature, dot(r, precondition(r))};
  for (const Terms &vector : {s, r, d})
    llvm::append_range(results, vector);
  return results;
}

namespace {
struct ExtractNormal : cel::impl::ExtractNormalPassBase<ExtractNormal> {
  void runOnOperation() override {
    if (failed(extractPart(getOperation(), buildIteration)))
      signalPassFailure();
  }
};
} // namespace
