//===- PlanToAVOp.cpp - Buffers, and streams of kernel calls --------------===//

#include "Explain.h"
#include "cel/Codegen/Kernels/Kernel.h"
#include "cel/Dialect/Plan/Analysis/Check.h"
#include "cel/Dialect/Plan/Analysis/Layout.h"

#include "Boxes.h"
#include "cel/Codegen/Vector/Evaluator.h"
#include "cel/Conversion/Passes.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::cel {
#define GEN_PASS_DEF_CONVERTPLANTOAVOPPASS
#include "cel/Conversion/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::plan;
using avop::Mode;
using avop::Role;

static int64_t getPartialBytes(const Kernel &kernel, Value sum) {
  return getPartialsLayout(kernel, sum).getBytes() / kernel.calls;
}

namespace {
class ProgramEmitter {
public:
  explicit ProgramEmitter(func::FuncOp function)
      : function(function), module(function->getParentOfType<ModuleOp>()),
        globals(module), builder(function.getContext()) {}

  void run();

private:
  /// What a kernel's calls need besides the kernel.
  struct Extras {
    size_t kernel;
    SmallVector<FlatSymbolRefAttr> partials;
    FlatSymbolRefAttr local;
    int64_t nextSlot = 0;
  };

  avop::BufferOp createBuffer(Location loc, Role role, int64_t bytes);
  void declareArguments();
  void declareBuffer(AllocOp alloc);
  void declareKernel(Operation *root);
  avop::BoxAttr getRun(Mode mode, FlatSymbolRefAttr buffer, int64_t offset,
                       int64_t bytes);
  avop::BoxAttr getBox(Value buffer, ArrayRef<Access> accesses);
  void emitCall(Operation *root, Span chunk);
  void emitCalls(Operation *op);
  void emitTotalsWithin(Operation *op);
  void startStream(Location loc, StringRef name, ArrayAttr prepares);
  void emitWork(Operation *op);
  avop::BoxAttr getPlanes(Mode mode, Value buffer, int64_t axis = noAxis,
                          Span planes = {});
  void emitTransfer(Operation *op);

  func::FuncOp function;
  ModuleOp module;
  Globals globals;
  OpBuilder builder;

  DenseMap<Value, std::pair<FlatSymbolRefAttr, Layout>> buffers;
  SmallVector<Kernel> kernels;
  DenseMap<Operation *, Extras> extras;
  IRMapping transfers;
  /// The tiles that the loops being unrolled are at, outermost first.
  SmallVector<std::pair<LoopOp, Span>> current;
};
} // namespace

avop::BufferOp ProgramEmitter::createBuffer(Location loc, Role role,
                                            int64_t bytes) {
  OpBuilder detached(loc.getContext());
  auto buffer = avop::BufferOp::create(detached, loc, avop::stringifyRole(role),
                                       role, bytes);
  globals.insert(buffer);
  return buffer;
}

static FlatSymbolRefAttr refer(avop::BufferOp buffer) {
  return FlatSymbolRefAttr::get(buffer.getSymNameAttr());
}

static Role getRole(BlockArgument argument) {
  if (hasRole(argument, temporaryAttrName))
    return Role::temporary;
  if (hasRole(argument, resultAttrName))
    return Role::result;
  return hasRole(argument, cel::parameterAttrName) ? Role::parameter
                                                   : Role::variable;
}

