//===- Loops.cpp - Running jitted loops -----------------------------------===//

#include "cel/Runtime/Loops.h"

#include "cel/Runtime/Memory.h"
#include "cel/Runtime/Program.h"

#include <chrono>
#include <cstdlib>
#include <sys/mman.h>
#include <utility>

using namespace cel::runtime;

/// A threaded loop nest, run as a program whose evaluation is its stream.
struct LoopProgram::Nest {
  Stream stream;
  CelProgram program;
  CelInstance *instance;
};

/// The call that this thread started and is still in, or null.
static thread_local LoopCall *current = nullptr;

LoopProgram::LoopProgram(const CelProgram &program, int (*isInterrupted)())
    : program(program), isInterrupted(isInterrupted),
      nests(program.numStreams) {}

LoopProgram::~LoopProgram() {
  for (Nest &nest : nests)
    celInstanceDestroy(nest.instance);
}

CelStatus LoopProgram::start() {
  for (int64_t i = 1; i < program.numStreams; ++i) {
    Nest &nest = nests[i] = {program.streams[i], program, nullptr};
    nest.stream.isEvaluation = 1;
    nest.program.streams = &nest.stream;
    nest.program.numStreams = 1;
    if (CelStatus status = celInstanceCreate(&nest.program, &nest.instance))
      return status;
    if (CelStatus status = celInstanceSetInterrupt(
            nest.instance, LoopCall::pollCurrent, nullptr))
      return status;
  }
  return CEL_OK;
}

static LocalArray *allocate(int64_t count, int64_t elementBytes) {
  constexpr size_t page = 4096, hugeArray = size_t{4} << 20;
  if (checkFits(double(count) * double(elementBytes), "an array"))
    return nullptr;
  size_t bytes = roundUp(count * elementBytes + sizeof(LocalArray), page);
  void *memory = std::aligned_alloc(bytes < hugeArray ? 64 : page, bytes);
  if (memory && bytes >= hugeArray)
    madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<LocalArray *>(memory);
}

static void freeAll(LocalArray *list) {
  while (list)
    std::free(std::exchange(list, list->next));
}

LoopCall::LoopCall(const LoopProgram &owner) : owner(owner) {
  services.fail = [](LoopCall *call, int64_t where, int64_t first,
                     int64_t second) { call->fail(where, first, second); };
  services.reserve = [](LoopCall *call, LocalArray **list, int64_t where,
                        int64_t count, int64_t elementBytes) -> void * {
    while (*list && (*list)->site != where)
      list = &(*list)->next;
    LocalArray *old = *list;
    if (!old || old->bytes / elementBytes < count) {
      LocalArray *fresh = allocate(count, elementBytes);
      if (!fresh) {
        call->fail(failedAllocation, count, elementBytes);
        return nullptr;
      }
      *fresh = {old ? old->next : nullptr, where, count * elementBytes};
      *list = fresh;
      std::free(old);
    }
    return *list + 1;
  };
  services.release = [](LoopCall *call, LocalArray *list, int64_t keep) {
    if (keep)
      call->kept = list;
    else
      freeAll(list);
  };
  services.launch = [](LoopCall *call, int64_t stream, int64_t *frame,
                       int64_t active, int64_t threaded) -> int64_t {
    call->launch(stream, frame, active, threaded != 0);
    return call->failed;
  };
  services.poll = [](LoopCall *call) -> int64_t { return call->poll(); };
}

LoopCall::~LoopCall() { freeAll(kept); }

void LoopCall::fail(int64_t where, int64_t first, int64_t second) {
  if (failed.exchange(true))
    return;
  site = where;
  details[0] = first;
  details[1] = second;
}

bool LoopCall::poll() {
  if (current != this || failed)
    return failed;
  int64_t now = std::chrono::steady_clock::now().time_since_epoch() /
                std::chrono::milliseconds(50);
  int64_t due = std::exchange(nextPoll, now + 1);
  if (due && now >= due && owner.isInterrupted())
    fail(failedInterrupt);
  return failed;
}

int LoopCall::pollCurrent(void *) {
  // The executor already limits the rate of polls, so make this one due.
  current->nextPoll = 1;
  return current->poll();
}

void LoopCall::launch(int64_t stream, int64_t *frame, int64_t active,
                      bool threaded) {
  void *buffer = frame;
  if (threaded) {
    if (celInstanceRun(owner.nests[stream].instance, &buffer, nullptr))
      fail(failedLaunch);
    return;
  }
  for (int64_t chunk = 0; chunk < active && !failed; ++chunk)
    owner.program.kernels[stream](&buffer, &chunk);
}

bool LoopCall::run(int64_t *frame) {
  LoopCall *outer = std::exchange(current, this);
  frame[0] = reinterpret_cast<intptr_t>(this);
  void *buffer = frame;
  owner.program.kernels[0](&buffer, nullptr);
  current = outer;
  return !failed;
}

LocalArray *LoopCall::take(const void *data) {
  for (LocalArray **link = &kept; *link; link = &(*link)->next)
    if (*link + 1 == data)
      return std::exchange(*link, (*link)->next);
  return nullptr;
}
