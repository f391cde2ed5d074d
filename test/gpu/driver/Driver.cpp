//===- Driver.cpp - Devices, contexts, errors and counts ------------------===//

// A stand-in for libcuda.so.1 that interprets PTX, so that a machine with no
// GPU runs the very launch code and text that a GPU gets. See ../README.md.

#include "Driver.h"

#include <cstdio>
#include <mutex>
#include <unistd.h>

using namespace standin;

Driver &standin::driver = *new Driver;

namespace {
struct Description {
  Code code;
  const char *name, *text;
};
} // namespace

static constexpr Description descriptions[] = {
    {Code::Success, "CUDA_SUCCESS", "no error"},
    {Code::InvalidValue, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {Code::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {Code::NotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "not initialized"},
    {Code::StubLibrary, "CUDA_ERROR_STUB_LIBRARY", "the driver is a stub"},
    {Code::NoDevice, "CUDA_ERROR_NO_DEVICE", "no device"},
    {Code::InvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "invalid device"},
    {Code::InvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "invalid context"},
    {Code::InvalidPTX, "CUDA_ERROR_INVALID_PTX", "invalid PTX"},
    {Code::UnsupportedPTXVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
     "unsupported PTX version"},
    {Code::InvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {Code::NotFound, "CUDA_ERROR_NOT_FOUND", "not found"},
    {Code::NotReady, "CUDA_ERROR_NOT_READY", "not ready"},
    {Code::IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal address"},
    {Code::MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS",
     "misaligned address"},
    {Code::LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "launch failed"},
    {Code::NotSupported, "CUDA_ERROR_NOT_SUPPORTED", "not supported"},
};

/// All devices are the same one, and have one context between them.
static constexpr Handle primaryContext = 0x100;

/// How often this thread has pushed it.
static thread_local unsigned contextDepth;

static std::mutex lock;
static pid_t initializedIn;
static Error &lastError = *new Error();

static Word setting(const char *name, Word otherwise) {
  const char *text = std::getenv(name);
  return text && *text ? std::strtoull(text, nullptr, 0) : otherwise;
}

Word Settings::capability() { return setting("STAND_IN_CAPABILITY", 90); }
Word Settings::sharedBytes() {
  return setting("STAND_IN_SHARED_BYTES", 227 << 10);
}
Word Settings::memoryBytes() {
  return setting("STAND_IN_MEMORY_BYTES", Word(16) << 30);
}
Word Settings::driverVersion() {
  return setting("STAND_IN_DRIVER_VERSION", 12080);
}
static Word numDevices() { return setting("STAND_IN_DEVICES", 1); }

Handle standin::makeHandle() {
  static Handle last = primaryContext;
  return last += 16;
}

std::shared_ptr<Stream> Driver::stream(Handle handle) {
  // The null stream, and CU_STREAM_LEGACY.
  return handle <= 1 ? streams.defaultStream : streamHandles[handle];
}

void Driver::wait(const Task &runWork) {
  ++counts["waits"];
  try {
    runWork();
  } catch (const Error &error) {
    std::fprintf(stderr, "stand-in driver: %s\n", error.message.c_str());
    streams.discardWork();
    fault = error;
    throw;
  }
}

void Driver::waitForStream(Handle handle) {
  // Even an idle default stream waits for the blocking ones.
  streams.enqueue(stream(handle), [] {});
  wait([&] { Mark(stream(handle)).reach(); });
}

void Driver::waitForAll() {
  wait([&] { streams.finish(); });
}

Code standin::call(const Task &body, Needs needs) {
  std::lock_guard guard(lock);
  try {
    require(needs == Needs::Nothing || initializedIn == getpid(),
            Code::NotInitialized, "this process has not called cuInit");
    if (needs == Needs::Context) {
      require(contextDepth, Code::InvalidContext,
              "this thread has no current context");
      if (driver.fault)
        throw *driver.fault;
    }
    body();
    return Code::Success;
  } catch (const Error &error) {
    lastError = error;
    return error.code;
  }
}

static Code callOnDevice(int device, const Task &body) {
  return call(
      [&] {
        require(Word(device) < numDevices(), Code::InvalidDevice,
                "no such device");
        body();
      },
      Needs::Initialization);
}

static const Description *describe(Code code) {
  for (const Description &description : descriptions)
    if (description.code == code)
      return &description;
  return nullptr;
}

// NOLINTBEGIN(custom-value-naming): the names are CUDA's.

EXPORT Code cuGetErrorName(Code code, const char **name) {
  *name = describe(code) ? describe(code)->name : nullptr;
  return *name ? Code::Success : Code::InvalidValue;
}

/// Gives the cause too, if `code` is that of the last error.
EXPORT Code cuGetErrorString(Code code, const char **text) {
  static thread_local std::string message;
  *text = nullptr;
  if (!describe(code))
    return Code::InvalidValue;
  std::lock_guard guard(lock);
  message = describe(code)->text;
  if (code != Code::Success && code == lastError.code)
    message += ": " + lastError.message;
  *text = message.c_str();
  return Code::Success;
}

EXPORT Code cuInit(unsigned) {
  return call(
      [] {
        auto planted = Code(setting("STAND_IN_INIT_RESULT", 0));
        require(planted == Code::Success, planted,
                "STAND_IN_INIT_RESULT is set");
        require(numDevices(), Code::NoDevice, "STAND_IN_DEVICES is 0");
        require(!initializedIn || initializedIn == getpid(),
                Code::NotInitialized, "this process was forked after cuInit");
        initializedIn = getpid();
      },
      Needs::Nothing);
}

EXPORT Code cuDriverGetVersion(int *version) {
  return call([&] { *version = Settings::driverVersion(); }, Needs::Nothing);
}

EXPORT Code cuDeviceGetCount(int *count) {
  return call([&] { *count = numDevices(); }, Needs::Initialization);
}

EXPORT Code cuDeviceGet(int *device, int ordinal) {
  return callOnDevice(ordinal, [&] { *device = ordinal; });
}

EXPORT Code cuDeviceGetName(char *name, int size, int device) {
  return callOnDevice(device, [&] { std::snprintf(name, size, "Stand-in"); });
}

EXPORT Code cuDeviceGetAttribute(int *value, int attribute, int device) {
  enum { Multiprocessors = 16, Major = 75, Minor = 76, SharedBytesOptIn = 97 };
  return callOnDevice(device, [&] {
    if (attribute == Multiprocessors)
      *value = setting("STAND_IN_MULTIPROCESSORS", 132);
    else if (attribute == Major)
      *value = Settings::capability() / 10;
    else if (attribute == Minor)
      *value = Settings::capability() % 10;
    else if (attribute == SharedBytesOptIn)
      *value = Settings::sharedBytes();
    else
      fail(Code::NotSupported, "device attribute " + std::to_string(attribute));
  });
}

EXPORT Code cuDevicePrimaryCtxRetain(Handle *context, int device) {
  return callOnDevice(device, [&] { *context = primaryContext; });
}

EXPORT Code cuCtxPushCurrent_v2(Handle context) {
  return call(
      [&] {
        require(context == primaryContext, Code::InvalidContext,
                "not a context");
        ++contextDepth;
      },
      Needs::Initialization);
}

EXPORT Code cuCtxPopCurrent_v2(Handle *context) {
  return call(
      [&] {
        require(contextDepth, Code::InvalidContext, "no context to pop");
        --contextDepth;
        if (context)
          *context = primaryContext;
      },
      Needs::Initialization);
}

EXPORT Code cuCtxGetCurrent(Handle *context) {
  return call([&] { *context = contextDepth ? primaryContext : 0; },
              Needs::Initialization);
}

EXPORT Code cuCtxSynchronize() {
  return call([] { driver.waitForAll(); });
}

// NOLINTEND(custom-value-naming)

//===----------------------------------------------------------------------===//
// What only the stand-in has
//===----------------------------------------------------------------------===//

EXPORT Word standInCount(const char *name) {
  std::lock_guard guard(lock);
  return driver.counts[name];
}

EXPORT const char *standInLastError() { return lastError.message.c_str(); }

EXPORT void standInClearFault() {
  std::lock_guard guard(lock);
  driver.fault.reset();
  driver.launchesUntilFault.reset();
}

/// Makes a launch fail when it runs, after `numGood` more have.
EXPORT void standInFailLaunch(Word numGood) {
  std::lock_guard guard(lock);
  driver.launchesUntilFault = numGood;
}
