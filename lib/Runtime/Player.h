//===- Player.h - Runs a program that has time loops ------------*- C++ -*-===//
//
// Such a program is a `Schedule` of calls to loop-free programs, its segments.
// Fields are reference-counted, and their memory is never written while it is
// shared. So a checkpoint, or a state that a step passes on, needs no copy, and
// a call's results cannot overlap its operands.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_RUNTIME_PLAYER_H
#define CEL_LIB_RUNTIME_PLAYER_H

#include "Instance.h"
#include "Pool.h"
#include "cel/Runtime/Schedule.h"

namespace cel::runtime {

class CheckpointedLoop;

struct Field {
  /// Non-owning if the array belongs to the caller.
  std::shared_ptr<std::byte> data;
  /// A version number: fields with equal stamps have the same address and
  /// contents, so a segment need not bind its parameter again.
  uint64_t stamp = 0;
  /// A history, which is one state at every step, has no data. It names the
  /// loop that recomputes it and the index of that state.
  std::shared_ptr<CheckpointedLoop> source;
  int64_t state = 0;
};
using Fields = std::vector<Field>;

class Player {
public:
  explicit Player(Instance &owner);

  CelStatus allocate();
  double getWorkingBytes() const;

  /// Records that a parameter has been bound again.
  void touch(int64_t row) { stamps[row] = ++lastStamp; }

  /// `addresses` has an entry for each of the program's buffers.
  CelStatus run(void *const *addresses, CelKernelTime *kernelTimes);

  /// Runs `block` on the arguments in `fields`, and replaces them with what it
  /// yields. If `destinations[i]` has data, yield `i` is also stored there.
  CelStatus play(const Block &block, Fields &fields,
                 const Fields &destinations);

  /// Row `index` of `stack`, whose rows have `bytes` each.
  Field getRow(const Field &stack, int64_t index, int64_t bytes);
  CelStatus checkInterrupt();

  const Schedule &schedule;
  Device &device;

private:
  struct Segment {
    std::unique_ptr<Instance> instance;
    int64_t firstKernel;
    /// For each variable and parameter, its index in the segment's buffers and
    /// the stamp of the field that it was last bound to.
    std::vector<std::pair<int64_t, uint64_t>> arguments;
  };

  /// Takes memory for a result from the pool, unless it has a destination.
  CelStatus claim(Field &result, int64_t bytes);
  /// Like `claim`, but the result starts with the contents of `old`. It reuses
  /// the memory of `old` if that is not shared, and copies otherwise.
  CelStatus claimUpdate(Field &result, const Field &old, int64_t bytes);
  CelStatus perform(const Action &action, Fields &operands,
                    std::span<Field> results, const Register *kinds);
  CelStatus call(Segment &segment, const Fields &operands,
                 std::span<Field> results, const Register *kinds);
  CelStatus loop(const Block &step, Fields operands, std::span<Field> results,
                 const Register *kinds);

  Instance &owner;
  Pool pool;
  std::vector<Segment> segments;
  std::vector<uint64_t> stamps; ///< For each of the program's buffers.
  uint64_t lastStamp = 0;
  CelKernelTime *times = nullptr;
  std::vector<const void *> arrays;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_PLAYER_H
