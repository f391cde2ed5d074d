//===- Pool.cpp - Recycles the memory of time loops' fields ---------------===//

#include "Pool.h"

#include "cel/Runtime/Memory.h"

#include <algorithm>
#include <bit>

using namespace cel::runtime;

static constexpr size_t lineBytes = 64, pageBytes = 4096;
/// An odd number of cache lines, so that adjacent blocks start in different
/// cache sets.
static constexpr size_t staggerBytes = 17 * lineBytes;
static constexpr double smallestChunk = 1 << 16, largestChunk = 1 << 28;

CelStatus Pool::carve(size_t size, std::byte *&start) {
  if (size > static_cast<size_t>(end - next)) {
    size_t lead = chunks.size() % 16 * 5 * staggerBytes;
    size_t bytes = std::max(size, static_cast<size_t>(std::clamp(
                                      used, smallestChunk, largestChunk)));
    DeviceMemory chunk;
    if (CelStatus status = device.checkFits(used + static_cast<double>(bytes),
                                            "the loop", used))
      return status;
    if (CelStatus status = device.allocate(lead + bytes, chunk))
      return status;
    next = chunks.emplace_back(std::move(chunk)).get() + lead;
    end = next + bytes;
  }
  start = next;
  next += size;
  used += static_cast<double>(size);
  return CEL_OK;
}

CelStatus Pool::take(int64_t bytes, std::shared_ptr<std::byte> &block) {
  size_t size = roundUp(bytes, lineBytes);
  if (size >= pageBytes)
    size = roundUp(size, pageBytes) + staggerBytes;
  Blocks &blocks = sizes[size];
  std::byte *start = nullptr;
  if (blocks.free.empty()) {
    if (CelStatus status = carve(size, start))
      return status;
    blocks.free.reserve(std::bit_ceil(++blocks.count));
  } else {
    start = blocks.free.back();
    blocks.free.pop_back();
  }
  block.reset(start, [&blocks](std::byte *returned) {
    blocks.free.push_back(returned);
  });
  return CEL_OK;
}
