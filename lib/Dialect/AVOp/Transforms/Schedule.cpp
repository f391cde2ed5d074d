//===- Schedule.cpp - Assigns cores and inserts no-ops --------------------===//
//
// The verifier checks this file's work, so the two share no code: a mistake in
// one of them is a refused program, not a race.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"

#include <deque>

namespace mlir::avop {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "cel/Dialect/AVOp/Transforms/AVOpPasses.h.inc"
} // namespace mlir::avop

using namespace mlir;
using namespace mlir::avop;

namespace {
/// A box in an arena, or in a result.
struct Use {
  Attribute space;
  int64_t first;
  int64_t last;
  ArrayRef<int64_t> sizes;
  ArrayRef<int64_t> strides;
};

/// What one operation reads and writes.
struct Effects {
  SmallVector<Use, 2> reads;
  SmallVector<Use, 2> writes;
};

struct Core {
  /// The runs still in the ring, newest first, each with its place on the core.
  std::deque<std::pair<int64_t, Effects>> ring;
  int64_t issued = 0;
  /// The place in the stream of the newest run.
  int64_t lastRun = -1;
};

class Scheduler {
public:
  Scheduler(SymbolTable &symbols, int numCores, int depth)
      : symbols(symbols), cores(numCores), depth(depth) {}

  void schedule(StreamOp stream);

private:
  Effects getEffects(Operation *op) const;
  int64_t countNopsToClear(const Core &core, const Effects &effects) const;
  size_t chooseFirstCore(ArrayRef<int64_t> nops, size_t length) const;
  void advance(Core &core, int64_t count) const;

  SymbolTable &symbols;
  std::vector<Core> cores;
  int64_t depth;
};

struct SchedulePass : avop::impl::SchedulePassBase<SchedulePass> {
  using Base::Base;
  void runOnOperation() override;
};
} // namespace

/// `value` modulo `period`, mostly without the cost of a division.
static int64_t wrap(int64_t value, int64_t period) {
  if (value <= -period || value > period)
    return llvm::mod(value, period);
  return value < 0 ? value + period : value == period ? 0 : value;
}

/// How far past its first byte a box reaches, with strides modulo `period`.
static int64_t getReach(const Use &use, int64_t period) {
  int64_t reach = 0;
  for (size_t k = 0; k < use.sizes.size(); ++k)
    reach += (use.sizes[k] - 1) * wrap(use.strides[k], period);
  return reach;
}

/// Whether the boxes' addresses lie in disjoint ranges modulo one of `a`'s
/// strides. That separates any two disjoint slices of one array.
static bool interleave(const Use &a, const Use &b) {
  for (auto [size, period] : llvm::zip(a.sizes, a.strides)) {
    if (size == 1 || period == 1)
      continue;
    int64_t gap = wrap(b.first - a.first, period);
    if (getReach(a, period) < gap && gap + getReach(b, period) < period)
      return true;
  }
  return false;
}

static Use getRow(const Use &use, int64_t first) {
  Use row{use.space, first, first, use.sizes.drop_front(),
          use.strides.drop_front()};
  row.last += getReach(row, INT64_MAX);
  return row;
}

static bool mayMeet(const Use &a, const Use &b) {
  if (a.space != b.space || a.first > b.last || b.first > a.last ||
      interleave(a, b) || interleave(b, a))
    return false;
  if (a.sizes.size() < 2 || b.sizes.size() < 2 || a.strides[0] != b.strides[0])
    return true;
  // A row that is shorter than the pitch can meet only the two nearest others.
  int64_t pitch = a.strides[0];
  Use row = getRow(a, 0);
  if (row.last >= pitch || getRow(b, 0).last >= pitch)
    return true;
  int64_t gap = wrap(b.first - a.first, pitch);
  return mayMeet(row, getRow(b, gap)) || mayMeet(row, getRow(b, gap - pitch));
}

static bool mayMeet(ArrayRef<Use> some, ArrayRef<Use> others) {
  for (const Use &a : some)
    for (const Use &b : others)
      if (mayMeet(a, b))
        return true;
  return false;
}

