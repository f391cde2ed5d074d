//===- Prefetch.h - Fetching large buffers ahead of their use ---*- C++ -*-===//
//
// A prefetch cannot fault, so a wrong guess does no harm.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_CODEGEN_VECTOR_PREFETCH_H
#define CEL_CODEGEN_VECTOR_PREFETCH_H

#include "cel/Codegen/Vector/Evaluator.h"

namespace mlir::plan {

void prefetch(KernelContext &context, ArrayRef<Place> lines);

/// What `access` touches when its stage is at `position`, ignoring any shift.
Places findLines(KernelContext &context, const Access &access,
                 const Position &position);

/// How many scalars ahead to fetch, in a loop that goes through runs of
/// `elements` in order. Runs follow each other along `rowAxis`, if there is
/// one.
int64_t getLead(const Layout &layout, int64_t elements, int64_t rowAxis);

/// What such a loop needs soon after `touched`, of the buffers in `leads`.
Places findLinesAhead(KernelContext &context, Places touched,
                      const DenseMap<const Storage *, int64_t> &leads);

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_PREFETCH_H
