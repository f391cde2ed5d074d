//===- Taps.h - Views and windows, from their axis rules --------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_VECTOR_TAPS_H
#define CEL_LIB_CODEGEN_VECTOR_TAPS_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// One vector of an op with the trait `SumOfTaps`.
Lanes sumTaps(KernelContext &context, Evaluator &evaluator, Operation *op,
              const Position &position);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_VECTOR_TAPS_H
