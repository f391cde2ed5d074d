//===- Curvature.cpp - Second derivatives where a norm is 0 ---------------===//
//
// A norm n, which is `abs` or `sqrt`, is given the derivative 0 at n = 0. The
// chain rule then gives F(n) the second derivative 0 there, even if F(n) is
// smooth, as cos(n) is. Adding the Taylor term F''(0) n^2 / 2 where n is 0
// changes neither value nor gradient, and supplies the second derivative.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Dialect/Cel/Autodiff/Squares.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::cel;

/// A directional derivative below this may be a rounded 0, so it is not used as
/// a divisor.
static constexpr double minRate = 1e-4;

namespace {
/// The norms that lie between a derivative's inputs and outputs.
struct Lengths {
  Lengths(OpBuilder &builder, ArrayRef<Operation *> ops, ValueRange inputs);

  /// A `cel.watch` of each norm n, and its rate r: its one-sided derivative
  /// along a common direction of the inputs. The rates apportion the mixed
  /// derivative of a product of two norms between them.
  SmallVector<Value> watches, rates;
  /// n^2 / 2r where n is 0, and 0 elsewhere. The formula for n^2 is smooth.
  SmallVector<Value> halfSquares;
};
} // namespace

/// Whether the op is a norm that can reach 0, unlike `sqrt(x + epsilon)`.
static bool mayHaveKink(Operation *op) {
  auto root = dyn_cast<SqrtOp>(op);
  if (!root || isComplex(root))
    return isa<AbsOp>(op);
  auto sum = root.getInput().getDefiningOp<AddOp>();
  return !sum || matchConstant(sum.getRhs()).value_or(0).real() <= 0;
}

static SmallVector<Value> createJvp(OpBuilder &builder, Location loc,
                                    ValueRange outputs, ValueRange inputs,
                                    ValueRange tangents) {
  return JvpOp::create(builder, loc, outputs.getTypes(), outputs, inputs,
                       tangents)
      .getResults();
}

/// The directional derivative of the operand of each `abs`, along a direction
/// of all ones. A single `abs` has no mixed derivative, and needs none.
static DenseMap<Operation *, Value> findSlopes(OpBuilder &builder,
                                               ArrayRef<Operation *> ops,
                                               ValueRange arguments) {
  auto magnitudes = llvm::filter_to_vector(ops, llvm::IsaPred<AbsOp>);
  DenseMap<Operation *, Value> slopes;
  if (magnitudes.size() < 2)
    return slopes;
  Location loc = magnitudes.front()->getLoc();
  auto inputs = llvm::filter_to_vector(arguments, std::not_fn(isDiscrete));
  auto ones = llvm::map_to_vector(inputs, [&](Value input) {
    return createConstant(builder, loc, input.getType(), 1);
  });
  auto operands = llvm::map_to_vector(
      magnitudes, [](Operation *op) { return op->getOperand(0); });
  for (auto [op, slope] :
       llvm::zip(magnitudes, createJvp(builder, loc, operands, inputs, ones)))
    slopes[op] = slope;
  return slopes;
}

Lengths::Lengths(OpBuilder &builder, ArrayRef<Operation *> ops,
                 ValueRange inputs) {
  DenseMap<Operation *, Value> slopes = findSlopes(builder, ops, inputs);
  for (Operation *op : llvm::make_filter_range(ops, mayHaveKink)) {
    Term x = getTerm(builder, op), length = x.with(op->getResult(0));
    OpBuilder after(op->getContext());
    after.setInsertionPointAfter(op);
    auto watch = WatchOp::create(after, op->getLoc(), length);
    op->getResult(0).replaceAllUsesExcept(watch, watch);
    watches.push_back(watch);

    Term rate = length.constant(1);
    if (Value slope = slopes.lookup(op)) {
      Term size = x.with(slope).apply<AbsOp>();
      rate = size.compare(Predicate::gt, minRate).apply<WhereOp>(size, rate);
    }
    rates.push_back(rate);
    Term square = isa<AbsOp>(op) ? squareMagnitude(x) : x;
    halfSquares.push_back(
        (square / rate).project(length.compare(Predicate::eq, 0.0)) * 0.5);
  }
}