void ProgramEmitter::declareArguments() {
  for (BlockArgument argument : function.getArguments()) {
    if (hasRole(argument, withinAttrName))
      continue;
    Role role = getRole(argument);
    unsigned number = argument.getArgNumber();
    auto empty = function.getArgAttrOfType<DenseI64ArrayAttr>(
        number, cel::emptyAttrName);
    avop::BufferOp buffer =
        createBuffer(argument.getLoc(), role, empty ? 0 : getBytes(argument));
    buffers[argument] = {refer(buffer), Layout::of(argument)};
    if (!buffer.isCallerOwned())
      continue;
    auto label = function.getArgAttrOfType<StringAttr>(
        number, role == Role::parameter ? cel::parameterAttrName
                                        : cel::variableAttrName);
    buffer.setLabelAttr(label ? label : buffer.getSymNameAttr());
    buffer.setField(
        RankedTensorType::get(empty ? empty.asArrayRef() : getShape(argument),
                              getElementType(argument)));
    if (hasRole(argument, assumedAttrName)) {
      buffer.setCountAttr(
          function.getArgAttrOfType<IntegerAttr>(number, cel::countAttrName));
      buffer.setPositionsAttr(function.getArgAttrOfType<DenseI64ArrayAttr>(
          number, cel::positionsAttrName));
    }
  }
  for (BlockArgument argument : function.getArguments())
    if (hasRole(argument, withinAttrName)) {
      FlatSymbolRefAttr host = buffers.at(findHost(argument).first).first;
      buffers[argument] = {host, Layout::of(argument)};
    }
}

void ProgramEmitter::declareBuffer(AllocOp alloc) {
  Layout layout = Layout::of(alloc);
  avop::BufferOp buffer = createBuffer(
      alloc.getLoc(),
      alloc.getSpace() == Space::prepared ? Role::prepared : Role::temporary,
      layout.getBytes());
  buffer.setSparse(alloc.getPacked());
  buffers[alloc] = {refer(buffer), layout};
}

void ProgramEmitter::declareKernel(Operation *root) {
  Extras &extra = extras[root];
  extra.kernel = kernels.size();
  const Kernel &kernel = kernels.emplace_back(emitKernel(root, globals));
  // A lone partial sum is the total.
  for (Value sum : kernel.sums)
    extra.partials.push_back(
        kernel.calls == 1
            ? buffers.at(sum).first
            : refer(createBuffer(sum.getLoc(), Role::temporary,
                                 kernel.calls * getPartialBytes(kernel, sum))));
  if (kernel.localBytes > 0)
    extra.local =
        refer(createBuffer(root->getLoc(), Role::local, kernel.localBytes));
}

avop::BoxAttr ProgramEmitter::getRun(Mode mode, FlatSymbolRefAttr buffer,
                                     int64_t offset, int64_t bytes) {
  return avop::BoxAttr::get(builder.getContext(), mode, buffer, offset, {bytes},
                            {1});
}

avop::BoxAttr ProgramEmitter::getBox(Value buffer, ArrayRef<Access> accesses) {
  auto spans = llvm::map_to_vector(
      getShape(buffer), [](int64_t extent) { return Span{0, extent}; });
  for (auto [loop, tiles] : current) {
    int64_t axis = accesses.front().getAxisTiledBy(loop);
    auto size = static_cast<int64_t>(loop.getTile());
    if (axis != noAxis && llvm::all_of(accesses, [&](const Access &access) {
          return access.getAxisTiledBy(loop) == axis;
        }))
      spans[axis] = {tiles.begin * size, tiles.end * size};
  }
  // A sweep may run its passes in the buffer that it reads.
  bool reads =
      !accesses.empty() && llvm::all_of(accesses, [&](const Access &access) {
        return access.isRead() && access.getStage().getWork() != buffer;
      });
  const auto &[symbol, layout] = buffers.at(buffer);
  return plan::getBox(layout, reads ? Mode::read : Mode::write, symbol, spans);
}

