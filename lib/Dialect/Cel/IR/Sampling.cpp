//===- Sampling.cpp - The rules of cel.interpolate and cel.spread ---------===//

#include "cel/Dialect/Cel/IR/Sampling.h"
#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

/// The emitter unrolls the taps of one axis, and their polynomials.
static constexpr int64_t maxAxes = 4, maxTaps = 32, maxTerms = 64;
/// Leaves room in an i32 for the taps around a position.
static constexpr int64_t maxExtent = int64_t{1} << 30;

std::optional<Sampling> Sampling::match(Operation *op) {
  auto describe = [](auto op, Value starts, Value gridded, Value sampled) {
    return Sampling{op,
                    op.getPositions(),
                    op.getFractions(),
                    starts,
                    op.getKernels(),
                    op.getBatch(),
                    op.getPeriodic(),
                    getShape(gridded),
                    getShape(sampled)};
  };
  if (auto gather = dyn_cast_if_present<InterpolateOp>(op))
    return describe(gather, Value(), gather.getInput(), gather);
  if (auto spread = dyn_cast_if_present<SpreadOp>(op))
    return describe(spread, spread.getStarts(), spread, spread.getInput());
  return std::nullopt;
}

Indices Sampling::getCoordinateAxes() const {
  Indices axes(batch);
  llvm::append_range(axes, llvm::seq<int64_t>(getLeading(), sampled.size()));
  return axes;
}

int64_t Sampling::getTaps(int64_t axis) const {
  return cast<DenseElementsAttr>(kernels[axis]).getType().getDimSize(0);
}

bool Sampling::isSortedByCell() const {
  return starts && getShape(starts).size() == batch.size() + kernels.size();
}

Polynomials Sampling::getKernel(int64_t axis) const {
  auto table = cast<DenseElementsAttr>(kernels[axis]);
  return {getTaps(axis), table.getType().getDimSize(1),
          SmallVector<double>(table.getValues<double>())};
}

static LogicalResult verifyKernels(const Sampling &s) {
  if (s.getRank() < 1 || s.getRank() > maxAxes ||
      s.positions.size() != s.kernels.size() ||
      s.fractions.size() != s.kernels.size() ||
      s.op->getNumOperands() != 1 + 2 * s.kernels.size() + bool(s.starts)) // C1
    return s.op->emitOpError()
           << "needs 1 to " << maxAxes
           << " kernels, and as many positions and fractions";
  for (auto kernel : s.kernels.getAsRange<DenseElementsAttr>())
    if (ArrayRef<int64_t> shape = kernel.getType().getShape();
        shape.size() != 2 || kernel.empty() || shape[0] > maxTaps ||
        shape[1] > maxTerms) // C2
      return s.op->emitOpError()
             << "has a kernel of shape [" << shape << "]; expected 1 to "
             << maxTaps << " rows of 1 to " << maxTerms << " coefficients";
  return success();
}

static LogicalResult verifySampling(Operation *op) {
  Sampling s = *Sampling::match(op);
  if (failed(verifyKernels(s)))
    return failure();
  int64_t leading = s.getLeading();
  if (leading < 0 || std::ssize(s.sampled) <= leading ||
      s.gridded.take_front(leading) != s.sampled.take_front(leading)) // C4
    return op->emitOpError(
        "needs the same leading axes before its grid and its samples");
  int64_t previous = -1;
  for (int64_t axis : s.batch)
    if (axis <= std::exchange(previous, axis) || axis >= leading) // C3
      return op->emitOpError()
             << "has batch [" << s.batch
             << "]; expected increasing axes from 0 to below " << leading;
  if (*llvm::max_element(s.getGrid()) >= maxExtent) // C5
    return op->emitOpError("needs a grid whose extents are below 2^30");
  Type real = cast<RankedTensorType>(getRealType(s.getInput().getType()))
                  .clone(gather(s.sampled, s.getCoordinateAxes()));
  auto whole = cast<RankedTensorType>(real).clone(Builder(op).getI32Type());
  for (auto [position, fraction] : llvm::zip(s.positions, s.fractions))
    if (position.getType() != whole || fraction.getType() != real) // C4, C5
      return op->emitOpError() << "needs positions of type " << whole
                               << " and fractions of type " << real;
  if (!s.starts)
    return success();
  Indices shape = gather(s.sampled, s.batch);
  for (int64_t axis : llvm::seq(s.isSortedByCell() ? s.getRank() : 1))
    shape.push_back(s.countPositions(axis));
  ++shape.back();
  if (s.getSamples().size() != 1 ||
      s.starts.getType() != whole.clone(shape)) // C6
    return op->emitOpError()
           << "is sorted, and so needs one axis of samples, and starts of type "
           << whole.clone(shape);
  return success();
}

LogicalResult InterpolateOp::verify() { return verifySampling(*this); }
LogicalResult SpreadOp::verify() { return verifySampling(*this); }

