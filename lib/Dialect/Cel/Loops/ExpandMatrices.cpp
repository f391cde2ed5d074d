//===- ExpandMatrices.cpp - Ops on matrices as loops ----------------------===//

#include "Batch.h"

#include "cel/Dialect/Cel/Loops/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXPANDMATRICESPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Values that are equal to rounding may have come out in any order.
static Term sortValues(Term values) {
  ArrayRef<int64_t> shape = getShape(values);
  Term keys =
      values.reshape({llvm::product_of(shape.drop_back()), shape.back(), 1});
  Term places = spreadAlong(countSmaller(keys), columnAxis);
  Term chosen = places.constant(1).project(
      places.compare(Predicate::eq, numberAlong(places, rowAxis)));
  return (spreadAlong(keys, columnAxis) * chosen)
      .reduce(columnAxis)
      .reshape(shape);
}

static Term measureColumns(Term a) {
  auto [unit, size] = normalizeMatrices(a);
  Term lengths = dotColumns(unit, unit).apply<SqrtOp>();
  return lengths * size.broadcast(getShape(lengths),
                                  getOtherAxes({}, std::ssize(getShape(size))));
}

/// In terms of eigenvectors, which a derivative needs too and then shares.
static void expandFormula(Operation *op) {
  if (!isa<EigenvaluesOp, SingularValuesOp, ShrinkOp>(op))
    return;
  IRRewriter rewriter(op);
  Term a = getTerm(rewriter, op);
  if (isa<EigenvaluesOp>(op)) {
    Term v = buildEigenvectors(a);
    return rewriter.replaceOp(
        op, Value(sortValues(dotColumns(multiplyMatrices(a, v), v))));
  }
  auto [left, right] = Factors::of(a);
  Term values = measureColumns(left);
  if (isa<SingularValuesOp>(op))
    return rewriter.replaceOp(op, Value(-sortValues(-values)));
  Term factors = getShrinkFactors(values, getTerm(rewriter, op, 1));
  rewriter.replaceOp(op, Value(multiplyMatrices(scaleColumns(left, factors),
                                                getAdjoint(right))));
}

static void expandLoop(Operation *op) {
  if (!isa<InverseOp, EigenvectorsOp>(op))
    return;
  IRRewriter rewriter(op);
  Term a = getTerm(rewriter, op);
  Term batch =
      isa<InverseOp>(op)
          ? invertByElimination(rewriter, toBatch(a))
          : diagonalizeByJacobi(rewriter, toBatch(normalizeMatrices(a).first));
  rewriter.replaceOp(op, Value(fromBatch(batch, getShape(a))));
}

namespace {
struct ExpandMatrices : cel::impl::ExpandMatricesPassBase<ExpandMatrices> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto find = [](Operation *op) {
      return isMatrixOp(op) ? WalkResult::interrupt() : WalkResult::advance();
    };
    if (!module.walk(find).wasInterrupted())
      return markAllAnalysesPreserved();
    OpPassManager simplify(ModuleOp::getOperationName());
    simplify.addPass(createCSEPass());
    simplify.addPass(createCanonicalizerPass());
    simplify.addPass(createCSEPass());
    for (auto expand : {expandFormula, expandLoop}) {
      module.walk(expand);
      if (failed(runPipeline(simplify, module)))
        return signalPassFailure();
    }
  }
};
} // namespace
