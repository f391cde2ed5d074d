//===- Prefetch.h - Fetching large buffers ahead of their use ---*- C++ -*-===//
//
// A prefetch cannot fault, so a wrong guess does no harm.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_CONVERSION_PLANTOAVOP_PREFETCH_H
#define CEL_LIB_CONVERSION_PLANTOAVOP_PREFETCH_H

#include "Evaluator.h"

namespace mlir::plan {

void prefetch(KernelContext &context, ArrayRef<Place> lines);

/// What `access` touches when its stage is at `position`, ignoring any shift.
Places findLines(KernelContext &context, const Access &access,
                 const Position &position);

/// What a loop that goes through memory in order needs soon after `touched`.
Places findLinesAhead(KernelContext &context, Places touched);

} // namespace mlir::plan

#endif // CEL_LIB_CONVERSION_PLANTOAVOP_PREFETCH_H
