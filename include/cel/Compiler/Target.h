//===- Target.h - The CPU that code is compiled for -------------*- C++ -*-===//

#ifndef CEL_COMPILER_TARGET_H
#define CEL_COMPILER_TARGET_H

#include "llvm/Support/Error.h"

#include <string>

namespace mlir::cel {

struct Target {
  static const Target &getHost();

  /// Empty means the host. Refuses a CPU whose code this machine cannot run.
  static llvm::Expected<Target> get(llvm::StringRef cpu);

  std::string cpu;
  /// Differences from the CPU's usual features, as "+avx2,-fma".
  std::string features;
  int vectorBits;
  int vectorRegisters;
};

} // namespace mlir::cel

#endif // CEL_COMPILER_TARGET_H
