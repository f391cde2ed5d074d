//===- Host.h - What this process may use -----------------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_HOST_H
#define CEL_LIB_RUNTIME_HOST_H

#include <string>

namespace cel::runtime {

/// The most cores that a stream may have.
inline constexpr int maxCores = 1024;

/// The tightest limits of a process's control groups and their ancestors, or
/// infinity. `root` stands for `/`.
struct GroupLimits {
  double cores;
  double bytes;
};
GroupLimits readGroupLimits(const std::string &root = "");

/// The CPUs in the affinity mask, cut down to the CPU quota.
int usableCores();

/// How many of `threads`, counting this one, the system will start. OpenMP
/// aborts when it is refused one, for want of memory or of process IDs.
int limitTeam(int threads);

/// Physical memory, cut down to the control group's limit.
double usableBytes();

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_HOST_H
