//===- ExtractStep.cpp - Levenberg-Marquardt in each lane -----------------===//
//
// The function judges the last trial point, tests the best one for a minimum,
// and proposes the next. Lanes never mix, so every decision is a select.
// Every field has one number for each lane, so all the work is pointwise, and
// fuses into one loop with no matrix in memory.
//
//===----------------------------------------------------------------------===//

#include "Step.h"
#include "cel-c/Runtime.h"
#include "cel/Dialect/Cel/Solver/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTSTEPPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;
using namespace mlir::cel::lm;

static constexpr double firstDamping = 1, leastGain = 1e-4;
/// What the adding of a value's terms may lose, in units of its last place.
static constexpr double sumRounding = 16;

SmallVector<Term *> State::getFields() {
  SmallVector<Term *> fields;
  auto add = [&](Terms &terms) {
    llvm::append_range(fields, llvm::make_pointer_range(terms));
  };
  add(trial);
  add(point);
  fields.append({&model.value, &model.size, &model.rounding, &model.residuals});
  for (Terms *terms :
       {&model.gradient, &model.curvature, &model.coupling, &scale})
    add(*terms);
  fields.append({&damping, &growth, &predicted, &record, &stalls});
  return fields;
}

Step::Step(OpBuilder &builder, func::FuncOp function, const Problems &problems)
    : builder(builder), function(function), type(problems.getElementType()),
      n(problems.getUnknowns()), lanes(problems.getLanes()),
      epsilon(problems.getEpsilon()), tiny(problems.getTiny()),
      state{addInputs("trial", n), addInputs("point", n), addModel(""),
            addInputs("scale", n), addInput("damping"),   addInput("growth"),
            addInput("predicted"), addInput("record"),    addInput("stalls")},
      tried(addModel("trial.")), lower(addInputs("lower", n)),
      upper(addInputs("upper", n)), tolerance(addInput("tolerance")),
      isFirst(isZero(state.growth)) {}

Term Step::addInput(const Twine &name, ArrayRef<int64_t> shape) {
  Indices whole(shape);
  whole.push_back(lanes);
  return {builder, function->getLoc(),
          addArgument(function, name, RankedTensorType::get(whole, type))};
}

Terms Step::addInputs(const Twine &name, int64_t count) {
  if (count == 0)
    return {};
  Term rows = addInput(name, count);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t row) {
    return rows.slice({1, lanes}, {row, 0}).reshape({lanes});
  });
}

Model Step::addModel(const Twine &prefix) {
  return {addInput(prefix + "value"),
          addInput(prefix + "size"),
          addInput(prefix + "rounding"),
          addInput(prefix + "residuals"),
          addInputs(prefix + "gradient", n),
          addInputs(prefix + "curvature", n),
          addInputs(prefix + "coupling", n * (n - 1) / 2)};
}

/// Whether a bound stops unknown `i` from going that way from `x`.
Term Step::isHeld(int64_t i, Term x, Term way) const {
  return (x.compare(Predicate::le, lower[i]) &
          way.compare(Predicate::lt, 0.0)) |
         (x.compare(Predicate::ge, upper[i]) & isPositive(way)) |
         lower[i].compare(Predicate::eq, upper[i]);
}

/// Whether the model at the trial point is finite. A slope may be infinite
/// where it presses against a bound, and is then made finite.
Term Step::checkTrial() {
  Term isValid =
      isFinite(tried.value) & ~any([&](int64_t i) {
        return ~(isHeld(i, state.trial[i], -tried.gradient[i]) |
                 (isFinite(tried.gradient[i]) & isFinite(tried.curvature[i])));
      });
  for (Term &slope : tried.gradient)
    slope = clamp(slope, -1 / tiny, 1 / tiny);
  for (Term &entry : llvm::concat<Term>(tried.curvature, tried.coupling))
    entry = entry.project(isFinite(entry));
  return isValid;
}

