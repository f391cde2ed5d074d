//===- Interpreter.cpp - Runs a kernel's threads --------------------------===//

// The lanes of a warp that are at the same instruction run together, which
// spreads the cost of dispatch. That order is only one of those that a GPU may
// choose, so Region checks that no other would give another result.

#include "Kernel.h"

#include <algorithm>
#include <cstring>

using namespace standin;
using std::to_string;

namespace {

using Mask = uint32_t;

struct alignas(64) Register {
  Word lanes[warpSize];
};

struct Warp {
  Register *registers;
  uint32_t firstThread;
  /// Each lane that is `alive` is ready, waits for its warp or waits for its
  /// block. `pcs` holds the next instruction of those that are not running.
  Mask alive = 0, ready = 0, waiting = 0;
  uint32_t pcs[warpSize] = {};
  uint32_t lastBarrier = 0;

  Word *operator[](Slot slot) const { return registers[slot].lanes; }
};

class Interpreter {
public:
  Interpreter(const Launch &launch, const Heap &heap, Work &work);
  void run();

private:
  void runBlock();
  bool passBarrier();
  void runWarp(Warp &warp);
  void runLanes(Warp &warp, Mask lanes, uint32_t rejoin);
  void divert(Warp &warp, Mask lanes);
  bool meet(Warp &warp, Mask lanes);
  void shuffle(Warp &warp, Mask lanes);
  void compute(const Warp &warp, Mask lanes);
  template <Access Kind> void accessAs(const Warp &warp, Mask lanes);
  template <Access Kind, class T> void access(const Warp &warp, Mask lanes);
  Region &locate(Space space, Word &address, unsigned size);

  const Launch &launch;
  const Kernel &kernel;
  const Heap &heap;
  Work &work;
  Word numThreads, blockIndex = 0;
  std::vector<Warp> warps;
  Region shared;
  std::vector<Region> locals;
  const Instruction *current;
  Clock clock;
};

} // namespace

template <class F>
[[gnu::always_inline]] static inline void forEachLane(Mask lanes, F visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(std::countr_zero(lanes));
}

static Mask lanesWhere(const Word *predicate) {
  Mask lanes = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    lanes |= Mask(predicate[lane] & 1) << lane;
  return lanes;
}

/// Those of `lanes` whose next instruction is `pc`.
static Mask lanesAt(const Warp &warp, Mask lanes, uint32_t pc) {
  Mask found = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    found |= Mask(warp.pcs[lane] == pc) << lane;
  return found & lanes;
}

static uint32_t earliest(const Warp &warp, Mask lanes) {
  uint32_t pc = ~0u;
  forEachLane(lanes, [&](int lane) { pc = std::min(pc, warp.pcs[lane]); });
  return pc;
}

static void moveTo(Warp &warp, Mask lanes, uint32_t pc) {
  forEachLane(lanes, [&](int lane) { warp.pcs[lane] = pc; });
}

/// Stamps outlast launches, so time goes on from one to the next.
static uint32_t advanceTime() {
  static uint32_t time = Stamp::longAgo;
  require(++time, Code::LaunchFailed, "too many barriers for one process");
  return time;
}

static std::array<Word, 3> unravel(Word index, std::array<Word, 3> extents) {
  return {index % extents[0], index / extents[0] % extents[1],
          index / extents[0] / extents[1]};
}

