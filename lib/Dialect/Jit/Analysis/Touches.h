//===- Touches.h - The elements that each access may touch ------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_JIT_ANALYSIS_TOUCHES_H
#define CEL_LIB_DIALECT_JIT_ANALYSIS_TOUCHES_H

#include "../../AVOp/Analysis/Atoms.h"
#include "cel/Dialect/Jit/IR/Jit.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::jit {

/// A load or a store. For a vector, any one of its active lanes.
struct Touch {
  Operation *op;
  Value memref;
  bool writes;
  SmallVector<avop::Form, 2> indices, sizes;
  ArrayRef<int64_t> trusted;
  /// What holds whenever it happens.
  avop::Facts facts;
  /// Null outside chunks, and for a chunk's own arrays.
  ChunksOp chunks;
  /// Congruent to the chunk's number, modulo their count.
  avop::Form block;
};

struct Touches {
  avop::Atoms atoms;
  /// For each atom, whether two chunks may disagree on it.
  std::vector<bool> isLocal;
  /// The atoms of loops, whose ranges follow from their bounds.
  DenseSet<avop::Atom> counters;
  std::vector<Touch> all;
  /// For each check at the entry, the cases in which the call goes on.
  SmallVector<SmallVector<avop::Facts>, 0> assumptions;
  /// The atoms up to the last of those checks.
  size_t assumedAtoms = 0;
};

/// Fails, with an error, on an access whose element it cannot tell.
FailureOr<Touches> findFinalTouches(func::FuncOp function);
/// Before flattening. Skips the loops that neither contain `scope` nor lie in
/// it.
Touches findEarlyTouches(func::FuncOp function, Operation *scope);

} // namespace mlir::jit

#endif // CEL_LIB_DIALECT_JIT_ANALYSIS_TOUCHES_H
