//===- Cost.cpp - Estimates of trip counts and cycles ---------------------===//

#include "cel/Dialect/Jit/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::jit;

/// Assumed for an array size or an argument that is known only at run time.
static constexpr double unknownSize = 1024;
/// Assumed for a `while` loop, and as the least for any other loop whose trip
/// count is not constant.
static constexpr double whileTrips = 16, minUnknownTrips = 16;
/// Keeps the product of a nest's trip counts finite.
static constexpr double maxUnknownTrips = 1e12;
/// Bounds the recursion through the definition of a loop bound.
static constexpr int maxGuessDepth = 6, maxBoundDepth = 2;

// Cycles for one scalar or one register. They only rank alternatives.
static constexpr double simpleCycles = 0.5;
static constexpr double floatDivideCycles = 6;
static constexpr double integerDivideCycles = 20;
/// Division by a constant becomes a multiplication and shifts.
static constexpr double constantDivideCycles = 2;
static constexpr double libraryCallCycles = 25;
/// The latency of an addition, which bounds a loop that carries a value.
static constexpr double recurrenceCycles = 4;
/// The test and branch of each iteration.
static constexpr double forOverheadCycles = 1, whileOverheadCycles = 2;

/// Wider vectors are limited by memory, and are taken to gain no more.
static constexpr int64_t maxVectorSpeedup = 8;
/// The cost of an op on a register, relative to a scalar. Arithmetic on `index`
/// has 64-bit lanes, and so may need twice the registers.
static constexpr double vectorOpFactor = 1.5, indexOpFactor = 3;
/// A vectorised `while` loop runs until its slowest lane is done.
static constexpr double divergenceFactor = 2;
/// A masked access costs `stridedCycles` for each register that it spans.
static constexpr double stridedCycles = 1.5;
/// Cycles for each lane. x86 has no vector instruction for integer division.
static constexpr double gatherLaneCycles = 1.5, scatterLaneCycles = 2,
                        divideLaneCycles = 22;
/// Paid once for a vector loop, and once for each horizontal reduction.
static constexpr double vectorSetupCycles = 4, reductionCycles = 12;

/// A masked store, for each register. It is slow on AMD's cores before Zen 4.
static constexpr double maskedStoreCycles = 8;

/// A stride beyond this counts as unknown, so that sums cannot overflow.
static constexpr double maxStride = 0x1p50;
/// The reuse that pays for packing a panel. A contiguous load is cheap already,
/// and gains only locality, so it needs more reuse and enough rows.
static constexpr double minGatheredUses = 3, minContiguousUses = 16,
                        minContiguousRows = 16;
/// Bounds the memory of a panel.
static constexpr double maxPanelRows = 1 << 20;

/// A typical value of `form`, with each loop index at the middle of its range.
static double guess(const Form &form, int depth = 0) {
  double sum = form.constant;
  for (auto [atom, factor] : form.terms) {
    Operation *op = atom.getDefiningOp();
    auto operand = [&](unsigned i) {
      return guess(Form::of(op->getOperand(i)), depth + 1);
    };
    // A value loaded from memory is assumed to be a small offset.
    double value = 0;
    if (depth > maxGuessDepth)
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
    else if (isa<arith::ShRSIOp>(op))
      value = operand(0) / std::exp2(std::clamp(operand(1), 0.0, 63.0));
    else if (isa<arith::MulIOp, ExactOp>(op))
      value = operand(0) * operand(1);
    sum += double(factor) * value;
  }
  return sum;
}

/// An upper bound that sees `min(i + 3, n) - max(i - 2, 0)` as at most 5.
static double findMost(const Form &form, int depth = 0) {
  auto most = double(form.getInterval().high);
  for (auto [atom, factor] : form.terms)
    if (Operation *op = atom.getDefiningOp();
        depth < maxBoundDepth && std::abs(factor) == 1 &&
        (factor > 0 ? isa_and_present<arith::MinSIOp>(op)
                    : isa_and_present<arith::MaxSIOp>(op))) {
      for (Value side : op->getOperands())
        most = std::min(
            most, findMost(form.replace(atom, Form::of(side)), depth + 1));
      break;
    }
  return most;
}

