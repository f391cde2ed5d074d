//===- AVOpToLLVM.cpp - Lowers a verified program to the LLVM dialect -----===//

#include "Descriptor.h"
#include "Launches.h"
#include "Lowering.h"
#include "MergeKernels.h"
#include "NearGathers.h"
#include "Polls.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"

#include "cel/Conversion/Passes.h"
#include "cel/Target/Machine.h"
#include "cel/Target/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::cel {
#define GEN_PASS_DEF_CONVERTAVOPTOLLVMPASS
#include "cel/Conversion/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::avop;

namespace {
struct ConvertAVOpToLLVMPass
    : mlir::cel::impl::ConvertAVOpToLLVMPassBase<ConvertAVOpToLLVMPass> {
  void runOnOperation() override;
};
} // namespace

/// A cache line, so that vector loads from constant tables do not straddle two.
static constexpr uint64_t tableAlignment = 64;
/// The prefetches that a core can issue in a row without stalling.
static constexpr ptrdiff_t maxPrefetchBurst = 16;
/// Fewer lanes are as quick to extract.
static constexpr int64_t minLoadedLanes = 4;

static void prepareMemory(ModuleOp module) {
  for (auto table : module.getOps<memref::GlobalOp>())
    table.setAlignment(
        std::max<uint64_t>(tableAlignment, table.getAlignment().value_or(0)));
  // Inside a loop, an alloca would take more stack on each iteration.
  for (auto function : module.getOps<func::FuncOp>())
    function.walk([&](memref::AllocaOp alloca) {
      if (alloca->getNumOperands() == 0)
        alloca->moveBefore(&function.front(), function.front().begin());
    });
  // Upstream finds the same alignment by making an LLVM context for each op.
  auto align = [layout = DataLayout(module)](auto access) {
    if (!access.getAlignment())
      access.setAlignment(
          layout.getTypeABIAlignment(access.getMemRefType().getElementType()));
  };
  module.walk([&](vector::LoadOp load) { align(load); });
  module.walk([&](vector::StoreOp store) { align(store); });
}

