//===- NarrowHistories.cpp - Records what an adjoint needs of the states --===//
//
// If the adjoint reads the states s only as r = f(s), the loop carries r as one
// more state, which each step computes for the next. Being a state, r has the
// same bits whether it is kept or found again from a checkpoint.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/Loops/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_NARROWHISTORIESPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// `f` runs once more than before, and is compiled again.
static constexpr int64_t minSteps = 8;
/// Each checkpoint grows, so the history must shrink by this factor.
static constexpr int64_t minSaving = 2;

namespace {
class Narrower {
public:
  Narrower(IterateOp loop, IterateOp reader);

  bool pays() const;
  void run();

private:
  void findTwin(Operation *op);
  Value findSource(Value field) const;
  int64_t countBytes(ArrayRef<Value> fields) const;
  /// Clones `f`, given the step's arguments in `mapping`.
  SmallVector<Value> buildResiduals(OpBuilder &builder,
                                    IRMapping mapping) const;

  mutable IterateOp loop, reader;
  /// For a field of the reader's step, the equal one of the loop's.
  llvm::MapVector<Value, Value> twins;
  /// The fields with a twin that depend on a history.
  DenseSet<Value> recalled;
  /// Of those, the histories' rows, and all that the rest of the step needs.
  llvm::SetVector<Value> rows, needed;
  /// Those that are needed and are no row, and the loop's ops for them.
  SmallVector<Value> residuals;
  llvm::SetVector<Operation *> ops;
};
} // namespace

void Narrower::findTwin(Operation *op) {
  if (!op->hasTrait<Pointwise>() && !isView(op) && !isa<ConstantOp>(op))
    return;
  Value field = op->getResult(0);
  bool recalls = llvm::any_of(op->getOperands(),
                              [&](Value x) { return recalled.contains(x); });
  if ((recalls && isDiscrete(field)) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value x) { return twins.contains(x); }))
    return;
  auto match = [&](auto &&others) {
    for (Operation *other : others)
      if (other->getName() == op->getName() &&
          other->getResult(0).getType() == field.getType() &&
          other->getAttrDictionary() == op->getAttrDictionary() &&
          llvm::equal(op->getOperands(), other->getOperands(),
                      [&](Value x, Value y) { return twins[x] == y; }) &&
          llvm::none_of(other->getUsers(), llvm::IsaPred<YieldOp>))
        return other->getResult(0);
    return OpResult();
  };
  Value twin = op->getNumOperands() == 0
                   ? match(llvm::make_pointer_range(loop.getStep()))
                   : match(twins.lookup(op->getOperand(0)).getUsers());
  if (twin)
    twins[field] = twin;
  if (twin && recalls)
    recalled.insert(field);
}

/// Looks through ops that have one recalled operand and do not shrink it, as
/// several fields may come from that one.
Value Narrower::findSource(Value field) const {
  while (Operation *op = field.getDefiningOp()) {
    auto sources = llvm::filter_to_vector(
        op->getOperands(), [&](Value x) { return recalled.contains(x); });
    if (!llvm::all_equal(sources) ||
        getFieldBytes(sources.front()) > getFieldBytes(field))
      break;
    field = sources.front();
  }
  return field;
}

Narrower::Narrower(IterateOp loop, IterateOp reader)
    : loop(loop), reader(reader) {
  for (OpOperand &input : reader.getInputsMutable())
    if (input.get().getDefiningOp() == loop && isOnlyScanned(input.get())) {
      twins[getArgument(input)] = getRecordedState(input.get());
      rows.insert(getArgument(input));
    }
  recalled.insert_range(rows);
  for (OpOperand &capture : reader.getCapturesMutable())
    for (OpOperand &own : loop.getCapturesMutable())
      if (own.get() == capture.get())
        twins[getArgument(capture)] = getArgument(own);
  for (Operation &op : reader.getStep()) {
    findTwin(&op);
    if (op.getNumResults() == 0 || !twins.contains(op.getResult(0)))
      for (Value operand : op.getOperands())
        if (recalled.contains(operand))
          needed.insert(findSource(operand));
  }
  for (Value field : needed)
    if (!rows.contains(field)) {
      residuals.push_back(field);
      ops.insert(twins[field].getDefiningOp());
    }
  for (size_t i = 0; i < ops.size(); ++i)
    for (Value operand : ops[i]->getOperands())
      if (Operation *op = operand.getDefiningOp())
        ops.insert(op);
}

