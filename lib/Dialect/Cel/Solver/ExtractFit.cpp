//===- ExtractFit.cpp - The gradient and curvature of small problems ------===//

#include "Elementary.h"
#include "Problems.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Solver/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTFITPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

using Terms = SmallVector<Term>;

static Terms getParts(Term x) {
  if (!isComplex(x))
    return {x};
  return {x.apply<RealOp>(), x.apply<ImagOp>()};
}

/// The sum over all axes but the lanes.
static Term total(Term x) {
  return x.reduce(getOtherAxes({}, getShape(x).size() - 1));
}

/// The size of the numbers that cancel in `x`, as far as its last ops show.
static Term getMagnitude(Term x, int depth = 4) {
  Operation *op = depth > 0 ? Value(x).getDefiningOp() : nullptr;
  auto of = [&](unsigned index) {
    return getMagnitude(x.with(op->getOperand(index)), depth - 1);
  };
  if (isa_and_present<AddOp, SubOp>(op))
    return of(0) + of(1);
  if (isa_and_present<NegOp, RealOp, ImagOp>(op))
    return of(0);
  if (isa_and_present<ProjectOp>(op))
    return of(1).project(op->getOperand(0));
  if (auto sum = dyn_cast_if_present<ReduceOp>(op))
    return of(0).reduce(sum.getAxes());
  if (isa_and_present<MulOp, DivOp>(op) &&
      llvm::any_of(op->getOperands(), [](Value operand) {
        return isa_and_present<AddOp, SubOp, ProjectOp>(
            operand.getDefiningOp());
      }))
    return isa<MulOp>(op) ? of(0) * of(1)
                          : of(0) / getMagnitude(x.with(op->getOperand(1)), 0);
  Term sum = x.with({});
  for (Term part : getParts(x))
    sum = sum + part.apply<AbsOp>();
  return sum;
}

namespace {

/// The sums that describe each problem near its point.
class Fit {
public:
  Fit(OpBuilder &builder, const Problems &problems, const Losses &losses);

  FailureOr<SmallVector<Value>> build();

private:
  Term getWeight(Value loss) const;
  FailureOr<Terms> differentiate(Term field) const;
  void addScores(const Terms &jacobian, Term slope, Term curvature);
  LogicalResult addSquare(Value square);
  LogicalResult addPoisson(Value mean, Value logarithm);
  LogicalResult addOthers();

  OpBuilder &builder;
  const Problems &problems;
  const Losses &losses;
  LaneModel model;
  Term value, size, rounding, residuals;
  Terms gradient;
  /// Only the upper triangle is filled.
  SmallVector<Terms> hessian;
};

} // namespace

Fit::Fit(OpBuilder &builder, const Problems &problems, const Losses &losses)
    : builder(builder), problems(problems), losses(losses),
      model(builder, problems, losses),
      value(model.get(losses.structure.objective)), size(value.constant(0)),
      rounding(size), residuals(size), gradient(problems.getUnknowns(), size),
      hessian(gradient.size(), gradient) {}

/// Cannot fail, as the ops on the way are linear.
Term Fit::getWeight(Value loss) const {
  return value.with(buildVjp(builder, Value(value), model.getSummand(loss),
                             Value(value.constant(1)))
                        ->front());
}

FailureOr<Terms> Fit::differentiate(Term field) const {
  Terms jacobian;
  for (Value unknown : model.unknowns) {
    auto column =
        buildJvp(builder, Value(field), unknown, Value(value.constant(1)));
    if (failed(column))
      return failure();
    jacobian.push_back(field.with(column->front()));
  }
  return jacobian;
}

/// For a loss with this slope and curvature in a field.
void Fit::addScores(const Terms &jacobian, Term slope, Term curvature) {
  for (auto [i, column] : llvm::enumerate(jacobian)) {
    gradient[i] = gradient[i] + total(slope * column);
    Term weighted = curvature * column;
    for (size_t j = i; j < jacobian.size(); ++j)
      hessian[i][j] = hessian[i][j] + total(weighted * jacobian[j]);
  }
}

