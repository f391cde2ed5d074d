//===- ExtractStep.cpp - Levenberg-Marquardt in each lane -----------------===//
//
// The function judges the last trial point, tests the best one for a minimum,
// and proposes the next. Lanes never mix, so every decision is a select.
//
//===----------------------------------------------------------------------===//

#include "Problems.h"
#include "cel-c/Runtime.h"
#include "cel/Dialect/Cel/Solver/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTSTEPPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static constexpr double firstDamping = 1, leastGain = 1e-4;
/// Iterations with no progress after which a problem ends, with and without
/// evidence that rounding is the cause.
static constexpr double stallsAtFloor = 4, maxStalls = 30;

static Term absolute(Term x) { return x.apply<AbsOp>(); }
static Term larger(Term a, Term b) { return a.apply<MaximumOp>(b); }
static Term smaller(Term a, Term b) { return a.apply<MinimumOp>(b); }
static Term clamp(Term x, double low, double high) {
  return smaller(larger(x, x.constant(low)), x.constant(high));
}
static Term operator&(Term a, Term b) { return a.apply<AndOp>(b); }
static Term operator|(Term a, Term b) { return a.apply<OrOp>(b); }
static Term operator~(Term a) { return a.apply<NotOp>(); }
static Term isFinite(Term x) {
  return absolute(x).compare(Predicate::lt, INFINITY);
}
static Term isZero(Term x) { return x.compare(Predicate::eq, 0.0); }
static Term isPositive(Term x) { return x.compare(Predicate::gt, 0.0); }

/// Repeats a field along the leading axes of `like`.
static Term spread(Term x, Value like) {
  size_t rank = getShape(like).size();
  return x.broadcast(getShape(like), llvm::to_vector(llvm::seq<int64_t>(
                                         rank - getShape(x).size(), rank)));
}
static Term choose(Term mask, Term a, Term b) {
  return spread(mask, a).apply<WhereOp>(a, b);
}

namespace {

/// The value, gradient and curvature at a point. `coupling` is the upper
/// triangle of the matrix, whose diagonal is `curvature`.
struct Model {
  Term value, size, rounding, residuals, gradient, curvature, coupling;
};

struct Inverse {
  Term matrix, isDefinite;
};

/// A field has a number, a vector or a matrix for each lane.
class Step {
public:
  Step(OpBuilder &builder, func::FuncOp function, const Problems &problems)
      : builder(builder), function(function), type(problems.getElementType()),
        n(problems.getUnknowns()), lanes(problems.getLanes()),
        epsilon(problems.getEpsilon()), tiny(problems.getTiny()) {}

  SmallVector<Value> build();

private:
  Term addInput(const Twine &name, size_t rank);
  Model addModel(const Twine &prefix);
  Term narrow(Term x) const { return x.convert(type); }
  Term widen(Term x) const { return x.convert(builder.getF64Type()); }

  Term any(Term mask) const { return isPositive(widen(mask).reduce({0})); }
  Term outer(Term a, Term b) const;
  Term multiply(Term matrix, Term vector) const;
  Term getIdentity(Term like) const;
  Term getDiagonal(Term matrix) const;
  Inverse invert(Term diagonal, Term coupling, Term free) const;

  OpBuilder &builder;
  func::FuncOp function;
  Type type;
  int64_t n, lanes;
  double epsilon, tiny;
};

} // namespace

Term Step::addInput(const Twine &name, size_t rank) {
  Indices shape(rank, n);
  shape.push_back(lanes);
  return widen(
      {builder, function->getLoc(),
       addArgument(function, name, RankedTensorType::get(shape, type))});
}

Model Step::addModel(const Twine &prefix) {
  return {addInput(prefix + "value", 0),    addInput(prefix + "size", 0),
          addInput(prefix + "rounding", 0), addInput(prefix + "residuals", 0),
          addInput(prefix + "gradient", 1), addInput(prefix + "curvature", 1),
          addInput(prefix + "coupling", 2)};
}

Term Step::outer(Term a, Term b) const {
  Term rows = a.broadcast({n, n, lanes}, {0, 2});
  return rows * spread(b, rows);
}

/// The matrix is symmetric.
Term Step::multiply(Term matrix, Term vector) const {
  return (matrix * vector.broadcast({n, n, lanes}, {0, 2})).reduce({0});
}

Term Step::getIdentity(Term like) const {
  Term ones = like.with(createConstant(builder, function->getLoc(),
                                       getFieldType(like).clone({n}), 1));
  return ones.pad({n * n}, {0}, {n + 1})
      .reshape({n, n})
      .broadcast({n, n, lanes}, {0, 1});
}

Term Step::getDiagonal(Term matrix) const {
  return matrix.reshape({n * n, lanes}).slice({n, lanes}, {0, 0}, {n + 1, 1});
}

