//===- Launcher.h - Queues the streams of a program on a GPU ----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_LAUNCHER_H
#define CEL_LIB_RUNTIME_LAUNCHER_H

#include "Executor.h"
#include "Gpu.h"

namespace cel::runtime {

/// Does for a GPU what `Executor` does for the host, with the executor's
/// interrupt and tracer. Each operation is one launch.
class Launcher {
public:
  Launcher(const CelProgram &program, Gpu &gpu, Executor &executor)
      : program(program), gpu(gpu), executor(executor) {}

  /// Has the driver compile and load the kernels.
  CelStatus load();

  /// `table` has each buffer's address. Waits for the kernels only if it is to
  /// time them.
  CelStatus run(const Stream &stream, void *const *table, CelKernelTime *times);

private:
  /// The evaluation, on one choice of the caller's arrays.
  struct Recording {
    std::vector<void *> table;
    int uses = 0;
    Owned<cuda::GraphExec> graph;
  };

  const char *getName(const Op &op) const {
    return program.strings + program.kernelNames[op.kernel];
  }
  /// Valid until the next call.
  cuda::Launch describe(const Op &op, void *const *table);
  CelStatus launch(const Op &op, void *const *table);
  CelStatus throttle(int64_t launches);
  CelStatus createEvent(unsigned flags, Owned<cuda::Event> &event);
  CelStatus runTimed(const Stream &stream, void *const *table,
                     CelKernelTime *times);
  Recording &findRecording(void *const *table);
  CelStatus buildGraph(std::span<const Op> ops, Recording &recording);

  const CelProgram &program;
  Gpu &gpu;
  Executor &executor;
  Owned<cuda::Module> module;
  std::vector<cuda::Function> functions;
  std::vector<void *> arguments;
  std::vector<Recording> recordings; ///< The most recently used comes last.
  Owned<cuda::Event> marker;
  int64_t sinceMarker = 0;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_LAUNCHER_H
