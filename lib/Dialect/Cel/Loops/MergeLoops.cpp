//===- MergeLoops.cpp - Fusion of time loops ------------------------------===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/Loops/Passes.h"
#include "mlir/IR/Iterators.h"

namespace mlir::cel {
#define GEN_PASS_DEF_MERGELOOPSPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

using Loops = llvm::SetVector<IterateOp>;

/// Adds the loops in direction `reverse` whose histories `reader` needs.
static void addSources(IterateOp reader, bool reverse, Loops &loops) {
  for (Value input : reader.getInputs())
    if (isOnlyScanned(input))
      if (auto source = input.getDefiningOp<IterateOp>();
          source.getReverse() == reverse)
        loops.insert(source);
}

/// Builds one loop that does the work of `loops`, and of all those that they
/// read in their own direction. Maps their results to its own.
static IRMapping merge(OpBuilder &builder, Loops loops) {
  LoopBuilder merged(loops.front());
  for (size_t i = 0; i < loops.size(); ++i)
    addSources(loops[i], merged.reverse, loops);
  SmallVector<IterateOp> ordered = loops.takeVector();
  llvm::sort(ordered,
             [](IterateOp a, IterateOp b) { return a->isBeforeInBlock(b); });

  // The state or the row that gives each result.
  llvm::MapVector<Value, Value> parts;
  for (IterateOp loop : ordered) {
    IRMapping mapping;
    for (OpOperand &operand : loop->getOpOperands()) {
      Entry entry = getEntry(operand);
      Value row = entry == Entry::Input && getRecordedState(operand.get())
                      ? parts.lookup(operand.get())
                      : Value();
      mapping.map(getArgument(operand),
                  row ? row : merged.add(entry, operand.get()));
    }
    YieldOp yield = merged.copyStep(loop, mapping);
    for (auto [index, field] : llvm::enumerate(yield.getValues())) {
      Value part = field;
      if (index < loop.getNumStates()) {
        part = mapping.lookup(loop.getStep().getArgument(index));
        merged.setNext(part, field);
      } else {
        merged.addOutput(part);
      }
      parts[loop.getResult(index)] = part;
    }
  }
  merged.finish(builder);
  IRMapping results;
  for (auto [result, part] : parts)
    results.map(result, cast<OpResult>(result).getResultNumber() <
                                result.getDefiningOp<IterateOp>().getNumStates()
                            ? merged.getLast(part)
                            : merged.getOutput(part));
  return results;
}

static void mergeSources(IterateOp reader) {
  OpBuilder builder(reader);
  Loops together, opposite;
  together.insert(reader);
  addSources(reader, reader.getReverse(), together);
  if (together.size() > 1) {
    IRMapping results = merge(builder, together);
    for (Value result : reader.getResults())
      result.replaceAllUsesWith(results.lookup(result));
    auto merged =
        results.lookup(reader.getResult(0)).getDefiningOp<IterateOp>();
    std::exchange(reader, merged).erase();
    builder.setInsertionPoint(reader);
  }
  addSources(reader, !reader.getReverse(), opposite);
  if (opposite.size() > 1) {
    IRMapping results = merge(builder, opposite);
    for (OpOperand &input : reader.getInputsMutable())
      input.set(results.lookupOrDefault(input.get()));
  }
}

namespace {
struct MergeLoops : cel::impl::MergeLoopsPassBase<MergeLoops> {
  void runOnOperation() override {
    // Readers come first, so that each finds its sources not yet merged.
    SmallVector<IterateOp> loops;
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [&](IterateOp loop) { loops.push_back(loop); });
    for (IterateOp loop : loops)
      mergeSources(loop);
  }
};
} // namespace
