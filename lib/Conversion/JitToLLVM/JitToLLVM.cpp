//===- JitToLLVM.cpp - Lowers loops to a program --------------------------===//

#include "../AVOpToLLVM/Descriptor.h"
#include "../AVOpToLLVM/Lowering.h"
#include "Kernel.h"
#include "Lanes.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Verifier.h"
#include "cel/Runtime/Loops.h"
#include "cel/Target/VectorMath.h"

#include "cel/Conversion/Passes.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::cel {
#define GEN_PASS_DEF_CONVERTJITTOLLVMPASS
#include "cel/Conversion/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::jit;

/// The estimated cycles between two polls for Ctrl-C: under a millisecond.
static constexpr int64_t pollPeriodCycles = 1 << 20;
/// Assumed for an iteration of a `while` loop.
static constexpr double whileIterationCycles = 256;
/// A variable trip count up to this is short, whatever its value.
static constexpr int64_t maxShortTrips = 256;
/// A loop that is estimated to take this long polls: tens of milliseconds.
static constexpr double longLoopCycles = 1e8;
/// An iteration this long hides the cost of counting, so a loop with a variable
/// trip count polls even if it is estimated to be short.
static constexpr double longIterationCycles = 500;

namespace {
struct ConvertJitToLLVM
    : mlir::cel::impl::ConvertJitToLLVMPassBase<ConvertJitToLLVM> {
  void runOnOperation() override;
};
} // namespace

static void callLibrary(MathOp op, SymbolTable &symbols) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type element = getElementTypeOrSelf(op.getType());
  std::string name = (op.getFunction() + (element.isF32() ? "f" : "")).str();
  if (auto type = dyn_cast<VectorType>(op.getType()))
    name = mlir::cel::getVectorFunctionName(name, type.getNumElements(),
                                            op.getArguments().size());
  auto callee = symbols.lookup<func::FuncOp>(name);
  if (!callee) {
    callee = func::FuncOp::create(
        b.getLoc(), name,
        b.getFunctionType(op.getArguments().getTypes(), op.getType()));
    callee.setPrivate();
    symbols.insert(callee);
  }
  op->replaceAllUsesWith(func::CallOp::create(b, callee, op.getArguments()));
  op.erase();
}

static bool runsEachOnce(ModuleOp nest, size_t count) {
  auto streams = nest.getOps<avop::StreamOp>();
  if (!llvm::hasSingleElement(streams) || !(*streams.begin()).getCores())
    return false;
  DenseSet<size_t> seen;
  for (Operation &op : (*streams.begin()).getOps())
    if (auto run = dyn_cast<avop::RunOp>(op);
        !run || run.getIndices().size() != 1 ||
        size_t(run.getIndices()[0]) >= count ||
        !seen.insert(run.getIndices()[0]).second)
      return false;
  return seen.size() == count;
}

/// Whether an innermost loop steps through an array, which bounds its length.
static bool walksArray(Loop loop) {
  return llvm::any_of(loop.getBody(), [&](Operation &op) {
    if (!isa<memref::LoadOp, memref::StoreOp, vector::LoadOp, vector::StoreOp,
             vector::MaskedLoadOp, vector::MaskedStoreOp>(op))
      return false;
    Value index =
        op.getOperand(1 + !isa<MemRefType>(op.getOperand(0).getType()));
    return llvm::any_of(Form::of(index).terms, [&](auto term) {
      // An index that may be negative is a choice between two that step.
      if (auto choice = term.first.template getDefiningOp<arith::SelectOp>())
        return Form::of(choice.getTrueValue())[loop.getIndex()] &&
               Form::of(choice.getFalseValue())[loop.getIndex()];
      return term.first == loop.getIndex();
    });
  });
}

/// Whether the nest has a trip count that may be large at run time, so that its
/// estimated cycles are no bound.
static bool isOpen(Loop loop) {
  Form trips = loop.getTrips();
  return (!trips.isConstant() && trips.getInterval().high > maxShortTrips) ||
         llvm::any_of(getChildren(loop), isOpen);
}

/// Polls for Ctrl-C in each `while`, and in each `for` that may be long. The
/// loops add their estimated cycles to a counter, and poll when it reaches the
/// period.
static void addPolls(func::FuncOp function) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  Value zero = makeIndex(b, 0);
  Value spent = memref::AllocOp::create(
      b, MemRefType::get(ShapedType::kDynamic, b.getIndexType()),
      makeIndex(b, 1));
  memref::StoreOp::create(b, zero, spent, zero);
  auto spend = [&](Value cycles) {
    Value total = arith::AddIOp::create(
        b, memref::LoadOp::create(b, spent, zero), cycles);
    memref::StoreOp::create(b, total, spent, zero);
    return total;
  };
  function.walk([&](Operation *op) {
    double cycles = whileIterationCycles;
    if (Loop loop = op) {
      cycles = guessCycles(loop) / std::max(guessTrips(loop), 1.0);
      bool mayBeLong = isOpen(loop);
      if (mayBeLong && getChildren(loop).empty() && walksArray(loop)) {
        b.setInsertionPoint(op);
        spend(arith::MaxSIOp::create(b, loop.getTrips().build(b), zero));
        mayBeLong = false;
      }
      if (!mayBeLong && guessCycles(loop) < longLoopCycles &&
          (cycles < longIterationCycles || loop.getTrips().isConstant()))
        return;
    } else if (!isa<scf::WhileOp>(op)) {
      return;
    }
    b.setInsertionPointToStart(&op->getRegions().back().front());
    Value total = spend(
        makeIndex(b, int64_t(std::clamp<double>(cycles, 1, pollPeriodCycles))));
    Value isDue = arith::CmpIOp::create(b, arith::CmpIPredicate::sge, total,
                                        makeIndex(b, pollPeriodCycles));
    b.setInsertionPointToStart(scf::IfOp::create(b, isDue).thenBlock());
    memref::StoreOp::create(b, zero, spent, zero);
    FailOp::create(b, ValueRange(), ::cel::runtime::failedInterrupt);
  });
}

