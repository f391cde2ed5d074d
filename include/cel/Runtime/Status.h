//===- Status.h - Failures of the C interface -------------------*- C++ -*-===//

#ifndef CEL_RUNTIME_STATUS_H
#define CEL_RUNTIME_STATUS_H

#include "cel-c/Runtime.h"

#include <string_view>

namespace cel::runtime {

/// Makes `message` this thread's `celLastError()`, and returns `status`.
CelStatus fail(CelStatus status, std::string_view message) noexcept;

} // namespace cel::runtime

#endif // CEL_RUNTIME_STATUS_H
