//===- Executor.cpp - Runs streams of AVOps -------------------------------===//

#include "Executor.h"

#include "Host.h"
#include "Team.h"

#include <algorithm>
#include <array>
#include <span>
#include <thread>

using namespace cel::runtime;

bool Interrupt::isRequested() {
  if (!poll || Clock::now() < due)
    return false;
  bool requested = poll(user) != 0;
  restartTimer();
  return requested;
}

Executor::Executor(const CelProgram &program, int cores)
    : program(program),
      threads(std::min(cores, std::max(usableCores(), celDefaultThreads()))),
      done(cores) {}

bool Executor::shouldStop(int thread) {
  if (stopped.load(std::memory_order_relaxed))
    return true;
  if (thread != 0 || !interrupt.isRequested())
    return false;
  stopped.store(true, std::memory_order_relaxed);
  return true;
}

static void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// Waits until `core` has finished `count` operations. `seen` remembers its
/// counter, which spares most reads of another core's cache line.
bool Executor::await(int core, int64_t count, int64_t &seen, int thread) {
  auto isReady = [&] {
    seen = done[core].value.load(std::memory_order_acquire);
    return seen >= count;
  };
  if (seen >= count || isReady())
    return true;
  auto spinUntil = Clock::now() + std::chrono::microseconds(2);
  while (!isReady()) {
    if (Clock::now() < spinUntil)
      relax();
    else if (shouldStop(thread))
      return false;
    else
      std::this_thread::yield();
  }
  return true;
}

static void callTimed(Kernel kernel, void *const *buffers,
                      const int64_t *indices, CelKernelTime &time) {
  auto start = Clock::now();
  kernel(buffers, indices);
  std::chrono::duration<double> elapsed = Clock::now() - start;
  std::atomic_ref(time.calls).fetch_add(1, std::memory_order_relaxed);
  std::atomic_ref(time.seconds)
      .fetch_add(elapsed.count(), std::memory_order_relaxed);
}

/// Every thread walks the whole stream and runs its own cores' operations. The
/// first unfinished operation waits for nothing, so no team can deadlock.
void Executor::work(const Stream &stream, void *const *tables,
                    CelKernelTime *times, int thread, int team) {
  struct CoreView {
    int64_t earlier;
    int64_t seen;
    bool mine;
  };
  std::array<CoreView, maxCores> cores;
  for (int core = 0; core < stream.cores; ++core)
    cores[core] = {0, 0, core % team == thread};

  auto awaitOthers = [&](int64_t slack) {
    for (int core = 0; core < stream.cores; ++core)
      if (CoreView &view = cores[core];
          !view.mine && !await(core, view.earlier - slack, view.seen, thread))
        return false;
    return true;
  };

  for (const Op &op : std::span(program.ops + stream.firstOp, stream.numOps)) {
    int64_t position = ++cores[op.core].earlier;
    if (!cores[op.core].mine)
      continue;
    // A no-op touches nothing, so it has nothing to wait for.
    if (op.kernel != noKernel) {
      if (shouldStop(thread) || !awaitOthers(stream.depth))
        return;
      Kernel kernel = program.kernels[op.kernel];
      void *const *buffers = tables + op.core * program.numBuffers;
      const int64_t *indices = program.integers + op.indices;
      if (times)
        callTimed(kernel, buffers, indices, times[op.kernel]);
      else
        kernel(buffers, indices);
    }
    done[op.core].value.store(position, std::memory_order_release);
  }
  // In OpenMP's own barrier the caller could not poll for interrupts.
  if (thread == 0)
    awaitOthers(0);
}

bool Executor::run(const Stream &stream, void *const *tables,
                   CelKernelTime *times) {
  for (Counter &counter : done)
    counter.value.store(0, std::memory_order_relaxed);
  stopped.store(false, std::memory_order_relaxed);
  runOnTeam(
      std::min(threads, static_cast<int>(stream.cores)),
      [&](int thread, int team) { work(stream, tables, times, thread, team); });
  return !stopped.load(std::memory_order_relaxed);
}
