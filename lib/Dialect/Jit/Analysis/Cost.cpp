//===- Cost.cpp - Guesses at loops' cycles --------------------------------===//

#include "cel/Dialect/Jit/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::jit;

static constexpr double unknownSize = 1024, whileTrips = 16;

static double guess(const Form &form, int depth = 0) {
  double sum = form.constant;
  for (auto [atom, factor] : form.terms) {
    Operation *op = atom.getDefiningOp();
    auto operand = [&](unsigned i) {
      return guess(Form::of(op->getOperand(i)), depth + 1);
    };
    // What comes from data is taken to be an offset, and small.
    double value = 0;
    if (depth > 6)
      value = 0;
    else if (Loop loop = Loop::counting(atom))
      value = guess(loop.getLower() + loop.getUpper(), depth + 1) / 2;
    else if (!op || isa<memref::DimOp>(op))
      value = unknownSize;
    else if (isa<arith::MinSIOp>(op))
      value = std::min(operand(0), operand(1));
    else if (isa<arith::MaxSIOp>(op))
      value = std::max(operand(0), operand(1));
    else if (isa<arith::FloorDivSIOp, arith::DivUIOp>(op))
      value = std::abs(operand(0)) / std::max(1.0, std::abs(operand(1)));
    else if (isa<arith::MulIOp, ExactOp>(op))
      value = operand(0) * operand(1);
    sum += double(factor) * value;
  }
  return sum;
}

double jit::guessTrips(Loop loop) {
  Form trips = loop.getTrips();
  if (trips.isConstant())
    return double(std::max<int64_t>(trips.constant, 0));
  double most = std::max(1.0, double(trips.getInterval().high));
  return std::min({std::max(guess(trips), 16.0), most, 1e12});
}

static bool isIntegerDivision(Operation *op) {
  return isa<ModOp, arith::FloorDivSIOp, arith::DivUIOp, arith::RemUIOp>(op);
}

/// For one scalar or one register.
static double getWeight(Operation *op) {
  if (op->hasTrait<OpTrait::ConstantLike>() ||
      op->hasTrait<OpTrait::IsTerminator>() ||
      isa<arith::IndexCastOp, memref::DimOp>(op))
    return 0;
  if (isa<MathOp, arith::RemFOp, memref::AllocOp>(op))
    return 25;
  if (isIntegerDivision(op))
    return getConstantIntValue(op->getOperand(1)) ? 2 : 20;
  return isa<arith::DivFOp, math::SqrtOp>(op) ? 6 : 0.5;
}

static double sumRegions(Operation *op,
                         function_ref<double(Operation *)> getCycles) {
  double sum = 0;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      sum += getCycles(&inner);
  return sum;
}

double jit::guessCycles(Operation *op) {
  if (op->hasAttr(coldAttrName))
    return 0;
  double body = sumRegions(op, guessCycles);
  if (Loop loop = op) {
    // A carried value waits for the latency of its last update.
    double cycles =
        guessTrips(loop) * std::max(body + 1, op->getNumResults() ? 4.0 : 0);
    return cycles /
           double(std::clamp<int64_t>(loop.getMark(lanesAttrName), 1, 8));
  }
  return isa<scf::WhileOp>(op) ? (body + 2) * whileTrips : body + getWeight(op);
}

std::optional<int64_t> jit::getStride(const Access &access, Loop loop,
                                      const DenseSet<Value> &varying) {
  SmallVector<int64_t> strides;
  int64_t offset, total = 0;
  if (failed(access.getType().getStridesAndOffset(strides, offset)))
    return std::nullopt;
  for (auto [index, stride] : llvm::zip(access.indices, strides))
    for (auto [atom, factor] : index.terms) {
      std::optional<int64_t> growth =
          getGrowth(atom, loop.getIndex(), varying, /*exact=*/false);
      if (growth == 0)
        continue;
      if (!growth || ShapedType::isDynamic(stride) ||
          std::abs(double(*growth) * double(factor) * double(stride)) > 0x1p50)
        return std::nullopt;
      total += *growth * factor * stride;
    }
  return total;
}

std::optional<Panel> Panel::get(const Access &access, Loop lanes,
                                Operation *scope,
                                const DenseSet<Value> &varying) {
  if (lanes->getNumResults() || isWrittenIn(access.memref, scope) ||
      isInside(access.memref, scope))
    return std::nullopt;
  DenseSet<Value> moving;
  for (const Form &index : access.indices)
    for (auto [atom, factor] : index.terms) {
      if (isInside(atom, scope) && !Loop::counting(atom))
        return std::nullopt;
      moving.insert(atom);
    }
  if (!moving.contains(lanes.getIndex()) ||
      (scope != lanes && moving.contains(Loop(scope).getIndex())))
    return std::nullopt;

  Panel panel;
  double uses = 1, rows = 1;
  for (Operation *op = access.op; op != scope;) {
    Loop loop = op = op->getParentOp();
    if (!loop || !loop.hasBoundsFixedIn(scope))
      return std::nullopt;
    if (loop == lanes)
      continue;
    bool moves = moving.contains(loop.getIndex());
    (moves ? rows : uses) *= guessTrips(loop);
    auto &list = moves ? panel.axes : panel.repeats;
    list.insert(list.begin(), loop);
  }
  // Rows that are contiguous already are copied only to bring them together.
  bool contiguous = getStride(access, lanes, varying) == 1;
  if (uses < (contiguous ? 16 : 3) || rows > 1 << 20 ||
      (contiguous && (rows < 16 || scope == lanes)))
    return std::nullopt;
  return panel;
}

/// Whether a varying integer is used only for addresses, and so stays scalar.
static bool isAddress(Operation *op, Loop loop,
                      const DenseSet<Value> &varying) {
  return op->getNumResults() == 1 &&
         getGrowth(op->getResult(0), loop.getIndex(), varying, /*exact=*/false);
}

double jit::guessVectorCycles(Loop loop, int64_t lanes, int64_t native,
                              Operation *scope) {
  DenseSet<Value> varying = getVarying(loop);
  double registers = std::max(1.0, double(lanes) / double(native));
  std::function<double(Operation *)> getCycles = [&](Operation *op) {
    double body = sumRegions(op, getCycles);
    if (Loop inner = op)
      return guessTrips(inner) *
             std::max(body + 1, op->getNumResults() ? 4.0 : 0);
    if (isa<scf::WhileOp>(op))
      return (body + 2) * whileTrips * 2;
    if (!usesAny(op, varying) || isAddress(op, loop, varying))
      return body + getWeight(op);
    if (std::optional<Access> access = Access::get(op)) {
      int64_t stride = std::abs(getStride(*access, loop, varying).value_or(0));
      if (stride == 1 || Panel::get(*access, loop, scope, varying))
        return registers;
      if (stride >= 2 && stride <= 4)
        return registers * double(stride) * 1.5;
      return double(lanes) * (access->writes ? 2 : 1.5);
    }
    if (isIntegerDivision(op) && !getConstantIntValue(op->getOperand(1)))
      return double(lanes) * 22;
    bool wide = op->getNumResults() && op->getResult(0).getType().isIndex();
    return body + getWeight(op) * registers * (wide ? 3 : 1.5);
  };
  double trips = guessTrips(loop), steps = std::ceil(trips / double(lanes));
  return steps * (sumRegions(loop, getCycles) + 1) + 4 +
         double(loop->getNumResults()) * (12 + registers);
}
