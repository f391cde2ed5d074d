//===- Error.h - The driver's result codes ----------------------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_ERROR_H
#define CEL_TEST_GPU_DRIVER_ERROR_H

#include <string>

namespace standin {

/// The values of CUresult.
enum class Code {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  StubLibrary = 34,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidContext = 201,
  InvalidPTX = 218,
  UnsupportedPTXVersion = 222,
  InvalidHandle = 400,
  NotFound = 500,
  NotReady = 600,
  IllegalAddress = 700,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
};

/// Thrown inside the driver, and turned into a result where a call returns.
struct Error {
  Code code;
  std::string message;
};

[[noreturn, gnu::cold]] inline void fail(Code code, std::string message) {
  throw Error{code, std::move(message)};
}

inline void require(bool holds, Code code, const char *message) {
  if (!holds)
    fail(code, message);
}

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_ERROR_H
