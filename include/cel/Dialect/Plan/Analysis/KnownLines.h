//===- KnownLines.h - Selections known at compile time ----------*- C++ -*-===//
//
// Once a loop along such a selection is unrolled, the lines that it drops are
// neither computed nor stored, and those that it zeroes leave the arithmetic.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_KNOWNLINES_H
#define CEL_DIALECT_PLAN_ANALYSIS_KNOWNLINES_H

#include "cel/Dialect/Plan/IR/Plan.h"
#include "llvm/ADT/BitVector.h"

namespace mlir::plan {

/// An element of `field`, if that is a table that is not complex.
std::optional<double> getKnownElement(Value field, ArrayRef<int64_t> position);

/// Whether `field` has a known mask or `plan.take` along a short `axis`.
bool selectsKnownLines(Value field, int64_t axis);

/// The positions along `axis` that are ever read of what `sink` writes, if only
/// a known `plan.take` reads it. Otherwise empty.
llvm::BitVector findWantedLines(Operation *sink, int64_t axis);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_KNOWNLINES_H