void ProgramEmitter::emitCall(Operation *root, Span chunk) {
  Extras &extra = extras[root];
  const Kernel &kernel = kernels[extra.kernel];
  int64_t slot = extra.nextSlot++;
  SmallVector<int64_t> indices;
  for (auto [loop, tiles] :
       ArrayRef(current).take_front(kernel.outerLoops.size()))
    indices.push_back(tiles.begin);
  // One launch runs all the blocks of a GPU's kernel.
  int64_t slots = kernel.threads > 0 ? kernel.calls : 1;
  if (kernel.threads == 0)
    indices.append({chunk.begin, chunk.end, slot});

  SmallVector<Attribute> boxes;
  for (const auto &[buffer, accesses] : kernel.buffers)
    boxes.push_back(getBox(buffer, accesses));
  for (auto [sum, partials] : llvm::zip(kernel.sums, extra.partials))
    boxes.push_back(getRun(Mode::write, partials,
                           slot * getPartialBytes(kernel, sum),
                           slots * getPartialBytes(kernel, sum)));
  if (extra.local)
    boxes.push_back(getRun(Mode::write, extra.local, 0, kernel.localBytes));
  avop::RunOp::create(builder, root->getLoc(), kernel.name.getValue(), indices,
                      builder.getArrayAttr(boxes), IntegerAttr());
}

/// The numbers in `span`, taken in turn from its halves, and so on within
/// those. Dealt out in this order, each core's chunks are neighbours, and the
/// same in each kernel, which spares traffic between their caches.
static SmallVector<int64_t> interleaveHalves(Span span) {
  if (span.size() == 1)
    return {span.begin};
  int64_t middle = span.end - span.size() / 2;
  SmallVector<int64_t> order;
  for (auto [first, second] :
       llvm::zip_longest(interleaveHalves({span.begin, middle}),
                         interleaveHalves({middle, span.end})))
    for (std::optional<int64_t> number : {first, second})
      if (number)
        order.push_back(*number);
  return order;
}

static bool canRunInAnyOrder(LoopOp loop) {
  return loop.getChunks() &&
         !loop.walk([&](AccumulateOp sum) {
                auto stage = cast<StageOp>(sum->getParentOp());
                return !sum.getPartial() &&
                               llvm::is_contained(sum.getAxes(),
                                                  getTiledAxis(stage, loop))
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              })
              .wasInterrupted();
}

void ProgramEmitter::emitCalls(Operation *op) {
  if (isa<StageOp>(op) || (isKernel(op) && target::isForDevice(op)))
    return emitCall(op, {0, 1});
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop)
    return;
  int64_t trips = loop.getTrips();
  auto steps = static_cast<int64_t>(loop.getChunks().value_or(trips));
  auto getStart = [&](int64_t step) { return step * trips / steps; };
  for (int64_t step : canRunInAnyOrder(loop)
                          ? interleaveHalves({0, steps})
                          : llvm::to_vector(llvm::seq(steps))) {
    Span tiles{getStart(step), getStart(step + 1)};
    current.emplace_back(loop, tiles);
    if (loop.getChunks())
      emitCall(op, tiles);
    else
      for (Operation &inner : *loop.getBody())
        emitCalls(&inner);
    current.pop_back();
  }
}

void ProgramEmitter::emitTotalsWithin(Operation *op) {
  op->walk([&](Operation *root) {
    if (!extras.contains(root))
      return;
    const Extras &extra = extras.at(root);
    const Kernel &kernel = kernels[extra.kernel];
    if (kernel.calls == 1 || kernel.sums.empty())
      return;
    SmallVector<Attribute> boxes;
    for (auto [sum, partials] : llvm::zip(kernel.sums, extra.partials))
      boxes.append({getRun(Mode::read, partials, 0,
                           kernel.calls * getPartialBytes(kernel, sum)),
                    getRun(Mode::write, buffers.at(sum).first, 0,
                           Layout::of(sum).getBytes())});
    if (kernel.threads > 0)
      boxes.push_back(getRun(Mode::write, extra.local, 0, getBlockSumBytes()));
    avop::RunOp::create(
        builder, root->getLoc(), emitTotals(kernel, globals).getValue(),
        ArrayRef<int64_t>(), builder.getArrayAttr(boxes), IntegerAttr());
  });
}

void ProgramEmitter::emitWork(Operation *op) {
  emitCalls(op);
  emitTotalsWithin(op);
}

