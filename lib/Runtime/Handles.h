//===- Handles.h - What the functions of the C interface share --*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_HANDLES_H
#define CEL_LIB_RUNTIME_HANDLES_H

#include "DataFile.h"
#include "Instance.h"
#include "Turn.h"
#include "cel/Runtime/Status.h"

struct CelInstance : cel::runtime::Instance {
  using Instance::Instance;
  cel::runtime::Turn::Lock lock = 0;
  /// Whether the holder of the lock is in a solver's callback.
  bool betweenIterations = false;
  cel::runtime::LoadedData loaded;
};

namespace cel::runtime {

inline CelStatus refuseNull(const char *name) {
  return fail(CEL_INVALID_ARGUMENT, std::string(name) + " is null");
}

template <typename Body> CelStatus catchBadAlloc(const Body &body) {
  try {
    return body();
  } catch (const std::bad_alloc &) {
    return fail(CEL_OUT_OF_MEMORY, "out of memory");
  }
}

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_HANDLES_H
