//===- ExtractGradient.cpp - From df to gradients, by adjoints ------------===//
//
// The derivative is held as a sum of terms dot(left, right), where `left`
// depends on differentials and `right` does not. Visiting ops in reverse merges
// all the terms with one `left` before its op is popped, so each is popped
// once.
//
//===----------------------------------------------------------------------===//

#include "LoopDerivatives.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Dialect/Cel/Autodiff/Passes.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "mlir/IR/Iterators.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTGRADIENTPASS
#include "cel/Dialect/Cel/Autodiff/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

namespace {

/// The right side of a dot: `scale * field`. Constant factors collect in
/// `scale`, and cost one product where the chain of adjoints ends.
struct Cotangent {
  Value field;
  double scale = 1;
  /// The reasons why `field` may be 0 where a factor is NaN, or infinite where
  /// one is 0, so that products must be strong. Each has a bit for every axis
  /// along which it may hold for a whole line, and so outlast a transform.
  std::set<uint64_t> guards;
};

constexpr uint64_t everyAxis = ~uint64_t{0};

class Extractor {
public:
  Extractor(OpBuilder &builder, DenseSet<Value> tangents)
      : builder(builder), tangents(std::move(tangents)) {}

  void addDot(Value left, Cotangent right);
  LogicalResult pop(Operation *op);
  Value buildGradient(Value differential);

private:
  Term term(Value field) { return {builder, field.getLoc(), field}; }
  LogicalResult popLoop(IterateOp loop);
  Cotangent push(LinearOpInterface op, unsigned index, Cotangent right);

  OpBuilder &builder;
  DenseSet<Value> tangents;
  DenseMap<Value, Cotangent> dots;
};

} // namespace

/// Factors are kept well inside the range of f32.
static bool isModerate(double scale) {
  return std::abs(scale) > 1e-6 && std::abs(scale) < 1e6;
}

static void absorbFactor(Cotangent &right) {
  if (auto neg = right.field.getDefiningOp<NegOp>()) {
    right.field = neg.getInput();
    right.scale = -right.scale;
  } else if (auto mul = right.field.getDefiningOp<MulOp>()) {
    auto factor = matchConstant(mul.getRhs());
    if (factor && factor->imag() == 0 &&
        isModerate(right.scale * factor->real())) {
      right.field = mul.getLhs();
      right.scale *= factor->real();
    }
  }
}

/// Carries the guards of a cotangent back to operand `index` of `op`.
static void updateGuards(Operation *op, unsigned index,
                         std::set<uint64_t> &guards) {
  if (auto project = dyn_cast<ProjectOp>(op))
    guards.insert(getUniformAxes(project.getMask()));
  if (isa<StrongMulOp>(op))
    guards.insert(getUniformAxes(op->getOperand(1)));
  if (op->hasTrait<Pointwise>())
    return;

  AxisRule rule = getAxisRule(op);
  uint64_t mixed = getAxisBits(rule.getAxes(AxisKind::Whole));
  std::erase_if(guards, [&](uint64_t lines) { return mixed & ~lines; });
  const AxisRule::Field &operand = rule.operands[index];
  bool keepsAxes = !rule.has(AxisKind::Reduction) &&
                   operand.shape.size() == rule.shape.size() &&
                   llvm::all_of(llvm::seq(rule.getRank()), [&](int64_t axis) {
                     return rule.getOperandAxis(index, axis) == axis &&
                            operand.indices[axis].kind != AxisIndex::Regrouped;
                   });
  auto contract = dyn_cast<ContractOp>(op);
  if ((!keepsAxes && !guards.empty()) || (contract && contract.getStrong()))
    guards = {everyAxis};
  // What the op never reads has the cotangent 0.
  if (uint64_t skipped = rule.getSkippedAxes(index))
    guards.insert(~skipped);
}

Cotangent Extractor::push(LinearOpInterface op, unsigned index,
                          Cotangent right) {
  right.field = op.buildAdjoint(builder, index, right.field);
  if (!right.guards.empty() && isa<MulOp, DotOp>(op)) {
    auto product = right.field.getDefiningOp<MulOp>();
    if (!matchConstant(product.getRhs()))
      right.field = getTerm(builder, product).strongMul(product.getRhs());
  }
  if (!right.guards.empty() && isa<ContractOp>(op)) {
    Operation *product = right.field.getDefiningOp();
    if (isa<TransposeOp>(product))
      product = product->getOperand(0).getDefiningOp();
    cast<ContractOp>(product).setStrong(true);
  }
  updateGuards(op, index, right.guards);
  absorbFactor(right);
  return right;
}

