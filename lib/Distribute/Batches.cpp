//===- Batches.cpp - Large exchanges, a batch at a time -------------------===//
//
// This rewrites the whole model, from facts that all ranks share, so they all
// form the same batches.
//
//===----------------------------------------------------------------------===//

#include "Batches.h"

using namespace mlir;
using namespace mlir::cel;

/// Each batch has kernels of its own, and waits for the slowest rank.
static constexpr int64_t maxBatches = 4;
/// The least size of a batched exchange grows with each so many ranks.
static constexpr double ranksPerStep = 8;

namespace {
/// The parameters and results of ops that one axis runs through. For a result
/// it is the axis of its op's domain.
using Reach = llvm::MapVector<Value, int64_t>;

class Batcher {
public:
  Batcher(func::FuncOp function, Sharding &sharding, int64_t ranks,
          ArrayRef<Traffic> traffic)
      : function(function), sharding(sharding), ranks(ranks), traffic(traffic),
        builder(function.getContext()) {}

  void batchAround(Value field);

private:
  bool follows(Operation *op, int64_t axis) const;
  Reach spread(Value field, int64_t axis) const;
  double getSaving(const Reach &reach, int64_t count) const;
  Value cut(Value field, int64_t axis, Span planes, bool isMember);
  Value join(Operation *op, int64_t axis, ArrayRef<Value> pieces,
             ArrayRef<Span> batches);
  void split(const Reach &reach, ArrayRef<Span> batches);
  Value like(Value original, Value made);

  func::FuncOp function;
  Sharding &sharding;
  int64_t ranks;
  ArrayRef<Traffic> traffic;
  OpBuilder builder;
  /// What is in batches already, or was made for them.
  DenseSet<Value> done;
};
} // namespace

static int64_t getOperandAxis(OpOperand &use, int64_t axis) {
  return axis == whole ? whole
                       : getAxisRule(use.getOwner())
                             .getOperandAxis(use.getOperandNumber(), axis);
}

static int64_t getResultAxis(Operation *op, int64_t axis) {
  return getAxisRule(op).getResultAxis(axis);
}

static bool variesAlong(Operation *op, int64_t axis) {
  return llvm::any_of(op->getOpOperands(), [&](OpOperand &use) {
    return getOperandAxis(use, axis) != whole;
  });
}

/// The inverse of `getResultAxis`, for the op that computes `field`.
static int64_t getDomainAxis(Value field, int64_t axis) {
  Operation *op = field.getDefiningOp();
  if (!op || axis == whole)
    return axis;
  if (!hasAxisRule(op))
    return whole;
  AxisIndex index = getAxisRule(op).result.indices[axis];
  return index.isPlain() ? index.axis : whole;
}

/// Whether a batch of `op` needs only the same batch of its operands.
bool Batcher::follows(Operation *op, int64_t axis) const {
  Sharding::Choice choice = sharding.choices.lookup(op);
  return !done.contains(op->getResult(0)) && axis != choice.axis &&
         axis != choice.middle && getAxisRule(op).isBatch(axis);
}

Reach Batcher::spread(Value field, int64_t axis) const {
  Reach reach;
  auto enter = [&](Value value, int64_t own) {
    Operation *op = value.getDefiningOp();
    if (own != whole &&
        (op ? follows(op, own)
            : sharding.constants.contains(value) && !done.contains(value)))
      reach.try_emplace(value, own);
  };
  enter(field, axis);
  for (size_t i = 0; i < reach.size(); ++i) {
    auto [value, own] = reach.begin()[i];
    if (Operation *op = value.getDefiningOp()) {
      // What does not vary along the axis links no one who uses it.
      if (!variesAlong(op, own))
        continue;
      for (OpOperand &use : op->getOpOperands())
        enter(use.get(), getDomainAxis(use.get(), getOperandAxis(use, own)));
      own = getResultAxis(op, own);
    }
    for (OpOperand &use : value.getUses())
      if (Operation *user = use.getOwner(); own != whole && hasAxisRule(user))
        for (int64_t next : llvm::seq(getAxisRule(user).getRank()))
          if (getOperandAxis(use, next) == own)
            enter(user->getResult(0), next);
  }
  return reach;
}

