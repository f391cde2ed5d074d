//===- Stream.h - The AVOps of a loop's chunks ------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_JIT_TRANSFORMS_STREAM_H
#define CEL_LIB_DIALECT_JIT_TRANSFORMS_STREAM_H

#include "cel/Dialect/Jit/Analysis/Loop.h"

namespace mlir::jit {

/// Chunk `c` runs block `c` of the iterations of `loop`. If `round` is a loop,
/// it also runs block `c + count`, and so on.
struct Chunking {
  ChunksOp chunks;
  Loop round, loop;
  /// The first iteration of all, before the loop was cut.
  Form lower;
  int64_t block, count;
  /// Of the whole loop, unless there are rounds.
  int64_t trips;
};

/// A module with one AVOp for each chunk. It has a buffer for each memref that
/// they write, and a kernel with their loops and their accesses to those.
OwningOpRef<ModuleOp> buildStream(const Chunking &chunking);

} // namespace mlir::jit

#endif // CEL_LIB_DIALECT_JIT_TRANSFORMS_STREAM_H
