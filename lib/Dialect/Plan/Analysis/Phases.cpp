//===- Phases.cpp - Work that waits for arguments that come late ----------===//

#include "cel/Dialect/Plan/Analysis/Phases.h"

using namespace mlir;
using namespace mlir::plan;

int64_t plan::getReadyPhase(BlockArgument argument) {
  auto ready = cast<func::FuncOp>(argument.getOwner()->getParentOp())
                   .getArgAttrOfType<IntegerAttr>(argument.getArgNumber(),
                                                  readyAttrName);
  return ready ? ready.getInt() : 0;
}

Deadline Deadline::of(DictionaryAttr attributes) {
  auto due = attributes ? attributes.getAs<IntegerAttr>(dueAttrName) : nullptr;
  return due ? Deadline{due.getInt(), attributes.contains(deferredAttrName)}
             : Deadline();
}

DenseMap<Operation *, Phase> plan::findPhases(func::FuncOp function) {
  DenseMap<Value, Phase> written;
  DenseMap<Value, Deadline> deadlines;
  for (BlockArgument argument : function.getArguments()) {
    if (int64_t phase = getReadyPhase(argument))
      written[argument] = {phase, false, phase};
    deadlines[argument] =
        Deadline::of(function.getArgAttrDict(argument.getArgNumber()));
  }
  DenseMap<Operation *, Phase> phases;
  if (written.empty())
    return phases;
  auto walkSinks = [](Operation &op, function_ref<void(Value)> visit) {
    op.walk([&](Operation *sink) {
      if (isa<WriteOp, AccumulateOp>(sink))
        visit(sink->getOperand(1));
    });
  };
  auto work = llvm::make_filter_range(
      function.front(), [](Operation &op) { return isa<StageOp, LoopOp>(op); });
  for (Operation &op : llvm::reverse(work)) {
    Deadline due;
    walkSinks(op, [&](Value buffer) { due.meet(deadlines.lookup(buffer)); });
    op.walk([&](ReadOp read) { deadlines[read.getBuffer()].meet(due); });
    phases[&op] = {due.getStart(), !due.isDeferred, 0};
  }
  for (Operation &op : work) {
    Phase &phase = phases[&op];
    op.walk([&](ReadOp read) {
      Phase source = written.lookup(read.getBuffer());
      phase.number = std::max(phase.number, source.number);
      phase.awaited = std::max(phase.awaited, source.awaited);
    });
    walkSinks(op, [&](Value buffer) { written[buffer] = phase; });
  }
  return phases;
}
