//===- Step.h - Levenberg-Marquardt in each lane ----------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_SOLVER_STEP_H
#define CEL_LIB_DIALECT_CEL_SOLVER_STEP_H

#include "Elimination.h"
#include "Problems.h"

namespace mlir::cel::lm {

inline Term absolute(Term x) { return x.apply<AbsOp>(); }
inline Term root(Term x) { return x.apply<SqrtOp>(); }
inline Term choose(Term mask, Term a, Term b) {
  return mask.apply<WhereOp>(a, b);
}
/// These two keep a NaN in `x`.
inline Term atLeast(Term x, Term low) {
  return choose(x.compare(Predicate::lt, low), low, x);
}
inline Term clamp(Term x, Term low, Term high) {
  x = atLeast(x, low);
  return choose(x.compare(Predicate::gt, high), high, x);
}
inline Term clamp(Term x, double low, double high) {
  return clamp(x, x.constant(low), x.constant(high));
}
inline Term operator&(Term a, Term b) { return a.apply<AndOp>(b); }
inline Term operator|(Term a, Term b) { return a.apply<OrOp>(b); }
inline Term operator~(Term a) { return a.apply<NotOp>(); }
inline Term isFinite(Term x) {
  return absolute(x).compare(Predicate::lt, INFINITY);
}
inline Term isZero(Term x) { return x.compare(Predicate::eq, 0.0); }
inline Term isPositive(Term x) { return x.compare(Predicate::gt, 0.0); }

/// The value, gradient and curvature at a point. `coupling` is the upper
/// triangle of the matrix, whose diagonal is `curvature`.
struct Model {
  Term value, size, rounding, residuals;
  Terms gradient, curvature, coupling;
};

/// What a problem keeps. It starts as zeros, but for the trial point.
struct State {
  Terms trial, point;
  Model model;
  Terms scale;
  Term damping, growth, predicted, record, stalls;

  SmallVector<Term *> getFields();
};

/// The undamped step, which says how far off the minimum is.
struct Newton {
  /// Of the unknowns that no bound holds, the flat ones have no curvature.
  Terms free, flat, gradient, diagonal, way, variance;
  Term isDefinite, decrement;
};

class Step {
public:
  Step(OpBuilder &builder, func::FuncOp function, const Problems &problems);

  SmallVector<Value> build();

private:
  Term addInput(const Twine &name, ArrayRef<int64_t> shape = {});
  Terms addInputs(const Twine &name, int64_t count);
  Model addModel(const Twine &prefix);
  Term widen(Term x) const { return x.convert(builder.getF64Type()); }

  using Rule = function_ref<Term(int64_t)>;
  Terms each(Rule rule) const {
    return llvm::map_to_vector(llvm::seq(n), rule);
  }
  Term sum(Rule rule) const {
    Term total = rule(0);
    for (int64_t i = 1; i < n; ++i)
      total = total + rule(i);
    return total;
  }
  Term any(Rule rule) const { return sum(rule); }
  Term isHeld(int64_t i, Term x, Term way) const;

  Term checkTrial();
  Term acceptTrial(Term isValid);
  void propose(const Newton &newton, Term nudges, const Terms &nudge);

  // In StepStops.cpp.
  Newton solveUndamped() const;
  void countStalls(const Newton &newton, Term fell);
  Terms findCollinear(const Newton &newton) const;
  Term getAllowance(const Newton &newton, int64_t i) const;
  Term isOneStepAway(const Newton &newton) const;
  Term chooseStop(const Newton &newton) const;
  Terms estimateErrors(const Newton &newton, Term stop) const;

  OpBuilder &builder;
  func::FuncOp function;
  Type type;
  int64_t n, lanes;
  double epsilon, tiny;
  /// The function's arguments are added in this order.
  State state;
  Model tried;
  Terms lower, upper;
  Term tolerance, isFirst;
};

} // namespace mlir::cel::lm

#endif // CEL_LIB_DIALECT_CEL_SOLVER_STEP_H
