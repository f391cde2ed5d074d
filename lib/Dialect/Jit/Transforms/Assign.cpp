//===- Assign.cpp - Lanes and threads for loops ---------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_ASSIGNPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

namespace {
struct Verdict {
  /// Why the loop is not parallel, and why a loop has no lanes.
  std::string order, noLanes;
  int64_t lanes = 0, rows = 0;
};

/// What a loop's body asks of the vector registers.
struct Demand {
  int64_t widestBits = 8, accumulators = 0, loads = 0, ops = 0;
  bool hasLibraryCall = false, hasWhile = false;
};

struct Assign : LoopPass<jit::impl::AssignPassBase<Assign>> {
  using LoopPass::LoopPass;
  void run(func::FuncOp function) override;

  double judge(Loop loop);
  double judgeLanes(Loop loop, Verdict &verdict);
  void markLanes(Loop loop);
  void markThreads(Loop loop);
  void report(Loop loop, bool inLanes);

  std::map<Operation *, Verdict> verdicts;
};
} // namespace

static Demand getDemand(Loop loop, const DenseSet<Value> &varying) {
  Demand demand;
  auto count = [&](Value value) {
    Type type = value.getType();
    demand.widestBits = std::max<int64_t>(
        demand.widestBits, type.isIndex() ? 64 : type.getIntOrFloatBitWidth());
  };
  loop->walk([&](Operation *op) {
    if (!usesAny(op, varying))
      return;
    ++demand.ops;
    demand.hasLibraryCall |= isa<MathOp>(op);
    demand.hasWhile |= isa<scf::WhileOp>(op);
    if (std::optional<Access> access = Access::get(op)) {
      count(access->writes ? op->getOperand(0) : op->getResult(0));
      demand.loads += !access->writes && op->getParentOp() != loop;
    }
    if (isa<LoopLikeOpInterface>(op) && getChildren(op).empty())
      demand.accumulators =
          std::max<int64_t>(demand.accumulators, op->getNumResults());
    for (Value result : op->getResults())
      if (isa<FloatType>(result.getType()) || op == loop)
        count(result);
  });
  return demand;
}

/// Whether the loop around `loop` uses its operands again and again, so that
/// several of its iterations should share each load.
static bool hasRows(Loop loop, const DenseSet<Value> &varying) {
  Loop parent = loop->getParentOp();
  if (!parent || parent.getOnlyChild() != loop || parent->getNumResults() ||
      loop->getNumResults() || !loop.hasBoundsFixedIn(parent) ||
      guessTrips(parent) < 8)
    return false;
  DenseSet<Value> byRow = getVarying(parent);
  return llvm::any_of(Access::getAll(loop), [&](const Access &access) {
    return !usesAny(access.op, byRow) && usesAny(access.op, varying) &&
           access.op->getParentOp() != loop && Loop(access.op->getParentOp());
  });
}

double Assign::judgeLanes(Loop loop, Verdict &verdict) {
  DenseSet<Value> varying = getVarying(loop);
  if (!verdict.order.empty()) {
    verdict.noLanes = findRecurrence(loop);
    if (verdict.noLanes.empty())
      verdict.noLanes = findLaneOrder(loop);
  }
  loop->walk([&](Operation *op) {
    if (isa<memref::AllocOp>(op))
      verdict.noLanes = "it allocates an array";
    else if (op != loop && Loop(op) && varying.contains(Loop(op).getIndex()))
      verdict.noLanes = "the bounds of an inner loop depend on it";
  });
  if (!verdict.noLanes.empty())
    return INFINITY;

  // Several registers hide the latency of an accumulation.
  Demand demand = getDemand(loop, varying);
  target::MachineAttr machine = target::getMachine(loop);
  int64_t vectorRegisters = machine.getVectorRegisters();
  int64_t native = machine.getVectorBits() / demand.widestBits;
  int64_t registers = demand.ops > 150 || demand.hasWhile ? 1
                      : demand.accumulators               ? 4
                      : demand.ops < 30                   ? 2
                                                          : 1;
  while (registers > 1 &&
         (registers * demand.accumulators * 2 > vectorRegisters ||
          registers * native > maxLanes))
    registers /= 2;
  auto getRows = [&] {
    return (vectorRegisters - 2 - registers * demand.loads) /
           (registers * std::max<int64_t>(demand.accumulators, 1));
  };
  Loop parent = loop->getParentOp();
  bool tiled = verdict.order.empty() && hasRows(loop, varying) &&
               verdicts[parent].order.empty();
  if (tiled && registers > 2 && getRows() < 6)
    registers = 2;

  double trips = guessTrips(loop);
  int64_t lanes = native * registers;
  auto getWaste = [&] {
    return std::ceil(trips / double(lanes)) * double(lanes) / trips;
  };
  while (lanes > native ? getWaste() > 1.25 : lanes > 2 && getWaste() >= 2)
    lanes /= 2;
  registers = std::max<int64_t>(lanes / native, 1);
  verdict.lanes = lanes;
  if (tiled)
    verdict.rows = std::clamp<int64_t>(
        std::min(getRows(), 600 / (demand.ops * registers)), 1, 6);
  return guessVectorCycles(loop, lanes, native, tiled ? parent : loop) *
         (verdict.rows > 1 ? 0.6 : 1);
}

