//===- OutlineSegments.cpp - A schedule, and the programs that it calls ---===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/Loops/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::cel {
#define GEN_PASS_DEF_OUTLINESEGMENTSPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Whether `op` stays in the schedule.
static bool isScheduled(Operation *op) {
  return isa<IterateOp, SegmentOp>(op) || isPatch(op) ||
         op->hasTrait<OpTrait::IsTerminator>();
}

/// The ops that stay in `block`, in an order that reads each set of checkpoints
/// as early as possible, so that the next loop can have their memory.
static SmallVector<Operation *> orderSchedule(Block &block) {
  SmallVector<std::pair<Operation *, bool>> pending{{&block.back(), false}};
  for (Operation &op : llvm::reverse(block))
    if (llvm::any_of(op.getOperands(), isCheckpointed))
      pending.emplace_back(&op, false);
  // Segments that are there already exchange fields, in an order that all ranks
  // share.
  for (Operation &op : llvm::reverse(block))
    if (isa<SegmentOp>(op))
      pending.emplace_back(&op, false);
  SmallVector<Operation *> order;
  DenseSet<Operation *> seen;
  while (!pending.empty()) {
    auto [op, finished] = pending.pop_back_val();
    if (finished && isScheduled(op))
      order.push_back(op);
    if (finished || !seen.insert(op).second)
      continue;
    pending.emplace_back(op, true);
    for (Value operand : llvm::reverse(op->getOperands()))
      if (Operation *source = operand.getDefiningOp())
        pending.emplace_back(source, false);
  }
  return order;
}

namespace {
/// The work that comes just before one op of the schedule.
struct Segment {
  Operation *next;
  llvm::SetVector<Operation *> ops = {};
  llvm::SetVector<Value> arguments = {}, results = {};
  /// The arguments that nothing holds afterwards.
  DenseSet<Value> spare = {};
};

class Outliner {
public:
  explicit Outliner(ModuleOp module) : symbols(module) {}
  void outline(func::FuncOp function);

private:
  void outline(Block &block, StringRef name);
  bool isRepeated(Operation *op) const;
  SmallVector<Segment> divide(Block &block);
  StringAttr createProgram(const Segment &segment, StringRef name);

  SymbolTable symbols;
  /// The fields that are the same each time that their block runs.
  DenseSet<Value> fixed;
  /// The `cel.count` of each mask that has one.
  DenseMap<Value, Attribute> counts;
  SmallVector<func::FuncOp> programs;
};
} // namespace

/// Whether each segment that needs `op` has its own, where it costs no memory.
bool Outliner::isRepeated(Operation *op) const {
  return fixed.contains(op->getResult(0)) ||
         (isView(op) && !getAxisRule(op).getSkippedAxes(0));
}

/// Leaves each op for the last moment.
SmallVector<Segment> Outliner::divide(Block &block) {
  SmallVector<Segment> segments;
  DenseMap<Operation *, size_t> owners;
  DenseSet<Value> stored;
  for (Operation *next : orderSchedule(block)) {
    size_t index = segments.size();
    Segment &segment = segments.emplace_back(Segment{next});
    // Whether `field` is computed in this segment.
    auto claim = [&](Value field) {
      Operation *op = field.getDefiningOp();
      if (!op || isScheduled(op))
        return false;
      size_t owner = owners.try_emplace(op, index).first->second;
      if (owner == index || isRepeated(op)) {
        segment.ops.insert(op);
        return true;
      }
      segments[owner].results.insert(field);
      return false;
    };
    for (Value operand : getNeededFields(next))
      if (stored.insert(operand).second && claim(operand))
        segment.results.insert(operand);
    for (size_t i = 0; i < segment.ops.size(); ++i)
      for (Value operand : segment.ops[i]->getOperands())
        if (!claim(operand))
          segment.arguments.insert(operand);
  }
  return segments;
}

/// A state is spare in the last segment to read it, unless a checkpoint, an
/// output or another state may be the same memory.
static void findSpareStates(IterateOp loop, MutableArrayRef<Segment> segments) {
  DenseSet<Value> held(loop.getYielded().begin(), loop.getYielded().end());
  auto states = loop.getStep().getArguments().take_front(loop.getNumStates());
  if (loop.getCheckpoints() || held.size() < loop.getYielded().size() ||
      llvm::any_of(loop.getYielded().take_front(states.size()),
                   [&](Value next) {
                     return isa<BlockArgument>(next) &&
                            !llvm::is_contained(states, next);
                   }))
    return;
  for (Segment &segment : llvm::reverse(segments)) {
    held.insert_range(getNeededFields(segment.next));
    for (Value field : segment.arguments)
      if (held.insert(field).second &&
          (llvm::is_contained(states, field) ||
           (field.getDefiningOp() && isPatch(field.getDefiningOp()))))
        segment.spare.insert(field);
  }
}

