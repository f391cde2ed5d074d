//===- Convolution.h - Direct and Fourier convolution -----------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_TRANSFORMS_CONVOLUTION_H
#define CEL_LIB_DIALECT_CEL_TRANSFORMS_CONVOLUTION_H

#include "cel/Dialect/Cel/IR/Cel.h"

namespace mlir::cel {

/// Whether `op` is to be a sum of shifted products, and not transforms.
bool isDirect(ConvolveOp op);

/// Builds the result of `op` by its method, or by the cheaper one.
Value expandConvolution(OpBuilder &builder, ConvolveOp op);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_TRANSFORMS_CONVOLUTION_H