void Extractor::addDot(Value left, Cotangent right) {
  auto [entry, isFirst] = dots.try_emplace(left, right);
  if (isFirst)
    return;
  Cotangent &sum = entry->second;
  sum.guards.merge(right.guards);
  Term a = term(sum.field), b = term(right.field);
  if (sum.field == right.field && isModerate(sum.scale + right.scale)) {
    sum.scale += right.scale;
  } else if (std::abs(sum.scale) == std::abs(right.scale)) {
    sum.field = sum.scale == right.scale ? a + b : a - b;
  } else {
    a = a * std::exchange(sum.scale, 1);
    sum.field = a + b * right.scale;
  }
}

LogicalResult Extractor::popLoop(IterateOp loop) {
  SmallVector<Value> rights;
  for (Value left : loop.getResults())
    rights.push_back(dots.contains(left) ? buildGradient(left) : Value());
  auto cotangents = pullThroughLoop(builder, loop, tangents, rights);
  if (failed(cotangents))
    return failure();
  for (auto [left, right] : llvm::zip(loop.getOperands(), *cotangents))
    if (right)
      addDot(left, {right, 1, {everyAxis}});
  return success();
}

LogicalResult Extractor::pop(Operation *op) {
  if (isa<DifferentialOp>(op) ||
      llvm::none_of(op->getResults(),
                    [&](Value left) { return dots.contains(left); }))
    return success();
  if (auto loop = dyn_cast<IterateOp>(op))
    return popLoop(loop);
  SmallVector<unsigned> active;
  for (OpOperand &operand : op->getOpOperands())
    if (tangents.contains(operand.get()))
      active.push_back(operand.getOperandNumber());
  auto linear = dyn_cast<LinearOpInterface>(op);
  if (!linear || (isProduct(op) && active.size() > 1))
    return op->emitOpError("is not linear in the differentials");
  for (unsigned index : active) {

    if (isDiscrete(op->getOperand(index)))
      return op->emitOpError("has a mask that depends on a differential");
    addDot(op->getOperand(index),
           push(linear, index, dots.at(op->getResult(0))));
  }
  return success();
}

Value Extractor::buildGradient(Value differential) {
  auto right = dots.find(differential);
  if (right == dots.end())
    return term(differential).constant(0);
  return term(right->second.field) * right->second.scale;
}

FailureOr<SmallVector<Value>>
cel::pullBack(OpBuilder &builder, ArrayRef<Operation *> ops,
              ArrayRef<Value> differentials, ArrayRef<Value> lefts,
              ArrayRef<Value> rights, bool guarded) {
  DenseSet<Value> tangents(differentials.begin(), differentials.end());
  SmallVector<Operation *> linear;
  for (Operation *op : ops)
    if (llvm::any_of(op->getOperands(),
                     [&](Value x) { return tangents.contains(x); })) {
      tangents.insert_range(op->getResults());
      linear.push_back(op);
    }
  Extractor extractor(builder, std::move(tangents));
  for (auto [left, right] : llvm::zip_equal(lefts, rights))
    if (left && right)
      extractor.addDot(
          left,
          {right, 1, guarded ? std::set{everyAxis} : std::set<uint64_t>()});
  for (Operation *op : llvm::reverse(linear))
    if (failed(extractor.pop(op)))
      return failure();
  SmallVector<Value> gradients;
  for (Value differential : differentials)
    gradients.push_back(extractor.buildGradient(differential));
  return gradients;
}

static FailureOr<SmallVector<Value>>
extractGradient(OpBuilder &builder, func::FuncOp function, ValueRange results) {
  Block &body = function.front();
  SmallVector<Value> differentials;
  for (auto differential : body.getOps<DifferentialOp>())
    differentials.push_back(differential);
  Term f(builder, results[0].getLoc(), results[0]), df = f.with(results[1]);
  if (findDependents(body, differentials).contains(f))
    return function.emitError(
        "f depends on a differential; expected only df to");
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(body.without_terminator()));
  auto parts = pullBack(builder, ops, differentials, {Value(df)},
                        {Value(df.constant(1))});
  if (failed(parts))
    return failure();

  // A variable may have several differentials, or none.
  DenseMap<Value, Value> gradients;
  for (auto [differential, part] : llvm::zip_equal(differentials, *parts)) {
    Value &sum = gradients[differential.getDefiningOp()->getOperand(0)];
    sum = f.with(sum) + part;
  }
  SmallVector<Value> outputs{f.convert(builder.getF64Type())};
  for (Value variable : getVariables(function)) {
    Value gradient = gradients.lookup(variable);
    outputs.push_back(gradient ? gradient
                               : Value(f.with(variable).constant(0)));
  }
  function->removeAttr(objectiveAttrName);
  return outputs;
}

namespace {
struct ExtractGradient : cel::impl::ExtractGradientPassBase<ExtractGradient> {
  void runOnOperation() override {
    if (failed(rewriteObjectives(getOperation(), 2, extractGradient)))
      return signalPassFailure();
    // Nothing uses df any more.
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if (op->hasTrait<WithinLimits>() && isOpTriviallyDead(op))
            op->erase();
        });
  }
};
} // namespace
