//===- Elementary.cpp - Cheaper forms of elementary functions -------------===//

#include "Elementary.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::cel;

/// Bounds each search through a field's ops.
static constexpr int maxDepth = 10;
/// A function in a loop of its own is stored, which must not leave the cache.
static constexpr int64_t maxIsolatedElements = 1 << 14;
/// Lanes that fill no whole vectors would have to be gathered.
static constexpr int64_t widestVector = 16;

/// 1 if no element is negative, -1 if none is positive, and 0 if not known.
static int getSign(Value field, int depth = maxDepth) {
  Operation *op = field.getDefiningOp();
  if (!op || depth == 0 || isComplex(field))
    return 0;
  if (auto constant = matchConstant(field))
    return constant->real() < 0 ? -1 : 1;
  if (isa<AbsOp, SqrtOp, ExpOp>(op) ||
      (isa<MulOp>(op) && llvm::all_equal(op->getOperands())))
    return 1;
  if (!isa<BroadcastOp, ReshapeOp, ConvertOp, NegOp, MulOp, DivOp, AddOp,
           SubOp>(op))
    return 0;
  int sign = getSign(op->getOperand(0), depth - 1);
  if (op->getNumOperands() == 1)
    return isa<NegOp>(op) ? -sign : sign;
  int other = getSign(op->getOperand(1), depth - 1);
  if (isa<MulOp, DivOp>(op))
    return sign * other;
  return sign == (isa<SubOp>(op) ? -other : other) ? sign : 0;
}

/// The axes that remain once broadcasts have sunk through pointwise ops.
static uint64_t getVaryingAxes(Value field, int depth = maxDepth) {
  Operation *op = field.getDefiningOp();
  if (!op || depth == 0 || !op->hasTrait<Pointwise>())
    return ~getUniformAxes(field);
  uint64_t bits = 0;
  for (Value operand : op->getOperands())
    bits |= getVaryingAxes(operand, depth - 1);
  return bits;
}

namespace {
/// `factor * x`, where a null factor is 1.
struct Exponent {
  Term factor, x;

  uint64_t getAxes() const {
    return getVaryingAxes(x) | (factor ? getVaryingAxes(factor) : 0);
  }
  Exponent scale(Value by, Value rest) const {
    return {factor ? factor * by : factor.with(by), x.with(rest)};
  }
  Exponent negate(Value rest) const { return scale(x.constant(-1), rest); }

  Term separate(int depth = maxDepth) const;
};
} // namespace

/// The exponential as a product, or null if that saves nothing.
Term Exponent::separate(int depth) const {
  Operation *op = depth > 0 ? Value(x).getDefiningOp() : nullptr;
  if (isa_and_present<NegOp>(op))
    return negate(op->getOperand(0)).separate(depth - 1);
  if (!isa_and_present<MulOp, AddOp, SubOp>(op))
    return x.with({});
  Value left = op->getOperand(0), right = op->getOperand(1);
  if (isa<MulOp>(op)) {
    if (llvm::popcount(getVaryingAxes(left)) <
        llvm::popcount(getVaryingAxes(right)))
      std::swap(left, right);
    return scale(right, left).separate(depth - 1);
  }
  Exponent first{factor, x.with(left)};
  Exponent second =
      isa<SubOp>(op) ? negate(right) : Exponent{factor, x.with(right)};
  if (getSign(x) == 0 || first.getAxes() == getAxes() ||
      second.getAxes() == getAxes())
    return x.with({});
  auto raise = [&](const Exponent &part) {
    if (Term product = part.separate(depth - 1))
      return product;
    // An infinite factor may meet a 0 in one term, where the sum has none.
    return (part.factor ? part.factor.strongMul(part.x) : part.x)
        .apply<ExpOp>();
  };
  Term product = raise(first);
  return product * raise(second);
}

void cel::separateExponentials(Block &block) {
  for (ExpOp exp : llvm::to_vector(block.getOps<ExpOp>())) {
    OpBuilder builder(exp);
    Term x = getTerm(builder, exp);
    if (Term product =
            isComplex(x) ? x.with({}) : Exponent{x.with({}), x}.separate())
      IRRewriter(builder).replaceOp(exp, Value(product));
  }
}

/// Stages share no loop along axes that a reshape merges. So this merges the
/// inner axes that `x` varies along or, if there is only one, the lanes too.
static Value isolate(OpBuilder &builder, Operation *op) {
  Term x = getTerm(builder, op);
  Indices shape(getShape(x));
  uint64_t varying = getVaryingAxes(x);
  for (auto [axis, extent] : llvm::enumerate(shape))
    extent = varying >> axis & 1 ? extent : 1;
  int64_t size = ShapedType::getNumElements(shape);
  int axes = llvm::popcount(varying);
  if (axes < 2 || shape.back() % widestVector != 0 ||
      size > maxIsolatedElements)
    return {};
  Indices merged{size};
  if (axes > 2)
    merged = {size / shape.back(), shape.back()};
  Value flat = x.slice(shape, Indices(shape.size(), 0)).reshape(merged);
  Operation *copy = builder.clone(*op);
  copy->setOperand(0, flat);
  copy->getResult(0).setType(flat.getType());
  return x.with(copy->getResult(0))
      .reshape(shape)
      .broadcast(getShape(x), getOtherAxes({}, std::ssize(shape)));
}

void cel::isolateElementaryFunctions(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    OpBuilder builder(&op);
    if (Value copy = isa<ExpOp, LogOp>(op) ? isolate(builder, &op) : Value())
      IRRewriter(builder).replaceOp(&op, copy);
  }
}