LogicalResult Fit::addSquare(Value square) {
  Term whole = model.get(matchSquare(square)), weight = getWeight(square) * 2.0;
  weight = weight.broadcast(getShape(whole), {std::ssize(getShape(whole)) - 1});
  // What has no weight may be NaN.
  Term counts = weight.compare(Predicate::ne, 0.0);
  for (Term residual : getParts(whole)) {
    FailureOr<Terms> jacobian = differentiate(residual);
    if (failed(jacobian))
      return failure();
    Term slope = (weight * residual).project(counts);
    Term reach = residual.apply<AbsOp>();
    for (Term &column : *jacobian) {
      column = column.project(counts);
      reach = reach + column.apply<AbsOp>();
    }
    addScores(*jacobian, slope, weight);
    size = size + total((slope * residual).project(counts).apply<AbsOp>());
    rounding =
        rounding +
        total((slope.apply<AbsOp>() * getMagnitude(residual)).project(counts));
    // A residual that a mask has removed is no observation.
    Term present = reach.compare(Predicate::ne, 0.0).apply<AndOp>(counts);
    residuals = residuals + total(weight.constant(1).project(present));
  }
  return success();
}

/// The loss is `a m + b log(m)`, and `-b` is expected to be `a m`.
LogicalResult Fit::addPoisson(Value mean, Value logarithm) {
  Term m = model.get(logarithm.getDefiningOp()->getOperand(0));
  Term a = getWeight(mean), b = getWeight(logarithm), inverse = m.reciprocal();
  FailureOr<Terms> jacobian = differentiate(m);
  if (failed(jacobian))
    return failure();
  Term counts = a.compare(Predicate::ne, 0.0), scale = a.apply<AbsOp>();
  Term isSeen = b.compare(Predicate::ne, 0.0);
  Term slope = a.project(counts) + (b * inverse).project(isSeen);
  Term positive = m.compare(Predicate::ge, problems.getTiny());
  addScores(*jacobian, slope, (scale * inverse).project(positive));
  size = size + total((slope * slope * m * scale.reciprocal()).project(counts));
  Term logs = (b.apply<AbsOp>() * (model.get(logarithm).apply<AbsOp>() + 1.0))
                  .project(isSeen);
  rounding = rounding + total((scale * m).project(counts) + logs);
  return success();
}

LogicalResult Fit::addOthers() {
  SmallVector<Value> fields, weights;
  for (Value loss : losses.others) {
    Term field = model.get(loss), weight = getWeight(loss);
    fields.push_back(field);
    weights.push_back(weight);
    rounding = rounding +
               total(getMagnitude(weight, 0).strongMul(getMagnitude(field)));
  }
  auto slopes = buildVjp(builder, fields, model.unknowns, weights);
  if (failed(slopes))
    return failure();
  for (auto [i, unknown] : llvm::enumerate(model.unknowns)) {
    gradient[i] = gradient[i] + (*slopes)[i];
    auto row = buildJvp(builder, ArrayRef(*slopes).drop_front(i), unknown,
                        Value(value.constant(1)));
    if (failed(row))
      return failure();
    for (auto [j, entry] : llvm::enumerate(*row))
      hessian[i][i + j] = hessian[i][i + j] + entry;
  }
  return success();
}

FailureOr<SmallVector<Value>> Fit::build() {
  for (Value square : losses.squares)
    if (failed(addSquare(square)))
      return failure();
  for (auto [mean, logarithm] : losses.logarithms)
    if (failed(addPoisson(mean, logarithm)))
      return failure();
  if (!losses.others.empty() && failed(addOthers()))
    return failure();

  bool onlySquares = losses.others.empty() && losses.logarithms.empty();
  SmallVector<Value> results{value, size,
                             rounding * (4 * problems.getEpsilon()),
                             onlySquares ? residuals : value.constant(0)};
  llvm::append_range(results, gradient);
  for (auto [i, row] : llvm::enumerate(hessian))
    results.push_back(row[i]);
  for (auto [i, row] : llvm::enumerate(hessian))
    llvm::append_range(results, llvm::drop_begin(row, i + 1));
  return results;
}

static FailureOr<SmallVector<Value>> buildFit(OpBuilder &builder,
                                              Structure &structure, bool gpu) {
  Problems problems(structure, gpu);
  if (failed(problems.checkSmall()))
    return failure();
  structure.function->removeAttr(objectiveAttrName);
  Losses losses(structure);
  return Fit(builder, problems, losses).build();
}

namespace {
struct ExtractFit : cel::impl::ExtractFitPassBase<ExtractFit> {
  using Base::Base;

  void runOnOperation() override {
    auto build = [&](OpBuilder &builder, Structure &structure) {
      return buildFit(builder, structure, gpu);
    };
    if (failed(extractPart(getOperation(), build)))
      return signalPassFailure();
    Block &body = (*getOperation().getOps<func::FuncOp>().begin()).front();
    separateExponentials(body);
    isolateElementaryFunctions(body);
  }
};
} // namespace
