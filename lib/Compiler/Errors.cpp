//===- Errors.cpp - Failures of the compiler's C interface ----------------===//

#include "cel/Compiler/Errors.h"

#include "cel/Compiler/Session.h"
#include "cel/Pipelines/Interrupt.h"
#include "cel/Runtime/Status.h"

using namespace mlir::cel;

static thread_local std::optional<std::string> lastErrorFile;

CelStatus mlir::cel::refuse(const std::string &message) {
  lastErrorFile.reset();
  if (Interrupt::ofThisThread().isRequested())
    return ::cel::runtime::fail(CEL_INTERRUPTED, "interrupted");
  return ::cel::runtime::fail(CEL_INVALID_ARGUMENT, message);
}

CelStatus mlir::cel::refuse(const Session &session) {
  CelStatus status = refuse(session.getError());
  if (status != CEL_INTERRUPTED)
    lastErrorFile = session.getErrorFile();
  return status;
}

const std::optional<std::string> &mlir::cel::getLastErrorFile() {
  return lastErrorFile;
}
