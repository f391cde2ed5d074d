//===- Differentiate.cpp - The exterior derivative ------------------------===//

#include "LoopDerivatives.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Dialect/Cel/Autodiff/Passes.h"
#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "cel/Dialect/Cel/Autodiff/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static bool isNumericField(Value value) {
  return isField(value.getType()) && !isDiscrete(value);
}

static bool isRealScalar(Value value) {
  return isNumericField(value) &&
         value.getType() == getRealScalarType(value.getType());
}

LogicalResult cel::rewriteObjectives(ModuleOp module, unsigned count,
                                     function_ref<FailureOr<SmallVector<Value>>(
                                         OpBuilder &, func::FuncOp, ValueRange)>
                                         rewrite) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function->hasAttr(objectiveAttrName))
      continue;
    auto terminator = function.getBody().hasOneBlock()
                          ? dyn_cast<func::ReturnOp>(function.front().back())
                          : nullptr;
    if (!terminator || terminator.getNumOperands() != count ||
        !llvm::all_of(terminator.getOperands(), isRealScalar) ||
        !llvm::all_of(getVariables(function), isNumericField))
      return function.emitError()
             << "expected one block that takes real or complex variables to "
             << (count == 1 ? "a real scalar" : "the real scalars f and df");
    OpBuilder builder(terminator);
    auto results = rewrite(builder, function, terminator.getOperands());
    if (failed(results))
      return failure();
    terminator->setOperands(*results);
    function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                             terminator.getOperandTypes()));
    function.removeResAttrsAttr();
  }
  return success();
}

/// A linear op is its own derivative.
static Value applyLinear(OpBuilder &builder, Operation &op,
                         SmallVector<Value> differentials) {
  for (auto [differential, operand] :
       llvm::zip(differentials, op.getOperands()))
    if (!differential)
      differential = isDiscrete(operand) ? operand
                                         : createConstant(builder, op.getLoc(),
                                                          operand.getType(), 0);
  Operation *clone = builder.clone(op);
  clone->setOperands(differentials);
  return clone->getResult(0);
}

LogicalResult cel::pushForward(OpBuilder &builder, ArrayRef<Operation *> ops,
                               DenseMap<Value, Value> &d) {
  for (Operation *op : ops) {
    SmallVector<Value> differentials;
    for (Value operand : op->getOperands())
      differentials.push_back(d.lookup(operand));
    if (isa<CompareOp, ToPositionOp>(op) ||
        llvm::count(differentials, Value()) == std::ssize(differentials))
      continue;
    if (auto loop = dyn_cast<IterateOp>(op)) {
      if (failed(pushThroughLoop(builder, loop, d)))
        return failure();
      continue;
    }
    if (auto watch = dyn_cast<WatchOp>(op))
      // It may be an input itself, and then has a differential already.
      d[watch] = Term(builder, op->getLoc(), differentials[0]) + d[watch];
    else if (auto differentiable = dyn_cast<DifferentiableOpInterface>(op))
      d[op->getResult(0)] =
          differentiable.buildDifferential(builder, differentials);
    else if (isa<LinearOpInterface>(op))
      d[op->getResult(0)] = applyLinear(builder, *op, differentials);
    else
      return op->emitOpError("has no derivative rule; run --cel-expand first");
  }
  return success();
}

static FailureOr<SmallVector<Value>>
differentiate(OpBuilder &builder, func::FuncOp function, ValueRange results) {
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(function.front().without_terminator()));
  DenseMap<Value, Value> d;
  for (Value variable : getVariables(function))
    d[variable] = DifferentialOp::create(builder, variable.getLoc(), variable);
  if (failed(pushForward(builder, ops, d)))
    return failure();
  Value f = results[0], df = d.lookup(f);
  return SmallVector<Value>{
      f, df ? df : createConstant(builder, f.getLoc(), f.getType(), 0)};
}

namespace {
struct Differentiate : cel::impl::DifferentiatePassBase<Differentiate> {
  void runOnOperation() override {
    if (failed(rewriteObjectives(getOperation(), 1, differentiate)))
      signalPassFailure();
  }
};
} // namespace