static LogicalResult lowerKernels(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.useBarePtrCallConv = true;
  LLVMTypeConverter converter(context, options);
  SymbolTableCollection symbols;

  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  vector::populateVectorMaskOpLoweringPatterns(patterns);
  vector::populateVectorMaskMaterializationPatterns(
      patterns, /*force32BitVectorIndices=*/false);
  vector::populateVectorStepLoweringPatterns(patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  if (failed(lowerToLLVM(module, converter, std::move(patterns), &symbols)))
    return failure();

  // Unlike a masked access, a plain one has to start inside its buffer.
  module.walk([](LLVM::GEPOp address) {
    if (llvm::all_of(address->getUsers(),
                     llvm::IsaPred<LLVM::LoadOp, LLVM::StoreOp>))
      address.setNoWrapFlags(address.getNoWrapFlags() |
                             LLVM::GEPNoWrapFlags::inbounds);
  });
  return success();
}

/// LLVM sinks the prefetches of a long block to its end, where the burst
/// stalls. A single-thread fence keeps each in place, and emits no instruction.
static void pinPrefetches(Block *block) {
  auto prefetches = llvm::to_vector(block->getOps<LLVM::Prefetch>());
  if (std::ssize(prefetches) <= maxPrefetchBurst)
    return;
  for (LLVM::Prefetch prefetch : prefetches) {
    OpBuilder b(prefetch);
    LLVM::FenceOp::create(b, prefetch.getLoc(), LLVM::AtomicOrdering::seq_cst,
                          "singlethread");
  }
}

/// Loads fetch all the lanes of a vector of indices sooner than extractions do.
/// They are volatile, or LLVM would turn them back.
static void loadLanes(LLVM::UMinOp indices) {
  auto type = dyn_cast<VectorType>(indices.getType());
  auto users = llvm::to_vector(indices->getUsers());
  if (!type || type.getNumElements() < minLoadedLanes ||
      std::ssize(users) != type.getNumElements() ||
      !llvm::all_of(users, [](Operation *user) {
        return isa<LLVM::ExtractElementOp>(user) &&
               matchPattern(user->getOperand(1), m_Constant());
      }))
    return;
  auto b = ImplicitLocOpBuilder::atBlockBegin(
      indices.getLoc(), &indices->getParentRegion()->front());
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  Value slot = LLVM::AllocaOp::create(
      b, pointer, type, LLVM::ConstantOp::create(b, b.getI32Type(), 1));
  b.setInsertionPointAfter(indices);
  LLVM::StoreOp::create(b, indices, slot, /*alignment=*/0, /*isVolatile=*/true);
  for (Operation *user : users) {
    b.setInsertionPoint(user);
    Type element = type.getElementType();
    Value address =
        LLVM::GEPOp::create(b, pointer, element, slot, user->getOperand(1));
    user->replaceAllUsesWith(LLVM::LoadOp::create(
        b, element, address, /*alignment=*/0, /*isVolatile=*/true));
    user->erase();
  }
}

/// A non-temporal store must be aligned, which a caller's array need not be.
/// Tests the address, and falls back to a plain store.
static void guardAlignment(LLVM::StoreOp store) {
  uint64_t bytes = DataLayout().getTypeSize(store.getValue().getType());
  if (!llvm::isPowerOf2_64(bytes) || store.getAlignment().value_or(0) >= bytes)
    return;
  Block *head = store->getBlock();
  Block *tail = head->splitBlock(store->getNextNode());
  Block *streaming = head->splitBlock(store);
  auto b = ImplicitLocOpBuilder::atBlockEnd(store.getLoc(), streaming);
  LLVM::BrOp::create(b, tail);
  Block *plain = b.createBlock(tail);
  cast<LLVM::StoreOp>(b.clone(*store)).setNontemporal(false);
  LLVM::BrOp::create(b, tail);
  store.setAlignment(bytes);

  b.setInsertionPointToEnd(head);
  auto constant = [&](uint64_t n) -> Value {
    return LLVM::ConstantOp::create(b, b.getI64Type(), static_cast<int64_t>(n));
  };
  Value address = LLVM::PtrToIntOp::create(b, b.getI64Type(), store.getAddr());
  Value excess = LLVM::AndOp::create(b, address, constant(bytes - 1));
  LLVM::CondBrOp::create(
      b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, excess, constant(0)),
      streaming, plain);
}

/// The verifier has shown that the different buffers of one operation share no
/// memory that is written. Arguments that are always one buffer are merged.
static void markNoAlias(LLVM::LLVMFuncOp kernel,
                        ArrayRef<const Descriptor::Entry *> entries) {
  size_t first = entries.front()->numIndices;
  auto numBoxes = entries.front()->buffers.size();
  for (size_t i = 0; i < numBoxes; ++i) {
    bool unique = true;
    for (size_t j = 0; j < numBoxes; ++j) {
      size_t same = llvm::count_if(entries, [&](const auto *entry) {
        return entry->buffers[i] == entry->buffers[j];
      });
      if (same == entries.size() && j < i)
        kernel.getArgument(first + i).replaceAllUsesWith(
            kernel.getArgument(first + j));
      unique &= same == 0 || same == entries.size();
    }
    if (unique)
      kernel.setArgAttr(first + i, LLVM::LLVMDialect::getNoAliasAttrName(),
                        UnitAttr::get(kernel.getContext()));
  }
}

/// Builds the `runtime::Kernel` that unpacks the arguments of `kernel`.
static LLVM::LLVMFuncOp buildEntry(LLVM::LLVMFuncOp kernel,
                                   const Descriptor::Entry &entry) {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getContext());
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  auto function = LLVM::LLVMFuncOp::create(
      b, (kernel.getName() + ".entry").str(),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  {pointer, pointer}),
      LLVM::Linkage::Internal);
  b.setInsertionPointToStart(function.addEntryBlock(b));

  SmallVector<Value> arguments;
  auto load = [&](Type type, Value list, int32_t position) {
    Value address = LLVM::GEPOp::create(b, pointer, type, list,
                                        ArrayRef<LLVM::GEPArg>{position});
    arguments.push_back(LLVM::LoadOp::create(b, type, address));
  };
  for (size_t i = 0; i < entry.numIndices; ++i)
    load(b.getI64Type(), function.getArgument(1), i);
  for (int64_t row : entry.buffers)
    load(pointer, function.getArgument(0), row);
  LLVM::CallOp::create(b, kernel, arguments);

  // The runtime's release store does not order non-temporal stores.
  bool streams = false;
  kernel.walk([&](LLVM::StoreOp store) { streams |= store.getNontemporal(); });
  if (streams)
    LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86.sse.sfence"),
                                  ValueRange());
  LLVM::ReturnOp::create(b, ValueRange());
  return function;
}

