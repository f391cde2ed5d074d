//===- MergeKernels.h - One copy of kernels that are the same ---*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_MERGEKERNELS_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_MERGEKERNELS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::avop {

/// Erases each kernel that repeats an earlier one, as those of batches and of
/// unrolled steps do. Maps its name to that of the one that stays.
DenseMap<StringAttr, StringAttr> mergeKernels(ModuleOp module);

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_MERGEKERNELS_H