Interpreter::Interpreter(const Launch &launch, const Heap &heap, Work &work)
    : launch(launch), kernel(*launch.kernel), heap(heap), work(work),
      numThreads(launch.block[0] * launch.block[1] * launch.block[2]),
      shared(kernel.sharedBytes + launch.dynamicBytes, /*perBlock=*/true),
      current(kernel.code.data()) {
  // Kept between launches, since fresh pages cost more than a small kernel.
  static auto &storage = *new std::vector<Register>;
  Word numWarps = (numThreads + warpSize - 1) / warpSize;
  storage.resize(std::max(storage.size(), numWarps * kernel.numSlots));

  for (Word i = 0; i < numWarps; ++i) {
    Warp warp{&storage[i * kernel.numSlots], uint32_t(i * warpSize)};
    auto fill = [&](Slot slot, Word value) {
      std::fill_n(warp[slot], warpSize, value);
    };
    fill(Zero, 0);
    fill(DynamicShared, originOf(Space::Shared) + kernel.sharedBytes);
    for (const auto *values : {&kernel.constants, &launch.arguments})
      for (auto [slot, value] : *values)
        fill(slot, value);
    for (unsigned axis = 0; axis < 3; ++axis) {
      fill(BlockSize + axis, launch.block[axis]);
      fill(GridSize + axis, launch.grid[axis]);
    }
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      warp[LaneIndex][lane] = lane;
      auto index = unravel(warp.firstThread + lane, launch.block);
      for (unsigned axis = 0; axis < 3; ++axis)
        warp[ThreadIndex + axis][lane] = index[axis];
    }
    warps.push_back(warp);
  }
  if (kernel.localBytes)
    for (Word i = 0; i < numThreads; ++i)
      locals.emplace_back(kernel.localBytes, /*perBlock=*/true);
}

/// Turns `address` into an offset in the region that it returns.
[[gnu::always_inline]] inline Region &
Interpreter::locate(Space space, Word &address, unsigned size) {
  if (space == Space::Generic) {
    space = Space::Global;
    for (Space other : {Space::Shared, Space::Local, Space::Const})
      if (address - offsetOf(address) == windowOf(other))
        space = other;
    address -= windowOf(space);
  }
  if (space == Space::Global) {
    Region *region = heap.find(address);
    require(region, Code::IllegalAddress, "an address in no allocation");
    address = offsetOf(address);
    work.globalBytes += size;
    return *region;
  }
  address -= originOf(space);
  if (space == Space::Shared) {
    work.sharedBytes += size;
    return shared;
  }
  if (space == Space::Const) {
    require(current->kind == Instruction::Load, Code::IllegalAddress,
            "a write to constant memory");
    return *kernel.constMemory;
  }
  require(!locals.empty(), Code::IllegalAddress, "there is no local memory");
  return locals[clock.now.thread];
}

template <Access Kind, class T>
void Interpreter::access(const Warp &warp, Mask lanes) {
  const Instruction instruction = *current;
  unsigned size = sizeof(T) * instruction.count;
  const Word *addresses = warp[instruction.sources[0]];
  Word addressMask = instruction.hasShortAddress ? ~0u : ~Word(0);
  for (; lanes; lanes &= lanes - 1) {
    int lane = std::countr_zero(lanes);
    clock.now.thread = warp.firstThread + lane;
    Word address = (addresses[lane] + instruction.offset) & addressMask;
    require(!(address & (size - 1)), Code::MisalignedAddress,
            "a misaligned access");
    Region &region = locate(instruction.space, address, size);
    char *bytes = region.access<Kind>(address, size, clock);
    for (unsigned i = 0; i < instruction.count; ++i, bytes += sizeof(T)) {
      T value;
      if constexpr (Kind == Access::Write) {
        value = warp[instruction.sources[i + 1]][lane];
        std::memcpy(bytes, &value, sizeof value);
      } else {
        std::memcpy(&value, bytes, sizeof value);
        warp[instruction.results[i]][lane] =
            instruction.isSigned ? Word(std::make_signed_t<T>(value)) : value;
      }
    }
  }
}

template <Access Kind>
void Interpreter::accessAs(const Warp &warp, Mask lanes) {
  switch (current->size) {
  case 1:
    return access<Kind, uint8_t>(warp, lanes);
  case 2:
    return access<Kind, uint16_t>(warp, lanes);
  case 4:
    return access<Kind, uint32_t>(warp, lanes);
  default:
    return access<Kind, uint64_t>(warp, lanes);
  }
}

inline void Interpreter::compute(const Warp &warp, Mask lanes) {
  const Instruction &instruction = *current;
  Word *result = warp[instruction.results[0]];
  bool isDirect = instruction.mayClobber || lanes == warp.alive;
  Word *values = isDirect ? result : warp[Discarded];
  if (instruction.rounding != FE_TONEAREST)
    std::fesetround(instruction.rounding);
  instruction.function(
      values, warp[instruction.sources[0]], warp[instruction.sources[1]],
      warp[instruction.sources[2]], warp[instruction.sources[3]]);
  if (instruction.rounding != FE_TONEAREST)
    std::fesetround(FE_TONEAREST);
  if (!isDirect)
    forEachLane(lanes, [&](int lane) { result[lane] = values[lane]; });
}

