//===- Axes.cpp - What follows from an op's axis rule ---------------------===//

#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

Span cel::findSteps(Span range, int64_t start, int64_t stride, int64_t count) {
  if (stride < 0)
    return findSteps({1 - range.end, 1 - range.begin}, -start, -stride, count);
  return Span{llvm::divideCeilSigned(range.begin - start, stride),
              llvm::divideCeilSigned(range.end - start, stride)}
      .meet({0, count});
}

static AxisRule::Field describe(Value value) {
  AxisRule::Field field{getShape(value), {}};
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(field.shape)))
    field.indices.push_back({.axis = axis});
  return field;
}

AxisRule::AxisRule(Operation *op, ArrayRef<int64_t> domain)
    : shape(domain), kinds(domain.size(), AxisKind::Parallel),
      operands(llvm::map_range(op->getOperands(), describe)),
      result(describe(op->getResult(0))) {}

void AxisRule::reduce(ArrayRef<int64_t> axes) {
  for (int64_t axis : axes)
    kinds[axis] = AxisKind::Reduction;
  for (auto [index, axis] :
       llvm::zip(result.indices, getOtherAxes(axes, getRank())))
    index.axis = axis;
}

void AxisRule::map(unsigned operand, ArrayRef<int64_t> axes) {
  for (auto [index, axis] : llvm::zip_equal(operands[operand].indices, axes))
    index.axis = axis;
}

Indices AxisRule::getAxes(AxisKind kind) const {
  return llvm::filter_to_vector(
      llvm::seq(getRank()), [&](int64_t axis) { return kinds[axis] == kind; });
}

static int64_t follow(const AxisRule::Field &field, int64_t axis) {
  for (auto [own, index] : llvm::enumerate(field.indices))
    if (axis != noAxis && index.kind != AxisIndex::Data &&
        axis ==
            (index.kind == AxisIndex::Regrouped ? index.leading : index.axis))
      return static_cast<int64_t>(own);
  return noAxis;
}

int64_t AxisRule::getOperandAxis(unsigned operand, int64_t axis) const {
  return follow(operands[operand], axis);
}

int64_t AxisRule::getResultAxis(int64_t axis) const {
  return follow(result, axis);
}

/// The taps of `range`, before they are divided by the dilation.
static Span getTaps(const AxisIndex &index, Span range) {
  auto [low, high] =
      std::minmax({index.stride * range.begin, index.stride * (range.end - 1)});
  return {index.offset + low, index.offset + high + index.width};
}

Span AxisRule::getFootprint(unsigned operand, int64_t axis, Span range) const {
  int64_t own = getOperandAxis(operand, axis);
  if (!range || own == noAxis)
    return range;
  const AxisIndex &index = operands[operand].indices[own];
  int64_t from = operands[operand].shape[own], to = shape[axis];
  if (index.kind == AxisIndex::Periodic)
    return getTaps(index, range);
  if (index.kind == AxisIndex::Window)
    return findSteps(getTaps(index, range), 0, index.dilation, from);
  if (from >= to)
    return {range.begin * (from / to), range.end * (from / to)};
  return {range.begin / (to / from),
          llvm::divideCeilSigned(range.end, to / from)};
}

int64_t AxisRule::getHalo(unsigned operand, int64_t axis) const {
  int64_t own = getOperandAxis(operand, axis);
  if (own == noAxis)
    return 0;
  const AxisIndex &index = operands[operand].indices[own];
  int64_t extent = operands[operand].shape[own];
  if (index.kind == AxisIndex::Regrouped)
    return 0;
  int64_t shift =
      std::abs(extent * index.dilation - shape[axis] * index.stride);
  if (index.kind == AxisIndex::Periodic)
    shift = std::min(wrap(index.offset, extent), wrap(-index.offset, extent));
  return std::max(shift, index.width - 1);
}

bool AxisRule::isIdentity(unsigned operand, size_t operandAxis) const {
  const AxisIndex &index = operands[operand].indices[operandAxis];
  return index.isPlain() &&
         operands[operand].shape[operandAxis] == shape[index.axis];
}

bool AxisRule::isBatch(int64_t axis) const {
  for (auto [number, field] : llvm::enumerate(operands))
    for (auto [own, index] : llvm::enumerate(field.indices))
      if (index.kind != AxisIndex::Data && !isIdentity(number, own) &&
          (index.axis == axis || index.leading == axis ||
           (index.others >> axis & 1)))
        return false;
  return kinds[axis] != AxisKind::Whole;
}

static int64_t getExtent(const AxisRule &rule, const AxisIndex &index) {
  return index.axis == noAxis ? 1 : rule.shape[index.axis];
}

bool AxisRule::hasEdge(unsigned operand, size_t operandAxis) const {
  const AxisIndex &index = operands[operand].indices[operandAxis];
  if (index.kind != AxisIndex::Window && index.kind != AxisIndex::Periodic)
    return false;
  Span taps = getTaps(index, {0, getExtent(*this, index)});
  return index.dilation > 1 || taps.begin < 0 ||
         taps.end > operands[operand].shape[operandAxis];
}

bool AxisRule::hasEdges() const {
  for (auto [number, field] : llvm::enumerate(operands))
    for (size_t axis : llvm::seq(field.indices.size()))
      if (hasEdge(number, axis))
        return true;
  return false;
}

uint64_t AxisRule::getSkippedAxes(unsigned operand) const {
  uint64_t skipped = 0;
  for (auto [own, index, extent] :
       llvm::enumerate(operands[operand].indices, operands[operand].shape)) {
    bool skips = index.kind == AxisIndex::Data;
    if (index.kind == AxisIndex::Window) {
      Span taps = getTaps(index, {0, getExtent(*this, index)});
      skips =
          findSteps(taps, 0, index.dilation, extent).size() < extent ||
          (taps.size() > index.width && std::abs(index.stride) > index.width);
    }
    // A term whose position is outside the result is dropped.
    skips |= index.isPlain() && kinds[index.axis] == AxisKind::Reduction &&
             llvm::any_of(result.indices, [](const AxisIndex &target) {
               return target.kind == AxisIndex::Data;
             });
    skipped |= uint64_t{skips} << own;
  }
  return skipped;
}

bool AxisRule::repeats(unsigned operand) const {
  uint64_t used = 0;
  for (const AxisIndex &index : operands[operand].indices) {
    if (index.kind == AxisIndex::Data || index.width > std::abs(index.stride))
      return true;
    used |=
        index.others | (index.axis == noAxis ? 0 : uint64_t{1} << index.axis);
  }
  return llvm::any_of(llvm::seq(getRank()), [&](int64_t axis) {
    return shape[axis] > 1 && !(used >> axis & 1);
  });
}

double AxisRule::countTaps(unsigned operand) const {
  double taps = 1;
  for (const AxisIndex &index : operands[operand].indices)
    taps *= static_cast<double>(index.width);
  return taps;
}

bool cel::hasAxisRule(Operation *op) {
  return op->hasTrait<Pointwise>() || isa<AxisOpInterface>(op);
}

AxisRule cel::getAxisRule(Operation *op) {
  if (op->hasTrait<Pointwise>())
    return {op, getShape(op->getResult(0))};
  return cast<AxisOpInterface>(op).getAxisRule();
}