static int64_t getAxis(const Reach &reach, Value value) {
  return reach.contains(value) ? reach.lookup(value) : whole;
}

/// The axis of `value` that is cut, or `whole` if it is a sum over that one.
static int64_t getCutAxis(const Reach &reach, Value value) {
  int64_t axis = getAxis(reach, value);
  Operation *op = value.getDefiningOp();
  return op && axis != whole ? getResultAxis(op, axis) : axis;
}

/// In bytes on a rank. Batches that are used together are all held at once.
double Batcher::getSaving(const Reach &reach, int64_t count) const {
  double saving = 0;
  auto batches = static_cast<double>(count);
  for (const Traffic &exchange : traffic)
    if (reach.contains(exchange.field))
      // Each batch's term of a sum would be sent.
      saving += exchange.bytes * (getCutAxis(reach, exchange.field) == whole
                                      ? -batches
                                      : 1 - 1 / batches);
  for (Value value : llvm::make_first_range(reach)) {
    int64_t axis = getCutAxis(reach, value);
    auto needsAll = [&](OpOperand &use) {
      return !hasAxisRule(use.getOwner()) ||
             getOperandAxis(
                 use, getAxis(reach, use.getOwner()->getResult(0))) != axis;
    };
    if (axis == whole || llvm::none_of(value.getUses(), needsAll))
      continue;
    Operation *op = value.getDefiningOp();
    if (sharding.choices.contains(op))
      saving -= getShareBytes(
          value, getResultAxis(op, sharding.choices.at(op).axis), ranks);
    else if (!op || variesAlong(op, axis))
      saving -= getShareBytes(value, whole, ranks) / static_cast<double>(ranks);
  }
  return saving;
}

Value Batcher::like(Value original, Value made) {
  done.insert(made);
  if (sharding.constants.contains(original))
    sharding.constants.insert(made);
  return made;
}

/// A batch of a parameter is one too, so that a rank reads nothing twice.
Value Batcher::cut(Value field, int64_t axis, Span planes, bool isMember) {
  auto parameter = dyn_cast<BlockArgument>(field);
  if (!parameter || !isMember)
    return like(field,
                takePlanes(Term(builder, field.getLoc(), field), axis, planes));
  unsigned number = function.getNumArguments();
  (void)function.insertArgument(
      number,
      getFieldType(field).clone(
          Spread{axis, {planes}}.getShape(getShape(field), 0)),
      builder.getDictionaryAttr(
          {builder.getNamedAttr(parameterAttrName,
                                function.getArgAttr(parameter.getArgNumber(),
                                                    parameterAttrName)),
           builder.getNamedAttr(batchAttrName,
                                builder.getDenseI64ArrayAttr(
                                    {axis, planes.begin, planes.end}))}),
      field.getLoc());
  return like(field, function.getArgument(number));
}

/// All of `op`'s result, from its batches along `axis`, or from their sums.
Value Batcher::join(Operation *op, int64_t axis, ArrayRef<Value> pieces,
                    ArrayRef<Span> batches) {
  Value field = op->getResult(0);
  int64_t divided = sharding.choices.at(op).axis;
  int64_t held = divided == whole ? whole : getResultAxis(op, divided);
  // Terms are added where they are, unless the ranks must add them first.
  bool isPlaced = axis == whole && (held != whole || divided == whole ||
                                    getShape(field).empty());
  Term sum(builder, op->getLoc(), {});
  for (auto [piece, planes] : llvm::zip(pieces, batches)) {
    Value term = piece;
    if (axis != whole)
      term = like(field, placePlanes(sum.with(piece), axis, planes.begin,
                                     getShape(field)[axis]));
    sum = sum.with(like(field, sum + term));
    if (isPlaced && Value(sum) != term)
      sharding.choices[Value(sum).getDefiningOp()] = {held};
  }
  return sum;
}