void Interpreter::shuffle(Warp &warp, Mask lanes) {
  // A lane that takes no part gives an undefined value: here, a NaN.
  constexpr Word undefined = 0x7fffdead;
  Register values = warp.registers[current->sources[1]];
  forEachLane(lanes, [&](int lane) {
    int step = warp[current->sources[2]][lane] & 31;
    int control = warp[current->sources[3]][lane];
    int segment = control >> 8 & 31;
    int bound = (lane & segment) | (control & 31 & ~segment);
    Instruction::Kind kind = current->kind;
    int source = kind == Instruction::ShuffleUp     ? lane - step
                 : kind == Instruction::ShuffleDown ? lane + step
                 : kind == Instruction::ShuffleButterfly
                     ? lane ^ step
                     : (lane & segment) | (step & ~segment);
    bool inRange =
        kind == Instruction::ShuffleUp ? source >= bound : source <= bound;
    source = inRange ? source : lane;
    Mask members = lanes & warp[current->sources[0]][lane];
    warp[current->results[0]][lane] =
        members >> source & 1 ? values.lanes[source] : undefined;
    warp[current->results[1]][lane] = inRange;
  });
}

/// Carries out a shuffle or a warp's barrier, if all the lanes that it names
/// are among `lanes` or have exited.
bool Interpreter::meet(Warp &warp, Mask lanes) {
  Mask named = 0;
  forEachLane(lanes, [&](int lane) {
    clock.now.thread = warp.firstThread + lane;
    Mask members = warp[current->sources[0]][lane];
    require(members >> lane & 1, Code::LaunchFailed,
            "a lane that is not in its own mask");
    require(current->kind != Instruction::WarpBarrier ||
                !(warp.alive & ~members),
            Code::NotSupported, "a barrier for part of a warp");
    named |= members;
  });
  if (named & warp.alive & ~lanes)
    return false;
  if (current->kind == Instruction::WarpBarrier)
    warp.lastBarrier = clock.warpBarrier = clock.now.time = advanceTime();
  else
    shuffle(warp, lanes);
  return true;
}

/// Takes `lanes` through the current instruction, which is a control one.
void Interpreter::divert(Warp &warp, Mask lanes) {
  if (!lanes)
    return;
  clock.now.thread = warp.firstThread + std::countr_zero(lanes);
  switch (current->kind) {
  case Instruction::Branch:
    return moveTo(warp, lanes, current->target);
  case Instruction::Switch:
    return forEachLane(lanes, [&](int lane) {
      const std::vector<uint32_t> &table = kernel.tables[current->target];
      uint32_t index = warp[current->sources[0]][lane];
      require(index < table.size(), Code::LaunchFailed,
              "a branch past the end of its table");
      warp.pcs[lane] = table[index];
    });
  case Instruction::Trap:
    fail(Code::LaunchFailed, "a trap");
  case Instruction::Exit:
    warp.alive &= ~lanes;
    break;
  case Instruction::Barrier:
    break;
  default:
    warp.waiting |= lanes;
  }
  warp.ready &= ~lanes;
}

/// Runs `lanes` until they part, wait, or reach other lanes at `rejoin`.
void Interpreter::runLanes(Warp &warp, Mask lanes, uint32_t rejoin) {
  uint32_t pc = warp.pcs[std::countr_zero(lanes)];
  for (Word numLanes = std::popcount(lanes); pc < rejoin;) {
    current = &kernel.code[pc++];
    work.instructions += numLanes;
    Mask active = lanes;
    if (current->isGuarded)
      active &=
          lanesWhere(warp[current->guard]) ^ -Mask(current->isGuardNegated);

    if (current->kind == Instruction::Compute) {
      compute(warp, active);
    } else if (current->kind == Instruction::Store) {
      accessAs<Access::Write>(warp, active);
    } else if (current->kind == Instruction::Load) {
      if (current->access == Access::Read)
        accessAs<Access::Read>(warp, active);
      else
        accessAs<Access::ReadNonCoherent>(warp, active);
    } else if (current->kind == Instruction::CheckDivisor) {
      forEachLane(active, [&](int lane) {
        clock.now.thread = warp.firstThread + lane;
        require(warp[current->sources[0]][lane] << (64 - 8 * current->size),
                Code::LaunchFailed, "an integer division by zero");
      });
    } else if (current->kind == Instruction::Branch && active == lanes) {
      pc = current->target;
    } else if (active) {
      moveTo(warp, lanes, pc);
      return divert(warp, active);
    }
  }
  moveTo(warp, lanes, pc);
}

