//===- Schedule.h - Programs joined by loops --------------------*- C++ -*-===//
//
// A schedule calls segments, each a whole program, on fields that it holds in
// registers. Each register is assigned once in a run of its block, before it is
// read. A list is an offset into `integers`.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_RUNTIME_SCHEDULE_H
#define CEL_RUNTIME_SCHEDULE_H

#include "cel/Runtime/Program.h"

namespace cel::runtime {

inline constexpr int64_t noOperand = -1;

struct Register {
  int64_t bytes; ///< 0 for a history that is recomputed.
  /// The action of its block after which it is dead: -1 for an argument that
  /// nothing uses, and `numActions` if it is yielded.
  int64_t lastUse;
  /// The operand that its action expects to find in it, to update in place.
  int64_t updates;
};

struct Action {
  enum Kind : int64_t {
    Call, ///< `row` is one of `segments`.
    Loop, ///< `row` is one of `blocks`.
    /// Adds the second operand to a box of the first. `row` is a list: the
    /// bytes in a real number and, counting those, the box's offset, its rank,
    /// and the extent and stride of each axis.
    Patch
  };
  Kind kind;
  int64_t row;
  int64_t operands; ///< List of registers.
  int64_t numOperands;
  int64_t firstResult; ///< A register; the other results follow it.
  int64_t numResults;
};

/// Registers are numbered within their block, arguments first. Block 0 takes
/// the variables and parameters, in the order of the program's buffers, and
/// yields the results. Any other is the step of a `cel.iterate`.
struct Block {
  int64_t firstRegister; ///< A row of `registers`.
  int64_t numRegisters;
  int64_t firstAction; ///< A row of `actions`.
  int64_t numActions;
  int64_t yields; ///< List of registers.
  int64_t numYields;

  int64_t steps;
  int64_t reverse;
  int64_t numStates;
  int64_t numInputs;
  int64_t checkpoints;
  /// Whether it may end once its last state, a double, is 0.
  int64_t converges;
};

/// The kernels of the program that has this schedule are those of the segments,
/// one segment after another.
struct Schedule {
  int64_t numSegments;
  const CelProgram *const *segments;
  const Block *blocks;
  const Action *actions;
  const Register *registers;
  const int64_t *integers;
};

} // namespace cel::runtime

#endif // CEL_RUNTIME_SCHEDULE_H