/// The results that are not written straight into the row of an output.
static SmallVector<int64_t> findTakers(const Segment &segment) {
  SmallVector<int64_t> takers;
  if (auto loop = dyn_cast<IterateOp>(segment.next->getParentOp()))
    for (auto [index, field] : llvm::enumerate(segment.results))
      if (!llvm::is_contained(loop.getYielded().drop_front(loop.getNumStates()),
                              field))
        takers.push_back(static_cast<int64_t>(index));
  return takers;
}

StringAttr Outliner::createProgram(const Segment &segment, StringRef name) {
  Location loc = segment.results.front().getLoc();
  OpBuilder builder(loc.getContext());
  OwningOpRef<ModuleOp> program = ModuleOp::create(loc, name);
  builder.setInsertionPointToStart(program->getBody());
  auto function = func::FuncOp::create(
      builder, loc, "model",
      builder.getFunctionType(ValueRange(segment.arguments.getArrayRef()),
                              ValueRange(segment.results.getArrayRef())));
  builder.setInsertionPointToStart(function.addEntryBlock());

  IRMapping mapping;
  for (auto [index, field] : llvm::enumerate(segment.arguments)) {
    mapping.map(field, function.getArgument(index));
    function.setArgAttr(
        index, fixed.contains(field) ? parameterAttrName : variableAttrName,
        builder.getStringAttr("field" + Twine(index)));
    if (Attribute count = counts.lookup(field))
      function.setArgAttr(index, countAttrName, count);
    if (segment.spare.contains(field))
      function.setArgAttr(index, spareAttrName,
                          builder.getDenseI64ArrayAttr(findTakers(segment)));
  }
  auto ops = llvm::to_vector(segment.ops);
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, loc,
                         llvm::map_to_vector(segment.results, [&](Value field) {
                           return mapping.lookup(field);
                         }));

  for (func::FuncOp known : programs)
    if (OperationEquivalence::isEquivalentTo(
            known, function, OperationEquivalence::IgnoreLocations))
      return SymbolTable::getSymbolName(known->getParentOp());
  programs.push_back(function);
  return symbols.insert(program.release());
}

void Outliner::outline(Block &block, StringRef name) {
  SmallVector<Operation *> old(
      llvm::make_pointer_range(block.without_terminator()));
  addFixedFields(block, fixed);
  SmallVector<Segment> segments = divide(block);
  if (auto loop = dyn_cast<IterateOp>(block.getParentOp()))
    findSpareStates(loop, segments);
  SmallVector<StringAttr> names;
  for (const Segment &segment : segments) {
    StringRef place = &segment == segments.begin()   ? "before"
                      : &segment == &segments.back() ? "after"
                                                     : "between";
    names.push_back(segment.results.empty()
                        ? StringAttr()
                        : createProgram(segment, name.empty() ? place : name));
  }

  OpBuilder builder(&block.back());
  IRMapping mapping;
  for (auto [segment, program] : llvm::zip(segments, names)) {
    if (program) {
      ValueRange results = segment.results.getArrayRef();
      auto call = SegmentOp::create(
          builder, results.front().getLoc(), results.getTypes(),
          FlatSymbolRefAttr::get(program),
          llvm::map_to_vector(segment.arguments, [&](Value field) {
            return mapping.lookupOrDefault(field);
          }));
      mapping.map(results, call.getResults());
    }
    if (isPatch(segment.next))
      builder.clone(*segment.next->getOperand(1).getDefiningOp(), mapping);
    auto loop = dyn_cast<IterateOp>(builder.clone(*segment.next, mapping));
    if (!loop)
      continue;
    for (OpOperand &capture : loop.getCapturesMutable()) {
      fixed.insert(getArgument(capture));
      counts.try_emplace(getArgument(capture), counts.lookup(capture.get()));
    }
    outline(loop.getStep(), loop.getReverse() ? "step_back" : "step");
  }
  block.back().erase();
  for (Operation *op : llvm::reverse(old)) {
    for (Value field : op->getResults())
      fixed.erase(field);
    op->erase();
  }
}

void Outliner::outline(func::FuncOp function) {
  for (auto [index, field] : llvm::enumerate(function.getArguments()))
    if (function.getArgAttr(index, parameterAttrName)) {
      fixed.insert(field);
      counts[field] = function.getArgAttr(index, countAttrName);
    }
  outline(function.front(), "");
}

namespace {
struct OutlineSegments : cel::impl::OutlineSegmentsPassBase<OutlineSegments> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module->hasAttr(scheduleAttrName))
      return;
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (function.getBody().hasOneBlock() &&
          llvm::any_of(function.front(), llvm::IsaPred<IterateOp, SegmentOp>)) {
        Outliner(module).outline(function);
        module->setAttr(scheduleAttrName, UnitAttr::get(&getContext()));
      }
  }
};
} // namespace
