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

/// Polls the caller's interrupt callback, at most every 50 ms.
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

/// The callback that receives a trace event for each operation.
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

  /// Whether the run has been interrupted. Only thread 0 polls the callback.
  bool shouldStop(int thread);

  /// The number of threads. If there are more cores, a thread runs several.
  int getThreads() const { return threads; }

  /// Runs all cores on the calling thread from now on.
  void confine() { threads = 1; }

  /// Copies the interrupt, tracer and dispatcher settings from `other`.
  void follow(const Executor &other) {
    interrupt = other.interrupt;
    tracer = other.tracer;
    hasDispatcher = other.hasDispatcher;
  }

  Interrupt interrupt;
  Tracer tracer;
  /// Whether the calling thread only dispatches operations to workers.
  bool hasDispatcher = false;
  /// Null unless the program is one of several ranks.
  Transport *transport = nullptr;
  /// Where a segment's transfers start among those of its schedule.
  int64_t firstTransfer = 0;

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

  /// Padded to two cache lines, because adjacent lines are prefetched in pairs.
  struct alignas(128) Counter {
    std::atomic<int64_t> value;
  };

  const CelProgram &program;
  int usable, threads;
  /// For each core, the number of operations finished and dispatched.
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
