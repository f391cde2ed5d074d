//===- Launches.h - The kernels of a GPU's program --------------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_LAUNCHES_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_LAUNCHES_H

#include "cel/Dialect/AVOp/IR/AVOp.h"

namespace mlir::avop {

/// Lowers what is particular to a GPU, around the lowering that all share.
class Launches {
public:
  /// Fails, with an error, on a verified program that a GPU cannot launch.
  static FailureOr<Launches> of(ModuleOp module);

  /// Turns each `avop.forall` into a loop of one thread.
  void lowerForalls(ModuleOp module) const;
  /// Makes entry points of the lowered kernels, in a module of their own.
  void outline(ModuleOp module) const;

private:
  struct Argument {
    bool isLocal, isReadOnly;
    int64_t alignment;
  };
  struct Kernel {
    Launch launch;
    SmallVector<Argument> arguments;
  };
  DenseMap<StringAttr, Kernel> kernels;
};

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_LAUNCHES_H