/// For each step. A state that was another one a step before shares its memory.
int64_t Narrower::countBytes(ArrayRef<Value> fields) const {
  auto own = llvm::map_to_vector(
      fields, [&](Value field) { return twins.lookup(field); });
  int64_t bytes = 0;
  for (Value field : own) {
    auto state = dyn_cast<BlockArgument>(field);
    Value next = state ? loop.getYielded()[state.getArgNumber()] : Value();
    if (!state || !isa<BlockArgument>(next) || !llvm::is_contained(own, next))
      bytes += getFieldBytes(field);
  }
  return bytes;
}

bool Narrower::pays() const {
  // Otherwise the step would do some of its arithmetic twice.
  auto movesWhole = [&](Value field) {
    Operation *op = twins.lookup(field).getDefiningOp();
    return !ops.contains(op) || isView(op) || needed.contains(field) ||
           llvm::all_of(op->getUsers(),
                        [&](Operation *user) { return ops.contains(user); });
  };
  return !residuals.empty() && llvm::all_of(recalled, movesWhole) &&
         minSaving * countBytes(needed.getArrayRef()) <=
             countBytes(rows.getArrayRef());
}

SmallVector<Value> Narrower::buildResiduals(OpBuilder &builder,
                                            IRMapping mapping) const {
  for (Operation &op : loop.getStep())
    if (ops.contains(&op))
      builder.clone(op, mapping);
  return llvm::map_to_vector(residuals, [&](Value field) {
    return mapping.lookup(twins.lookup(field));
  });
}

void Narrower::run() {
  OpBuilder builder(loop);
  LoopBuilder wider(loop);
  IRMapping outside, inside;
  for (OpOperand &operand : loop->getOpOperands()) {
    outside.map(getArgument(operand), operand.get());
    inside.map(getArgument(operand),
               wider.add(getEntry(operand), operand.get()));
  }
  IRMapping following = inside;
  YieldOp yield = wider.copyStep(loop, inside);
  SmallVector<Value> carried;
  for (auto [field, first] :
       llvm::zip(residuals, buildResiduals(builder, outside))) {
    carried.push_back(wider.add(Entry::State, first));
    inside.lookup(twins[field]).replaceAllUsesWith(carried.back());
    wider.addOutput(carried.back());
  }
  auto states = loop.getStep().getArguments().take_front(loop.getNumStates());
  for (auto [state, next] : llvm::zip(states, yield.getValues())) {
    wider.setNext(inside.lookup(state), next);
    following.map(state, next);
  }
  for (auto [state, next] :
       llvm::zip(carried, buildResiduals(wider.inside, following)))
    wider.setNext(state, next);
  auto outputs = llvm::to_vector(yield.getValues().drop_front(states.size()));
  for (Value row : outputs)
    wider.addOutput(row);
  wider.finish(builder);

  for (auto [field, state] : llvm::zip(residuals, carried)) {
    unsigned position = reader.getNumStates() + reader.getInputs().size();
    reader.getInputsMutable().append(wider.getOutput(state));
    field.replaceAllUsesWith(reader.getStep().insertArgument(
        position, field.getType(), field.getLoc()));
  }
  eraseUnused(reader.getStep());
  auto results = llvm::map_to_vector(
      states, [&](Value state) { return wider.getLast(inside.lookup(state)); });
  for (Value row : outputs)
    results.push_back(wider.getOutput(row));
  loop.replaceAllUsesWith(results);
  loop.erase();
}

/// The loop in the other direction that alone reads the histories of `loop`.
static IterateOp findReader(IterateOp loop) {
  llvm::SetVector<Operation *> readers;
  for (Value result : loop.getResults())
    if (getRecordedState(result))
      readers.insert_range(result.getUsers());
  auto reader =
      readers.size() == 1 ? dyn_cast<IterateOp>(readers.front()) : nullptr;
  return reader && reader.getReverse() != loop.getReverse() ? reader : nullptr;
}

namespace {
struct NarrowHistories : cel::impl::NarrowHistoriesPassBase<NarrowHistories> {
  void runOnOperation() override {
    getOperation().walk([](IterateOp loop) {
      IterateOp reader = findReader(loop);
      if (reader && !loop.getCheckpoints() &&
          std::cmp_greater_equal(loop.getSteps(), minSteps))
        if (Narrower narrower(loop, reader); narrower.pays())
          narrower.run();
    });
  }
};
} // namespace
