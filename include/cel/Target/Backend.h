//===- Backend.h - From the LLVM dialect to machine code --------*- C++ -*-===//

#ifndef CEL_TARGET_BACKEND_H
#define CEL_TARGET_BACKEND_H

#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::cel {

/// Registers LLVM's back ends for this machine and for PTX.
void initializeBackends();

/// Null, with an error, if `source` does not translate to valid IR.
std::unique_ptr<llvm::Module>
translateToLLVMIR(ModuleOp source, llvm::LLVMContext &context,
                  const llvm::TargetMachine &machine);

/// Runs the passes `optimizations`, prints the result to any `listing`, and
/// gives an object file or the text of PTX. Returns LLVM's errors, if any.
std::string generateCode(llvm::Module &module, llvm::TargetMachine &machine,
                         StringRef optimizations, SmallString<0> &code,
                         raw_ostream *listing = nullptr);

} // namespace mlir::cel

#endif // CEL_TARGET_BACKEND_H
