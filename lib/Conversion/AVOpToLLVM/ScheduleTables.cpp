//===- ScheduleTables.cpp - A schedule as constant data -------------------===//

#include "ScheduleTables.h"

#include "Constants.h"
#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Runtime/Binomial.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::cel;
namespace runtime = ::cel::runtime;

LogicalResult ScheduleTables::checkCall(SegmentOp call) const {
  const auto *found = segments.find(call.getProgramAttr().getAttr());
  if (found == segments.end())
    return call.emitOpError()
           << "calls " << call.getProgramAttr() << ", which is not a module";
  const SegmentInfo &segment = found->second;
  auto callsIt = [&](SegmentOp other) {
    return other.getProgram() == call.getProgram();
  };
  if (segment.communicates &&
      (isa<IterateOp>(call->getParentOp()) ||
       llvm::count_if(call->getBlock()->getOps<SegmentOp>(), callsIt) > 1))
    return call.emitOpError("has transfers, and so must run just once");
  if (!llvm::equal(call.getOperandTypes(), segment.arguments) ||
      !llvm::equal(call.getResultTypes(), segment.results))
    return call.emitOpError()
           << "does not fit " << call.getProgramAttr() << ", which takes ("
           << segment.arguments << ") and gives (" << segment.results << ")";
  return success();
}

int64_t ScheduleTables::addBox(PadOp pad) {
  int64_t parts = isComplex(pad) ? 2 : 1, offset = 0;
  SmallVector<int64_t> axes;
  for (auto [extent, start, step, stride] :
       llvm::zip(getFieldType(pad.getInput()).getShape(), pad.getStarts(),
                 pad.getStrides(), computeStrides(pad.getType().getShape()))) {
    offset += start * stride * parts;
    if (extent > 1)
      axes.append({extent, step * stride * parts});
  }
  if (axes.empty() || parts > 1)
    axes.append({parts, 1});
  int64_t list = std::ssize(integers);
  integers.append({getFieldBytes(pad) / pad.getType().getNumElements() / parts,
                   offset, std::ssize(axes) / 2});
  integers.append(axes);
  return list;
}

void ScheduleTables::explain(StringRef text, unsigned depth) {
  for (StringRef line : llvm::split(text.rtrim(), '\n'))
    explanation += std::string(size_t{2} * depth, ' ') + line.str() + '\n';
}

static bool converges(IterateOp loop) {
  return loop->hasAttr(convergesAttrName) && !loop.getStates().empty() &&
         loop.getNumResults() == loop.getNumStates() &&
         getFieldType(loop.getStates().back()) ==
             RankedTensorType::get({}, Float64Type::get(loop.getContext()));
}

static std::string describe(IterateOp loop) {
  auto steps = static_cast<int64_t>(loop.getSteps());
  std::string text = llvm::formatv("loop of {0:N} steps{1}", steps,
                                   loop.getReverse() ? ", backwards" : "");
  if (converges(loop))
    text += " at most";
  if (std::optional<int64_t> checkpoints = loop.getCheckpoints())
    text += llvm::formatv(
        ", with {0:N} checkpoints, so {1:N} steps in all", *checkpoints,
        static_cast<int64_t>(runtime::countSteps(steps, *checkpoints)));
  return text + ":";
}

static runtime::Block describeStep(Block &block) {
  runtime::Block row{};
  if (auto loop = dyn_cast<IterateOp>(block.getParentOp())) {
    row.steps = loop.getStepsAttr().getInt();
    row.reverse = loop.getReverse();
    row.numStates = std::ssize(loop.getStates());
    row.numInputs = std::ssize(loop.getInputs());
    row.checkpoints = std::min<int64_t>(loop.getCheckpoints().value_or(0),
                                        std::max<int64_t>(row.steps, 1));
    row.converges = converges(loop);
  }
  return row;
}

