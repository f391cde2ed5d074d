//===- Executor.cpp - Runs streams of AVOps -------------------------------===//

#include "Executor.h"

#include "Host.h"
#include "Team.h"
#include "cel/Runtime/Poll.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>
#include <utility>

using namespace cel::runtime;

bool Interrupt::isRequested() {
  if (!poll || Clock::now() < due)
    return false;
  bool requested = poll(user) != 0;
  restartTimer();
  return requested;
}

Executor::Executor(const CelProgram &program, int cores)
    : program(program), usable(usableCores()),
      threads(std::min(cores, std::max(usable, celDefaultThreads()))),
      done(cores), given(cores) {}

bool Executor::shouldStop(int thread) {
  if (stopped.load(std::memory_order_relaxed))
    return true;
  if (thread != 0 || !interrupt.isRequested())
    return false;
  stopped.store(true, std::memory_order_relaxed);
  return true;
}

/// The executor that this thread is running, and its thread number there.
static thread_local std::pair<Executor *, int> worker;

int32_t celKernelShouldStop() {
  return worker.first && worker.first->shouldStop(worker.second);
}

static void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// Spins and then yields until `isReady()`. Returns false if interrupted.
template <typename Test> bool Executor::await(const Test &isReady, int thread) {
  if (isReady())
    return true;
  // A dispatcher with its own core spins for longer. If it yielded, it might
  // not be rescheduled until the workers had emptied their rings.
  bool ownsCore = hasDispatcher && thread == 0 && threads < usable;
  auto spinUntil =
      Clock::now() + std::chrono::microseconds(ownsCore ? 1000 : 2);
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

/// Waits until `core` has finished `count` operations. `seen` caches that
/// core's counter, which avoids most reads of its cache line.
bool Executor::awaitDone(int64_t core, int64_t count, int64_t &seen,
                         int thread) {
  auto isReady = [&] {
    seen = done[core].value.load(std::memory_order_acquire);
    return seen >= count;
  };
  return seen >= count || await(isReady, thread);
}

static double toSeconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

void Executor::communicate(const Job &job, const Op &op) {
  Transfer transfer;
  std::memcpy(&transfer, program.integers + op.indices, sizeof transfer);
  auto locate = [&](Transfer::Place place) {
    return static_cast<std::byte *>(job.tables[place.buffer]) + place.offset;
  };
  inFlight += transfer.kind == Transfer::Wait ? -1 : 1;
  if (transfer.kind == Transfer::Wait)
    transport->wait(firstTransfer + transfer.number);
  else
    transport->start(firstTransfer + transfer.number, locate(transfer.from),
                     locate(transfer.to));
}

void Executor::execute(const Job &job, const Op &op, int thread) {
  if (op.kernel == transferKernel)
    return communicate(job, op);
  // MPI makes progress only inside its calls. Each costs microseconds, so they
  // are rate-limited.
  if (op.core == 0 && inFlight > 0 && Clock::now() >= progressDue) {
    transport->progress();
    progressDue = Clock::now() + std::chrono::microseconds(200);
  }
  Kernel kernel = program.kernels[op.kernel];
  void *const *buffers = job.tables + op.core * program.numBuffers;
  const int64_t *indices = program.integers + op.indices;
  if (!job.times && !tracer.record)
    return kernel(buffers, indices);

  auto begin = Clock::now();
  kernel(buffers, indices);
  double seconds = toSeconds(Clock::now() - begin);
  if (job.times) {
    CelKernelTime &time = job.times[op.kernel];
    std::atomic_ref(time.calls).fetch_add(1, std::memory_order_relaxed);
    std::atomic_ref(time.seconds).fetch_add(seconds, std::memory_order_relaxed);
  }
  if (int64_t position = &op - job.ops.data(); tracer.record)
    events[position] = {program.strings + program.kernelNames[op.kernel],
                        position,
                        static_cast<int>(op.core),
                        thread,
                        !job.stream.isEvaluation,
                        toSeconds(begin - tracer.start),
                        seconds};
}

/// Runs a stream without a dispatcher: each thread walks the whole stream and
/// runs its own cores' operations. The first unfinished operation never waits,
/// so this cannot deadlock with any number of threads.
void Executor::work(const Job &job, int thread, int team) {
  struct CoreView {
    int64_t earlier;
    int64_t seen;
    bool mine;
  };
  std::array<CoreView, maxCores> cores;
  for (int core = 0; core < job.stream.cores; ++core)
    cores[core] = {0, 0, core % team == thread};

  auto awaitOthers = [&](int64_t slack) {
    for (int core = 0; core < job.stream.cores; ++core)
      if (CoreView &view = cores[core];
          !view.mine &&
          !awaitDone(core, view.earlier - slack, view.seen, thread))
        return false;
    return true;
  };

  for (const Op &op : job.ops) {
    int64_t position = ++cores[op.core].earlier;
    if (!cores[op.core].mine)
      continue;
    // A no-op accesses no memory, so it need not wait.
    if (op.kernel != noKernel) {
      if (shouldStop(thread) || !awaitOthers(job.stream.depth))
        return;
      execute(job, op, thread);
    }
    done[op.core].value.store(position, std::memory_order_release);
  }
  // The calling thread waits here, because it could not poll for interrupts in
  // OpenMP's barrier.
  if (thread == 0)
    awaitOthers(0);
}

const Op *&Executor::getSlot(const Job &job, int64_t core, int64_t position) {
  int64_t size = job.stream.depth + 1;
  return slots[core * size + position % size];
}

/// The dispatcher's loop. It enqueues the operations in stream order, and waits
/// whenever a ring holds more than the ring depth. That keeps the contract
/// without any synchronisation between workers.
void Executor::dispatch(const Job &job) {
  std::array<int64_t, maxCores> seen;
  std::fill_n(seen.begin(), job.stream.cores, 0);
  for (const Op &op : job.ops) {
    int64_t position = given[op.core].value.load(std::memory_order_relaxed);
    getSlot(job, op.core, position) = &op;
    given[op.core].value.store(++position, std::memory_order_release);
    if (shouldStop(0) ||
        !awaitDone(op.core, position - job.stream.depth, seen[op.core], 0))
      return;
  }
  for (int core = 0; core < job.stream.cores; ++core)
    if (!awaitDone(core, given[core].value, seen[core], 0))
      return;
  dismissed = true;
}

/// A worker's loop. It takes operations from its cores' rings, round-robin.
void Executor::serve(const Job &job, int thread, int team) {
  auto takeTurns = [&] {
    bool any = false;
    for (int core = thread - 1; core < job.stream.cores; core += team - 1) {
      int64_t position = done[core].value.load(std::memory_order_relaxed);
      if (position == given[core].value.load(std::memory_order_acquire) ||
          shouldStop(thread))
        continue;
      if (const Op &op = *getSlot(job, core, position); op.kernel != noKernel)
        execute(job, op, thread);
      done[core].value.store(position + 1, std::memory_order_release);
      any = true;
    }
    return any || dismissed;
  };
  while (!dismissed && await(takeTurns, thread))
    continue;
}

bool Executor::run(const Stream &stream, void *const *tables,
                   CelKernelTime *times) {
  Job job{stream,
          {program.ops + stream.firstOp, static_cast<size_t>(stream.numOps)},
          tables,
          times};
  for (int core = 0; core < stream.cores; ++core) {
    done[core].value.store(0, std::memory_order_relaxed);
    given[core].value.store(0, std::memory_order_relaxed);
  }
  stopped.store(false, std::memory_order_relaxed);
  dismissed.store(false, std::memory_order_relaxed);
  if (hasDispatcher)
    slots.resize(stream.cores * (stream.depth + 1));
  events.assign(tracer.record ? job.ops.size() : 0, {});

  runOnTeam(std::min(threads, static_cast<int>(stream.cores)) + hasDispatcher,
            [&](int thread, int team) {
              // A signal handler may run another program.
              auto outer = std::exchange(worker, {this, thread});
              if (!hasDispatcher || team == 1)
                work(job, thread, team);
              else if (thread == 0)
                dispatch(job);
              else
                serve(job, thread, team);
              worker = outer;
            });
  for (const CelEvent &event : events)
    if (event.kernel)
      tracer.record(tracer.user, &event);
  return !stopped.load(std::memory_order_relaxed);
}