/// Inverts the free rows and columns by Gauss-Jordan elimination, after scaling
/// the diagonal to 1. Each sweep is one symmetric update of rank one, which
/// leaves its pivot too large by 2.
Inverse Step::invert(Term diagonal, Term coupling, Term free) const {
  Term unit = diagonal.apply<SqrtOp>().reciprocal().project(free);
  Term units = outer(unit, unit), identity = getIdentity(coupling);
  Term matrix = coupling * units + identity;
  Term isDefinite = ~any(free & ~isPositive(diagonal));
  for (int64_t k = 0; k < n; ++k) {
    auto row = [&](Term x) {
      return x.slice({1, n, lanes}, {k, 0, 0}).reshape({n, lanes});
    };
    Term pivot = matrix.slice({1, 1, lanes}, {k, k, 0}).reshape({lanes});
    Term column = row(matrix) - row(identity);
    isDefinite = isDefinite & isPositive(pivot);
    matrix =
        matrix - outer(column * spread(pivot.reciprocal(), column), column);
  }
  return {(identity * 2.0 - matrix) * units, isDefinite};
}

SmallVector<Value> Step::build() {
  // The state starts as zeros, but for the trial point.
  Term trial = addInput("trial", 1), point = addInput("point", 1);
  Model old = addModel("");
  Term scale = addInput("scale", 1), damping = addInput("damping", 0);
  Term growth = addInput("growth", 0), predicted = addInput("predicted", 0);
  Term record = addInput("record", 0), stalls = addInput("stalls", 0);
  Model tried = addModel("trial.");
  Term lower = addInput("lower", 1), upper = addInput("upper", 1);
  Term tolerance = addInput("tolerance", 0);
  auto isHeld = [&](Term x, Term way) {
    return (x.compare(Predicate::le, lower) & isPositive(-way)) |
           (x.compare(Predicate::ge, upper) & isPositive(way)) |
           lower.compare(Predicate::eq, upper);
  };

  // A slope may be infinite where it presses against a bound.
  Term isFirst = isZero(growth);
  Term isValid = isFinite(tried.value) &
                 ~any(~isHeld(trial, -tried.gradient) &
                      ~(isFinite(tried.gradient) & isFinite(tried.curvature)));
  tried.gradient = clamp(tried.gradient, -1 / tiny, 1 / tiny);
  tried.curvature = tried.curvature.project(isFinite(tried.curvature));
  tried.coupling = tried.coupling.project(isFinite(tried.coupling));

  // Where rounding hides the fall in the value, the slopes still give it.
  Term fall = old.value - tried.value, moved = trial - point;
  Term isClear = absolute(fall).compare(
      Predicate::gt, old.rounding + absolute(old.value) * epsilon);
  Term bySlopes =
      moved.strongMul(old.gradient + tried.gradient).reduce({0}) * -0.5;
  Term gain = choose(isClear, fall, bySlopes) / predicted;
  // A step that all but removes an unknown's effect ends on a plateau.
  Term fades = ~isHeld(trial, -tried.gradient) &
               absolute(tried.curvature)
                   .compare(Predicate::lt, absolute(old.curvature) * 1e-6);
  Term isRash = any(fades) & damping.compare(Predicate::lt, 1e4);
  Term accepts = isFirst | (isValid & ~isRash & isPositive(predicted) &
                            gain.compare(Predicate::gt, leastGain));
  auto update = [&](Term Model::*member) {
    return choose(accepts, tried.*member, old.*member);
  };
  Model now{update(&Model::value),    update(&Model::size),
            update(&Model::rounding), update(&Model::residuals),
            update(&Model::gradient), update(&Model::curvature),
            update(&Model::coupling)};
  point = choose(accepts, trial, point);

  // Nielsen's rule. A step that was too short to move anything asks for less.
  Term odd = gain * 2.0 + -1.0, tenth = gain.constant(0.1);
  Term factor = choose(accepts, larger(-(odd * odd * odd) + 1.0, tenth),
                       choose(isZero(predicted), tenth, growth));
  damping = choose(isFirst, damping.constant(firstDamping),
                   clamp(damping * factor, 1e-30, 1e30));
  growth =
      choose(accepts | isZero(predicted), growth.constant(2), growth * 2.0);

  // The undamped step says how far off the minimum is. Its floor of damping
  // stands for the rounding in the matrix.
  Term coupling = now.coupling + now.coupling.transpose({1, 0, 2});
  Term diagonal = now.curvature * (1 + 8 * epsilon);
  Term free = ~isHeld(point, -now.gradient);
  Term flat = free & absolute(diagonal).compare(Predicate::lt, tiny);
  Term gradient = now.gradient.project(free);
  Inverse exact = invert(diagonal, coupling, free & ~flat);
  Term newton = -multiply(exact.matrix, gradient);
  Term variance = getDiagonal(exact.matrix);
  Term decrement = (gradient * newton).reduce({0}) * -0.5;

  Term fell = isFirst | (accepts & isClear);
  Term progress = fell | (exact.isDefinite &
                          decrement.compare(Predicate::lt, record * 0.9));
  record = choose(
      progress, choose(exact.isDefinite, decrement, record.constant(INFINITY)),
      record);
  stalls = (stalls + 1.0).project(~progress);

  Term noise = (variance * spread(now.size, variance)).apply<SqrtOp>();
  Term allowed = (absolute(point) + noise) * spread(tolerance, point);
  Term isNear = ~any(~absolute(newton).compare(Predicate::le, allowed));
  Term atFloor = decrement.compare(Predicate::le, now.rounding) &
                 stalls.compare(Predicate::ge, stallsAtFloor);
  Term isLeast = exact.isDefinite & ~any(flat & ~isZero(gradient));
  Term collinear = (variance * diagonal).compare(Predicate::gt, 0.01 / epsilon);
  // A problem that a mask has removed has nothing left to determine.
  Term isEmpty = isFirst & isZero(now.rounding) & ~any(free & ~flat);
  Term stop = stalls.constant(CEL_STOP_ITERATION_LIMIT);
  auto stopIf = [&](Term condition, CelStop reason) {
    stop = choose(condition, stop.constant(reason), stop);
  };
  stopIf(stalls.compare(Predicate::ge, maxStalls), CEL_STOP_NO_DESCENT);
  stopIf(isLeast & atFloor, CEL_STOP_PRECISION_FLOOR);
  stopIf(isLeast & isNear, CEL_STOP_CONVERGED);
  stopIf(isLeast & (isNear | atFloor) & any(flat | collinear) & ~isEmpty,
         CEL_STOP_SINGULAR);
  // Gauss-Newton's matrix is definite even at a maximum, where a symmetric
  // start may lie. An unknown with no slope is nudged once, and `tiny` marks
  // that.
  Term nudge = (spread(now.size, diagonal) / diagonal).apply<SqrtOp>() * 0.1;
  Term level = free & ~flat & isPositive(nudge) & isFinite(nudge) &
               (spread(isFirst, free) | isZero(gradient));
  Term nudges = stop.compare(Predicate::le, CEL_STOP_PRECISION_FLOOR) &
                any(level) & predicted.compare(Predicate::ne, tiny);
  stopIf(nudges, CEL_STOP_ITERATION_LIMIT);
  stopIf(isFirst & ~isValid, CEL_STOP_NON_FINITE_START);

  // Least squares take their noise from the residuals; a likelihood has its
  // own.
  Term freedom = now.residuals - widen(free).reduce({0});
  Term least = larger(now.size - decrement * 2.0, freedom.constant(0));
  Term dispersion = choose(
      isZero(now.residuals), freedom.constant(1),
      choose(isPositive(freedom), least / freedom, freedom.constant(NAN)));
  Term errors = choose(
      free & ~flat, (variance * spread(dispersion, variance)).apply<SqrtOp>(),
      variance.constant(NAN));
  errors = choose(collinear & spread(~any(flat), flat),
                  errors.constant(INFINITY), errors);

  // Damping remembers curvature for a while, so that an unknown whose effect
  // fades does not run away at once.
  Term reach = choose(isZero(point), point.constant(1), absolute(point));
  scale = larger(scale * 0.5, absolute(now.curvature));
  scale = choose(isPositive(scale), scale, absolute(gradient) / reach);
  Term blocked = spread(exact.isDefinite, free) & isHeld(point, newton);
  Inverse damped = invert(diagonal + scale * spread(damping, scale), coupling,
                          free & ~blocked & isPositive(scale));
  trial = point - multiply(damped.matrix, gradient);
  nudge = choose(point.compare(Predicate::ge, upper), -nudge, nudge);
  trial = choose(nudges, point + nudge.project(level), trial);
  // A step that goes nearly to a bound goes there, or it might never arrive.
  for (Term bound : {lower, upper})
    trial = choose(absolute(trial - bound)
                       .compare(Predicate::lt, absolute(point - bound) * 1e-3),
                   bound, trial);
  trial = widen(narrow(smaller(larger(trial, lower), upper)));
  trial = choose(damped.isDefinite, trial, point);
  moved = trial - point;
  Term bend = multiply(coupling, moved) + now.curvature * moved;
  predicted =
      choose(damped.isDefinite, -(moved * (gradient + bend * 0.5)).reduce({0}),
             predicted.constant(-1));
  predicted = choose(nudges, predicted.constant(tiny), predicted);

  SmallVector<Value> results;
  for (Term field :
       {trial, point, now.value, now.size, now.rounding, now.residuals,
        now.gradient, now.curvature, now.coupling, scale, damping, growth,
        predicted, record, stalls, stop, errors})
    results.push_back(narrow(field));
  return results;
}

namespace {
struct ExtractStep : cel::impl::ExtractStepPassBase<ExtractStep> {
  void runOnOperation() override {
    unsigned unused = 0;
    auto build = [&](OpBuilder &builder,
                     Structure &structure) -> FailureOr<SmallVector<Value>> {
      Problems problems(structure);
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
