//===- Executor.h - Runs streams of AVOps -----------------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_EXECUTOR_H
#define CEL_LIB_RUNTIME_EXECUTOR_H

#include "cel-c/Runtime.h"
#include "cel/Runtime/Program.h"

#include <atomic>
#include <chrono>
#include <vector>

namespace cel::runtime {

using Clock = std::chrono::steady_clock;

/// Asks the caller, now and then, whether to stop.
class Interrupt {
public:
  void set(int (*newPoll)(void *), void *newUser) {
    poll = newPoll;
    user = newUser;
  }
  void restartTimer() { due = Clock::now() + std::chrono::milliseconds(50); }
  bool isRequested();

private:
  int (*poll)(void *) = nullptr;
  void *user = nullptr;
  Clock::time_point due;
};

/// Keeps the AVOp contract without a dispatcher: for ring depth R, an operation
/// starts once all earlier ones on its core, and all but the last R earlier
/// ones on every other core, have finished.
class Executor {
public:
  Executor(const CelProgram &program, int cores);

  /// `tables` has a row of buffer addresses for each core. Adds to `times` if
  /// it is not null. Returns false if interrupted.
  bool run(const Stream &stream, void *const *tables, CelKernelTime *times);

  /// Cores beyond what the process may use are folded onto these threads.
  int getThreads() const { return threads; }

  Interrupt interrupt;

private:
  void work(const Stream &stream, void *const *tables, CelKernelTime *times,
            int thread, int team);
  bool shouldStop(int thread);
  bool await(int core, int64_t count, int64_t &seen, int thread);

  /// Two cache lines each, as neighbouring lines are fetched in pairs.
  struct alignas(128) Counter {
    std::atomic<int64_t> value;
  };

  const CelProgram &program;
  int threads;
  std::vector<Counter> done;
  std::atomic<bool> stopped = false;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_EXECUTOR_H
