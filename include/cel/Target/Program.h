//===- Program.h - Finds the program in the LLVM dialect --------*- C++ -*-===//

#ifndef CEL_TARGET_PROGRAM_H
#define CEL_TARGET_PROGRAM_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::cel {

constexpr StringLiteral programSuffix = "_program";

/// The module of a GPU's kernels, within that of their program.
constexpr StringLiteral deviceSymbol = "device";
/// A program's texts. Its PTX comes last.
constexpr StringLiteral stringsSymbol = "cel.strings";

/// The `CelProgram` that --convert-avop-to-llvm made, or null.
LLVM::GlobalOp findProgram(ModuleOp module);

/// Whether `text` is an ASCII identifier in C.
bool isIdentifier(StringRef text);

/// Does what --cel-select-vector-math does.
void selectVectorMath(ModuleOp module, int64_t vectorBits);

} // namespace mlir::cel

#endif // CEL_TARGET_PROGRAM_H
