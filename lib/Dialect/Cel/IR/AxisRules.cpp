//===- AxisRules.cpp - How each op uses its axes --------------------------===//

#include "cel/Dialect/Cel/IR/Term.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::cel;

AxisRule ConstantOp::getAxisRule() { return {*this, getShape(*this)}; }

AxisRule BroadcastOp::getAxisRule() {
  AxisRule rule(*this, getShape(*this));
  for (auto [index, extent, axis] :
       llvm::zip(rule.operands[0].indices, getShape(getInput()), getAxes()))
    index.axis = extent == 1 ? noAxis : axis;
  return rule;
}

AxisRule TransposeOp::getAxisRule() {
  AxisRule rule(*this, getShape(*this));
  rule.map(0, invertPermutationVector(getAxes()));
  return rule;
}

/// An axis of the input is a run of the digits of the flat index, and so is
/// each of the result. They depend on one another where those runs overlap.
AxisRule ReshapeOp::getAxisRule() {
  ArrayRef<int64_t> from = getShape(getInput()), to = getShape(*this);
  Indices fromStrides = computeStrides(from), toStrides = computeStrides(to);
  AxisRule rule(*this, to);
  for (auto [index, extent, low] :
       llvm::zip(rule.operands[0].indices, from, fromStrides)) {
    index = {};
    for (auto [axis, count, step] : llvm::enumerate(to, toStrides)) {
      if (extent == 1 || count == 1 || low >= step * count ||
          step >= low * extent)
        continue;
      if (low != step || extent != count)
        index.kind = AxisIndex::Regrouped;
      if (low == step)
        index.axis = static_cast<int64_t>(axis);
      else
        index.others |= uint64_t{1} << axis;
      if (low * extent == step * count &&
          std::max(extent, count) % std::min(extent, count) == 0)
        index.leading = static_cast<int64_t>(axis);
    }
  }
  return rule;
}

AxisRule SliceOp::getAxisRule() {
  AxisRule rule(*this, getShape(*this));
  for (auto [index, start, stride] :
       llvm::zip(rule.operands[0].indices, getStarts(), getStrides())) {
    index.offset = start;
    index.stride = stride;
  }
  return rule;
}

AxisRule PadOp::getAxisRule() {
  AxisRule rule(*this, getShape(*this));
  for (auto [index, start, stride] :
       llvm::zip(rule.operands[0].indices, getStarts(), getStrides())) {
    index.stride = stride < 0 ? -1 : 1;
    index.offset = -start * index.stride;
    index.dilation = std::abs(stride);
  }
  return rule;
}

AxisRule RollOp::getAxisRule() {
  AxisRule rule(*this, getShape(*this));
  for (auto [index, shift, extent] :
       llvm::zip(rule.operands[0].indices, getShifts(), rule.shape))
    if (shift % extent != 0) {
      index.kind = AxisIndex::Periodic;
      index.offset = -wrap(shift, extent);
    }
  return rule;
}

static AxisRule reduceAlong(Operation *op, ArrayRef<int64_t> axes) {
  AxisRule rule(op, getShape(op->getOperand(0)));
  rule.reduce(axes);
  return rule;
}

AxisRule ReduceOp::getAxisRule() { return reduceAlong(*this, getAxes()); }
AxisRule ReduceMaxOp::getAxisRule() { return reduceAlong(*this, getAxes()); }
AxisRule DotOp::getAxisRule() {
  return reduceAlong(*this, getOtherAxes({}, std::ssize(getShape(getLhs()))));
}

static AxisRule transformAlong(Operation *op, ArrayRef<int64_t> axes) {
  AxisRule rule(op, getShape(op->getResult(0)));
  for (int64_t axis : axes)
    rule.kinds[axis] = AxisKind::Whole;
  return rule;
}

AxisRule FtOp::getAxisRule() { return transformAlong(*this, getAxes()); }
AxisRule IftOp::getAxisRule() { return transformAlong(*this, getAxes()); }

/// The domain has the axes of the result, and then the pairs.
AxisRule ContractOp::getAxisRule() {
  Indices domain(getShape(*this));
  int64_t rank = std::ssize(domain), next = 0;
  domain.append(gather(getShape(getLhs()), getLhsAxes()));
  AxisRule rule(*this, domain);
  rule.reduce(llvm::to_vector(llvm::seq(rank, rule.getRank())));
  for (auto [field, paired] :
       llvm::zip(rule.operands, std::array{getLhsAxes(), getRhsAxes()}))
    for (auto [axis, index] : llvm::enumerate(field.indices)) {
      const int64_t *pair = llvm::find(paired, axis);
      index.axis =
          pair == paired.end() ? next++ : rank + (pair - paired.begin());
    }
  return rule;
}

/// The domain has the shape of what is taken or scattered. `indexed` is the
/// field whose axis the positions point into.
template <typename Op>
static void indexByData(Op op, AxisRule &rule, AxisRule::Field &indexed) {
  auto axis = static_cast<int64_t>(op.getAxis());
  int64_t first = axis - static_cast<int64_t>(op.getBatch());
  int64_t end = first + std::ssize(getShape(op.getPositions()));
  rule.map(1, llvm::to_vector(llvm::seq(first, end)));
  for (auto [own, index] : llvm::enumerate(indexed.indices))
    index.axis = static_cast<int64_t>(own) +
                 (std::cmp_less(own, axis) ? 0 : end - 1 - axis);
  indexed.indices[axis].kind = AxisIndex::Data;
  indexed.indices[axis].others =
      getAxisBits(llvm::to_vector(llvm::seq(first, end - 1)));
}

AxisRule TakeOp::getAxisRule() {
  AxisRule rule(*this, getShape(*this));
  indexByData(*this, rule, rule.operands[0]);
  return rule;
}

AxisRule ScatterAddOp::getAxisRule() {
  AxisRule rule(*this, getShape(getInput()));
  indexByData(*this, rule, rule.result);
  for (const AxisIndex &index :
       ArrayRef(rule.operands[1].indices).drop_front(getBatch()))
    rule.kinds[index.axis] = AxisKind::Reduction;
  return rule;
}
