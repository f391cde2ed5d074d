//===- Poll.h - What a long kernel calls now and then -----------*- C++ -*-===//

#ifndef CEL_RUNTIME_POLL_H
#define CEL_RUNTIME_POLL_H

#include <cstdint>

/// Nonzero if the stream that this thread runs has been interrupted. A kernel
/// then returns at once.
extern "C" int32_t celKernelShouldStop();

namespace cel::runtime {
inline constexpr const char *pollSymbol = "celKernelShouldStop";
} // namespace cel::runtime

#endif // CEL_RUNTIME_POLL_H
