//===- Pool.h - Recycles the memory of time loops' fields -------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_POOL_H
#define CEL_LIB_RUNTIME_POOL_H

#include "cel/Runtime/Memory.h"

#include <map>
#include <vector>

namespace cel::runtime {

/// A free-list allocator of reference-counted blocks. Blocks are reused last
/// in, first out, so that they are likely to be in the cache. The pool never
/// shrinks, so a second run maps no memory.
class Pool {
public:
  CelStatus take(int64_t bytes, std::shared_ptr<std::byte> &block);
  double getBytes() const { return used; }

private:
  CelStatus carve(size_t size, std::byte *&start);

  std::vector<Mapping> chunks;
  std::byte *next = nullptr, *end = nullptr;
  double used = 0;
  /// For each size, an intrusive list of the free blocks.
  std::map<size_t, std::byte *> free;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_POOL_H
