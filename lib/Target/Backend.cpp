//===- Backend.cpp - From the LLVM dialect to machine code ----------------===//

#include "cel/Target/Backend.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Target/LLVMIR/LLVMTranslationInterface.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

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
