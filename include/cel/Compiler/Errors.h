//===- Errors.h - Failures of the compiler's C interface --------*- C++ -*-===//

#ifndef CEL_COMPILER_ERRORS_H
#define CEL_COMPILER_ERRORS_H

#include "cel-c/Runtime.h"

#include <optional>
#include <string>

namespace mlir::cel {

class Session;

/// Sets `celLastError()`, and returns the status of a refusal or an interrupt.
CelStatus refuse(const std::string &message);
CelStatus refuse(const Session &session);

/// If the message of this thread's last refusal starts with a source location,
/// its file.
const std::optional<std::string> &getLastErrorFile();

} // namespace mlir::cel

#endif // CEL_COMPILER_ERRORS_H
