//===- Floats.cpp - What branches say about a float -----------------------===//

#include "cel/Dialect/Jit/Analysis/Loop.h"

using namespace mlir;
using namespace mlir::jit;
using Bounds = std::pair<double, double>;

/// Bounds the recursion through the parts of a condition.
static constexpr int maxDepth = 6;

/// Narrows the bounds of `value`, given that `condition` holds.
static void narrow(Bounds &bounds, Value value, Value condition, int depth) {
  Operation *op = condition.getDefiningOp();
  if (!op || depth > maxDepth)
    return;
  if (isa<arith::AndIOp>(op) ||
      (isa<arith::SelectOp>(op) && matchPattern(op->getOperand(2), m_Zero())))
    for (Value part : op->getOperands().take_front(2))
      narrow(bounds, value, part, depth + 1);
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned position = cast<OpResult>(condition).getResultNumber();
    if (matchPattern(branch.elseYield().getOperand(position), m_Zero()))
      for (Value part :
           {op->getOperand(0), branch.thenYield().getOperand(position)})
        narrow(bounds, value, part, depth + 1);
  }
  auto compare = dyn_cast<arith::CmpFOp>(op);
  if (!compare || !llvm::is_contained(op->getOperands(), value))
    return;
  bool isLeft = compare.getLhs() == value;
  FloatAttr constant;
  if (!matchPattern(op->getOperand(isLeft), m_Constant(&constant)) ||
      constant.getValue().isNaN())
    return;
  using enum arith::CmpFPredicate;
  arith::CmpFPredicate test = compare.getPredicate();
  if (!llvm::is_contained({OLT, OLE, OGT, OGE}, test))
    return;
  double limit = constant.getValueAsDouble();
  bool isStrict = test == OLT || test == OGT;
  if (isLeft == (test == OLT || test == OLE))
    bounds.second = std::min(
        bounds.second, isStrict ? std::nextafter(limit, -INFINITY) : limit);
  else
    bounds.first = std::max(bounds.first,
                            isStrict ? std::nextafter(limit, INFINITY) : limit);
}

std::optional<Bounds> jit::getFloatBounds(Value value, Operation *at) {
  Operation *op = value.getDefiningOp();
  if (auto check = dyn_cast_if_present<CheckOp>(op))
    return getFloatBounds(check.getValue(), at);
  if (isa_and_present<math::FloorOp, math::CeilOp, math::TruncOp,
                      math::RoundEvenOp>(op))
    if (std::optional<Bounds> x = getFloatBounds(op->getOperand(0), at))
      return Bounds(std::floor(x->first), isa<math::FloorOp>(op)
                                              ? std::floor(x->second)
                                              : std::ceil(x->second));
  Bounds bounds(-INFINITY, INFINITY);
  for (; Operation *parent = at->getParentOp(); at = parent)
    if (auto branch = dyn_cast<scf::IfOp>(parent);
        branch && at->getBlock() == branch.thenBlock())
      narrow(bounds, value, branch.getCondition(), 0);
  if (std::isinf(bounds.first) || std::isinf(bounds.second))
    return std::nullopt;
  return bounds;
}
