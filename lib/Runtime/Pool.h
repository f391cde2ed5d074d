//===- Pool.h - The memory of a schedule's fields ---------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_POOL_H
#define CEL_LIB_RUNTIME_POOL_H

#include "cel/Runtime/Memory.h"

#include <map>
#include <vector>

namespace cel::runtime {

/// Hands out blocks that come back when their last holder lets go. The latest
/// to come back is the first to go out again, while it is still in the cache.
/// The pool only grows, so a second run maps no memory.
class Pool {
public:
  CelStatus take(int64_t bytes, std::shared_ptr<std::byte> &block);
  double getBytes() const { return used; }

private:
  CelStatus carve(size_t size, std::byte *&start);

  std::vector<Mapping> chunks;
  std::byte *next = nullptr, *end = nullptr;
  double used = 0;
  /// For each size, a list that is linked through the free blocks themselves.
  std::map<size_t, std::byte *> free;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_POOL_H
