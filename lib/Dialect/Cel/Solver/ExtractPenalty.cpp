//===- ExtractPenalty.cpp - A step in the dual of the penalty -------------===//
//
// The penalty is a weighted sum of norms of u = K x + b, and by Fenchel duality
// w |u| is the maximum of dot(y, u) over the ball |y| <= w. The function takes
// one accelerated projected gradient step in the dual variable y. The runtime
// builds the proximal map and the primal-dual method from such steps.
//
//===----------------------------------------------------------------------===//

#include "Structure.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/IR/Matrices.h"
#include "cel/Dialect/Cel/Solver/Passes.h"
#include "mlir/IR/IRMapping.h"

#include <array>

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTPENALTYPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

using Terms = SmallVector<Term>;

/// An L1 term of up to this many elements gets a step size for each (a diagonal
/// preconditioner). For more, reading them would cost too much bandwidth.
static constexpr int64_t maxOwnSteps = 1 << 16;

/// `field`, but 0 where `weight` is, whatever NaN the data hold there.
static Term dropUnweighted(Term field, Term weight) {
  Term mask = weight.compare(Predicate::ne, 0.0);
  return field.project(
      getShape(mask).empty() ? mask.broadcast(getShape(field), {}) : mask);
}

namespace {

/// Maps the affine fields of one penalty term, its parts, to the groups whose
/// Euclidean norms it sums. The linear ops under the `sqrt` define the groups.
/// Their weights are folded into the parts, so that each group's dual variables
/// lie in a ball rather than an ellipsoid.
class Grouping {
public:
  Grouping(OpBuilder &builder, const Length &length)
      : builder(builder), length(length),
        sum(getTerm(builder, length.value.getDefiningOp())) {
    if (!length.squares.empty())
      weights = pullBackToSquares(sum.constant(1));
  }

  SmallVector<Value> getParts() const {
    if (length.squares.empty())
      return {sum};
    return llvm::map_to_vector(length.squares, matchSquare);
  }

  /// Scales a part by the square root of its weight.
  Term weigh(Term part, size_t index) const {
    if (weights.empty())
      return part;
    return scale(dropUnweighted(part, weights[index]),
                 weights[index].apply<SqrtOp>());
  }

  /// The norm of each group.
  Term measure(const Terms &parts) const {
    if (length.isNuclear())
      return buildSingularValues(parts[0]);
    if (weights.empty())
      return isComplex(parts[0]) ? squareMagnitude(parts[0]).apply<SqrtOp>()
                                 : parts[0].apply<AbsOp>();
    SmallVector<Value> squares;
    for (auto [part, square, weight] :
         llvm::zip(parts, length.squares, weights))
      squares.push_back(unweigh(square.getDefiningOp<DotOp>()
                                    ? part.apply<DotOp>(part)
                                    : squareMagnitude(part),
                                weight));
    return sum
        .with(buildJvp(builder, Value(sum), length.squares, squares)->front())
        .apply<SqrtOp>();
  }

  /// Projects each group onto its ball. Also gives, for each element, a number
  /// that is 0 where the group's weight is.
  std::pair<Terms, Terms> project(const Terms &parts, Term radius,
                                  Term weight) const {
    if (length.isNuclear()) {
      Indices shape(getShape(radius));
      int64_t last = std::ssize(shape) - 1;
      shape.back() = 1;
      Term share =
          weight.broadcast(getShape(parts[0]), getOtherAxes(last, last + 2));
      Term part = dropUnweighted(parts[0], share);
      Term each = radius.slice(shape, Indices(shape.size(), 0)).reduce(last);
      return {{part - Value(buildShrunk(part, each))}, {share}};
    }
    Term size = measure(parts);
    Term factor = size.compare(Predicate::gt, radius)
                      .apply<WhereOp>(radius / size, size.constant(1));
    Terms shares = spread(dropUnweighted(factor, weight)), projected;
    for (auto [part, share] : llvm::zip(parts, shares))
      projected.push_back(scale(dropUnweighted(part, share), share));
    return {projected, shares};
  }

  /// Broadcasts a value for each group to the elements of each part.
  Terms spread(Term field) const {
    if (weights.empty())
      return {field};
    Terms fields = pullBackToSquares(field);
    for (auto [spread, weight] : llvm::zip(fields, weights))
      spread = unweigh(spread, weight);
    return fields;
  }

  Terms weights;

private:
  static Term unweigh(Term field, Term weight) {
    return field.strongMul(weight.reciprocal());
  }

  /// Cannot fail, as the ops on the way are linear.
  Terms pullBackToSquares(Term field) const {
    auto fields = buildVjp(builder, Value(sum), length.squares, Value(field));
    Terms terms;
    for (Value value : *fields)
      terms.push_back(field.with(value));
    return terms;
  }

  OpBuilder &builder;
  const Length &length;
  Term sum;
};

class DualStep {
public:
  DualStep(OpBuilder &builder, Structure &structure);

  void addTerm(const Length &length, Term weight, size_t index);
  FailureOr<SmallVector<Value>> finish();

  Term term(Value value) const { return {builder, loc, value}; }

private:
  /// In the order of the results of `--cel-extract-penalty`.
  enum Sum { Penalty, Pairing, Moved, Turn, Size, Negative, NumSums };