static LogicalResult lowerControlFlow(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(
      module, target, std::move(patterns),
      {.foldingMode = DialectConversionFoldingMode::Never});
}

/// The runtime needs only each operation's core and index, and the frame. No
/// stream is an evaluation, so only `runtime::LoopProgram` will run them.
static avop::Descriptor describe(ModuleOp module, ArrayRef<ModuleOp> nests) {
  ImplicitLocOpBuilder b(module.getLoc(), module.getContext());
  OwningOpRef<ModuleOp> program = ModuleOp::create(b);
  if (Attribute text = module->removeAttr(avop::explanationAttrName))
    (*program)->setAttr(avop::explanationAttrName, text);
  b.setInsertionPointToEnd(program->getBody());
  auto frame = avop::BufferOp::create(b, "frame", avop::Role::variable, 8);
  ArrayAttr boxes = b.getArrayAttr(
      b.getAttr<avop::BoxAttr>(avop::Mode::read, FlatSymbolRefAttr::get(frame),
                               0, ArrayRef<int64_t>(), ArrayRef<int64_t>()));
  IntegerAttr one = b.getI64IntegerAttr(1);
  b.createBlock(&avop::StreamOp::create(b, b.getStringAttr("main"),
                                        b.getArrayAttr({}), one, one)
                     .getRegion());
  avop::RunOp::create(b, FlatSymbolRefAttr::get(b.getContext(), "main"),
                      b.getDenseI64ArrayAttr({}), boxes,
                      b.getI64IntegerAttr(0));
  for (ModuleOp nest : nests)
    for (auto stream :
         llvm::make_early_inc_range(nest.getOps<avop::StreamOp>())) {
      stream->moveBefore(program->getBody(), program->getBody()->end());
      stream.setPreparesAttr(b.getArrayAttr({}));
      for (auto run : stream.getOps<avop::RunOp>()) {
        run.setKernel(*nest.getName());
        run.setBoxesAttr(boxes);
      }
    }
  return avop::Descriptor(*program);
}

void ConvertJitToLLVM::runOnOperation() {
  ModuleOp module = getOperation();
  SymbolTable symbols(module);
  auto main = symbols.lookup<func::FuncOp>("main");
  auto isFlat = [](Type type) {
    auto memref = dyn_cast<MemRefType>(type);
    return !memref || memref.getShape() == ArrayRef(ShapedType::kDynamic);
  };
  if (!main || main.isExternal() ||
      main.walk([&](Operation *op) {
            return WalkResult(
                success(llvm::all_of(op->getOperandTypes(), isFlat) &&
                        llvm::all_of(op->getResultTypes(), isFlat)));
          })
          .wasInterrupted()) {
    module.emitError("expected a function @main, after --jit-flatten");
    return signalPassFailure();
  }

  SmallVector<ChunksOp> launches;
  main.walk([&](ChunksOp chunks) { launches.push_back(chunks); });
  SmallVector<ModuleOp> nests;
  SmallVector<StringRef> streams{"main"};
  for (ChunksOp chunks : launches) {
    auto nest = symbols.lookup<ModuleOp>(chunks.getStream());
    if (!nest || llvm::is_contained(nests, nest) ||
        !runsEachOnce(nest, chunks.getCount())) {
      chunks.emitOpError(
          "needs a stream of its own, which runs each chunk once");
      return signalPassFailure();
    }
    bool capturesVector = false;
    visitUsedValuesDefinedAbove(chunks.getRegion(), [&](OpOperand *use) {
      capturesVector |= isa<VectorType>(use->get().getType()) &&
                        !matchPattern(use->get(), m_Constant());
    });
    if (capturesVector) {
      chunks.emitOpError("uses a vector from outside, which no word can pass");
      return signalPassFailure();
    }
    nests.push_back(nest);
    streams.push_back(chunks.getStream());
  }
  // Here, so that no pipeline can skip the verifier or change the code after
  // it.
  if (failed(verifyKernel(main)))
    return signalPassFailure();
  expandOffsets(main);
  avop::Descriptor descriptor = describe(module, nests);
  for (auto nest : llvm::make_early_inc_range(module.getOps<ModuleOp>()))
    symbols.erase(nest);

  main.walk([&](MathOp op) { callLibrary(op, symbols); });
  SmallVector<func::FuncOp> functions{main};
  for (ChunksOp chunks : launches)
    functions.push_back(outline(chunks, symbols));
  llvm::for_each(functions, addPolls);
  llvm::for_each(functions, expandMasks);
  if (failed(lowerControlFlow(module)))
    return signalPassFailure();
  auto entries = llvm::map_to_vector(functions, [&](func::FuncOp function) {
    return lowerToKernel(function, function == main, streams, symbols)
        .getSymNameAttr();
  });
  if (failed(avop::lowerToLLVM(module, LLVMTypeConverter(&getContext()),
                               RewritePatternSet(&getContext()))))
    return signalPassFailure();

  module->removeAttr(assumeAttrName);
  module->removeAttr(journalAttrName);
  SymbolTable lowered(module);
  descriptor.emit(lowered, llvm::map_to_vector(entries, [&](StringAttr name) {
                    return lowered.lookup<LLVM::LLVMFuncOp>(name);
                  }));
}
