//===- Sweep.h - One run of a loop, and its checkpoints ---------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SWEEP_H
#define CEL_LIB_RUNTIME_SWEEP_H

#include "Player.h"

namespace cel::runtime {

/// Lives for as long as one of the loop's histories does, and can give the
/// states before any step. That is quickest from the last step to the first.
class Sweep {
public:
  Sweep(Player &player, const Block &step, Fields operands);

  /// Takes every step, and writes the rows of those `stacks` that have data.
  CelStatus runToEnd(const Fields &stacks, Fields &last);

private:
  struct Checkpoint {
    int64_t taken; ///< Steps so far.
    Fields states;
  };

  /// From a count of steps to a row of the inputs and outputs, and back.
  int64_t orient(int64_t index) const {
    return step.reverse ? step.steps - 1 - index : index;
  }
  CelStatus takeStep(Checkpoint &now, const Fields &stacks);
  /// Leaves the states after `taken` steps at the end of `kept`.
  CelStatus seek(int64_t taken, const Fields &stacks);

  Player &player;
  const Block &step;
  /// The inputs, and then the captures.
  Fields operands;
  /// In the order of their steps. One past `step.checkpoints` is only passing.
  std::vector<Checkpoint> kept;
  Fields homes;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SWEEP_H
