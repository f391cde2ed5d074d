//===- DeviceMath.h - Elementary functions for a GPU ------------*- C++ -*-===//

#ifndef CEL_TARGET_DEVICEMATH_H
#define CEL_TARGET_DEVICEMATH_H

#include "llvm/ADT/StringRef.h"

namespace mlir::cel {

/// An nvptx64 module, for any GPU, that defines the C library's elementary
/// functions (`sinf`, `sin`, ...) to 4 ulp. It needs `fmul` and `fadd` to round
/// as written, so it must not be compiled with `FPOpFusion::Fast`.
llvm::StringRef getDeviceMathBitcode();

} // namespace mlir::cel

#endif // CEL_TARGET_DEVICEMATH_H
