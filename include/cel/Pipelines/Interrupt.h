//===- Interrupt.h - Stops a compilation early ------------------*- C++ -*-===//

#ifndef CEL_PIPELINES_INTERRUPT_H
#define CEL_PIPELINES_INTERRUPT_H

#include "mlir/Pass/PassManager.h"

namespace mlir::cel {

/// What celCompilerSetInterrupt has set.
struct Interrupt {
  static Interrupt &ofThisThread();

  bool isRequested() const { return poll && poll(user) != 0; }
  /// Makes `pm` fail at its next pass once that is so.
  void watch(PassManager &pm) const;

  int (*poll)(void *) = nullptr;
  void *user = nullptr;
};

} // namespace mlir::cel

#endif // CEL_PIPELINES_INTERRUPT_H