/// Adds the Taylor term to each field, for forward or reverse mode alike.
static void addToFields(MutableOperandRange fields, ArrayRef<Operation *> ops,
                        ValueRange inputs) {
  OpBuilder builder(fields.getOwner());
  Location loc = fields.getOwner()->getLoc();
  Lengths lengths(builder, ops, inputs);
  if (lengths.watches.empty())
    return;
  for (OpOperand &use : fields) {
    if (isDiscrete(use.get()))
      continue;
    Term y(builder, loc, use.get());
    auto slope =
        createJvp(builder, loc, use.get(), lengths.watches, lengths.rates);
    Term term = y.with(createJvp(builder, loc, slope, lengths.watches,
                                 lengths.halfSquares)[0]);
    // An infinite F'' must not turn the value into NaN.
    use.set(y + Value(term.project(
                    squareMagnitude(term).compare(Predicate::eq, 0.0))));
  }
}

/// Adds the Taylor term's gradient to a `cel.vjp`, which needs one derivative
/// fewer than `addToFields`.
static void addToGradients(VjpOp vjp, ArrayRef<Operation *> ops) {
  OpBuilder builder(vjp);
  Lengths lengths(builder, ops, vjp.getInputs());
  if (lengths.watches.empty())
    return;
  auto slopes = VjpOp::create(
      builder, vjp.getLoc(), ValueRange(lengths.watches).getTypes(),
      vjp.getOutputs(), lengths.watches, vjp.getCotangents(), UnitAttr());
  vjp.getCotangentsMutable().append(createJvp(builder, vjp.getLoc(),
                                              slopes.getResults(),
                                              lengths.watches, lengths.rates));
  vjp.getOutputsMutable().append(lengths.halfSquares);
}

/// The `cel.jvp` and `cel.vjp` ops that are differentiated again, last first.
static SmallVector<Operation *> findInnerDerivatives(ModuleOp module) {
  DenseSet<Operation *> differentiated;
  SmallVector<Operation *> inner;
  module.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    Operation *parent = op->getParentOp();
    bool isDerivative = isa<JvpOp, VjpOp>(op);
    if (op->hasAttr(objectiveAttrName) ||
        (op->hasTrait<OpTrait::IsTerminator>() &&
         differentiated.contains(parent)))
      differentiated.insert(op);
    if (isDerivative && differentiated.contains(op))
      inner.push_back(op);
    ValueRange sources = op->getOperands();
    if (!differentiated.contains(op))
      sources = sources.take_front(isa<JvpOp>(op) ? op->getNumResults()
                                   : isDerivative
                                       ? cast<VjpOp>(op).getOutputs().size()
                                       : 0);
    for (Value source : sources)
      if (Operation *definition = source.getDefiningOp())
        differentiated.insert(definition);
  });
  return inner;
}

void cel::addCurvatureAtKinks(ModuleOp module) {
  DenseSet<Operation *> loops;
  auto findOps = [&](auto derivative) {
    auto ops = findPath(derivative->getBlock(), derivative.getOutputs(),
                        derivative.getInputs());
    for (Operation *op : ops)
      if (auto loop = dyn_cast<IterateOp>(op);
          loop && loops.insert(op).second) {
        auto yield = cast<YieldOp>(loop.getStep().back());
        ValueRange inputs = loop.getStep().getArguments();
        addToFields(yield.getValuesMutable(),
                    findPath(&loop.getStep(), yield.getValues(), inputs),
                    inputs);
      }
    return ops;
  };
  for (Operation *op : findInnerDerivatives(module))
    if (auto jvp = dyn_cast<JvpOp>(op))
      addToFields(jvp.getOutputsMutable(), findOps(jvp), jvp.getInputs());
    else if (auto vjp = cast<VjpOp>(op); !vjp.getLinear())
      addToGradients(vjp, findOps(vjp));
}