/// Returns the cycles of the better of lanes here and lanes further in.
double Assign::judge(Loop loop) {
  if (loop->hasAttr(coldAttrName))
    return 0;
  Verdict &verdict = verdicts[loop];
  verdict.order = findRecurrence(loop);
  if (verdict.order.empty())
    verdict.order = findOrder(loop);
  double without = guessCycles(loop), trips = guessTrips(loop);
  for (Loop child : getChildren(loop))
    without -= trips * (guessCycles(child) - judge(child));
  double with = trips < 2 ? INFINITY : judgeLanes(loop, verdict);
  if (with < 0.9 * without)
    return with;
  verdict.lanes = verdict.rows = 0;
  return without;
}

static void mark(Loop loop, StringRef name, int64_t value) {
  if (value)
    loop->setAttr(name, Builder(loop->getContext()).getI64IntegerAttr(value));
}

void Assign::markLanes(Loop loop) {
  if (loop->hasAttr(coldAttrName))
    return;
  const Verdict &verdict = verdicts[loop];
  if (verdict.order.empty())
    loop->setAttr(parallelAttrName, UnitAttr::get(&getContext()));
  mark(loop, lanesAttrName, verdict.lanes);
  mark(loop, rowsAttrName, verdict.rows);
  if (!verdict.lanes)
    for (Loop child : getChildren(loop))
      markLanes(child);
}

static bool deservesThreads(Loop loop) {
  if (!loop->hasAttr(parallelAttrName) || guessTrips(loop) < 2)
    return false;
  if (guessCycles(loop) >= threadedCycles)
    return true;
  // The real sizes decide, each time that it runs.
  return llvm::any_of(getLoops(loop), [&](Loop inner) {
    Form trips = inner.getTrips();
    return trips.getInterval().high > 4096 && !trips.isConstant() &&
           llvm::all_of(trips.terms, [](auto term) {
             return isa<func::FuncOp>(
                 term.first.getParentBlock()->getParentOp());
           });
  });
}

void Assign::markThreads(Loop loop) {
  SmallVector<Loop> children;
  if (!loop.getMark(lanesAttrName))
    children = getChildren(loop);
  double trips = guessTrips(loop), cycles = guessCycles(loop);
  bool innerIsBetter =
      trips < 8 && llvm::any_of(
                       children,
                       [](Loop child) {
                         return deservesThreads(child) &&
                                guessTrips(child) >= 16 &&
                                guessCycles(child) >= 4 * threadedCycles;
                       });
  if (!deservesThreads(loop) || innerIsBetter) {
    for (Loop child : children)
      if (!child.getMark(rowsAttrName))
        markThreads(child);
    return;
  }

  int64_t unit = std::max<int64_t>(loop.getMark(lanesAttrName), 1);
  if (children.size() == 1 && children[0].getMark(rowsAttrName)) {
    // Columns are better to share out, as each panel is then packed once.
    Loop columns = children[0];
    unit = 2 * columns.getMark(lanesAttrName);
    if (guessTrips(columns) >= double(8 * unit))
      loop = columns;
    else
      unit = columns.getMark(rowsAttrName) * (trips >= 1024 ? 16 : 4);
    trips = guessTrips(loop);
  } else if (unit > 1 && !getChildren(loop).empty()) {
    // Inner loops walk down columns, which should be a page wide.
    while (unit < 1024 && trips >= double(8 * unit))
      unit *= 2;
  }
  double chunks = cycles / (threadedCycles / 4);
  if (loop.getTrips().isConstant())
    chunks = double(
        llvm::bit_floor(uint64_t(std::clamp(chunks, 2.0, double(maxChunks)))));
  int64_t block = llvm::alignTo(int64_t(std::ceil(trips / chunks)), unit);
  if (!loop.getTrips().isConstant() || block < loop.getTrips().constant)
    mark(loop, blockAttrName, block);
}

void Assign::report(Loop loop, bool inLanes) {
  if (loop->hasAttr(coldAttrName))
    return;
  const Verdict &verdict = verdicts[loop];
  int64_t lanes = loop.getMark(lanesAttrName);
  bool isThreaded = false, hasLanes = inLanes;
  for (Operation *op = loop; op; op = op->getParentOp())
    isThreaded |= op->hasAttr(blockAttrName);
  for (Loop inner : getLoops(loop)) {
    isThreaded |= inner->hasAttr(blockAttrName);
    hasLanes |= inner->hasAttr(lanesAttrName);
  }
  if (!verdict.order.empty())
    explain(loop, (lanes ? "in order, as " : "serial, as ") + verdict.order);
  else if (loop->getNumResults())
    explain(loop,
            "a reduction of " + jit::getName(loop.getYield()->getOperand(0)));
  else
    explain(loop, "parallel");
  if (lanes)
    explain(loop, "vectorised on " + Twine(lanes) + " lanes");
  else if (inLanes)
    explain(loop, "runs inside each lane");
  else if (!hasLanes && verdict.order.empty())
    explain(loop, "scalar, as " + (verdict.noLanes.empty()
                                       ? "lanes would be no faster"
                                       : verdict.noLanes));
  if (!isThreaded && !inLanes && verdict.order.empty())
    explain(loop, "too little work to share between cores");
  for (Loop child : getChildren(loop))
    report(child, inLanes || lanes);
}

void Assign::run(func::FuncOp function) {
  verdicts.clear();

  if (getOperation()->hasAttr(journalAttrName))
    return;
  for (Loop loop : getChildren(function)) {
    judge(loop);
    markLanes(loop);
    markThreads(loop);
    report(loop, /*inLanes=*/false);
  }
  function.walk([](scf::WhileOp loop) {
    explain(loop, "serial, as each iteration decides whether there is another");
    for (Operation *op = loop; op; op = op->getParentOp())
      if (op->hasAttr(lanesAttrName))
        explain(loop, "runs inside each lane");
  });
}
