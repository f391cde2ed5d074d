//===- VectorMath.h - Names of vector functions -----------------*- C++ -*-===//

#ifndef CEL_TARGET_VECTORMATH_H
#define CEL_TARGET_VECTORMATH_H

#include "llvm/Support/FormatVariadic.h"

namespace mlir::cel {

/// The vector function ABI's name for `scalar` on `lanes` at once. Kernels call
/// the form for no ISA, which --cel-select-vector-math replaces.
inline std::string getVectorFunctionName(llvm::StringRef scalar, int64_t lanes,
                                         size_t operands,
                                         llvm::StringRef isa = "_LLVM_") {
  return llvm::formatv("_ZGV{0}N{1}{2}_{3}", isa, lanes,
                       std::string(operands, 'v'), scalar);
}

} // namespace mlir::cel

#endif // CEL_TARGET_VECTORMATH_H