/// Moves to the trial point if it is better, and adapts the damping. Returns
/// whether the value has clearly fallen.
Term Step::acceptTrial(Term isValid) {
  Model &model = state.model;
  // Where rounding hides the fall in the value, the slopes still give it.
  Term fall = model.value - tried.value;
  Term isClear = absolute(fall).compare(
      Predicate::gt,
      model.rounding + absolute(model.value) * (sumRounding * epsilon));
  Term bySlopes = sum([&](int64_t i) {
    return (state.trial[i] - state.point[i])
        .strongMul(model.gradient[i] + tried.gradient[i]);
  });
  Term gain = choose(isClear, fall, bySlopes * -0.5) / state.predicted;
  // A step that all but removes an unknown's effect ends on a plateau.
  Term fades = any([&](int64_t i) {
    return ~isHeld(i, state.trial[i], -tried.gradient[i]) &
           absolute(tried.curvature[i])
               .compare(Predicate::lt, absolute(model.curvature[i]) * 1e-6);
  });
  Term isRash = fades & state.damping.compare(Predicate::lt, 1e4);
  Term accepts = isFirst | (isValid & ~isRash & isPositive(state.predicted) &
                            gain.compare(Predicate::gt, leastGain));
  for (auto member :
       {&Model::value, &Model::size, &Model::rounding, &Model::residuals})
    model.*member = choose(accepts, tried.*member, model.*member);
  for (auto member : {&Model::gradient, &Model::curvature, &Model::coupling})
    for (auto [now, next] : llvm::zip_equal(model.*member, tried.*member))
      now = choose(accepts, next, now);
  for (auto [now, next] : llvm::zip_equal(state.point, state.trial))
    now = choose(accepts, next, now);

  // Nielsen's rule. A step that was too short to move anything asks for less.
  Term odd = gain * 2.0 + -1.0, tenth = gain.constant(0.1);
  Term stood = isZero(state.predicted);
  Term factor = choose(accepts, atLeast(-(odd * odd * odd) + 1.0, tenth),
                       choose(stood, tenth, state.growth));
  state.damping = choose(isFirst, gain.constant(firstDamping),
                         clamp(state.damping * factor, 1e-30, 1e30));
  state.growth = choose(accepts | stood, gain.constant(2), state.growth * 2.0);
  return isFirst | (accepts & isClear);
}

/// Sets the trial point to the damped step or, where `nudges`, to the nudge.
void Step::propose(const Newton &newton, Term nudges, const Terms &nudge) {
  const Model &model = state.model;
  const Terms &point = state.point;
  // Damping remembers curvature for a while, so that an unknown whose effect
  // fades does not run away at once.
  state.scale = each([&](int64_t i) {
    Term reach =
        choose(isZero(point[i]), point[i].constant(1), absolute(point[i]));
    Term scale = atLeast(state.scale[i] * 0.5, absolute(model.curvature[i]));
    return choose(isPositive(scale), scale,
                  absolute(newton.gradient[i]) / reach);
  });
  Terms diagonal = each([&](int64_t i) {
    return newton.diagonal[i] + state.scale[i] * state.damping;
  });
  Terms moves = each([&](int64_t i) {
    Term blocked = newton.isDefinite & isHeld(i, point[i], newton.way[i]);
    return newton.free[i] & ~blocked & isPositive(state.scale[i]);
  });
  Elimination damped(diagonal, model.coupling, moves);
  Terms against = damped.solve(newton.gradient);
  state.trial = each([&](int64_t i) {
    Term trial = point[i] + choose(nudges, nudge[i], -against[i]);
    // A step that goes nearly to a bound goes there, or it might never arrive.
    for (Term bound : {lower[i], upper[i]})
      trial =
          choose(absolute(trial - bound)
                     .compare(Predicate::lt, absolute(point[i] - bound) * 1e-3),
                 bound, trial);
    trial = clamp(trial, lower[i], upper[i]).convert(type);
    return choose(damped.isDefinite(), widen(trial), point[i]);
  });

  Terms moved = each([&](int64_t i) { return state.trial[i] - point[i]; });
  const Term *coupling = model.coupling.begin();
  Term rise = sum([&](int64_t i) {
    Term slope = newton.gradient[i] + model.curvature[i] * moved[i] * 0.5;
    for (int64_t j = i + 1; j < n; ++j)
      slope = slope + *coupling++ * moved[j];
    return slope * moved[i];
  });
  state.predicted =
      choose(nudges, rise.constant(tiny),
             choose(damped.isDefinite(), -rise, rise.constant(-1)));
}

