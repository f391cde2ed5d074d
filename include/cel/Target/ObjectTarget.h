//===- ObjectTarget.h - The machine that an object is for -------*- C++ -*-===//

#ifndef CEL_TARGET_OBJECTTARGET_H
#define CEL_TARGET_OBJECTTARGET_H

#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::cel {

/// Unlike a `Target`, it need not be able to run here.
struct ObjectTarget {
  /// An empty triple is the host's. An empty CPU is the host's, or on another
  /// architecture the baseline.
  static llvm::Expected<ObjectTarget> get(llvm::StringRef triple,
                                          llvm::StringRef cpu);

  llvm::Triple triple;
  /// Only tunes the code: `features` alone says which instructions it may use.
  std::string cpu;
  /// Beyond the architecture's baseline. The runtime can check each of them.
  llvm::SmallVector<std::string> features;
  int vectorBits = 128;
  int vectorRegisters = 16;
};

} // namespace mlir::cel

#endif // CEL_TARGET_OBJECTTARGET_H
