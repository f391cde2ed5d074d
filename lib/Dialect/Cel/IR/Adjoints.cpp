//===- Adjoints.cpp - The adjoint of each linear op -----------------------===//
//
// Adjoints are taken under `cel.dot`, the real inner product. Each is a gather.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

/// Defines the adjoint of `Op` by a formula in the cotangent `g`.
#define ADJOINT(Op, ...)                                                       \
  Value Op::buildAdjoint(OpBuilder &builder, unsigned index,                   \
                         Value cotangent) {                                    \
    Term g(builder, getLoc(), cotangent);                                      \
    return __VA_ARGS__;                                                        \
  }

static Term getOtherFactor(Term g, Operation *product, unsigned index) {
  return g.with(product->getOperand(1 - index));
}

static Term conjugate(Term factor) {
  if (auto constant = matchConstant(factor))
    return factor.constant({constant->real(), 0 - constant->imag()});
  return factor.conj();
}

static Type getElementType(Value field) {
  return getFieldType(field).getElementType();
}

static Term scale(Term field, Term scalar) {
  return field *
         scalar.convert(getElementType(field)).broadcast(getShape(field), {});
}

static Term undoConvert(Term g, Value input) {
  if (isComplex(g) && !isComplex(input))
    g = g.apply<RealOp>();
  return g.convert(getElementType(input));
}

static Term sumCopies(Term g, BroadcastOp op) {
  Indices kept;
  for (auto [extent, axis] : llvm::zip(getShape(op.getInput()), op.getAxes()))
    if (extent == getShape(g)[axis])
      kept.push_back(axis);
  return g.reduce(getOtherAxes(kept, getShape(g).size()))
      .reshape(getShape(op.getInput()));
}

static Term repeat(Term g, ReduceOp op) {
  ArrayRef<int64_t> shape = getShape(op.getInput());
  return g.broadcast(shape, getOtherAxes(op.getAxes(), shape.size()));
}

static Indices invert(ArrayRef<int64_t> permutation) {
  Indices inverse(permutation.size());
  for (auto [index, axis] : llvm::enumerate(permutation))
    inverse[axis] = index;
  return inverse;
}

static Term rollBack(Term g, ArrayRef<int64_t> shifts) {
  Indices back;
  for (auto [shift, extent] : llvm::zip(shifts, getShape(g)))
    back.push_back(-(shift % extent));
  return g.roll(back);
}

ADJOINT(NegOp, -g)
ADJOINT(AddOp, g)
ADJOINT(SubOp, index == 0 ? g : -g)
ADJOINT(ProjectOp, g.project(getMask()))

ADJOINT(MulOp, g *conjugate(getOtherFactor(g, *this, index)))
ADJOINT(StrongMulOp, g.strongMul(conjugate(getOtherFactor(g, *this, index))))
ADJOINT(DotOp, scale(getOtherFactor(g, *this, index), g))

ADJOINT(ConjOp, g.conj())
ADJOINT(RealOp, g.convert(getElementType(getInput())))
ADJOINT(ImagOp, g.constant(0).apply<ComplexOp>(g))
ADJOINT(ComplexOp, index == 0 ? g.apply<RealOp>() : g.apply<ImagOp>())
ADJOINT(ConvertOp, undoConvert(g, getInput()))

ADJOINT(FtOp, g.apply<IftOp>(getAxes(), getCentered()))
ADJOINT(IftOp, g.apply<FtOp>(getAxes(), getCentered()))

ADJOINT(BroadcastOp, sumCopies(g, *this))
ADJOINT(ReduceOp, repeat(g, *this))
ADJOINT(TransposeOp, g.transpose(invert(getAxes())))
ADJOINT(ReshapeOp, g.reshape(getShape(getInput())))
ADJOINT(SliceOp, g.pad(getShape(getInput()), getStarts(), getStrides()))
ADJOINT(PadOp, g.slice(getShape(getInput()), getStarts(), getStrides()))
ADJOINT(RollOp, rollBack(g, getShifts()))
ADJOINT(GatherOp, GatherOp::create(builder, getLoc(),
                                   getFieldType(g).clone(getShape(getInput())),
                                   g, getTargets(), getSources(), getAxis()))
