//===- Player.h - Plays a schedule of segments ------------------*- C++ -*-===//
//
// Fields are counted references to memory that never changes while it is
// shared. So a checkpoint, or a state that a step passes on, costs no copy, and
// a call's results cannot overlap its operands.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_RUNTIME_PLAYER_H
#define CEL_LIB_RUNTIME_PLAYER_H

#include "Instance.h"
#include "Pool.h"
#include "cel/Runtime/Schedule.h"

namespace cel::runtime {

class Sweep;

struct Field {
  /// Has no owner if it is the caller's.
  std::shared_ptr<std::byte> data;
  /// Fields with one stamp have the same address and contents.
  uint64_t stamp = 0;
  /// In place of data: the loop of which this is a history, and which state's.
  std::shared_ptr<Sweep> source;
  int64_t state = 0;
};
using Fields = std::vector<Field>;

class Player {
public:
  explicit Player(Instance &owner);

  CelStatus allocate();
  double getWorkingBytes() const;

  /// Notes that a parameter has been bound.
  void touch(int64_t row) { stamps[row] = ++lastStamp; }

  /// `addresses` has an entry for each of the program's buffers.
  CelStatus run(void *const *addresses, CelKernelTime *kernelTimes);

  /// Takes the arguments of `block` in `fields`, and leaves there what it
  /// yields. Yield `i` also ends up in `homes[i]`, if that has data.
  CelStatus play(const Block &block, Fields &fields, const Fields &homes);

  /// Row `index` of `stack`, whose rows have `bytes` each.
  Field getRow(const Field &stack, int64_t index, int64_t bytes);
  CelStatus checkInterrupt();

  const Schedule &schedule;

private:
  struct Segment {
    std::unique_ptr<Instance> instance;
    int64_t firstKernel;
    /// The rows of its variables and parameters, and what each was bound to.
    std::vector<std::pair<int64_t, uint64_t>> arguments;
  };

  /// Gives a result memory, unless it has a home already.
  CelStatus claim(Field &result, int64_t bytes);
  /// As `claim`, with the contents of `old`: its memory, if that is not shared.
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
