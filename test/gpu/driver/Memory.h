//===- Memory.h - Memory that checks each access ----------------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_MEMORY_H
#define CEL_TEST_GPU_DRIVER_MEMORY_H

#include "Error.h"

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace standin {

using Word = uint64_t;

/// When an access was made, and by which thread of its block.
struct Stamp {
  /// Added to a thread's number: it and others of its warp.
  static constexpr uint32_t withWarp = 1 << 10;
  static constexpr uint32_t manyWarps = 1 << 11;
  /// Earlier than any launch. Time 0 is never.
  static constexpr uint32_t longAgo = 1;

  uint32_t time = 0, thread = 0;
};

/// The running thread, and the times at which it last met others. Blocks run
/// one after another, and time advances at each start and each barrier.
struct Clock {
  Stamp now{Stamp::longAgo, 0};
  uint32_t launch = 0, block = 0, barrier = 0, warpBarrier = 0;

  /// Bytes that this launch has written, and those that it has fetched. Each
  /// counts once, as if the GPU's caches lost nothing during a launch.
  Word distinctBytes = 0;

  bool isInWarp(Stamp other) const {
    return (other.thread & ~Stamp::withWarp) / 32 == now.thread / 32;
  }

  /// Whether a GPU could make `other` after the present access. Accesses
  /// before `start` are over.
  bool isUnordered(Stamp other, uint32_t start) const {
    if (other.time < barrier)
      return other.time >= start && other.time < block;
    return other.thread != now.thread &&
           !(other.time < warpBarrier && isInWarp(other));
  }
};

enum class Access : uint8_t { Read, ReadNonCoherent, Write };

/// Bytes that remember who last wrote and read them.
class Region {
public:
  /// Each block finds a region that is `perBlock` unwritten.
  explicit Region(Word size, bool perBlock = false);

  Word size() const { return numBytes; }

  /// Checks and records a thread's access, whose `size` is a power of two that
  /// divides `offset`.
  template <Access Kind> char *access(Word offset, unsigned size, Clock &clock);

  /// Accesses that are made while no kernel runs.
  void checkBounds(Word offset, Word size) const;
  bool isWritten(Word offset, Word size) const;
  char *overwrite(Word offset, Word size);
  const char *read(Word offset, Word size) const;
  /// Bytes that were never written arrive as such.
  void copyFrom(Word offset, const Region &source, Word from, Word size);

private:
  static constexpr Word pageSize = 4096;

  struct Cell {
    Stamp write, read;
  };

  /// A cell covers 2^`shift` bytes, the smallest access that the page has had.
  /// With no cells, the page is either `filled` or wholly unwritten.
  struct Page {
    std::vector<Cell> cells;
    unsigned shift = std::countr_zero(pageSize);
    bool filled = false;
  };

  void refine(Word index, unsigned shift);
  void mark(Word offset, Word size, bool written);
  [[noreturn]] void reportRace(Stamp other, const char *kind,
                               const Clock &clock) const;

  std::unique_ptr<char, decltype(&std::free)> bytes;
  Word numBytes;
  std::vector<Page> pages;
  bool perBlock;
};

template <Access Kind>
[[gnu::always_inline]] inline char *Region::access(Word offset, unsigned size,
                                                   Clock &clock) {
  if (offset >= numBytes || size > numBytes - offset)
    checkBounds(offset, size);
  Page &page = pages[offset / pageSize];
  if (!(size >> page.shift))
    refine(offset / pageSize, std::countr_zero(size));

  uint32_t start = perBlock ? clock.block : clock.launch;
  Cell *cell = &page.cells[offset % pageSize >> page.shift];
  for (Cell *end = cell + (size >> page.shift); cell != end; ++cell) {
    if (clock.isUnordered(cell->write, start))
      reportRace(cell->write, "write", clock);
    if (!perBlock && cell->write.time < start &&
        (Kind == Access::Write || cell->read.time < start))
      clock.distinctBytes += Word(1) << page.shift;
    bool hasOtherReader = clock.isUnordered(cell->read, start);
    if constexpr (Kind == Access::Write) {
      if (hasOtherReader)
        reportRace(cell->read, "read", clock);
      cell->write = clock.now;
      continue;
    }
    if (cell->write.time < (perBlock ? start : Stamp::longAgo))
      fail(Code::LaunchFailed, "a read of unwritten memory");
    if (Kind == Access::ReadNonCoherent && cell->write.time >= start)
      fail(Code::LaunchFailed, "a non-coherent read of what this launch wrote");
    // One stamp stands for all readers: it races with whatever any would.
    if (!hasOtherReader)
      cell->read = clock.now;
    else if (cell->read.time >= clock.block)
      cell->read = {clock.now.time, clock.isInWarp(cell->read)
                                        ? clock.now.thread + Stamp::withWarp
                                        : Stamp::manyWarps};
  }
  return bytes.get() + offset;
}

/// A generic address is a region's number above an offset. None is valid on
/// the host, so a host that dereferences one crashes, as it would with a GPU.
constexpr unsigned offsetBits = 40;
constexpr Word offsetOf(Word address) {
  return address & ((Word(1) << offsetBits) - 1);
}

enum class Space : uint8_t { Generic, Global, Shared, Local, Const };

/// What turns an address in `space` into a generic one.
constexpr Word windowOf(Space space) {
  return space <= Space::Global ? 0 : Word(space) << 56;
}

/// The address of the first byte in each space but the global one. They
/// differ, so that an address used in the wrong space is out of bounds.
constexpr Word originOf(Space space) { return Word(space) << 24; }

/// Global memory. No address is used twice, so a use after free is caught.
class Heap {
public:
  Word allocate(Word size);
  /// Returns the size of what was freed.
  Word free(Word address);

  /// Null if `address` is in no allocation.
  Region *find(Word address) const {
    Word index = (address - base) >> offsetBits;
    return index < regions.size() ? regions[index].get() : nullptr;
  }

  /// The region that holds all `size` bytes, for a call from the host.
  Region &get(Word address, Word size) const;

private:
  static constexpr Word base = Word(8) << 56;
  std::vector<std::unique_ptr<Region>> regions;
};

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_MEMORY_H
