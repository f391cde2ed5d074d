//===- Elementary.h - Cheaper forms of elementary functions -----*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_SOLVER_ELEMENTARY_H
#define CEL_LIB_DIALECT_CEL_SOLVER_ELEMENTARY_H

#include "cel/Dialect/Cel/IR/Term.h"

namespace mlir::cel {

/// `exp(c (p + q)) = exp(c p) exp(c q)`, where each factor varies along fewer
/// axes, as a Gaussian's do. `p` and `q` must have one sign, so that a factor
/// leaves the range of numbers only if the product does.
void separateExponentials(Block &block);

/// Gives each `exp` and `log` of a block's samples a loop of its own. Among a
/// fit's many sums, a CPU cannot look far enough ahead to overlap the long
/// chain of one sample with that of the next.
void isolateElementaryFunctions(Block &block);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_SOLVER_ELEMENTARY_H
