//===- Memory.cpp - Memory mappings and the check that they fit -----------===//

#include "cel/Runtime/Memory.h"

#include "Host.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

using namespace cel::runtime;

static constexpr size_t hugePage = size_t{2} << 20;

std::string cel::runtime::formatBytes(double bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit)
    bytes /= 1024;
  std::array<char, 64> text;
  std::snprintf(text.data(), text.size(), "%.1f %s", bytes, units[unit]);
  return text.data();
}

CelStatus cel::runtime::checkFits(double bytes, std::string_view user) {
  // Skip the check for small sizes, as reading the limits takes system calls.
  if (bytes <= 8 * hugePage)
    return CEL_OK;
  double limit = usableBytes();
  if (bytes <= limit)
    return CEL_OK;
  return fail(CEL_OUT_OF_MEMORY,
              std::string(user) + " needs " + formatBytes(bytes) +
                  " of memory, but this process can have only " +
                  formatBytes(limit));
}

void Mapping::Unmap::operator()(void *address) const { munmap(address, bytes); }

CelStatus Mapping::allocate(size_t bytes) {
  bool huge = bytes >= hugePage / 4;
  size_t length =
      huge ? roundUp(bytes, hugePage) + hugePage : std::max<size_t>(bytes, 1);
  void *address =
      length < bytes ? MAP_FAILED
                     : mmap(nullptr, length, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED)
    return fail(CEL_OUT_OF_MEMORY, "cannot allocate " +
                                       formatBytes(static_cast<double>(bytes)) +
                                       " of memory");
  region = {address, Unmap{length}};
  if (huge) {
    madvise(address, length, MADV_HUGEPAGE);
    std::align(hugePage, bytes, address, length);
  }
  start = static_cast<std::byte *>(address);
  return CEL_OK;
}

void Mapping::discard(size_t minBytes) {
  if (region && region.get_deleter().bytes >= minBytes)
    madvise(region.get(), region.get_deleter().bytes, MADV_DONTNEED);
}

void Mapping::markSparse(size_t offset, size_t bytes) {
  size_t lead = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(start + offset - lead, bytes + lead, MADV_NOHUGEPAGE);
}
