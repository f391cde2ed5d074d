//===- LinkSegments.cpp - One program from a schedule and its segments ----===//

#include "Absorb.h"
#include "Descriptor.h"
#include "ScheduleTables.h"
#include "cel/Conversion/Passes.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Target/Machine.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::cel {
#define GEN_PASS_DEF_LINKSEGMENTSPASS
#include "cel/Conversion/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;
using avop::Role;

static FailureOr<SegmentInfo> readSegment(ModuleOp program) {
  SegmentInfo segment;
  for (avop::BufferOp buffer : program.getOps<avop::BufferOp>())
    if (buffer.isCallerOwned())
      (buffer.getRole() == Role::result ? segment.results : segment.arguments)
          .push_back(*buffer.getField());
  if (auto text = program->getAttrOfType<StringAttr>(avop::explanationAttrName))
    segment.explanation = text.str();
  program.walk([&](avop::WaitOp) { segment.communicates = true; });
  if (auto updates = program->getAttrOfType<DenseI64ArrayAttr>(updatesAttrName))
    segment.updates.assign(updates.asArrayRef());
  for (auto [result, argument] : llvm::enumerate(segment.updates))
    if (result >= segment.results.size() ||
        (argument != ::cel::runtime::noOperand &&
         (static_cast<size_t>(argument) >= segment.arguments.size() ||
          segment.arguments[argument] != segment.results[result])))
      return emitError(program.getLoc())
             << "result " << result << " cannot update argument " << argument
             << "; expected two fields of one type";
  return segment;
}

/// Declares the function's fields, as the buffers of a program with no work.
static OwningOpRef<ModuleOp> declareFields(func::FuncOp schedule, int64_t cores,
                                           StringRef explanation) {
  OwningOpRef<ModuleOp> shell = ModuleOp::create(schedule.getLoc());
  auto b =
      ImplicitLocOpBuilder::atBlockEnd(schedule.getLoc(), shell->getBody());
  (*shell)->setAttr(avop::explanationAttrName, b.getStringAttr(explanation));
  (*shell)->setAttr(target::machineAttrName, target::getMachine(schedule));
  bool countsMasks = false;
  schedule->getParentOp()->walk([&](avop::BufferOp buffer) {
    countsMasks |= buffer.getCount().has_value();
  });
  int count = 0;
  auto declare = [&](Value field, Role role, StringAttr label,
                     DenseI64ArrayAttr empty) {
    auto buffer =
        avop::BufferOp::create(b, "field" + std::to_string(count++), role,
                               empty ? 0 : getFieldBytes(field));
    buffer.setLabelAttr(label);
    RankedTensorType type = getFieldType(field);
    buffer.setField(empty ? type.clone(empty.asArrayRef()) : type);
    return buffer;
  };
  for (auto [index, field] : llvm::enumerate(schedule.getArguments())) {
    auto name = schedule.getArgAttrOfType<StringAttr>(index, parameterAttrName);
    avop::BufferOp buffer = declare(
        field, name ? Role::parameter : Role::variable,
        name ? name
             : schedule.getArgAttrOfType<StringAttr>(index, variableAttrName),
        schedule.getArgAttrOfType<DenseI64ArrayAttr>(index, emptyAttrName));
    if (name && countsMasks)
      buffer.setCountAttr(
          schedule.getArgAttrOfType<IntegerAttr>(index, countAttrName));
  }
  for (auto [index, field] :
       llvm::enumerate(schedule.front().back().getOperands()))
    declare(
        field, Role::result, b.getStringAttr("result_" + Twine(index)),
        schedule.getResultAttrOfType<DenseI64ArrayAttr>(index, emptyAttrName));
  auto stream = avop::StreamOp::create(b, "evaluate", ArrayAttr(),
                                       b.getI64IntegerAttr(cores),
                                       b.getI64IntegerAttr(1));
  stream.getRegion().emplaceBlock();
  return shell;
}

static FailureOr<func::FuncOp> findSchedule(ModuleOp module) {
  SmallVector<Operation *> others;
  for (Operation &op : module.getOps())
    if (auto segment = dyn_cast<ModuleOp>(op); !segment || !segment.getName())
      others.push_back(&op);
  auto schedule =
      others.size() == 1 ? dyn_cast<func::FuncOp>(others[0]) : func::FuncOp();
  if (!schedule || !schedule.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(schedule.front().back()))
    return emitError(module.getLoc(),
                     "expected named modules, and one function of one block");
  for (BlockArgument field : schedule.getArguments())
    if (failed(verifyField(field.getType(), [&] {
          return emitError(field.getLoc(), "argument ");
        })))
      return failure();
  return schedule;
}

/// The most runs in a row of one kernel. A segment gets no more cores than
/// that, as waking a thread would take longer than a small step does.
static int countChunks(ModuleOp program) {
  int most = 1, count = 0;
  Attribute kernel;
  program.walk([&](avop::RunOp run) {
    count = std::exchange(kernel, run.getKernelAttr()) == run.getKernelAttr()
                ? count + 1
                : 1;
    most = std::max(most, count);
  });
  return most;
}

static OpPassManager buildBackend(int cores) {
  OpPassManager pm(ModuleOp::getOperationName());
  buildBackendPipeline(pm, cores);
  return pm;
}

namespace {
struct LinkSegments : mlir::cel::impl::LinkSegmentsPassBase<LinkSegments> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    buildBackend(cores).getDependentDialects(registry);
    registry.insert<avop::AVOpDialect, target::TargetDialect>();
  }

  LogicalResult link(ModuleOp module);
  void runOnOperation() override {
    if (failed(link(getOperation())))
      signalPassFailure();
  }
};
} // namespace

LogicalResult LinkSegments::link(ModuleOp module) {
  FailureOr<func::FuncOp> schedule = findSchedule(module);
  if (failed(schedule))
    return failure();
  auto programs = llvm::to_vector(module.getOps<ModuleOp>());
  Segments segments;
  for (ModuleOp program : programs) {
    FailureOr<SegmentInfo> segment = readSegment(program);
    if (failed(segment))
      return failure();
    segments[program.getSymNameAttr()] = *segment;
  }
  ScheduleTables tables(segments);
  if (failed(tables.addBlock(schedule->front())))
    return failure();

  avop::Descriptor descriptor(
      *declareFields(*schedule, cores, tables.explanation));
  for (ModuleOp program : programs) {
    avop::Descriptor own(program);
    for (const avop::Descriptor::Entry &entry : own.getEntries())
      descriptor.addKernelName(
          (*program.getName() + "." + entry.kernel.getValue()).str());
    OpPassManager backend =
        buildBackend(std::min<int>(cores, countChunks(program)));
    if (failed(runPipeline(backend, program)))
      return failure();
  }
  schedule->erase();
  module->removeAttr(scheduleAttrName);
  for (ModuleOp program : programs)
    program->remove();
  SymbolTable symbols(module);
  for (OwningOpRef<ModuleOp> segment : programs) {
    auto program = segment->lookupSymbol<LLVM::GlobalOp>(avop::programSymbol);
    program.setLinkage(LLVM::Linkage::Internal);
    segments[segment->getSymNameAttr()].program = program;
    avop::absorb(symbols, *segment);
  }
  descriptor.emit(symbols, {}, tables.emit(symbols));
  return success();
}
