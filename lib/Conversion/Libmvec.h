//===- Libmvec.h - The names of glibc's vector functions --------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_LIBMVEC_H
#define CEL_LIB_CONVERSION_LIBMVEC_H

#include "llvm/Support/FormatVariadic.h"

namespace mlir::cel {

/// The x86 form of `scalar` for `lanes` in a register of 128, 256 or 512 bits.
inline std::string getLibmvecName(llvm::StringRef scalar, int64_t bits,
                                  int64_t lanes, size_t operands) {
  return llvm::formatv("_ZGV{0}N{1}{2}_{3}", "bde"[bits / 256], lanes,
                       std::string(operands, 'v'), scalar);
}

} // namespace mlir::cel

#endif // CEL_LIB_CONVERSION_LIBMVEC_H
