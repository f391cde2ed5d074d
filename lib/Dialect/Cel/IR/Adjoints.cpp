//===- Adjoints.cpp - The adjoint of each linear op -----------------------===//
//
// Adjoints are taken under `cel.dot`, the real inner product.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Term.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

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

/// Contracts the cotangent with the other operand, over that one's free axes.
static Term contractBack(Term g, ContractOp op, unsigned index,
                         OpBuilder &builder) {
  Term other = conjugate(getOtherFactor(g, op, index));
  ArrayRef<int64_t> shape = getShape(op->getOperand(index));
  ArrayRef<int64_t> own = op.getLhsAxes(), theirs = op.getRhsAxes();
  if (index == 1)
    std::swap(own, theirs);
  Indices free = getOtherAxes(own, std::ssize(shape));
  Indices summed = getOtherAxes(theirs, std::ssize(getShape(other)));
  int64_t first = index == 0 ? std::ssize(free) : 0;
  Indices ofCotangent =
      llvm::to_vector(llvm::seq(first, first + std::ssize(summed)));

  // The paired axes come out in the other operand's order.
  Indices pairs = getOtherAxes({}, std::ssize(own));
  llvm::sort(pairs,
             [&](int64_t a, int64_t b) { return theirs[a] < theirs[b]; });
  Indices order = gather(own, pairs);
  order.insert(index == 0 ? order.begin() : order.end(), free.begin(),
               free.end());
  Type type = getFieldType(g).clone(gather(shape, order));
  Value product = index == 0
                      ? ContractOp::create(builder, op.getLoc(), type, g, other,
                                           ofCotangent, summed, op.getStrong())
                      : ContractOp::create(builder, op.getLoc(), type, other, g,
                                           summed, ofCotangent, op.getStrong());
  return g.with(product).transpose(invertPermutationVector(order));
}

template <typename Adjoint, typename Op>
static Value indexBack(Term g, Op op, OpBuilder &builder) {
  return Adjoint::create(builder, op.getLoc(),
                         getFieldType(g).clone(getShape(op.getInput())), g,
                         op.getPositions(), op.getAxis(), op.getBatch());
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
ADJOINT(TransposeOp, g.transpose(invertPermutationVector(getAxes())))
ADJOINT(ReshapeOp, g.reshape(getShape(getInput())))
ADJOINT(SliceOp, g.pad(getShape(getInput()), getStarts(), getStrides()))
ADJOINT(PadOp, g.slice(getShape(getInput()), getStarts(), getStrides()))
ADJOINT(RollOp, rollBack(g, getShifts()))
ADJOINT(TakeOp, indexBack<ScatterAddOp>(g, *this, builder))
ADJOINT(ScatterAddOp, indexBack<TakeOp>(g, *this, builder))
ADJOINT(ContractOp, contractBack(g, *this, index, builder))
