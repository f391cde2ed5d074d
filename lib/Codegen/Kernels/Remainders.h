//===- Remainders.h - A stencil's core, and its edges -----------*- C++ -*-===//

#ifndef CEL_LIB_CODEGEN_KERNELS_REMAINDERS_H
#define CEL_LIB_CODEGEN_KERNELS_REMAINDERS_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

/// Emits a loop with no other inside it, for the stages in `owner`. If they ask
/// for peeling, the loop becomes a core that tests no
/// bounds, and remainders for faces, edges and corners.
void emitInnermostLoop(KernelContext &context, Operation *owner, int64_t trips,
                       Chunk chunk, function_ref<void(Index)> body);

/// The same for one step with loops inside: it is emitted once for the core of
/// the loops around it, and once for the rest.
void emitPeeledStep(KernelContext &context, StageOp stage,
                    function_ref<void()> body);

} // namespace mlir::plan

#endif // CEL_LIB_CODEGEN_KERNELS_REMAINDERS_H
