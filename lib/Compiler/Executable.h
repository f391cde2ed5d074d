//===- Executable.h - Object files linked into this process -----*- C++ -*-===//

#ifndef CEL_LIB_COMPILER_EXECUTABLE_H
#define CEL_LIB_COMPILER_EXECUTABLE_H

#include "ObjectCode.h"
#include "cel-c/Compiler.h"

#include <memory>

namespace mlir::cel {

/// Links against libmvec, libm and libc. Free with `celExecutableDestroy`.
llvm::Expected<CelExecutable *> link(const Objects &objects);

} // namespace mlir::cel

#endif // CEL_LIB_COMPILER_EXECUTABLE_H