SmallVector<Value> Step::build() {
  const Model &model = state.model;
  Term isValid = checkTrial(), fell = acceptTrial(isValid);
  for (Term *field : state.getFields())
    *field = widen(*field);
  for (Term &bound : llvm::concat<Term>(lower, upper))
    bound = widen(bound);
  tolerance = widen(tolerance);

  Newton newton = solveUndamped();
  // A lone problem can afford to confirm its last step.
  Term leaps = lanes > 1 ? isOneStepAway(newton) : isFirst.constant(0);
  countStalls(newton, fell);
  Term stop = chooseStop(newton);

  // Gauss-Newton's matrix is definite even at a maximum, where a symmetric
  // start may lie. An unknown with no slope is nudged once, and a prediction of
  // `tiny` marks that.
  Terms nudge = each([&](int64_t i) {
    Term size = root(model.size / newton.diagonal[i]) * 0.1;
    Term isLevel = newton.free[i] & ~newton.flat[i] & isFinite(size) &
                   (isFirst | isZero(newton.gradient[i]));
    return choose(state.point[i].compare(Predicate::ge, upper[i]), -size, size)
        .project(isLevel);
  });
  Term nudges = stop.compare(Predicate::le, CEL_STOP_PRECISION_FLOOR) &
                ~isZero(sum([&](int64_t i) { return absolute(nudge[i]); })) &
                state.predicted.compare(Predicate::ne, tiny);
  stop = choose(nudges, stop.constant(CEL_STOP_ITERATION_LIMIT), stop);
  stop = choose(isFirst & ~isValid, stop.constant(CEL_STOP_NON_FINITE_START),
                stop);
  propose(newton, nudges, nudge);

  stop = choose(leaps, stop.constant(CEL_STOP_CONVERGED), stop);
  // Rounding must not make a sum of squares negative.
  Term least = model.value - newton.decrement.project(leaps);
  state.model.value = least.project(~least.compare(Predicate::lt, 0.0) |
                                    model.value.compare(Predicate::lt, 0.0));
  for (auto [x, way] : llvm::zip_equal(state.point, newton.way))
    x = x + way.project(leaps);

  SmallVector<Value> results;
  for (Term *field : state.getFields())
    results.push_back(field->convert(type));
  results.push_back(stop.convert(type));
  for (Term error : estimateErrors(newton, stop))
    results.push_back(error.convert(type));
  return results;
}

namespace {
struct ExtractStep : cel::impl::ExtractStepPassBase<ExtractStep> {
  using Base::Base;

  void runOnOperation() override {
    unsigned unused = 0;
    auto build = [&](OpBuilder &builder,
                     Structure &structure) -> FailureOr<SmallVector<Value>> {
      Problems problems(structure, gpu);
      if (failed(problems.checkSmall()))
        return failure();
      structure.function->removeAttr(objectiveAttrName);
      unused = structure.function.getNumArguments();
      return Step(builder, structure.function, problems).build();
    };
    if (failed(extractPart(getOperation(), build)))
      return signalPassFailure();
    func::FuncOp function = *getOperation().getOps<func::FuncOp>().begin();
    BitVector erased(function.getNumArguments());
    std::ignore = function.eraseArguments(erased.set(0, unused));
    getOperation()->removeAttr(rulesAttrName);
  }
};
} // namespace
