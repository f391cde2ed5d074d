//===- Host.h - Limits on this process's cores and memory -------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_HOST_H
#define CEL_LIB_RUNTIME_HOST_H

#include <string>

namespace cel::runtime {

/// The most cores that a stream may have.
inline constexpr int maxCores = 1024;

/// The tightest limits of this process's cgroups and their ancestors, or
/// infinity. Tests pass a `root` to read in place of `/`.
struct GroupLimits {
  double cores;
  double bytes;
};
GroupLimits readGroupLimits(const std::string &root = "");

/// The number of CPUs in the affinity mask, capped by the cgroup's quota.
int usableCores();

/// Caps `threads`, which counts the caller, at what the system can start.
/// OpenMP would abort if it ran out of memory or process IDs for a thread.
int limitTeam(int threads);

/// The size of physical memory, capped by the cgroup's limit.
double usableBytes();

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_HOST_H