  Term addVariable(const Twine &name, Type type) {
    return term(addArgument(function, name, type));
  }
  Term addScalar(const Twine &name) {
    return addVariable(name, RankedTensorType::get({}, builder.getF64Type()));
  }
  Term widen(Term scalar) const { return scalar.convert(builder.getF64Type()); }
  void add(Sum sum, Term scalar) {
    sums[sum] = term(sums[sum]) + Value(scalar);
  }
  void addNegatives(Term weight);

  OpBuilder &builder;
  func::FuncOp function;
  Location loc;
  SmallVector<Value> variables;
  Term momentum, reach, shift;
  /// The value of each affine field at x = 0, which is its offset b.
  IRMapping atZero;
  std::array<Value, NumSums> sums;
  SmallVector<Value> parts, cotangents, duals;
};

} // namespace

DualStep::DualStep(OpBuilder &builder, Structure &structure)
    : builder(builder), function(structure.function), loc(function.getLoc()),
      variables(getVariables(function)), momentum(addScalar("momentum")),
      reach(addScalar("reach")), shift(addScalar("shift")) {
  SmallVector<Operation *> affine;
  for (Operation &op : function.front())
    if (op.getNumResults() == 1 && structure.isAffine(op.getResult(0)))
      affine.push_back(&op);
  for (Value variable : variables)
    atZero.map(variable, Value(term(variable).constant(0)));
  for (Operation *op : affine)
    builder.clone(*op, atZero);
}

void DualStep::addNegatives(Term weight) {
  add(Negative, widen(weight.apply<MinimumOp>(weight.constant(0))
                          .reduce(getOtherAxes({}, getShape(weight).size()))));
}

void DualStep::addTerm(const Length &length, Term weight, size_t index) {
  Grouping grouping(builder, length);
  SmallVector<Value> own = grouping.getParts();
  // Cannot fail, as the parts are affine.
  SmallVector<Value> linear = *buildJvp(builder, own, variables, variables);
  Term step = addScalar("step." + Twine(index));
  Term gain = term({});
  if (length.squares.empty() && !length.isNuclear() && !isComplex(own[0]) &&
      !getShape(own[0]).empty() &&
      getFieldType(own[0]).getNumElements() <= maxOwnSteps)
    gain = addVariable("gain." + Twine(index), own[0].getType());
  auto overStep = [&](Term a, Term b) {
    return widen(a.apply<DotOp>(gain ? b * Value(gain.reciprocal()) : b)) /
           step;
  };
  Terms us, ys, aheads, sums;
  for (auto [j, part] : llvm::enumerate(own)) {
    std::string suffix = (Twine(index) + "." + Twine(j)).str();
    Term y = ys.emplace_back(addVariable("dual." + suffix, part.getType()));
    Term previous = addVariable("previous." + suffix, part.getType());
    Term offset = scale(term(atZero.lookup(part)), shift);
    us.push_back(grouping.weigh(term(linear[j]) + Value(offset), j));
    aheads.push_back(y + Value(scale(y - Value(previous), momentum)));
    sums.push_back(aheads[j] +
                   Value(scale(gain ? us[j] * Value(gain) : us[j], step)));
  }

  auto [nexts, shares] =
      grouping.project(sums, weight.strongMul(conform(reach, weight)), weight);
  for (auto [j, next, share] : llvm::enumerate(nexts, shares)) {
    Term move = next - Value(aheads[j]);
    add(Pairing, widen(next.apply<DotOp>(dropUnweighted(us[j], share))));
    add(Moved, overStep(move, move));
    add(Turn, overStep(ys[j] - Value(next), move));
    add(Size, overStep(next, next));
    parts.push_back(own[j]);
    cotangents.push_back(grouping.weigh(next, j));
    duals.push_back(next);
  }
  add(Penalty,
      widen(dropUnweighted(grouping.measure(us), weight).apply<DotOp>(weight)));
  addNegatives(weight);
  for (Term inner : grouping.weights)
    addNegatives(inner);
}

FailureOr<SmallVector<Value>> DualStep::finish() {
  auto pulls = buildVjp(builder, parts, variables, cotangents);
  if (failed(pulls))
    return failure();
  return llvm::to_vector(llvm::concat<Value>(sums, *pulls, duals));
}

static FailureOr<SmallVector<Value>> buildDualStep(OpBuilder &builder,
                                                   Structure &structure) {
  if (structure.lengths.empty())
    return structure.function.emitError("the objective has no penalty");
  auto weights = structure.buildWeights(
      builder, llvm::map_to_vector(structure.lengths,
                                   [](const Length &l) { return l.value; }));
  if (failed(weights))
    return failure();
  structure.function->removeAttr(objectiveAttrName);
  DualStep step(builder, structure);
  for (auto [index, length] : llvm::enumerate(structure.lengths))
    step.addTerm(length, step.term((*weights)[index]), index);
  return step.finish();
}

namespace {
struct ExtractPenalty : cel::impl::ExtractPenaltyPassBase<ExtractPenalty> {
  void runOnOperation() override {
    if (failed(extractPart(getOperation(), buildDualStep)))
      signalPassFailure();
  }
};
} // namespace