static void eraseStreams(ModuleOp module) {
  module->removeAttr(explanationAttrName);
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (isa<BufferOp, StreamOp>(op))
      op.erase();
}

static LogicalResult lowerForDevice(ModuleOp module) {
  FailureOr<Launches> launches = Launches::of(module);
  if (failed(launches))
    return failure();
  Descriptor descriptor(module);
  eraseStreams(module);
  launches->lowerForalls(module);
  prepareMemory(module);
  if (failed(lowerKernels(module)))
    return failure();
  launches->outline(module);
  SymbolTable symbols(module);
  descriptor.emit(symbols, {});
  return success();
}

void ConvertAVOpToLLVMPass::runOnOperation() {
  ModuleOp module = getOperation();
  if (failed(verifyProgram(module)))
    return signalPassFailure();
  if (Operation *clash = module.lookupSymbol(programSymbol)) {
    clash->emitError() << "the name @" << programSymbol << " is reserved";
    return signalPassFailure();
  }

  if (target::isForDevice(module))
    return failed(lowerForDevice(module)) ? signalPassFailure() : void();

  Descriptor descriptor(module);
  eraseStreams(module);
  auto getKernel = [merged = mergeKernels(module)](const auto &entry) {
    return merged.lookup_or(entry.kernel, entry.kernel);
  };
  prepareMemory(module);
  expandNearGathers(module);
  insertPolls(module);
  if (failed(lowerKernels(module)))
    return signalPassFailure();
  returnOnPolls(module);
  module.walk(pinPrefetches);
  SmallVector<LLVM::UMinOp> clamps;
  module.walk([&](LLVM::UMinOp clamp) { clamps.push_back(clamp); });
  llvm::for_each(clamps, loadLanes);
  SmallVector<LLVM::StoreOp> streaming;
  module.walk([&](LLVM::StoreOp store) {
    if (store.getNontemporal())
      streaming.push_back(store);
  });
  llvm::for_each(streaming, guardAlignment);

  DenseMap<StringAttr, SmallVector<const Descriptor::Entry *>> callers;
  for (const Descriptor::Entry &entry : descriptor.getEntries())
    callers[getKernel(entry)].push_back(&entry);
  // Nothing is known about the arguments of a call from another kernel.
  module.walk([&](LLVM::CallOp call) {
    if (FlatSymbolRefAttr callee = call.getCalleeAttr())
      callers.erase(callee.getAttr());
  });
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (!function.isExternal())
      function.setLinkage(LLVM::Linkage::Internal);
    if (auto it = callers.find(function.getSymNameAttr()); it != callers.end())
      markNoAlias(function, it->second);
  }

  SymbolTable symbols(module);
  SmallVector<LLVM::LLVMFuncOp> functions;
  for (const Descriptor::Entry &entry : descriptor.getEntries()) {
    functions.push_back(
        buildEntry(symbols.lookup<LLVM::LLVMFuncOp>(getKernel(entry)), entry));
    symbols.insert(functions.back());
  }
  descriptor.emit(symbols, functions);
}

void mlir::cel::buildBackendPipeline(OpPassManager &pm, int cores) {
  pm.addPass(createMapMemoryPass());
  pm.addPass(createSchedulePass({.cores = cores}));
  // This verifies the program itself, so that no pipeline can leave that out.
  pm.addPass(mlir::cel::createConvertAVOpToLLVMPass());
  pm.addPass(mlir::cel::createEmitPTXPass());
}
