//===- ExtractDiagonal.cpp - The diagonal of the Gauss-Newton matrix ------===//
//
// Approximates diag(J' W J), for use as a Jacobi preconditioner. A field's
// weight w says that changing one element by d adds about w |d|^2 / 2 to the
// objective. Weights are back-propagated like a gradient, with each partial
// derivative squared. That drops the cross terms between paths.
//
//===----------------------------------------------------------------------===//

#include "Structure.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Solver/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTDIAGONALPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Bounds the search for the axes along which a weight is constant.
static constexpr int maxOpsInWeight = 1024;

/// `getUniformAxes`, seen through at most `budget` pointwise ops.
static uint64_t findUniformAxes(Value field, int &budget) {
  Operation *op = field.getDefiningOp();
  if (!op || !op->hasTrait<Pointwise>() || --budget < 0)
    return getUniformAxes(field);
  uint64_t uniform = ~uint64_t{0};
  for (Value operand : op->getOperands())
    uniform &= findUniformAxes(operand, budget);
  return uniform;
}

/// Each entry of a unitary DFT matrix has the squared magnitude 1 / n, so the
/// weight of its input is the mean of its result's along the axes.
static Term average(Term weight, ArrayRef<int64_t> axes) {
  int budget = maxOpsInWeight;
  uint64_t uniform = findUniformAxes(weight, budget);
  Indices whole(getShape(weight)), shape(whole);
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (uniform >> axis & 1)
      extent = 1;
  double count = ShapedType::getNumElements(gather(shape, axes));
  Term sum = weight.slice(shape, Indices(shape.size(), 0)).reduce(axes);
  return (sum * (1 / count)).broadcast(whole, getOtherAxes(axes, whole.size()));
}

/// The squared derivative of a pointwise op in `input`, averaged over its real
/// and imaginary parts. Null if the derivative is identically 0.
static FailureOr<Term> squareSlope(OpBuilder &builder, Operation *op,
                                   Term input) {
  SmallVector<std::complex<double>> units{1};
  if (isComplex(input))
    units.emplace_back(0, 1);
  Term sum = input.with({});
  for (std::complex<double> unit : units) {
    DenseMap<Value, Value> d{{input, input.constant(unit)}};
    if (failed(pushForward(builder, op, d)))
      return failure();
    if (Value slope = d.lookup(op->getResult(0)))
      sum = sum + Value(squareMagnitude(input.with(slope)));
  }
  return sum * (1.0 / static_cast<double>(units.size()));
}

/// The weight that operand `index` gets from the weight of the op's result.
static FailureOr<Term> pushBack(OpBuilder &builder, Operation *op,
                                unsigned index, Term weight) {
  Term input = getTerm(builder, op, index);
  if (auto ft = dyn_cast<FtOp>(op))
    return average(weight, ft.getAxes());
  if (auto ift = dyn_cast<IftOp>(op))
    return average(weight, ift.getAxes());
  if (isa<DotOp>(op)) {
    Term other = getTerm(builder, op, 1 - index);
    // The derivative of dot(x, x) is 2 x.
    double copies = Value(other) == Value(input) ? 4 : 1;
    return weight.broadcast(getShape(input), {})
        .strongMul(squareMagnitude(other) *
                   (isComplex(input) ? copies / 2 : copies));
  }
  // The Jacobian of a view holds only 0 and 1, so it is its own square.
  if (!op->hasTrait<Pointwise>())
    return weight.with(
        cast<LinearOpInterface>(op).buildAdjoint(builder, index, weight));
  FailureOr<Term> slope = squareSlope(builder, op, input);
  if (failed(slope) || !*slope)
    return slope;
  return weight.strongMul(*slope).convert(getRealElementType(input));
}

static FailureOr<SmallVector<Value>> buildDiagonal(OpBuilder &builder,
                                                   Structure &structure) {
  func::FuncOp function = structure.function;
  if (!structure.isLeastSquares())
    return function.emitError("the objective is not a sum of squares");
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(function.front().without_terminator()));
  auto factors = structure.buildWeights(builder, structure.squares);
  if (failed(factors))
    return failure();

  DenseMap<Value, Value> weights;
  auto term = [&](Value value) {
    return Term(builder, function.getLoc(), value);
  };
  auto add = [&](Value field, Term weight) {
    weights[field] = weight + weights.lookup(field);
  };
  for (auto [square, factor] : llvm::zip(structure.squares, *factors)) {
    Value residual = matchSquare(square);
    add(residual, (term(factor) * 2.0).broadcast(getShape(residual), {}));
  }
  for (Operation *op : llvm::reverse(ops)) {
    Value weight = weights.lookup(op->getResult(0));
    for (OpOperand &use : op->getOpOperands()) {
      Value input = use.get();
      if (!weight || structure.isFixed(input) || isDiscrete(input) ||
          llvm::is_contained(
              op->getOperands().take_front(use.getOperandNumber()), input))
        continue;
      FailureOr<Term> pushed =
          pushBack(builder, op, use.getOperandNumber(), term(weight));
      if (failed(pushed))
        return failure();
      add(input, *pushed);
    }
  }

  function->removeAttr(objectiveAttrName);
  SmallVector<Value> results;
  for (Value variable : getVariables(function)) {
    Term weight = term(weights.lookup(variable));
    results.push_back(!weight               ? term(variable).constant(0)
                      : isComplex(variable) ? weight.apply<ComplexOp>(weight)
                                            : weight);
  }
  return results;
}

namespace {
struct ExtractDiagonal : cel::impl::ExtractDiagonalPassBase<ExtractDiagonal> {
  void runOnOperation() override {
    if (failed(extractPart(getOperation(), buildDiagonal)))
      signalPassFailure();
  }
};
} // namespace
