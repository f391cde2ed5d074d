//===- Pool.h - Recycles the memory of time loops' fields -------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_POOL_H
#define CEL_LIB_RUNTIME_POOL_H

#include "cel/Runtime/Device.h"

#include <map>
#include <vector>

namespace cel::runtime {

/// A free-list allocator of reference-counted blocks. Blocks are reused last
/// in, first out, so that they are likely to be in the cache. The pool never
/// shrinks, so a second run maps no memory.
class Pool {
public:
  explicit Pool(Device &device) : device(device) {}

  CelStatus take(int64_t bytes, std::shared_ptr<std::byte> &block);
  double getBytes() const { return used; }

private:
  struct Blocks {
    size_t count = 0;
    /// Has room for all of them, so that freeing one cannot throw.
    std::vector<std::byte *> free;
  };

  CelStatus carve(size_t size, std::byte *&start);

  Device &device;
  std::vector<DeviceMemory> chunks;
  std::byte *next = nullptr, *end = nullptr;
  double used = 0;
  std::map<size_t, Blocks> sizes;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_POOL_H
