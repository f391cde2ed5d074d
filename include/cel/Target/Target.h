//===- Target.h - The CPU that code is compiled for -------------*- C++ -*-===//

#ifndef CEL_TARGET_TARGET_H
#define CEL_TARGET_TARGET_H

#include "cel/Target/Passes.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Triple.h"

#include <string>

namespace mlir::cel {

struct Target {
  /// For code that runs in this process. Reads "CPU[,option=N]...", with the
  /// options `bits`, `scale` and `cache`. An empty text means CEL_CPU, and an
  /// empty CPU the host. Refuses a CPU whose code this machine cannot run.
  static llvm::Expected<Target> forJit(llvm::StringRef text);

  /// For an object file, which need not be able to run here. An empty triple is
  /// the host's. An empty CPU is the host's, or on another architecture the
  /// baseline.
  static llvm::Expected<Target> forObject(llvm::StringRef triple,
                                          llvm::StringRef cpu);

  llvm::Triple triple;
  std::string cpu;
  /// Such as "+avx2". An object has those beyond the architecture's baseline,
  /// which the runtime can check, and `cpu` only tunes its code.
  llvm::SmallVector<std::string> features;
  /// Of the CPU's registers. A plan may have other vectors, which LLVM splits,
  /// so that any machine can test the plans of any other.
  int vectorBits = 128;
  /// What `target.machine` will hold.
  SetTargetPassOptions machine;
};

} // namespace mlir::cel

#endif // CEL_TARGET_TARGET_H
