//===- Interrupt.cpp - Stops a compilation early --------------------------===//

#include "cel/Pipelines/Interrupt.h"

#include "cel-c/Compiler.h"
#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;
using mlir::cel::Interrupt;

Interrupt &Interrupt::ofThisThread() {
  static thread_local Interrupt interrupt;
  return interrupt;
}

namespace {
struct Watcher : PassInstrumentation {
  explicit Watcher(Interrupt interrupt) : interrupt(interrupt) {}
  void runBeforePass(Pass *pass, Operation *) override {
    if (interrupt.isRequested())
      signalPassFailure(pass);
  }
  Interrupt interrupt;
};
} // namespace

void Interrupt::watch(PassManager &pm) const {
  pm.addInstrumentation(std::make_unique<Watcher>(*this));
}

void celCompilerSetInterrupt(int (*poll)(void *), void *user) {
  Interrupt::ofThisThread() = {poll, user};
}
