//===- PlaceCheckpoints.cpp - From a budget to a number of checkpoints ----===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/Loops/Passes.h"
#include "cel/Runtime/Binomial.h"
#include "mlir/IR/Iterators.h"

namespace mlir::cel {
#define GEN_PASS_DEF_PLACECHECKPOINTSPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;
using ::cel::runtime::countSteps;

/// In bytes, for a loop that sets no `memory`.
static constexpr double defaultBudget = 1 << 30;
/// Without a budget, enough to keep the cost logarithmic in the steps.
static constexpr int64_t fewestByDefault = 8;
/// Checkpoints that save less than this share of the steps are not taken.
static constexpr double negligible = 0.02;

/// The runtime's pool rounds a field of a page or more up to whole pages, and
/// adds 17 cache lines to stagger the cache sets.
static constexpr int64_t pageBytes = 4096,
                         largePaddingBytes = pageBytes + 17 * 64;
/// Allowances for the runtime's bookkeeping: for each field that it holds, and
/// for each further reference to one.
static constexpr int64_t fieldOverheadBytes = 256, referenceBytes = 64;

/// The memory that the runtime takes to hold `field`, with its padding.
static double getHeldBytes(Value field) {
  int64_t bytes = getFieldBytes(field);
  return static_cast<double>(bytes + fieldOverheadBytes +
                             (bytes < pageBytes ? 0 : largePaddingBytes));
}

static double getStateBytes(IterateOp loop) {
  double bytes = 0;
  for (Value state : loop.getStates())
    bytes += getHeldBytes(state);
  return bytes;
}

/// The memory that a step allocates. A state that it passes on unchanged is
/// shared, and costs only a reference.
static double getFreshBytes(IterateOp loop) {
  double bytes = 0;
  for (Value next : loop.getYielded().take_front(loop.getNumStates()))
    bytes += isa<BlockArgument>(next) ? referenceBytes : getHeldBytes(next);
  return bytes;
}

/// What the runtime keeps of each step, if it need never start from there.
static double getRecordedBytes(IterateOp loop) {
  auto bytes = static_cast<double>(referenceBytes * loop.getNumStates());
  for (Value result : loop.getResults())
    if (isOnlyScanned(result))
      bytes += getHeldBytes(getRecordedState(result));
  return bytes;
}

static LogicalResult placeCheckpoints(IterateOp loop) {
  llvm::SetVector<IterateOp> readers;
  for (Value result : loop.getResults())
    if (isOnlyScanned(result))
      for (Operation *user : result.getUsers())
        readers.insert(cast<IterateOp>(user));
  // Binomial checkpointing suits only readers that make one sweep in reverse.
  if (readers.empty() || loop.getCheckpoints() ||
      llvm::any_of(readers, [&](IterateOp reader) {
        return reader.getCheckpoints() ||
               reader.getReverse() == loop.getReverse();
      }))
    return success();

  double state = getStateBytes(loop), fresh = getFreshBytes(loop), back = 0;
  for (IterateOp reader : readers)
    back = std::max(back, getStateBytes(reader) + getFreshBytes(reader));
  double working = state + fresh + back;
  double budget =
      loop.getMemory()
          ? static_cast<double>(*loop.getMemory())
          : std::max(defaultBudget, working + fewestByDefault * state);
  if (budget < working + state)
    return emitError(loop.getLoc())
           << "a memory budget of " << *loop.getMemory()
           << " bytes is too small for the gradient of this loop, which needs "
           << "at least " << static_cast<int64_t>(working + state);

  auto steps = static_cast<int64_t>(loop.getSteps());
  auto later = static_cast<double>(steps - 1);
  double all = std::min(later * fresh, state + later * getRecordedBytes(loop));
  if (working + state + all <= budget) {
    loop.setCheckpoints(steps);
    return success();
  }
  auto most = static_cast<int64_t>((budget - working) / state);
  double enough = (1 + negligible) * countSteps(steps, most);
  loop.setCheckpoints(*llvm::partition_point(
      llvm::seq_inclusive<int64_t>(1, most), [&](int64_t checkpoints) {
        return countSteps(steps, checkpoints) > enough;
      }));
  return success();
}

namespace {
struct PlaceCheckpoints
    : mlir::cel::impl::PlaceCheckpointsPassBase<PlaceCheckpoints> {
  void runOnOperation() override {
    if (getOperation()
            .walk<WalkOrder::PostOrder, ReverseIterator>([](IterateOp loop) {
              return WalkResult(placeCheckpoints(loop));
            })
            .wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
