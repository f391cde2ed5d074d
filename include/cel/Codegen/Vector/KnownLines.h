//===- KnownLines.h - Selections known at compile time ----------*- C++ -*-===//
//
// Once a loop along such a selection is unrolled, the lines that it drops are
// neither computed nor stored, and those that it zeroes leave the arithmetic.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_CODEGEN_VECTOR_KNOWNLINES_H
#define CEL_CODEGEN_VECTOR_KNOWNLINES_H

#include "cel/Codegen/Vector/Index.h"

#include "cel/Dialect/Plan/IR/Plan.h"
#include "llvm/ADT/BitVector.h"

namespace mlir::plan {

/// An element of `field`, if that is a real or boolean table and `position` is
/// constant.
std::optional<double> getKnownElement(Value field, const Position &position);

/// Whether `field` has a known mask or `plan.take` along a short `axis`.
bool selectsKnownLines(Value field, int64_t axis);

/// The positions along `axis` that are ever read of what `sink` writes, if only
/// a known `plan.take` reads it. Otherwise empty.
llvm::BitVector findWantedLines(Operation *sink, int64_t axis);

/// Whether known lines save work in the pass of a sweep that runs `segment`.
bool prunesPass(StageOp sweep, size_t segment);

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_KNOWNLINES_H
