//===- Driver.h - The part of CUDA's driver API that is used ----*- C++ -*-===//
//
// Declared here and found with dlopen, so that neither building nor importing
// needs CUDA. A device address is 64 bits, and is passed as a pointer.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_RUNTIME_DRIVER_H
#define CEL_LIB_RUNTIME_DRIVER_H

#include "cel-c/Runtime.h"

#include <array>
#include <cstddef>
#include <string_view>

namespace cel::runtime::cuda {

using Context = struct OpaqueContext *;
using Event = struct OpaqueEvent *;
using Function = struct OpaqueFunction *;
using Graph = struct OpaqueGraph *;
using GraphExec = struct OpaqueGraphExec *;
using Module = struct OpaqueModule *;
using Node = struct OpaqueNode *;
using Queue = struct OpaqueQueue *; ///< A CUDA stream.

enum Result : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  StubLibrary = 34,
  NoDevice = 100,
  UnsupportedPtxVersion = 222
};

enum class DeviceAttribute : int {
  Multiprocessors = 16,
  Major = 75,
  Minor = 76,
  SharedBytesOptIn = 97
};
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
inline constexpr unsigned nonBlockingQueue = 1, untimedEvent = 2;

/// CUDA_KERNEL_NODE_PARAMS_v1.
struct Launch {
  Function function;
  std::array<unsigned, 3> blocks, threads;
  unsigned sharedBytes;
  void **arguments;
  void **extra = nullptr;
};

// Each entry has the member's name, the symbol and the parameters.
#define CEL_DRIVER_FUNCTIONS(X)                                                \
  X(getVersion, cuDriverGetVersion, int *)                                     \
  X(init, cuInit, unsigned)                                                    \
  X(getErrorName, cuGetErrorName, Result, const char **)                       \
  X(getErrorText, cuGetErrorString, Result, const char **)                     \
  X(countDevices, cuDeviceGetCount, int *)                                     \
  X(getDevice, cuDeviceGet, int *, int)                                        \
  X(getName, cuDeviceGetName, char *, int, int)                                \
  X(getAttribute, cuDeviceGetAttribute, int *, DeviceAttribute, int)           \
  X(retainContext, cuDevicePrimaryCtxRetain, Context *, int)                   \
  X(pushContext, cuCtxPushCurrent_v2, Context)                                 \
  X(popContext, cuCtxPopCurrent_v2, Context *)                                 \
  X(waitForContext, cuCtxSynchronize, void)                                    \
  X(getMemoryInfo, cuMemGetInfo_v2, size_t *, size_t *)                        \
  X(allocate, cuMemAlloc_v2, void **, size_t)                                  \
  X(free, cuMemFree_v2, void *)                                                \
  X(upload, cuMemcpyHtoDAsync_v2, void *, const void *, size_t, Queue)         \
  X(download, cuMemcpyDtoHAsync_v2, void *, const void *, size_t, Queue)       \
  X(copy, cuMemcpyDtoDAsync_v2, void *, const void *, size_t, Queue)           \
  X(fill, cuMemsetD8Async, void *, unsigned char, size_t, Queue)               \
  X(loadModule, cuModuleLoadDataEx, Module *, const void *, unsigned,          \
    JitOption *, void **)                                                      \
  X(unloadModule, cuModuleUnload, Module)                                      \
  X(getFunction, cuModuleGetFunction, Function *, Module, const char *)        \
  X(setAttribute, cuFuncSetAttribute, Function, FunctionAttribute, int)        \
  X(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, unsigned, unsigned, Queue, void **, void **)                     \
  X(createQueue, cuStreamCreate, Queue *, unsigned)                            \
  X(waitForQueue, cuStreamSynchronize, Queue)                                  \
  X(createEvent, cuEventCreate, Event *, unsigned)                             \
  X(destroyEvent, cuEventDestroy_v2, Event)                                    \
  X(recordEvent, cuEventRecord, Event, Queue)                                  \
  X(waitForEvent, cuEventSynchronize, Event)                                   \
  X(getMilliseconds, cuEventElapsedTime, float *, Event, Event)                \
  X(createGraph, cuGraphCreate, Graph *, unsigned)                             \
  X(destroyGraph, cuGraphDestroy, Graph)                                       \
  X(addNode, cuGraphAddKernelNode, Node *, Graph, const Node *, size_t,        \
    const Launch *)                                                            \
  X(instantiate, cuGraphInstantiateWithFlags, GraphExec *, Graph,              \
    unsigned long long)                                                        \
  X(launchGraph, cuGraphLaunch, GraphExec, Queue)                              \
  X(destroyGraphExec, cuGraphExecDestroy, GraphExec)

struct Driver {
#define CEL_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__);
  CEL_DRIVER_FUNCTIONS(CEL_DECLARE)
#undef CEL_DECLARE
};

/// Valid once `startDriver` has succeeded.
extern Driver driver;

/// Loads and initialises the driver, unless that has been done.
CelStatus startDriver();

/// Whether this process was forked after `startDriver`. It must then leave the
/// driver alone, whose threads and locks did not come with it.
bool isForked();
CelStatus refuseFork();

/// Turns a failure into "`what`: the driver's words (ITS_NAME)".
CelStatus check(Result result, std::string_view what);

} // namespace cel::runtime::cuda

#endif // CEL_LIB_RUNTIME_DRIVER_H
