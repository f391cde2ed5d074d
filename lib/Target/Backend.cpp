//===- Backend.cpp - From the LLVM dialect to machine code ----------------===//

#include "cel/Target/Backend.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Target/LLVMIR/LLVMTranslationInterface.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/LoopSimplify.h"

#include <mutex>

using namespace mlir;

void mlir::cel::initializeBackends() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

std::unique_ptr<llvm::Module>
mlir::cel::translateToLLVMIR(ModuleOp source, llvm::LLVMContext &context,
                             const llvm::TargetMachine &machine) {
  // Inside a pass, the registry must have them already.
  if (!source.getContext()
           ->getLoadedDialect<BuiltinDialect>()
           ->getRegisteredInterface<LLVMTranslationDialectInterface>()) {
    registerBuiltinDialectTranslation(*source.getContext());
    registerLLVMDialectTranslation(*source.getContext());
  }
  std::unique_ptr<llvm::Module> module = translateModuleToLLVMIR(
      source, context, "cel", /*disableVerification=*/true);
  if (!module)
    return nullptr;
  module->setTargetTriple(machine.getTargetTriple());
  module->setDataLayout(machine.createDataLayout());
  std::string problem;
  llvm::raw_string_ostream os(problem);
  if (!llvm::verifyModule(*module, &os))
    return module;
  emitError(source.getLoc()) << "invalid LLVM IR: " << problem;
  return nullptr;
}

namespace {
/// Strength reduction tries every way to group the terms of an address, and the
/// counters of the outer loops make too many. It cannot see through a `freeze`.
struct FreezeInvariants : llvm::PassInfoMixin<FreezeInvariants> {
  static constexpr unsigned minDepth = 3;

  /// A constant term is left in sight, as it is free in an address.
  static bool isSum(llvm::Value *value) {
    if (auto *address = dyn_cast<llvm::GetElementPtrInst>(value))
      return !address->hasAllConstantIndices();
    auto *op = dyn_cast<llvm::BinaryOperator>(value);
    return op && op->getType()->isIntegerTy() &&
           (op->getOpcode() == llvm::Instruction::Mul || op->isShift() ||
            !isa<llvm::Constant>(op->getOperand(1)));
  }

  static void freeze(llvm::Loop &loop) {
    llvm::DenseMap<llvm::Value *, llvm::Value *> frozen;
    auto end = loop.getLoopPreheader()->getTerminator()->getIterator();
    for (llvm::BasicBlock *block : loop.blocks())
      for (llvm::Instruction &user : *block)
        for (llvm::Use &use : user.operands()) {
          if (!isSum(use) || !isSum(&user) || !loop.isLoopInvariant(use))
            continue;
          llvm::Value *&own = frozen[use];
          if (!own)
            own = new llvm::FreezeInst(use, "", end);
          use.set(own);
        }
  }

  static llvm::PreservedAnalyses run(llvm::Function &function,
                                     llvm::FunctionAnalysisManager &analyses) {
    for (llvm::Loop *loop :
         analyses.getResult<llvm::LoopAnalysis>(function).getLoopsInPreorder())
      if (loop->isInnermost() && loop->getLoopDepth() >= minDepth &&
          loop->getLoopPreheader())
        freeze(*loop);
    return llvm::PreservedAnalyses::none();
  }
};
} // namespace

static void optimize(llvm::Module &module, llvm::TargetMachine &machine,
                     StringRef optimizations) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, optimizations));
  if (!machine.getTargetTriple().isNVPTX()) {
    llvm::FunctionPassManager last;
    last.addPass(llvm::LoopSimplifyPass());
    last.addPass(FreezeInvariants());
    passes.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(last)));
  }
  passes.run(module, modules);
}

std::string mlir::cel::generateCode(llvm::Module &module,
                                    llvm::TargetMachine &machine,
                                    StringRef optimizations,
                                    SmallString<0> &code,
                                    raw_ostream *listing) {
  std::string error;
  // The default handler ends the process.
  module.getContext().setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo *diagnostic, void *error) {
        llvm::raw_string_ostream os(*static_cast<std::string *>(error));
        llvm::DiagnosticPrinterRawOStream printer(os);
        if (diagnostic->getSeverity() == llvm::DS_Error)
          diagnostic->print(printer);
      },
      &error);
  optimize(module, machine, optimizations);
  if (listing)
    *listing << module;
  llvm::raw_svector_ostream os(code);
  llvm::legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, os, nullptr,
                              machine.getTargetTriple().isNVPTX()
                                  ? llvm::CodeGenFileType::AssemblyFile
                                  : llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  return error;
}
