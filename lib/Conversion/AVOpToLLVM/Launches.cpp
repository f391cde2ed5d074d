//===- Launches.cpp - The kernels of a GPU's program ----------------------===//

#include "Launches.h"

#include "cel/Target/Machine.h"
#include "cel/Target/Program.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::avop;

static constexpr int64_t maxThreads = 1024, maxBlocks = 1 << 20;
/// Of the widest load, which is all that the runtime's buffers gain from.
static constexpr int64_t maxAlignment = 16;
static constexpr unsigned sharedAddressSpace = 3;

static int64_t getAlignment(BufferOp buffer) {
  if (!buffer.isCallerOwned())
    return maxAlignment;
  Type element = cast<ShapedType>(*buffer.getField()).getElementType();
  if (auto complex = dyn_cast<ComplexType>(element))
    return complex.getElementType().getIntOrFloatBitWidth() / 4;
  return llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

FailureOr<Launches> Launches::of(ModuleOp module) {
  SymbolTable symbols(module);
  int64_t blockBytes = target::getMachine(module).getBlockBytes();
  Launches all;
  for (StreamOp stream : module.getOps<StreamOp>())
    for (Operation &op : stream.getOps()) {
      auto run = dyn_cast<RunOp>(op);
      if (!run || run.getCore().value_or(0) != 0)
        return op.emitOpError("cannot run on a GPU, whose one core launches "
                              "kernels and does nothing else");
      Kernel kernel{Launch::of(symbols.lookup(run.getKernel())), {}};
      if (kernel.launch.threads < 1 || kernel.launch.threads > maxThreads ||
          kernel.launch.blocks > maxBlocks)
        return op.emitOpError() << "needs a kernel with " << blocksAttrName
                                << " up to " << maxBlocks << ", and "
                                << threadsAttrName << " up to " << maxThreads;
      int64_t locals = 0;
      for (BoxAttr box : run.getBoxRange()) {
        auto buffer = symbols.lookup<BufferOp>(box.getBuffer().getAttr());
        bool isLocal = buffer.getRole() == Role::local;
        if (isLocal &&
            (++locals > 1 || std::cmp_greater(buffer.getBytes(), blockBytes)))
          return op.emitOpError()
                 << "can have one local buffer on this GPU, of up to "
                 << blockBytes << " bytes";
        kernel.arguments.push_back(
            {isLocal, box.getMode() == Mode::read, getAlignment(buffer)});
      }
      if (!run.getIndices().empty() ||
          !mlir::cel::isIdentifier(run.getKernel()) ||
          !all.kernels.try_emplace(run.getKernelAttr().getAttr(), kernel)
               .second)
        return op.emitOpError("needs a kernel of its own on a GPU, with no "
                              "indices, whose name is an identifier");
    }
  // A barrier in a callee might not be reached by all threads.
  WalkResult calls = module.walk([&](func::CallOp call) -> WalkResult {
    if (symbols.lookup<func::FuncOp>(call.getCallee()).isExternal())
      return success();
    return call.emitOpError("can only call an elementary function on a GPU");
  });
  if (calls.wasInterrupted())
    return failure();
  return all;
}

/// Iteration n goes to worker n modulo their number.
static void lowerForall(ForallOp loop, Launch launch) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  int64_t trips = llvm::product_of(loop.getExtents());
  int64_t workers = (loop.getLevel() == Level::threads ? 1 : launch.blocks) *
                    (loop.getLevel() == Level::blocks ? 1 : launch.threads);
  // A GPU divides 32-bit integers several times as fast.
  Type type = b.getIntegerType(llvm::isInt<32>(trips + workers) ? 32 : 64);
  auto number = [&](int64_t n) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, n));
  };
  auto read = [&](StringRef name) {
    Value id = LLVM::CallIntrinsicOp::create(
                   b, b.getI32Type(),
                   b.getStringAttr("llvm.nvvm.read.ptx.sreg." + name), {})
                   .getResult(0);
    return type.isInteger(32) ? id : arith::ExtUIOp::create(b, type, id);
  };
  auto multiplyAdd = [&](Value x, int64_t factor, Value y) -> Value {
    auto flags =
        arith::IntegerOverflowFlags::nsw | arith::IntegerOverflowFlags::nuw;
    return arith::AddIOp::create(
        b, arith::MulIOp::create(b, x, number(factor), flags), y, flags);
  };
  Value n = read(loop.getLevel() == Level::threads ? "tid.x" : "ctaid.x");
  if (loop.getLevel() == Level::grid)
    n = multiplyAdd(n, launch.threads, read("tid.x"));

  if (trips > workers) {
    auto rounds = scf::ForOp::create(
        b, number(0), number(llvm::divideCeilSigned(trips, workers)),
        number(1));
    b.setInsertionPointToStart(rounds.getBody());
    n = multiplyAdd(rounds.getInductionVar(), workers, n);
  }
  if (trips % workers != 0)
    b.setInsertionPointToStart(
        scf::IfOp::create(b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                                   n, number(trips)))
            .thenBlock());
  for (BlockArgument counter : llvm::reverse(loop.getBody()->getArguments())) {
    Value extent = number(loop.getExtents()[counter.getArgNumber()]);
    counter.replaceAllUsesWith(arith::IndexCastUIOp::create(
        b, b.getIndexType(),
        counter.getArgNumber() == 0 ? n
                                    : arith::RemUIOp::create(b, n, extent)));
    n = arith::DivUIOp::create(b, n, extent);
  }
  loop.getBody()->getTerminator()->erase();
  b.getInsertionBlock()->getOperations().splice(
      b.getInsertionPoint(), loop.getBody()->getOperations());

  b.setInsertionPoint(loop);
  if (loop.getLevel() == Level::threads)
    LLVM::CallIntrinsicOp::create(
        b, b.getStringAttr("llvm.nvvm.barrier.cta.sync.aligned.all"),
        ValueRange(arith::ConstantOp::create(b, b.getI32IntegerAttr(0))));
  loop.erase();
}

