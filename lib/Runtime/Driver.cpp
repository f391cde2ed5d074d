//===- Driver.cpp - Loads CUDA's driver -----------------------------------===//

#include "Driver.h"

#include "cel/Runtime/Status.h"

#include <dlfcn.h>
#include <mutex>
#include <pthread.h>
#include <string>

using namespace cel::runtime;
using namespace cel::runtime::cuda;

Driver cuda::driver;

/// As the driver counts: 1000 times the major version and 10 times the minor.
static constexpr int oldestVersion = 12000;

static bool forked = false;

bool cuda::isForked() { return forked; }

CelStatus cuda::refuseFork() {
  return fail(CEL_DEVICE_FAILED,
              "CUDA cannot be used in a process that was forked after its "
              "parent used it; start processes by 'spawn' or 'forkserver'");
}

CelStatus cuda::check(Result result, std::string_view what) {
  if (result == Success)
    return CEL_OK;
  const char *name = nullptr, *text = nullptr;
  driver.getErrorName(result, &name);
  driver.getErrorText(result, &text);
  return fail(result == OutOfMemory ? CEL_OUT_OF_MEMORY : CEL_DEVICE_FAILED,
              std::string(what) + ": " + (text ? text : "unknown error") +
                  " (" + (name ? name : std::to_string(result)) + ")");
}

static std::string formatVersion(int version) {
  return std::to_string(version / 1000) + "." +
         std::to_string(version % 1000 / 10);
}

static CelStatus findFunctions(void *library) {
  const char *missing = nullptr;
  auto find = [&]<typename Pointer>(Pointer &function, const char *symbol) {
    function = reinterpret_cast<Pointer>(dlsym(library, symbol));
    missing = function ? missing : symbol;
  };
#define CEL_FIND(name, symbol, ...) find(driver.name, #symbol);
  CEL_DRIVER_FUNCTIONS(CEL_FIND)
#undef CEL_FIND
  auto refuse = [](const std::string &problem) {
    return fail(CEL_DEVICE_FAILED, "the NVIDIA driver is too old: it " +
                                       problem + "; expected CUDA " +
                                       formatVersion(oldestVersion) +
                                       " or later");
  };
  if (int version = 0; driver.getVersion &&
                       driver.getVersion(&version) == Success &&
                       version < oldestVersion)
    return refuse("supports CUDA " + formatVersion(version));
  return missing ? refuse(std::string("lacks ") + missing) : CEL_OK;
}

CelStatus cuda::startDriver() {
  static std::mutex mutex;
  static bool started = false;
  if (forked)
    return refuseFork();
  std::scoped_lock lock(mutex);
  if (started)
    return CEL_OK;
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return fail(CEL_DEVICE_FAILED,
                std::string("no NVIDIA driver was found: ") + dlerror());
  if (CelStatus status = findFunctions(library))
    return status;
  [[maybe_unused]] static const int forkHandler =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  Result result = driver.init(0);
  started = result == Success;
  if (result == StubLibrary)
    return fail(CEL_DEVICE_FAILED, "no NVIDIA driver was found: libcuda.so.1 "
                                   "is only the CUDA toolkit's stub");
  return check(result,
               result == NoDevice ? "no CUDA device was found"
               : result == NotInitialized
                   ? "the NVIDIA driver did not start, as happens in a process "
                     "that was forked after its parent used CUDA"
                   : "the NVIDIA driver did not start");
}
