//===- Trace.h - The cores' timelines, for a trace viewer -------*- C++ -*-===//

#ifndef CEL_TOOLS_CEL_RUN_TRACE_H
#define CEL_TOOLS_CEL_RUN_TRACE_H

#include "cel-c/Runtime.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace cel {

/// Writes Chrome's trace event format, with one track for each core.
llvm::Error writeChromeTrace(llvm::StringRef path,
                             llvm::ArrayRef<CelEvent> events);

} // namespace cel

#endif // CEL_TOOLS_CEL_RUN_TRACE_H
