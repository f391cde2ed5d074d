//===- ExpandDerivatives.cpp - cel.jvp and cel.vjp as plain ops -----------===//
//
// Ops are expanded in order, so an outer derivative only ever meets plain ops.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Autodiff/Passes.h"
#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/IR/Sampling.h"
#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXPANDDERIVATIVESPASS
#include "cel/Dialect/Cel/Autodiff/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Each level of nesting multiplies the size of a model.
static constexpr int64_t maxExpandedOps = 5 * maxOps;

SmallVector<Operation *> cel::findPath(Block *block, ValueRange outputs,
                                       ValueRange inputs) {
  DenseSet<Value> moved(inputs.begin(), inputs.end());
  DenseSet<Operation *> seen;
  // Nothing before a lone input depends on it.
  if (inputs.size() == 1)
    seen.insert(inputs[0].getDefiningOp());
  SmallVector<std::pair<Operation *, bool>> pending;
  auto visit = [&](ValueRange fields) {
    for (Value field : llvm::reverse(fields))
      if (Operation *op = field.getDefiningOp(); op && op->getBlock() == block)
        pending.emplace_back(op, false);
  };
  SmallVector<Operation *> path;
  for (visit(outputs); !pending.empty();) {
    auto [op, finished] = pending.pop_back_val();
    if (!finished && seen.insert(op).second) {
      pending.emplace_back(op, true);
      visit(op->getOperands());
    } else if (finished && llvm::any_of(op->getOperands(), [&](Value x) {
                 return moved.contains(x);
               })) {
      moved.insert_range(op->getResults());
      path.push_back(op);
    }
  }
  return path;
}

/// Null where the differential is 0.
static FailureOr<SmallVector<Value>> buildDifferentials(OpBuilder &builder,
                                                        ValueRange outputs,
                                                        ValueRange inputs,
                                                        ValueRange tangents) {
  DenseMap<Value, Value> d;
  for (auto [input, tangent] : llvm::zip_equal(inputs, tangents))
    d[input] = tangent;
  if (failed(pushForward(builder, findPath(builder.getBlock(), outputs, inputs),
                         d)))
    return failure();
  SmallVector<Value> results;
  for (Value output : outputs)
    results.push_back(d.lookup(output));
  return results;
}

FailureOr<SmallVector<Value>> cel::buildJvp(OpBuilder &builder,
                                            ValueRange outputs,
                                            ValueRange inputs,
                                            ValueRange tangents) {
  auto results = buildDifferentials(builder, outputs, inputs, tangents);
  if (succeeded(results))
    for (auto [result, output] : llvm::zip_equal(*results, outputs))
      if (!result)
        result = createConstant(builder, output.getLoc(), output.getType(), 0);
  return results;
}

FailureOr<SmallVector<Value>> cel::buildVjp(OpBuilder &builder,
                                            ValueRange outputs,
                                            ValueRange inputs,
                                            ValueRange cotangents) {
  SmallVector<Value> differentials;
  for (Value input : inputs)
    differentials.push_back(
        DifferentialOp::create(builder, input.getLoc(), input));
  auto lefts = buildDifferentials(builder, outputs, inputs, differentials);
  if (failed(lefts))
    return failure();
  SmallVector<Operation *> ops(llvm::make_pointer_range(
      llvm::make_range(differentials[0].getDefiningOp()->getIterator(),
                       builder.getInsertionPoint())));
  auto results = pullBack(builder, ops, differentials, *lefts,
                          llvm::to_vector_of<Value>(cotangents));
  if (failed(results))
    return failure();
  // Only the slopes are still used; all that holds a differential goes.
  DenseSet<Operation *> kept;
  for (Value result : *results)
    kept.insert(result.getDefiningOp());
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty() && !kept.contains(op))
      op->erase();
  return results;
}

namespace {
/// Follows the input of an adjoint to its output.
struct LinearityCheck {
  bool isOffset(Value x) const {
    return !moved.contains(x) && !isDiscrete(x) && matchConstant(x) != 0.0;
  }
  InFlightDiagnostic refuse(Location loc) const;
  LogicalResult check(Operation *op);
  LogicalResult checkLoop(IterateOp loop);

  Location adjoint;
  DenseSet<Value> moved;
};
} // namespace

InFlightDiagnostic LinearityCheck::refuse(Location loc) const {
  InFlightDiagnostic error =
      emitError(loc, "adjoint needs a linear expression, but ");
  error.attachNote(adjoint)
      << "the adjoint is taken here; cel.vjp gives the adjoint of a "
         "derivative";
  return error;
}

