//===- Target.h - The CPU that code is compiled for -------------*- C++ -*-===//

#ifndef CEL_TARGET_TARGET_H
#define CEL_TARGET_TARGET_H

#include "llvm/Support/Error.h"

#include <string>

namespace mlir::cel {

struct Target {
  static const Target &getHost();

  /// Reads "CPU[,bits=N][,scale=N]". An empty text means CEL_CPU, and an empty
  /// CPU the host. Refuses a CPU whose code this machine cannot run.
  static llvm::Expected<Target> get(llvm::StringRef text);

  std::string cpu;
  /// Differences from the CPU's usual features, as "+avx2,-fma".
  std::string features;
  int vectorBits;
  int vectorRegisters;
  /// The width to plan for. LLVM splits vectors that the CPU lacks, so any
  /// machine can test the plans of any other.
  int plannedBits = vectorBits;
  /// Divides the planner's size thresholds, so that small tests take the paths
  /// of large models.
  int scale = 1;
};

} // namespace mlir::cel

#endif // CEL_TARGET_TARGET_H