/// Runs until every lane has exited or waits for its block.
void Interpreter::runWarp(Warp &warp) {
  clock.warpBarrier = warp.lastBarrier;
  while (warp.ready) {
    // Running the hindmost lanes first brings those that parted together again.
    while (warp.ready) {
      Mask lanes = lanesAt(warp, warp.ready, earliest(warp, warp.ready));
      runLanes(warp, lanes, earliest(warp, warp.ready & ~lanes));
    }
    for (Mask rest = warp.waiting; rest;) {
      uint32_t pc = warp.pcs[std::countr_zero(rest)];
      Mask lanes = lanesAt(warp, rest, pc);
      current = &kernel.code[pc - 1];
      if (meet(warp, lanes))
        warp.ready |= lanes;
      rest &= ~lanes;
    }
    warp.waiting &= ~warp.ready;
  }
  require(!warp.waiting, Code::LaunchFailed,
          "a shuffle or barrier that some lanes of the warp miss");
}

/// Returns false if all threads have exited.
bool Interpreter::passBarrier() {
  auto first = std::ranges::find_if(warps, &Warp::alive);
  if (first == warps.end())
    return false;
  int lane = std::countr_zero(first->alive);
  uint32_t pc = first->pcs[lane];
  current = &kernel.code[pc - 1];
  clock.now.thread = first->firstThread + lane;
  Word arrived = 0;
  for (Warp &warp : warps) {
    arrived += std::popcount(lanesAt(warp, warp.alive, pc));
    warp.ready = warp.alive;
  }
  if (arrived != numThreads)
    fail(Code::LaunchFailed, "a barrier that " +
                                 to_string(numThreads - arrived) + " of " +
                                 to_string(numThreads) + " threads miss");
  return true;
}

void Interpreter::runBlock() {
  auto index = unravel(blockIndex, launch.grid);
  for (Warp &warp : warps) {
    Word numLanes = std::min<Word>(warpSize, numThreads - warp.firstThread);
    warp.alive = warp.ready = (Word(1) << numLanes) - 1;
    std::ranges::fill(warp.pcs, 0);
    for (unsigned axis = 0; axis < 3; ++axis)
      std::fill_n(warp[BlockIndex + axis], warpSize, index[axis]);
  }
  clock.block = advanceTime();
  do {
    clock.barrier = clock.now.time = advanceTime();
    for (Warp &warp : warps)
      runWarp(warp);
  } while (passBarrier());
}

void Interpreter::run() {
  clock.launch = advanceTime();
  try {
    for (; blockIndex < launch.grid[0] * launch.grid[1] * launch.grid[2];
         ++blockIndex)
      runBlock();
    work.distinctBytes += clock.distinctBytes;
  } catch (const Error &error) {
    fail(error.code, "kernel " + kernel.name + ", line " +
                         to_string(current->line) + ", block " +
                         to_string(blockIndex) + ", thread " +
                         to_string(clock.now.thread) + ": " + error.message);
  }
}

void standin::execute(const Launch &launch, const Heap &heap, Work &work) {
  // The host may flush subnormal numbers, and must keep its own flags.
  struct DefaultFloatingPoint {
    std::fenv_t saved;
    DefaultFloatingPoint() {
      std::fegetenv(&saved);
      std::fesetenv(FE_DFL_ENV);
    }
    ~DefaultFloatingPoint() { std::fesetenv(&saved); }
  } environment;
  Interpreter(launch, heap, work).run();
}
