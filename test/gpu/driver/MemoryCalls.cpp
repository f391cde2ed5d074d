//===- MemoryCalls.cpp - Allocations and copies ---------------------------===//

// The host's memory is taken to be pageable. Addresses are checked both at the
// call and when the work runs.

#include "Driver.h"

#include <algorithm>
#include <cstring>

using namespace standin;

static Word freeBytes() {
  Word total = Settings::memoryBytes();
  return total - std::min(total, driver.counts["live_bytes"]);
}

static char *overwrite(Word address, Word size) {
  return driver.heap.get(address, size).overwrite(offsetOf(address), size);
}

/// Queues a task that uses `size` bytes at each of the `addresses`.
static Code enqueue(Handle stream, std::initializer_list<Word> addresses,
                    Word size, const std::string &kind, Task task) {
  return call([&] {
    if (!size)
      return;
    for (Word address : addresses)
      driver.heap.get(address, size);
    driver.streams.enqueue(driver.stream(stream), std::move(task));
    ++driver.counts[kind + "_copies"];
    driver.counts[kind + "_bytes"] += size;
  });
}

// NOLINTBEGIN(custom-value-naming): the names are CUDA's.

EXPORT Code cuMemGetInfo_v2(size_t *free, size_t *total) {
  return call([&] {
    *free = freeBytes();
    *total = Settings::memoryBytes();
  });
}

EXPORT Code cuMemAlloc_v2(Word *address, size_t size) {
  return call([&] {
    require(size, Code::InvalidValue, "an allocation of no bytes");
    require(size <= freeBytes(), Code::OutOfMemory,
            "STAND_IN_MEMORY_BYTES is used up");
    *address = driver.heap.allocate(size);
    ++driver.counts["allocations"];
    driver.counts["live_bytes"] += size;
  });
}

EXPORT Code cuMemFree_v2(Word address) {
  return call([&] {
    if (!address)
      return;
    // The driver waits here too, but that is not the caller's wait to count.
    driver.waitForAll();
    --driver.counts["waits"];
    driver.counts["live_bytes"] -= driver.heap.free(address);
  });
}

/// The driver stages pageable memory before it returns.
EXPORT Code cuMemcpyHtoDAsync_v2(Word to, const char *from, size_t size,
                                 Handle stream) {
  return enqueue(stream, {to}, size, "to_device",
                 [to, staged = std::vector<char>(from, from + size)] {
                   std::ranges::copy(staged, overwrite(to, staged.size()));
                 });
}

EXPORT Code cuMemcpyDtoHAsync_v2(void *to, Word from, size_t size,
                                 Handle stream) {
  return enqueue(stream, {from}, size, "to_host", [=] {
    std::memcpy(to, driver.heap.get(from, size).read(offsetOf(from), size),
                size);
  });
}

EXPORT Code cuMemcpyDtoDAsync_v2(Word to, Word from, size_t size,
                                 Handle stream) {
  return enqueue(stream, {to, from}, size, "on_device", [=] {
    driver.heap.get(to, size).copyFrom(
        offsetOf(to), driver.heap.get(from, size), offsetOf(from), size);
  });
}

EXPORT Code cuMemsetD8Async(Word to, unsigned char value, size_t size,
                            Handle stream) {
  return enqueue(stream, {to}, size, "fill",
                 [=] { std::memset(overwrite(to, size), value, size); });
}

/// Like the driver's, this may return before the bytes have arrived.
EXPORT Code cuMemcpyHtoD_v2(Word to, const char *from, size_t size) {
  Code code = call([] { driver.waitForStream(0); });
  return code == Code::Success ? cuMemcpyHtoDAsync_v2(to, from, size, 0) : code;
}

EXPORT Code cuMemcpyDtoH_v2(void *to, Word from, size_t size) {
  Code code = cuMemcpyDtoHAsync_v2(to, from, size, 0);
  return code == Code::Success ? call([] { driver.waitForStream(0); }) : code;
}

// NOLINTEND(custom-value-naming)
