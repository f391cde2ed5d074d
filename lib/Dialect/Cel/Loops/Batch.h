//===- Batch.h - Matrices in the layout that vectorises ---------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_CEL_LOOPS_BATCH_H
#define CEL_LIB_DIALECT_CEL_LOOPS_BATCH_H

#include "cel/Dialect/Cel/IR/Matrices.h"

namespace mlir::cel {

// A batch has the axes (before, rows, columns, after), and a value for each row
// or column the axes (before, it, after). One of `before` and `after` is 1.

constexpr int64_t rowAxis = 1, columnAxis = 2;

/// Many small matrices go along the lanes, and a few large ones before them.
Term toBatch(Term matrices);
Term fromBatch(Term batch, ArrayRef<int64_t> shape);

/// Gives each row of a square batch its value, or each column.
Term spreadAlong(Term values, int64_t axis);
/// The number of each row or column, in the shape and the type of `like`.
Term numberAlong(Term like, int64_t axis);
Term createIdentity(Term like);
/// For each key, how many come before it in a stable sort.
Term countSmaller(Term keys);

/// Line `i` along `axis` of the result is the line `j` for which `chosen[i,
/// j]`. NaN anywhere stays.
Term selectLines(Term batch, Term chosen, int64_t axis);

using Terms = SmallVector<Term>;
using Step = function_ref<Terms(const Terms &)>;

/// Applies `step`, which may use nothing but its states. If `converges`, the
/// last of those is as `cel.converges` needs it.
Terms repeat(OpBuilder &builder, int64_t steps, const Terms &states, Step step,
             bool converges = false);

Term invertByElimination(OpBuilder &builder, Term batch);
Term diagonalizeByJacobi(OpBuilder &builder, Term batch);

} // namespace mlir::cel

#endif // CEL_LIB_DIALECT_CEL_LOOPS_BATCH_H
