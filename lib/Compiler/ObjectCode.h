//===- ObjectCode.h - From the LLVM dialect to object files -----*- C++ -*-===//

#ifndef CEL_LIB_COMPILER_OBJECTCODE_H
#define CEL_LIB_COMPILER_OBJECTCODE_H

#include "cel/Target/Target.h"
#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace mlir::cel {

/// Relocatable object files that together define one program.
using Objects = std::vector<std::string>;

/// Makes LLVM able to generate and link code for this machine.
void initializeNativeTarget();

/// Generated kernels need little of LLVM. Users' loops need its scalar passes.
enum class Code : uint8_t { Kernels, Loops };

/// Compiles on up to `threads` threads, with one object for each. If there is a
/// `listing`, there is only one object, and its optimized IR is printed there.
FailureOr<Objects> emitObjects(ModuleOp module, const Target &target, Code code,
                               int threads, raw_ostream *listing);

} // namespace mlir::cel

#endif // CEL_LIB_COMPILER_OBJECTCODE_H
