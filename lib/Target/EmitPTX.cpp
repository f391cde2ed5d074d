//===- EmitPTX.cpp - A GPU's kernels as the text of PTX -------------------===//

#include "cel/Target/Backend.h"
#include "cel/Target/DeviceMath.h"
#include "cel/Target/Passes.h"
#include "cel/Target/Program.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EMITPTXPASS
#include "cel/Target/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Vectors have one lane. The driver's compiler unrolls and schedules.
static constexpr StringLiteral optimizations =
    "function(scalarizer<load-store>,sroa,nvvm-intr-range,early-cse),"
    "cgscc(inline),globaldce,"
    "function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "infer-address-spaces,correlated-propagation,loop-mssa(loop-rotate),"
    "early-cse<memssa>,simplifycfg,infer-alignment,adce)";

static std::unique_ptr<llvm::TargetMachine> createMachine() {
  initializeBackends();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, "sm_75", "+ptx70", {}, std::nullopt));
}

static LogicalResult linkMath(llvm::Module &module, Location loc) {
  std::unique_ptr<llvm::Module> library =
      llvm::cantFail(llvm::getLazyBitcodeModule(
          {getDeviceMathBitcode(), "math"}, module.getContext()));
  library->setDataLayout(module.getDataLayout());
  library->setTargetTriple(module.getTargetTriple());
  for (llvm::Function &function : module)
    if (llvm::Function *own = library->getFunction(function.getName());
        !function.isIntrinsic() &&
        function.isDeclaration() !=
            (own && own->getFunctionType() == function.getFunctionType()))
      return emitError(loc) << "'" << function.getName()
                            << (own ? "' is an elementary function of a GPU"
                                    : "' does not exist on a GPU");
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded))
    return emitError(loc, "cannot link the elementary functions");
  for (llvm::Function &function : module)
    if (!function.isDeclaration() &&
        function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  return success();
}

static LogicalResult emitPTX(ModuleOp device, SmallString<0> &ptx) {
  selectVectorMath(device, 0);
  std::unique_ptr<llvm::TargetMachine> machine = createMachine();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateToLLVMIR(device, context, *machine);
  if (!module || failed(linkMath(*module, device.getLoc())))
    return failure();
  std::string error = generateCode(*module, *machine, optimizations, ptx);
  return error.empty() ? success() : emitError(device.getLoc(), error);
}

namespace {
struct EmitPTX : mlir::cel::impl::EmitPTXPassBase<EmitPTX> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registerBuiltinDialectTranslation(registry);
    registerLLVMDialectTranslation(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto device = module.lookupSymbol<ModuleOp>(deviceSymbol);
    auto strings = module.lookupSymbol<LLVM::GlobalOp>(stringsSymbol);
    auto before = dyn_cast_if_present<StringAttr>(
        strings ? strings.getValueAttr() : Attribute());
    if (!device || !before || before.empty())
      return markAllAnalysesPreserved();
    SmallString<0> ptx;
    if (failed(emitPTX(device, ptx)))
      return signalPassFailure();
    device.erase();
    std::string text = (before.getValue().drop_back() + ptx).str() + '\0';
    Builder b(module);
    strings.setGlobalType(LLVM::LLVMArrayType::get(b.getI8Type(), text.size()));
    strings.setValueAttr(b.getStringAttr(text));
  }
};
} // namespace
