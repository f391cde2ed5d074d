//===- Status.cpp - Failures of the C interface ---------------------------===//

#include "cel/Runtime/Status.h"

#include <new>
#include <string>

static thread_local std::string lastMessage;
static thread_local const char *lastError = "";

CelStatus cel::runtime::fail(CelStatus status,
                             std::string_view message) noexcept {
  try {
    lastError = lastMessage.assign(message).c_str();
  } catch (const std::bad_alloc &) {
    lastError = "out of memory";
  }
  return status;
}

const char *celLastError() { return lastError; }
