//===- Jam.h - Unroll and jam -----------------------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_JIT_TRANSFORMS_JAM_H
#define CEL_LIB_DIALECT_JIT_TRANSFORMS_JAM_H

#include "cel/Dialect/Jit/Analysis/Loop.h"

namespace mlir::jit {

/// Unrolls a parallel loop by `count`, and fuses the copies of its inner loops.
/// The original stays as the remainder loop.
void unrollAndJam(scf::ForOp loop, int64_t count);

/// Whether `loop` is a reduction whose rows share an operand, as in the product
/// of a matrix and a vector.
bool isReductionOfRows(Loop loop);
/// Jams those rows, if they are parallel.
void jamReductions(scf::ForOp loop);

/// Jams `rows` if its inner loop goes down an array's columns, as that of a
/// transposition does, so that it uses more of each line that it fetches.
void jamColumns(scf::ForOp rows);

} // namespace mlir::jit

#endif // CEL_LIB_DIALECT_JIT_TRANSFORMS_JAM_H