LogicalResult LinearityCheck::checkLoop(IterateOp loop) {
  SmallVector<Value> sources;
  for (OpOperand &operand : loop->getOpOperands())
    if (moved.contains(operand.get()))
      sources.push_back(getArgument(operand));
  moved.insert_range(findMoved(loop, sources));
  for (Operation &op : loop.getStep().without_terminator())
    if (failed(check(&op)))
      return failure();
  for (auto [index, result, next] :
       llvm::enumerate(loop.getResults(), loop.getYielded())) {
    bool isState = index < loop.getNumStates();
    if (!moved.contains(isState ? loop.getStep().getArgument(index) : next))
      continue;
    if (isState && (isOffset(loop.getStates()[index]) || isOffset(next)))
      return refuse(loop.getLoc())
             << "a state of this loop brings in a fixed term, so it is affine";
    moved.insert(result);
  }
  return success();
}

LogicalResult LinearityCheck::check(Operation *op) {
  auto isMoved = [&](Value x) { return moved.contains(x); };
  if (llvm::none_of(op->getOperands(), isMoved))
    return success();
  if (auto loop = dyn_cast<IterateOp>(op))
    return checkLoop(loop);
  if (isa<KeepSignOp>(op)) {
    moved.insert_range(op->getResults());
    return success();
  }
  StringRef name = op->getName().stripDialect();
  if (!isa<LinearOpInterface, DivOp, WhereOp, WatchOp>(op) ||
      (isProduct(op) && llvm::all_of(op->getOperands(), isMoved)) ||
      (isa<DivOp>(op) && isMoved(op->getOperand(1))) ||
      llvm::any_of(getCoordinates(op), isMoved))
    return refuse(op->getLoc()) << "'" << name << "' here is nonlinear";
  if (!isProduct(op) && !isa<DivOp, InterpolateOp, SpreadOp>(op) &&
      llvm::any_of(op->getOperands(), [&](Value x) { return isOffset(x); }))
    return refuse(op->getLoc())
           << "'" << name << "' here brings in a fixed term, so it is affine";
  moved.insert_range(op->getResults());
  return success();
}

static LogicalResult checkLinear(VjpOp vjp) {
  LinearityCheck linear{vjp.getLoc(),
                        {vjp.getInputs().begin(), vjp.getInputs().end()}};
  for (Operation *op :
       findPath(vjp->getBlock(), vjp.getOutputs(), vjp.getInputs()))
    if (failed(linear.check(op)))
      return failure();
  for (Value output : vjp.getOutputs())
    if (linear.isOffset(output))
      return linear.refuse(vjp.getLoc())
             << "this one does not depend on its input";
  return success();
}

static FailureOr<SmallVector<Value>> expand(OpBuilder &builder, Operation *op) {
  if (auto jvp = dyn_cast<JvpOp>(op))
    return buildJvp(builder, jvp.getOutputs(), jvp.getInputs(),
                    jvp.getTangents());
  auto vjp = cast<VjpOp>(op);
  if (vjp.getLinear() && failed(checkLinear(vjp)))
    return failure();
  return buildVjp(builder, vjp.getOutputs(), vjp.getInputs(),
                  vjp.getCotangents());
}

namespace {

struct OpCounter : OpBuilder::Listener {
  void notifyOperationInserted(Operation *, OpBuilder::InsertPoint) override {
    ++count;
  }
  int64_t count = 0;
};

struct ExpandDerivatives
    : cel::impl::ExpandDerivativesPassBase<ExpandDerivatives> {
  void runOnOperation() override {
    addCurvatureAtKinks(getOperation());
    SmallVector<Operation *> derivatives;
    getOperation().walk([&](Operation *op) {
      if (isa<JvpOp, VjpOp>(op))
        derivatives.push_back(op);
    });
    OpCounter built;
    for (Operation *op : derivatives) {
      if (built.count > maxExpandedOps) {
        op->emitError() << "derivatives make the model too large; the limit is "
                        << maxExpandedOps << " ops";
        return signalPassFailure();
      }
      OpBuilder builder(op, &built);
      FailureOr<SmallVector<Value>> results = expand(builder, op);
      if (failed(results))
        return signalPassFailure();
      op->replaceAllUsesWith(*results);
      op->erase();
    }
    getOperation().walk([](WatchOp watch) {
      watch.replaceAllUsesWith(watch.getInput());
      watch.erase();
    });
  }
};

} // namespace
