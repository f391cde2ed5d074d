//===- Kernel.h - Kernels, decoded for the interpreter ----------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_KERNEL_H
#define CEL_TEST_GPU_DRIVER_KERNEL_H

#include "Memory.h"

#include <array>
#include <cfenv>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace standin {

constexpr unsigned warpSize = 32;

/// A register, which has a word for each lane of a warp. The bits above a
/// value's width mean nothing. Constants and parameters have slots too.
using Slot = uint32_t;

/// The slots that every kernel has. Each of the last four has an x, y and z.
enum FixedSlot : Slot {
  Zero,
  Discarded,
  Carry,
  LaneIndex,
  DynamicShared,
  ThreadIndex,
  BlockIndex = ThreadIndex + 3,
  BlockSize = BlockIndex + 3,
  GridSize = BlockSize + 3,
  NumFixedSlots = GridSize + 3
};

/// Computes all lanes of `result` from up to four sources, whatever they hold.
using LaneFunction = void (*)(Word *result, const Word *, const Word *,
                              const Word *, const Word *);

struct Instruction {
  enum Kind : uint8_t {
    Compute,
    /// Faults unless its source is a nonzero value of `size` bytes.
    CheckDivisor,
    /// The first source is the address, and a store's values follow.
    Load,
    Store,
    // Only at those below can lanes part or wait.
    Branch,
    Switch,
    Barrier,
    WarpBarrier,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    Exit,
    Trap
  };

  Kind kind = Compute;
  bool isGuarded = false, isGuardNegated = false;
  /// No lane that is idle now will read the result.
  bool mayClobber = false;
  Slot guard = Zero;
  std::array<Slot, 4> results = {Discarded, Discarded, Discarded, Discarded};
  std::array<Slot, 5> sources = {};

  LaneFunction function = nullptr;
  int rounding = FE_TONEAREST;

  /// An access moves `count` elements of `size` bytes.
  Space space = Space::Generic;
  Access access = Access::Read;
  uint8_t size = 0, count = 1;
  bool isSigned = false, hasShortAddress = false;
  int64_t offset = 0;

  /// The next instruction for a branch, and an index of `tables` for a switch.
  uint32_t target = 0;
  uint32_t line = 0;

  bool isControl() const { return kind >= Branch; }
};

/// An entry, with the functions that it calls inlined.
struct Kernel {
  struct Parameter {
    /// One for every eight bytes.
    std::vector<Slot> slots;
    Word size;
  };

  std::string name;
  std::vector<Instruction> code;
  std::vector<std::vector<uint32_t>> tables;
  std::vector<Parameter> parameters;
  std::vector<std::pair<Slot, Word>> constants;
  Slot numSlots = NumFixedSlots;
  Word sharedBytes = 0, localBytes = 0;
  Word maxThreads = 1024, requiredThreads = 0, maxDynamicBytes = 0;
  std::shared_ptr<Region> constMemory;
};

struct Module {
  std::map<std::string, std::shared_ptr<Kernel>, std::less<>> kernels;
  /// The allocations that hold its global variables.
  std::vector<Word> globals;
  /// Ten times the PTX version, and ten times the compute capability.
  unsigned version = 0, target = 0;
};

/// Fails with the line and the name of whatever is not supported.
Module parseModule(std::string_view ptx, Heap &heap);

/// Lets values that live in one basic block share slots, so that a warp's
/// registers stay in the cache.
void shareSlots(Kernel &kernel);

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  std::array<Word, 3> grid, block;
  Word dynamicBytes;
  std::vector<std::pair<Slot, Word>> arguments;
};

/// Sums over all threads.
struct Work {
  Word instructions = 0, globalBytes = 0, distinctBytes = 0, sharedBytes = 0;
};

/// Runs every thread, and adds what they did to `work`.
void execute(const Launch &launch, const Heap &heap, Work &work);

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_KERNEL_H
