//===- Loop.cpp - Builds and inspects time loops --------------------------===//

#include "cel/Dialect/Cel/IR/Loop.h"

#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

Entry cel::getEntry(OpOperand &operand) {
  auto loop = cast<IterateOp>(operand.getOwner());
  size_t index = operand.getOperandNumber(), states = loop.getNumStates();
  return index < states                             ? Entry::State
         : index < states + loop.getInputs().size() ? Entry::Input
                                                    : Entry::Capture;
}

BlockArgument cel::getArgument(OpOperand &operand) {
  return cast<IterateOp>(operand.getOwner())
      .getStep()
      .getArgument(operand.getOperandNumber());
}

BlockArgument cel::getRecordedState(Value field) {
  auto loop = field.getDefiningOp<IterateOp>();
  if (!loop)
    return {};
  unsigned index = cast<OpResult>(field).getResultNumber();
  auto row = dyn_cast<BlockArgument>(loop.getYielded()[index]);
  return index >= loop.getNumStates() && row &&
                 row.getArgNumber() < loop.getNumStates()
             ? row
             : BlockArgument();
}

bool cel::isOnlyScanned(Value field) {
  return getRecordedState(field) &&
         llvm::all_of(field.getUses(), [](OpOperand &use) {
           return isa<IterateOp>(use.getOwner()) &&
                  getEntry(use) == Entry::Input;
         });
}

bool cel::isCheckpointed(Value field) {
  return isOnlyScanned(field) &&
         field.getDefiningOp<IterateOp>().getCheckpoints();
}

bool cel::isPatch(Operation *op) {
  return isa<AddOp>(op) && op->hasAttr(patchAttrName) &&
         op->getOperand(1).getDefiningOp<PadOp>();
}

SmallVector<Value> cel::getNeededFields(Operation *op) {
  SmallVector<Value> fields(op->getOperands());
  if (isPatch(op))
    fields[1] = fields[1].getDefiningOp<PadOp>().getInput();
  return fields;
}

void cel::addFixedFields(Block &block, DenseSet<Value> &fixed) {
  for (Operation &op : block)
    if (!isa<IterateOp, SegmentOp>(op) && !isPatch(&op) &&
        llvm::all_of(op.getOperands(),
                     [&](Value field) { return fixed.contains(field); }))
      fixed.insert_range(op.getResults());
}

void cel::eraseUnused(Block &step) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(step))))
    if (op.use_empty())
      op.erase();
}

int64_t cel::getFieldBytes(Value field) {
  auto real = cast<ShapedType>(getRealType(field.getType()));
  return real.getNumElements() * (isComplex(field) ? 2 : 1) *
         llvm::divideCeil(real.getElementTypeBitWidth(), 8);
}

DenseSet<Value> cel::findMoved(IterateOp loop, ArrayRef<Value> sources) {
  llvm::SetVector<Value> moved(sources.begin(), sources.end());
  for (size_t i = 0; i < moved.size(); ++i)
    for (OpOperand &use : moved[i].getUses()) {
      if (isa<YieldOp>(use.getOwner()) &&
          use.getOperandNumber() < loop.getNumStates())
        moved.insert(loop.getStep().getArgument(use.getOperandNumber()));
      for (Value result : use.getOwner()->getResults())
        if (!isDiscrete(result))
          moved.insert(result);
    }
  return {moved.begin(), moved.end()};
}

LoopBuilder::LoopBuilder(IterateOp like)
    : inside(like.getContext()), reverse(like.getReverse()), loc(like.getLoc()),
      steps(like.getStepsAttr()), memory(like.getMemoryAttr()) {
  inside.setInsertionPointToEnd(&region.emplaceBlock());
}

Value LoopBuilder::add(Entry entry, Value field) {
  auto kind = static_cast<unsigned>(entry);
  Value &argument = shared[{field, kind}];
  if (argument && entry != Entry::State)
    return argument;
  unsigned position = 0;
  for (unsigned earlier = 0; earlier <= kind; ++earlier)
    position += operands[earlier].size();
  operands[kind].push_back(field);
  RankedTensorType type = getFieldType(field);
  if (entry == Entry::Input)
    type = type.clone(type.getShape().drop_front());
  argument = region.front().insertArgument(position, type, field.getLoc());
  return argument;
}

YieldOp LoopBuilder::copyStep(IterateOp loop, IRMapping &mapping) {
  Operation *last = nullptr;
  for (Operation &op : loop.getStep())
    last = inside.clone(op, mapping);
  return cast<YieldOp>(last);
}

IterateOp LoopBuilder::finish(OpBuilder &outside) {
  Block &step = region.front();
  auto &[states, inputs, captures] = operands;
  SmallVector<Value> yielded;
  SmallVector<Type> types(ValueRange(states).getTypes());
  for (Value state : step.getArguments().take_front(states.size()))
    yielded.push_back(next.at(state));
  for (Value row : rows) {
    Indices shape{steps.getInt()};
    llvm::append_range(shape, getShape(row));
    types.push_back(getFieldType(row).clone(shape));
    yielded.push_back(row);
  }
  YieldOp::create(inside, loc, yielded);
  eraseUnused(step);

  built = IterateOp::create(outside, loc, types, states, inputs, captures,
                            steps, reverse ? outside.getUnitAttr() : UnitAttr(),
                            memory, IntegerAttr());
  built.getBody().takeBody(region);
  return built;
}

Value LoopBuilder::getLast(Value state) {
  return built.getResult(cast<BlockArgument>(state).getArgNumber());
}

Value LoopBuilder::getOutput(Value row) {
  return built.getResult(built.getNumStates() +
                         (llvm::find(rows, row) - rows.begin()));
}