void Launches::lowerForalls(ModuleOp module) const {
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (auto found = kernels.find(function.getSymNameAttr());
        found != kernels.end()) {
      function.walk(
          [&](ForallOp loop) { lowerForall(loop, found->second.launch); });
      function->removeAttr(blocksAttrName);
      function->removeAttr(threadsAttrName);
    } else if (!function.isExternal()) {
      function.erase();
    }
  }
}

void Launches::outline(ModuleOp module) const {
  ImplicitLocOpBuilder b(module.getLoc(), module.getContext());
  auto device = ModuleOp::create(b, mlir::cel::deviceSymbol);
  device.getBody()->getOperations().splice(device.getBody()->end(),
                                           module.getBody()->getOperations());
  module.push_back(device);
  SymbolTable symbols(device);
  auto shared = LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
      LLVM::Linkage::External, "cel_shared", Attribute(), maxAlignment,
      sharedAddressSpace);
  symbols.insert(shared);

  for (auto function : device.getOps<LLVM::LLVMFuncOp>()) {
    if (function.isExternal())
      continue;
    const Kernel &kernel = kernels.at(function.getSymNameAttr());
    function.setCConv(LLVM::CConv::PTX_Kernel);
    function.setPassthroughAttr(b.getArrayAttr(b.getStrArrayAttr(
        {"nvvm.maxntid", std::to_string(kernel.launch.threads)})));
    b.setInsertionPointToStart(&function.front());
    llvm::BitVector locals(function.getNumArguments());
    for (auto [index, argument] : llvm::enumerate(kernel.arguments)) {
      function.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                          b.getI64IntegerAttr(argument.alignment));
      // With these on what is written, an access could move past a barrier.
      if (argument.isReadOnly)
        for (StringRef name : {LLVM::LLVMDialect::getNoAliasAttrName(),
                               LLVM::LLVMDialect::getReadonlyAttrName()})
          function.setArgAttr(index, name, b.getUnitAttr());
      if (!argument.isLocal)
        continue;
      locals.set(index);
      Value pointer = function.getArgument(index);
      pointer.replaceAllUsesWith(LLVM::AddrSpaceCastOp::create(
          b, pointer.getType(), LLVM::AddressOfOp::create(b, shared)));
    }
    // The interface's own eraseArguments fails on a function with no result.
    SmallVector<Type> kept(locals.size() - locals.count(),
                           LLVM::LLVMPointerType::get(b.getContext()));
    function_interface_impl::eraseFunctionArguments(
        function, locals,
        LLVM::LLVMFunctionType::get(function.getFunctionType().getReturnType(),
                                    kept));
  }
}
