//===- Affinity.h - The CPUs that this process was given --------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_AFFINITY_H
#define CEL_LIB_RUNTIME_AFFINITY_H

namespace cel::runtime {

/// Counts the CPUs in the affinity mask, as it was before any OpenMP runtime
/// pinned a thread.
int countAllowedCpus();

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_AFFINITY_H
