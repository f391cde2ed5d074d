//===- Memory.h - Memory straight from the kernel ---------------*- C++ -*-===//

#ifndef CEL_RUNTIME_MEMORY_H
#define CEL_RUNTIME_MEMORY_H

#include "cel-c/Runtime.h"

#include <cstddef>
#include <memory>
#include <string>

namespace cel::runtime {

constexpr size_t roundUp(size_t n, size_t unit) {
  return (n + unit - 1) / unit * unit;
}

/// As in "1.5 GiB".
std::string formatBytes(double bytes);

/// Fails, saying what `user` needs, if `bytes` exceeds physical memory or the
/// control group's limit. Overcommit would otherwise get the process killed.
CelStatus checkFits(double bytes, std::string_view user);

/// Zeroed, page-aligned memory, on huge pages if it is large.
class Mapping {
public:
  CelStatus allocate(size_t bytes);

  /// Keeps untouched pages in this range from being backed.
  void markSparse(size_t offset, size_t bytes);

  /// Gives the pages back, if there are that many; they then read as zero.
  void discard(size_t minBytes);

  std::byte *data() const { return start; }

private:
  struct Unmap {
    size_t bytes;
    void operator()(void *address) const;
  };
  std::unique_ptr<void, Unmap> region{nullptr, Unmap{0}};
  std::byte *start = nullptr;
};

} // namespace cel::runtime

#endif // CEL_RUNTIME_MEMORY_H
