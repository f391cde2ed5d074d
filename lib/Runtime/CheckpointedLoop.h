//===- CheckpointedLoop.h - One run of a time loop --------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_CHECKPOINTEDLOOP_H
#define CEL_LIB_RUNTIME_CHECKPOINTEDLOOP_H

#include "Player.h"

namespace cel::runtime {

/// Runs a time loop, and recomputes the states before any step from binomial
/// checkpoints. That is fastest when steps are requested from last to first. It
/// lives as long as any of the loop's histories does.
class CheckpointedLoop {
public:
  CheckpointedLoop(Player &player, const Block &step, Fields operands);

  /// Runs every step, writes one row a step into each of `stacks` that has
  /// data, and leaves the final states in `last`.
  CelStatus runToEnd(const Fields &stacks, Fields &last);

private:
  struct Checkpoint {
    int64_t taken; ///< Steps so far.
    Fields states;
    /// It has only the states whose histories are read.
    bool partial = false;
  };

  /// Maps a step count to a row of the inputs and outputs. Its own inverse.
  int64_t orient(int64_t index) const {
    return step.reverse ? step.steps - 1 - index : index;
  }
  CelStatus takeStep(Checkpoint &now, const Fields &stacks);
  void dropUnrecorded(Checkpoint &checkpoint) const;
  /// Makes `kept.back()` the states after `taken` steps.
  CelStatus seek(int64_t taken, const Fields &stacks);

  Player &player;
  const Block &step;
  /// The inputs, and then the captures.
  Fields operands;
  /// The checkpoints, in step order. An entry beyond the `step.checkpoints`
  /// allowed is temporary, and is advanced in place.
  std::vector<Checkpoint> kept;
  Fields destinations;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_CHECKPOINTEDLOOP_H
