//===- Phases.h - Work that waits for arguments that come late --*- C++ -*-===//

#ifndef CEL_DIALECT_PLAN_ANALYSIS_PHASES_H
#define CEL_DIALECT_PLAN_ANALYSIS_PHASES_H

#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// The first phase in which an argument can be read.
int64_t getReadyPhase(BlockArgument argument);

/// The first phase that needs something.
struct Deadline {
  /// From the attributes of a result, which may be null.
  static Deadline of(DictionaryAttr attributes);

  void meet(Deadline other) {
    phase = std::min(phase, other.phase);
    isDeferred |= other.isDeferred;
  }
  int64_t getStart() const { return isDeferred ? phase : 0; }

  int64_t phase = INT64_MAX;
  /// Whether the work waits until then, so that its buffers are not held early.
  bool isDeferred = false;
};

/// When some work is done. An earlier one compares less.
struct Phase {
  int64_t number = 0;
  /// Within a phase, deferred work comes first.
  bool canWait = true;
  /// The last phase whose arguments it depends on.
  int64_t awaited = 0;

  auto operator<=>(const Phase &) const = default;
};

/// For each stage and loop at the top of `function`, if any argument is late.
DenseMap<Operation *, Phase> findPhases(func::FuncOp function);

} // namespace mlir::plan

#endif // CEL_DIALECT_PLAN_ANALYSIS_PHASES_H