/// The domain has the shape of the samples. `grid` is the field that they point
/// into.
static void indexGrid(const Sampling &s, AxisRule &rule,
                      AxisRule::Field &grid) {
  Indices axes = s.getCoordinateAxes();
  for (unsigned operand : llvm::seq<unsigned>(1, rule.operands.size()))
    rule.map(operand, axes);
  for (AxisIndex &index : llvm::drop_begin(grid.indices, s.getLeading()))
    index = {.kind = AxisIndex::Data, .others = getAxisBits(axes)};
}

AxisRule InterpolateOp::getAxisRule() {
  AxisRule rule(*this, getShape(*this));
  indexGrid(*Sampling::match(*this), rule, rule.operands[0]);
  rule.operands[0].indices.back().axis = rule.getRank() - 1;
  return rule;
}

/// Each slab of the grid looks its samples up, so the domain is the grid.
static AxisRule getSortedRule(const Sampling &s) {
  AxisRule rule(s.op, s.gridded);
  for (auto [operand, field] : llvm::enumerate(rule.operands)) {
    size_t items = operand == 0 ? s.getLeading() : s.batch.size();
    for (auto [axis, index] : llvm::enumerate(field.indices))
      if (axis >= items)
        index = {.kind = AxisIndex::Data};
      else if (operand > 0)
        index.axis = s.batch[axis];
  }
  for (AxisKind &kind : llvm::drop_begin(rule.kinds, s.getLeading()))
    kind = AxisKind::Whole;
  return rule;
}

AxisRule SpreadOp::getAxisRule() {
  Sampling s = *Sampling::match(*this);
  if (s.starts)
    return getSortedRule(s);
  AxisRule rule(*this, s.sampled);
  indexGrid(s, rule, rule.result);
  for (AxisKind &kind : llvm::drop_begin(rule.kinds, s.getLeading()))
    kind = AxisKind::Reduction;
  return rule;
}

Value InterpolateOp::buildAdjoint(OpBuilder &builder, unsigned,
                                  Value cotangent) {
  return SpreadOp::create(builder, getLoc(),
                          getFieldType(cotangent).clone(getShape(getInput())),
                          cotangent, getPositions(), getFractions(), Value(),
                          getKernels(), getBatch(), getPeriodic());
}

Value SpreadOp::buildAdjoint(OpBuilder &builder, unsigned, Value cotangent) {
  return InterpolateOp::create(
      builder, getLoc(), getFieldType(cotangent).clone(getShape(getInput())),
      cotangent, getPositions(), getFractions(), getKernels(), getBatch(),
      getPeriodic());
}

/// The kernels with that of `axis` differentiated; null if it is constant.
static ArrayAttr differentiateKernel(const Sampling &s, int64_t axis) {
  Polynomials kernel = s.getKernel(axis);
  if (kernel.terms == 1)
    return nullptr;
  SmallVector<double> slopes;
  for (int64_t tap : llvm::seq(kernel.taps))
    for (int64_t power : llvm::seq<int64_t>(1, kernel.terms))
      slopes.push_back(static_cast<double>(power) * kernel.get(tap, power));
  Builder builder(s.op);
  SmallVector<Attribute> kernels(s.kernels.getValue());
  kernels[axis] = DenseElementsAttr::get(
      RankedTensorType::get({kernel.taps, kernel.terms - 1},
                            builder.getF64Type()),
      ArrayRef(slopes));
  return builder.getArrayAttr(kernels);
}

template <typename Op>
static Value differentiate(OpBuilder &builder, Op op,
                           ArrayRef<Value> differentials) {
  Sampling s = *Sampling::match(op);
  Term x = getTerm(builder, op);
  auto apply = [&](Value input, ArrayAttr kernels) {
    auto copy = cast<Op>(builder.clone(*op));
    copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    copy.getInputMutable().assign(input);
    copy.setKernelsAttr(kernels);
    return x.with(copy);
  };
  Term sum = differentials[0] ? apply(differentials[0], s.kernels) : x.with({});
  for (auto [axis, moved] :
       llvm::enumerate(differentials.slice(1 + s.getRank(), s.getRank()))) {
    ArrayAttr slopes = moved ? differentiateKernel(s, axis) : nullptr;
    if (!slopes)
      continue;
    Term step = x.with(moved)
                    .convert(getFieldType(x).getElementType())
                    .broadcast(s.sampled, s.getCoordinateAxes());
    sum = sum + (s.spreads() ? apply(step * x, slopes)
                             : step * Value(apply(x, slopes)));
  }
  return sum;
}

Value InterpolateOp::buildDifferential(OpBuilder &builder,
                                       ArrayRef<Value> differentials) {
  return differentiate(builder, *this, differentials);
}

Value SpreadOp::buildDifferential(OpBuilder &builder,
                                  ArrayRef<Value> differentials) {
  return differentiate(builder, *this, differentials);
}
