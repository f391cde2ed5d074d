//===- Explain.h - The plan in a few lines ----------------------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_PLANTOAVOP_EXPLAIN_H
#define CEL_LIB_CONVERSION_PLANTOAVOP_EXPLAIN_H

#include "cel/Codegen/Kernels/Kernel.h"

namespace mlir::plan {

/// Describes `function`, whose kernels and buffers are in its module already.
std::string explain(func::FuncOp function, ArrayRef<Kernel> kernels);

} // namespace mlir::plan

#endif // CEL_LIB_CONVERSION_PLANTOAVOP_EXPLAIN_H
