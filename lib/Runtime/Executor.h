//===- Executor.h - Runs streams of AVOps -----------------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_EXECUTOR_H
#define CEL_LIB_RUNTIME_EXECUTOR_H

#include "cel-c/Runtime.h"
#include "cel/Runtime/Program.h"
#include "cel/Runtime/Transfers.h"

#include <atomic>
#include <chrono>
#include <span>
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

/// Where to report each operation.
struct Tracer {
  void (*record)(void *user, const CelEvent *event) = nullptr;
  void *user = nullptr;
  Clock::time_point start;
};

/// Keeps the AVOp contract: for ring depth R, an operation starts once all
/// earlier ones on its core, and all but the last R earlier ones on every other
/// core, have finished.
class Executor {
public:
  Executor(const CelProgram &program, int cores);

  /// `tables` has a row of buffer addresses for each core. Adds to `times` if
  /// it is not null. Returns false if interrupted.
  bool run(const Stream &stream, void *const *tables, CelKernelTime *times);

  /// Whether the run has been interrupted. Only thread 0 asks the caller.
  bool shouldStop(int thread);

  /// Cores beyond what the process may use are folded onto these threads.
  int getThreads() const { return threads; }

  /// Runs all cores on the calling thread from now on.
  void confine() { threads = 1; }

  /// Takes on the settings below from another executor.
  void follow(const Executor &other) {
    interrupt = other.interrupt;
    tracer = other.tracer;
    hasDispatcher = other.hasDispatcher;
  }

  Interrupt interrupt;
  Tracer tracer;
  /// Whether the calling thread fills rings for the others.
  bool hasDispatcher = false;
  /// Null unless the program is one of several ranks.
  Transport *transport = nullptr;

private:
  /// One run of a stream.
  struct Job {
    const Stream &stream;
    std::span<const Op> ops;
    void *const *tables;
    CelKernelTime *times;
  };

  void work(const Job &job, int thread, int team);
  void dispatch(const Job &job);
  void serve(const Job &job, int thread, int team);
  void execute(const Job &job, const Op &op, int thread);
  void communicate(const Job &job, const Op &op);
  const Op *&getSlot(const Job &job, int64_t core, int64_t position);
  template <typename Test> bool await(const Test &isReady, int thread);
  bool awaitDone(int64_t core, int64_t count, int64_t &seen, int thread);

  /// Two cache lines each, as neighbouring lines are fetched in pairs.
  struct alignas(128) Counter {
    std::atomic<int64_t> value;
  };

  const CelProgram &program;
  int usable, threads;
  /// For each core: the operations that it has finished, and been given.
  std::vector<Counter> done, given;
  /// The rings. Only the dispatcher writes a slot, and then advances `given`.
  std::vector<const Op *> slots;
  std::vector<CelEvent> events;
  /// Transfers that core 0 has started and not yet waited for.
  int64_t inFlight = 0;
  Clock::time_point progressDue;
  std::atomic<bool> stopped = false, dismissed = false;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_EXECUTOR_H
