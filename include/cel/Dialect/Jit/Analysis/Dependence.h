//===- Dependence.h - Order of iterations -----------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_ANALYSIS_DEPENDENCE_H
#define CEL_DIALECT_JIT_ANALYSIS_DEPENDENCE_H

#include "cel/Dialect/Jit/Analysis/Loop.h"

namespace mlir::jit {

/// No loop gets more lanes, so a longer dependence does not stop vectors.
constexpr int64_t maxLanes = 128;

/// The index of `loop` at the second access, minus that at the first.
struct Distance {
  Loop loop;
  std::optional<int64_t> least, most;
};

/// Whether `first` and `second`, in one run of `scope` and at these distances,
/// can use one element that either writes.
bool mayConflict(const Access &first, const Access &second, Operation *scope,
                 ArrayRef<Distance> distances);

/// Why the iterations of `loop` cannot be reordered, apart from the values that
/// it carries. Empty if they can.
std::string findOrder(Loop loop);
/// The same, for running them as lanes, statement by statement.
std::string findLaneOrder(Loop loop);
/// The arrays that order `loop`, if it does nothing but add to their elements.
SetVector<Value> findSharedSums(Loop loop);
/// Whether something in `op` ends the call at a point that should be exact.
bool hasOrderedExit(Operation *op);

/// A carried value whose iterations can be combined in any grouping.
struct Reduction {
  enum Kind : uint8_t {
    None,
    Add,
    ExactAdd,
    Mul,
    And,
    Or,
    Xor,
    Min,
    Max,
    UnsignedMin,
    UnsignedMax
  };
  static Reduction match(Loop loop, unsigned position);

  /// What each part but the first starts from.
  Value buildStart(ImplicitLocOpBuilder &b, Value init) const;
  /// On scalars, and on vectors but for `ExactAdd`.
  Value combine(ImplicitLocOpBuilder &b, Value x, Value y) const;

  Kind kind = None;
  int64_t site = 0;
};

/// Names a carried value of `loop` that is no reduction. Empty if all are.
std::string findRecurrence(Loop loop);

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_ANALYSIS_DEPENDENCE_H