double jit::guessTrips(Loop loop) {
  Form trips = loop.getTrips();
  if (trips.isConstant())
    return double(std::max<int64_t>(trips.constant, 0));
  double most = std::max(1.0, findMost(trips));
  return std::min(
      {std::max(guess(trips), minUnknownTrips), most, maxUnknownTrips});
}

static bool isIntegerDivision(Operation *op) {
  return isa<ModOp, arith::FloorDivSIOp, arith::DivUIOp, arith::RemUIOp>(op);
}

/// The cycles of `op` on one scalar or one register, without its regions.
static double getWeight(Operation *op) {
  if (op->hasTrait<OpTrait::ConstantLike>() ||
      op->hasTrait<OpTrait::IsTerminator>() ||
      isa<arith::IndexCastOp, memref::DimOp>(op))
    return 0;
  if (isa<MathOp, arith::RemFOp, memref::AllocOp>(op))
    return libraryCallCycles;
  if (isIntegerDivision(op))
    return getConstantIntValue(op->getOperand(1)) ? constantDivideCycles
                                                  : integerDivideCycles;
  return isa<arith::DivFOp, math::SqrtOp>(op) ? floatDivideCycles
                                              : simpleCycles;
}

static double sumRegions(Operation *op,
                         function_ref<double(Operation *)> getCycles) {
  double sum = 0;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      sum += getCycles(&inner);
  return sum;
}

static double getLoopCycles(Loop loop, double body) {
  return guessTrips(loop) *
         std::max(body + forOverheadCycles,
                  loop->getNumResults() ? recurrenceCycles : 0);
}

static double getWhileCycles(double body) {
  return (body + whileOverheadCycles) * whileTrips;
}

double jit::guessCycles(Operation *op) {
  if (op->hasAttr(coldAttrName))
    return 0;
  double body = sumRegions(op, guessCycles);
  if (Loop loop = op)
    return getLoopCycles(loop, body) /
           double(std::clamp<int64_t>(loop.getMark(lanesAttrName), 1,
                                      maxVectorSpeedup));
  return isa<scf::WhileOp>(op) ? getWhileCycles(body) : body + getWeight(op);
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
          std::abs(double(*growth) * double(factor) * double(stride)) >
              maxStride)
        return std::nullopt;
      total += *growth * factor * stride;
    }
  return total;
}

std::optional<Panel> Panel::get(const Access &access, Loop lanes,
                                Operation *scope,
                                const DenseSet<Value> &varying) {
  if (lanes->getNumResults() || isWrittenIn(access.memref, scope) ||
      isInside(access.memref, scope) || access.isCheckedIn(scope))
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
  bool contiguous = getStride(access, lanes, varying) == 1;
  if (uses < (contiguous ? minContiguousUses : minGatheredUses) ||
      rows > maxPanelRows ||
      (contiguous && (rows < minContiguousRows || scope == lanes)))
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
      return getLoopCycles(inner, body);
    if (isa<scf::WhileOp>(op))
      return getWhileCycles(body) * divergenceFactor;
    if (!usesAny(op, varying) || isAddress(op, loop, varying))
      return body + getWeight(op);
    if (std::optional<Access> access = Access::get(op)) {
      int64_t stride = std::abs(getStride(*access, loop, varying).value_or(0));
      if (stride == 1 || Panel::get(*access, loop, scope, varying))
        return registers;
      if (stride >= 2 && stride <= maxMaskedStride)
        return registers * double(stride) * stridedCycles;
      return double(lanes) *
             (access->writes ? scatterLaneCycles : gatherLaneCycles);
    }
    if (isIntegerDivision(op) && !getConstantIntValue(op->getOperand(1)))
      return double(lanes) * divideLaneCycles;
    bool wide = op->getNumResults() && op->getResult(0).getType().isIndex();
    return body +
           getWeight(op) * registers * (wide ? indexOpFactor : vectorOpFactor);
  };
  double trips = guessTrips(loop), steps = std::ceil(trips / double(lanes));
  double masked = 0;
  if (trips < double(lanes))
    for (const Access &access : Access::getAll(loop))
      masked += access.writes * registers * maskedStoreCycles;
  return masked + steps * (sumRegions(loop, getCycles) + forOverheadCycles) +
         vectorSetupCycles +
         double(loop->getNumResults()) * (reductionCycles + registers);
}
