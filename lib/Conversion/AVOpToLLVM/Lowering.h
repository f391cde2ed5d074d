//===- Lowering.h - From upstream dialects to the LLVM dialect --*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_LOWERING_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_LOWERING_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::avop {

/// Lowers all of `module`, by `patterns` and by those for `arith`, `cf`,
/// `func`, `math`, `ub` and `vector`.
LogicalResult lowerToLLVM(ModuleOp module, const LLVMTypeConverter &converter,
                          RewritePatternSet patterns,
                          SymbolTableCollection *symbols = nullptr);

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_LOWERING_H