/// With `noAxis`, all of the buffer.
avop::BoxAttr ProgramEmitter::getPlanes(Mode mode, Value buffer, int64_t axis,
                                        Span planes) {
  auto spans = llvm::map_to_vector(
      getShape(buffer), [](int64_t extent) { return Span{0, extent}; });
  if (axis != noAxis)
    spans[axis] = planes;
  const auto &[symbol, layout] = buffers.at(buffer);
  return plan::getBox(layout, mode, symbol, spans);
}

void ProgramEmitter::emitTransfer(Operation *op) {
  Location loc = op->getLoc();
  Type none = builder.getNoneType();
  auto getPart = [&](Mode mode, auto message) {
    return getPlanes(
        mode, message.getBuffer(), message.getAxisAttr().getInt(),
        {message.getBeginAttr().getInt(), message.getEndAttr().getInt()});
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](SendOp send) {
        transfers.map(send.getTransfer(),
                      avop::SendOp::create(builder, loc, none, send.getPeer(),
                                           send.getTag(),
                                           getPart(Mode::read, send)));
      })
      .Case([&](ReceiveOp receive) {
        transfers.map(receive.getTransfer(),
                      avop::SignalOp::create(
                          builder, loc, none, receive.getPeer(),
                          receive.getTag(), getPart(Mode::write, receive)));
      })
      .Case([&](AllReduceOp sum) {
        transfers.map(sum.getTransfer(),
                      avop::AllReduceOp::create(
                          builder, loc, none, getScalarType(sum.getSums()),
                          getPlanes(Mode::read, sum.getTerms()),
                          getPlanes(Mode::write, sum.getSums())));
      })
      .Case([&](WaitOp wait) {
        avop::WaitOp::create(builder, loc,
                             transfers.lookup(wait.getTransfer()));
      });
}

void ProgramEmitter::startStream(Location loc, StringRef name,
                                 ArrayAttr prepares) {
  builder.clearInsertionPoint();
  auto stream =
      avop::StreamOp::create(builder, loc, name, prepares, nullptr, nullptr);
  globals.insert(stream);
  builder.createBlock(&stream->getRegion(0));
}

void ProgramEmitter::run() {
  declareArguments();
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto alloc = dyn_cast<AllocOp>(op))
      declareBuffer(alloc);
    if (!isKernel(op))
      return WalkResult::advance();
    declareKernel(op);
    return WalkResult::skip();
  });

  auto getSymbol = [&](Value buffer) { return buffers.at(buffer).first; };
  for (PrepareOp prepare : function.getOps<PrepareOp>()) {
    startStream(prepare.getLoc(), "prepare",
                builder.getArrayAttr(llvm::to_vector_of<Attribute>(
                    llvm::map_range(prepare.getParameters(), getSymbol))));
    for (Operation &op : *prepare.getBody())
      emitWork(&op);
  }
  startStream(function.getLoc(), "evaluate", nullptr);
  for (Operation &op : function.front())
    if (isa<StageOp, LoopOp>(op))
      emitWork(&op);
    else
      emitTransfer(&op);
  module->setAttr(avop::explanationAttrName,
                  builder.getStringAttr(explain(function, kernels)));
  function.erase();
}

static LogicalResult checkEmittable(func::FuncOp function) {
  WalkResult result = function.walk([](Operation *op) -> WalkResult {
    if (isa<StageOp>(op->getParentOp()) && !Evaluator::canEvaluate(op))
      return op->emitOpError("needs --cel-gradient-pipeline first");
    return success();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct ConvertPlanToAVOp
    : mlir::cel::impl::ConvertPlanToAVOpPassBase<ConvertPlanToAVOp> {

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<scf::SCFDialect>();
  }

  void runOnOperation() override {
    auto functions = getOperation().getOps<func::FuncOp>();
    if (!llvm::hasSingleElement(functions)) {
      getOperation().emitError("expected exactly one function");
      return signalPassFailure();
    }
    // The user's name must not take the place of a library function's.
    func::FuncOp function = *functions.begin();
    function.setSymName("plan");
    if (failed(checkPlanned(function)) || failed(checkEmittable(function)))
      return signalPassFailure();
    ProgramEmitter(function).run();
  }
};
} // namespace