Effects Scheduler::getEffects(Operation *op) const {
  Effects effects;
  for (BoxAttr box : getBoxes(op)) {
    auto buffer = symbols.lookup<BufferOp>(box.getBuffer().getAttr());
    Role role = buffer.getRole();
    if (role == Role::variable || role == Role::parameter ||
        role == Role::local || llvm::is_contained(box.getSizes(), 0))
      continue;
    Attribute space = buffer.getRoleAttr();
    if (role == Role::result)
      space = box.getBuffer();
    int64_t first = buffer.getOffset().value_or(0) + box.getOffset();
    Use use{space, first, first, box.getSizes(), box.getStrides()};
    use.last += getReach(use, INT64_MAX);
    (box.getMode() == Mode::write ? effects.writes : effects.reads)
        .push_back(use);
  }
  return effects;
}

int64_t Scheduler::countNopsToClear(const Core &core,
                                    const Effects &effects) const {
  for (const auto &[place, earlier] : core.ring)
    if (mayMeet(effects.writes, earlier.writes) ||
        mayMeet(effects.reads, earlier.writes) ||
        mayMeet(effects.writes, earlier.reads))
      return place + depth + 1 - core.issued;
  return 0;
}

/// The core for the first of `length` runs of one kernel, which are then
/// assigned round-robin. A single run takes the core of its newest dependence,
/// which saves the most no-ops. A few runs start at the least recently used
/// core with a dependence, to line up with the loop before them. With no
/// dependence, both take the least recently used core.
size_t Scheduler::chooseFirstCore(ArrayRef<int64_t> nops, size_t length) const {
  if (length >= cores.size())
    return 0;
  auto rank = [&](size_t c) {
    return std::pair(length == 1 ? nops[c] : nops[c] > 0, -cores[c].lastRun);
  };
  size_t best = 0;
  for (size_t c = 1; c < cores.size(); ++c)
    if (rank(c) > rank(best))
      best = c;
  return best;
}

void Scheduler::advance(Core &core, int64_t count) const {
  core.issued += count;
  while (!core.ring.empty() && core.ring.back().first + depth < core.issued)
    core.ring.pop_back();
}

void Scheduler::schedule(StreamOp stream) {
  stream.setCores(cores.size());
  stream.setDepth(depth);
  SmallVector<Operation *> ops(llvm::make_pointer_range(stream.getOps()));
  size_t chosen = 0, loopEnd = 0;
  SmallVector<int64_t> nops(cores.size());
  for (auto [i, op] : llvm::enumerate(ops)) {
    auto run = dyn_cast<RunOp>(op);
    auto isAlike = [&](Operation *other) {
      return isa<RunOp>(other) &&
             cast<RunOp>(other).getKernelAttr() == run.getKernelAttr();
    };
    Effects effects = getEffects(op);
    for (auto [count, core] : llvm::zip(nops, cores))
      count = countNopsToClear(core, effects);
    if (!run) {
      chosen = 0;
      loopEnd = i + 1;
    } else if (i < loopEnd) {
      chosen = (chosen + 1) % cores.size();
    } else {
      while (loopEnd < ops.size() && isAlike(ops[loopEnd]))
        ++loopEnd;
      chosen = chooseFirstCore(nops, loopEnd - i);
    }
    nops[chosen] = 0;

    OpBuilder builder(op);
    for (auto [c, count] : llvm::enumerate(nops)) {
      for (int64_t n = 0; n < count; ++n)
        NopOp::create(builder, op->getLoc(), c);
      advance(cores[c], count);
    }
    if (run)
      run.setCore(chosen);
    Core &core = cores[chosen];
    core.ring.emplace_front(core.issued, std::move(effects));
    core.lastRun = i;
    advance(core, 1);
  }
}

void SchedulePass::runOnOperation() {
  ModuleOp module = getOperation();
  if (cores < 1 || cores > maxCores || depth < 1 || depth > maxDepth) {
    module.emitError() << "expected 1 to " << maxCores << " cores and a depth "
                       << "of 1 to " << maxDepth;
    return signalPassFailure();
  }
  for (BufferOp buffer : module.getOps<BufferOp>())
    if (!buffer.isCallerOwned() && !buffer.getOffset()) {
      buffer.emitOpError("has no offset; run --avop-map-memory first");
      return signalPassFailure();
    }
  SymbolTable symbols(module);
  for (StreamOp stream : module.getOps<StreamOp>())
    if (!stream.getCores())
      Scheduler(symbols, cores, depth).schedule(stream);
}