LogicalResult ScheduleTables::addBlock(Block &block, unsigned depth) {
  size_t index = blocks.size();
  runtime::Block row = blocks.emplace_back(describeStep(block));
  // Inner blocks add their rows first, so these wait until the end.
  SmallVector<runtime::Register> ownRegisters;
  SmallVector<runtime::Action> ownActions;
  DenseMap<Value, int64_t> numbers;
  auto define = [&](ValueRange fields, int64_t action) {
    for (Value field : fields) {
      numbers[field] = std::ssize(ownRegisters);
      ownRegisters.push_back({isCheckpointed(field) ? 0 : getFieldBytes(field),
                              action, runtime::noOperand});
    }
  };
  auto use = [&](ValueRange fields) {
    for (Value field : fields) {
      integers.push_back(numbers.at(field));
      ownRegisters[integers.back()].lastUse = std::ssize(ownActions);
    }
    return std::ssize(integers) - std::ssize(fields);
  };

  define(block.getArguments(), -1);
  for (Operation &op : block.without_terminator()) {
    if (isa<PadOp>(op) && llvm::all_of(op.getUses(), [](OpOperand &use) {
          return isPatch(use.getOwner()) && use.getOperandNumber() == 1;
        }))
      continue;
    runtime::Action action{runtime::Action::Loop,     std::ssize(blocks),
                           use(getNeededFields(&op)), op.getNumOperands(),
                           std::ssize(ownRegisters),  op.getNumResults()};
    define(op.getResults(), std::ssize(ownActions));
    if (auto loop = dyn_cast<IterateOp>(op)) {
      explain(describe(loop), depth);
      if (failed(addBlock(loop.getStep(), depth + 1)))
        return failure();
    } else if (auto call = dyn_cast<SegmentOp>(op)) {
      if (failed(checkCall(call)))
        return failure();
      const auto *segment = segments.find(call.getProgramAttr().getAttr());
      action.kind = runtime::Action::Call;
      action.row = segment - segments.begin();
      for (auto [result, operand] : llvm::enumerate(segment->second.updates))
        ownRegisters[action.firstResult + result].updates = operand;
      explain((call.getProgram() + ":").str(), depth);
      explain(segment->second.explanation, depth + 1);
    } else if (isPatch(&op)) {
      auto pad = op.getOperand(1).getDefiningOp<PadOp>();
      action.kind = runtime::Action::Patch;
      action.row = addBox(pad);
      ownRegisters.back().updates = 0;
      explain(llvm::formatv("add {0:N} elements in place",
                            getFieldType(pad.getInput()).getNumElements())
                  .str(),
              depth);
    } else {
      return op.emitOpError("is in a schedule; run --cel-outline-segments");
    }
    ownActions.push_back(action);
  }
  row.yields = use(block.back().getOperands());
  row.numYields = block.back().getNumOperands();
  row.firstRegister = std::ssize(registers);
  row.numRegisters = std::ssize(ownRegisters);
  row.firstAction = std::ssize(actions);
  row.numActions = std::ssize(ownActions);
  registers.append(ownRegisters);
  actions.append(ownActions);
  blocks[index] = row;
  return success();
}

/// Every record is a row of int64_t.
template <typename Record>
static ArrayRef<int64_t> flatten(const SmallVector<Record> &table) {
  return {reinterpret_cast<const int64_t *>(table.data()),
          table.size_in_bytes() / sizeof(int64_t)};
}

LLVM::GlobalOp ScheduleTables::emit(SymbolTable &symbols) const {
  avop::Constants data(symbols);
  auto programs = llvm::map_to_vector(
      segments, [](const auto &segment) { return segment.second.program; });
  std::array tables{data.addRecord("cel.segments", {}, programs),
                    data.addTable("cel.schedule_blocks", flatten(blocks)),
                    data.addTable("cel.schedule_actions", flatten(actions)),
                    data.addTable("cel.schedule_registers", flatten(registers)),
                    data.addTable("cel.schedule_integers", integers)};
  static_assert(sizeof(runtime::Schedule) == 8 + 8 * tables.size());
  return data.addRecord("cel.schedule", std::ssize(segments), tables);
}
