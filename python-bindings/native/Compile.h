//===- Compile.h - Calls the compiler, and answers Ctrl-C -------*- C++ -*-===//

#ifndef CEL_PYTHON_BINDINGS_NATIVE_COMPILE_H
#define CEL_PYTHON_BINDINGS_NATIVE_COMPILE_H

#include "Native.h"
#include "cel-c/Compiler.h"

#include <functional>
#include <memory>
#include <string>

namespace cel::python {

/// Runs `work` on a thread of its own, and rethrows what it throws. If a signal
/// handler raises first, `work` is left to stop at the compiler's next step, so
/// it must own all that it uses.
void runInterruptibly(std::function<void()> work);

template <typename Work> auto interruptibly(Work work) {
  auto result = std::make_shared<decltype(work())>();
  runInterruptibly([result, work = std::move(work)] { *result = work(); });
  return std::move(*result);
}

/// Throws the error of a function of cel-c/Compiler.h. Needs no GIL.
void checkCompiler(CelStatus status);

struct DestroyExecutable {
  void operator()(CelExecutable *executable) const {
    celExecutableDestroy(executable);
  }
};
using Executable = std::unique_ptr<CelExecutable, DestroyExecutable>;

Executable compile(const std::string &text, int threads, const std::string &cpu,
                   bool plan = true, int64_t deviceBlockBytes = 0);

} // namespace cel::python

#endif // CEL_PYTHON_BINDINGS_NATIVE_COMPILE_H
