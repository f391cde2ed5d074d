//===- ExpandMaxima.cpp - The largest element, by halving -----------------===//

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXPANDMAXIMAPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// The halves of an odd extent share their middle element, which is harmless.
static Value expandMaximum(Term x, ReduceMaxOp op) {
  Indices shape(getShape(x));
  for (int64_t axis : op.getAxes())
    while (shape[axis] > 1) {
      Indices starts(shape.size(), 0);
      int64_t half = shape[axis] / 2;
      shape[axis] -= half;
      Term first = x.slice(shape, starts);
      starts[axis] = half;
      x = first.apply<MaximumOp>(x.slice(shape, starts));
    }
  return x.reshape(getShape(op));
}

namespace {
struct ExpandMaxima : cel::impl::ExpandMaximaPassBase<ExpandMaxima> {
  void runOnOperation() override {
    getOperation().walk([](ReduceMaxOp op) {
      IRRewriter rewriter(op);
      rewriter.replaceOp(op, expandMaximum(getTerm(rewriter, op), op));
    });
  }
};
} // namespace