void Batcher::split(const Reach &reach, ArrayRef<Span> batches) {
  int64_t firstRound = INT64_MAX, lastRound = 0;
  for (const Traffic &exchange : traffic)
    if (reach.contains(exchange.field)) {
      firstRound = std::min(firstRound, exchange.round);
      lastRound = std::max(lastRound, exchange.round);
    }

  DenseMap<std::pair<Value, int64_t>, SmallVector<Value>> pieces;
  auto getPiece = [&](Value field, int64_t axis, size_t batch) {
    if (axis == whole)
      return field;
    SmallVector<Value> &all = pieces[{field, axis}];
    if (all.size() == batch)
      all.push_back(
          cut(field, axis, batches[batch], getCutAxis(reach, field) == axis));
    return all[batch];
  };
  SmallVector<Operation *> ops(llvm::make_pointer_range(function.front()));
  for (Operation *op : ArrayRef(ops).drop_back()) {
    Value field = op->getResult(0);
    int64_t axis = getAxis(reach, field);
    if (axis == whole)
      continue;
    int64_t cutAxis = getResultAxis(op, axis);
    builder.setInsertionPoint(op);
    SmallVector<Value> made;
    for (auto [batch, planes] : llvm::enumerate(batches)) {
      auto operands =
          llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &use) {
            return getPiece(use.get(), getOperandAxis(use, axis), batch);
          });
      Value piece = made.emplace_back(like(
          field,
          cloneWith(builder, op, operands,
                    Spread{cutAxis, {planes}}.getShape(getShape(field), 0))));
      if (sharding.choices.contains(op))
        sharding.choices[piece.getDefiningOp()] = sharding.choices.lookup(op);
      if (!sharding.constants.contains(field))
        sharding.firstRounds[piece] =
            firstRound +
            static_cast<int64_t>(batch) * (lastRound - firstRound + 1);
    }
    // An op with no choice is computed wherever it is used, so it can stay.
    done.insert(field);
    if (sharding.choices.contains(op)) {
      Value joined = join(op, cutAxis, made, batches);
      field.replaceAllUsesWith(joined);
      field = joined;
    }
    pieces[{field, cutAxis}] = std::move(made);
  }
}

void Batcher::batchAround(Value field) {
  Operation *op = field.getDefiningOp();
  if (!op || !hasAxisRule(op))
    return;
  Indices domain = getAxisRule(op).shape;
  Reach best;
  double bestSaving = 0;
  int64_t extent = 0;
  for (auto [axis, planes] : llvm::enumerate(domain)) {
    if (planes == 1)
      continue;
    Reach reach = spread(field, static_cast<int64_t>(axis));
    double saving = getSaving(reach, std::min(planes, maxBatches));
    if (saving > bestSaving)
      std::tie(best, bestSaving, extent) =
          std::tuple(std::move(reach), saving, planes);
  }
  if (!best.empty())
    split(best, Spread::evenly(extent, 0, std::min(extent, maxBatches)).ranges);
}

void cel::formBatches(func::FuncOp function, Sharding &sharding, int64_t ranks,
                      ArrayRef<Traffic> traffic, int64_t minBytes) {
  Batcher batcher(function, sharding, ranks, traffic);
  // Among many ranks, the messages would be too short to hide their latency.
  double least = static_cast<double>(minBytes) *
                 std::max(1.0, static_cast<double>(ranks) / ranksPerStep);
  for (const Traffic &exchange : traffic)
    if (exchange.bytes >= least)
      batcher.batchAround(exchange.field);
  for (Operation &op : llvm::make_early_inc_range(
           llvm::drop_begin(llvm::reverse(function.front()))))
    if (op.use_empty()) {
      sharding.choices.erase(&op);
      op.erase();
    }
}
