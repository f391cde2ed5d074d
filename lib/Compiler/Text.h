//===- Text.h - Looks at MLIR text without parsing it -----------*- C++ -*-===//

#ifndef CEL_LIB_COMPILER_TEXT_H
#define CEL_LIB_COMPILER_TEXT_H

#include "mlir/Support/LLVM.h"

#include <string>

namespace mlir::cel {

/// The position at which the parser would recurse more than `limit` deep, or
/// npos.
size_t findDeepNesting(StringRef text, int limit);

/// The text without the `"file":line:column` of its locations.
std::string dropFilePositions(StringRef text);

} // namespace mlir::cel

#endif // CEL_LIB_COMPILER_TEXT_H
