//===- Taps.cpp - Views and windows, from their axis rules ----------------===//

#include "Taps.h"

using namespace mlir;
using namespace mlir::plan;
using mlir::cel::AxisIndex;

/// The position in shape `from` with the flat index of `position` in `to`.
static Position regroup(IndexBuilder &indices, ArrayRef<int64_t> from,
                        ArrayRef<int64_t> to, const Position &position) {
  // Runs of axes with equal products map onto each other, and no further: an
  // index in the padding of one run must not carry into the next.
  Position inner(from.size());
  size_t i = from.size(), j = to.size();
  while (i > 0) {
    if (from[i - 1] == 1) {
      --i;
      continue;
    }
    size_t end = i;
    int64_t fromSize = from[--i], toSize = 1;
    Index flat;
    while (toSize != fromSize)
      if (toSize > fromSize) {
        fromSize *= from[--i];
      } else if (to[--j] > 1) {
        flat = flat + position[j] * toSize;
        toSize *= to[j];
      }
    for (size_t axis = end - 1; axis > i; --axis) {
      inner[axis] = indices.mod(flat, from[axis]);
      flat = indices.floorDiv(flat, from[axis]);
    }
    inner[i] = flat;
  }
  return inner;
}

namespace {
/// Each step appends the index of the operand's next axis to `inner`. `inside`
/// has the lanes whose taps have all been in the field so far.
struct Taps {
  Lanes addTerms(ArrayRef<int64_t> reductions);
  Lanes read(const Position &inner, Value inside);
  Lanes readAt(Position inner, Value inside, const Index &index) {
    inner.push_back(index);
    return read(inner, inside);
  }
  Lanes readWindow(const Position &inner, Value inside, const Index &tap);
  Lanes readPeriodic(const Position &inner, Value inside, Index index,
                     int64_t offset);

  IndexBuilder &indices;
  Arithmetic &math;
  Evaluator &evaluator;
  Operation *op;
  mlir::cel::AxisRule rule;
  Position domain;
  unsigned operand = 0;
};
} // namespace

Lanes Taps::readWindow(const Position &inner, Value inside, const Index &tap) {
  size_t axis = inner.size();
  if (!rule.hasEdge(operand, axis))
    return readAt(inner, inside, tap);
  int64_t extent = rule.operands[operand].shape[axis];
  int64_t dilation = rule.operands[operand].indices[axis].dilation;
  Index remainder = indices.mod(tap, dilation),
        index = indices.floorDiv(tap, dilation);
  if (indices.isOutside(index, extent) || indices.isOutside(remainder, 1))
    return {};
  inside = math.both(inside, indices.testWithin(remainder, 1));
  return readAt(inner, math.both(inside, indices.testWithin(index, extent)),
                index);
}

Lanes Taps::readPeriodic(const Position &inner, Value inside, Index index,
                         int64_t offset) {
  int64_t extent = rule.operands[operand].shape[inner.size()];
  int64_t shift = llvm::mod(-offset, extent);
  if (shift == 0)
    return readAt(inner, inside, index);
  index = index - shift;
  indices.markEdges(index, extent);
  if (!indices.isVarying(index))
    return readAt(inner, inside, indices.mod(index, extent));
  // Two masked loads, one from each side of the seam, beat a gather.
  if (indices.isOutside(index, extent))
    index = index + extent;
  Value unwrapped = indices.testWithin(index, extent);
  Lanes near = readAt(inner, inside, index);
  return unwrapped ? math.select(unwrapped, near,
                                 readAt(inner, inside, index + extent))
                   : near;
}

Lanes Taps::read(const Position &inner, Value inside) {
  ArrayRef<AxisIndex> all = rule.operands[operand].indices;
  if (inner.size() == all.size())
    return math.select(inside,
                       evaluator.evaluate(op->getOperand(operand), inner), {});
  const AxisIndex &index = all[inner.size()];
  Index own = index.axis == noAxis ? 0 : domain[index.axis] * index.stride;
  Lanes total;
  for (int64_t offset : llvm::seq(index.offset, index.offset + index.width))
    total = math.add(total, index.kind == AxisIndex::Periodic
                                ? readPeriodic(inner, inside, own, offset)
                                : readWindow(inner, inside, own + offset));
  return total;
}

Lanes Taps::addTerms(ArrayRef<int64_t> reductions) {
  Lanes total;
  if (!reductions.empty()) {
    for (int64_t term : llvm::seq(rule.shape[reductions.front()])) {
      domain[reductions.front()] = term;
      total = math.add(total, addTerms(reductions.drop_front()));
    }
    return total;
  }
  for (operand = 0; operand < op->getNumOperands(); ++operand) {
    const mlir::cel::AxisRule::Field &field = rule.operands[operand];
    bool regroups = llvm::any_of(field.indices, [](const AxisIndex &index) {
      return index.kind == AxisIndex::Regrouped;
    });
    Lanes factor =
        read(regroups ? regroup(indices, field.shape, rule.shape, domain)
                      : Position(),
             nullptr);
    total = operand == 0 ? factor : math.mul(total, factor);
  }
  return total;
}

Lanes plan::sumTaps(KernelContext &context, Evaluator &evaluator, Operation *op,
                    const Position &position) {
  Taps taps{context.indices,
            context.math,
            evaluator,
            op,
            mlir::cel::getAxisRule(op),
            {}};
  taps.domain.resize(taps.rule.getRank());
  for (auto [index, own] : llvm::zip(taps.rule.result.indices, position))
    taps.domain[index.axis] = own;
  return taps.addTerms(taps.rule.getAxes(mlir::cel::AxisKind::Reduction));
}
