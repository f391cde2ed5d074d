//===- Squares.cpp - Squares and real weights -----------------------------===//

#include "cel/Dialect/Cel/Autodiff/Squares.h"

using namespace mlir;
using namespace mlir::cel;

Value cel::matchSquare(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<DotOp, MulOp>(op) && !isComplex(value) &&
      op->getOperand(0) == op->getOperand(1))
    return op->getOperand(0);
  auto real = value.getDefiningOp<RealOp>();
  if (auto mul = real ? real.getInput().getDefiningOp<MulOp>() : nullptr)
    for (unsigned i : {0, 1})
      if (auto conj = mul->getOperand(i).getDefiningOp<ConjOp>();
          conj && conj.getInput() == mul->getOperand(1 - i))
        return conj.getInput();
  return {};
}

Term cel::squareMagnitude(Term x) {
  if (!isComplex(x))
    return x * Value(x);
  return squareMagnitude(x.apply<RealOp>()) +
         Value(squareMagnitude(x.apply<ImagOp>()));
}
