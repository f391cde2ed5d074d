//===- Loops.h - Running jitted loops ---------------------------*- C++ -*-===//
//
// A jitted function is a `CelProgram` whose kernel 0 is the function itself.
// That runs on the calling thread, and launches the other streams, which hold
// the chunks of its parallel loops. Buffer 0 of every kernel is a frame of
// 64-bit words: a pointer to the `Services`, and then the arguments.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_RUNTIME_LOOPS_H
#define CEL_RUNTIME_LOOPS_H

#include "cel-c/Runtime.h"

#include <atomic>
#include <cstdint>
#include <vector>

namespace cel::runtime {

/// Sites of failure that no op of the program has.
inline constexpr int64_t failedAssumption = -1, failedAllocation = -2,
                         failedInterrupt = -3, failedLaunch = -4;

class LoopCall;

/// A kernel's array, in a list that lasts until the kernel returns.
struct alignas(64) LocalArray {
  LocalArray *next;
  int64_t site;
  int64_t bytes;
};

/// What compiled code may call.
struct Services {
  /// The kernel then returns.
  void (*fail)(LoopCall *, int64_t site, int64_t first, int64_t second);
  /// Replaces what this site had before. Null if the kernel should return.
  void *(*reserve)(LoopCall *, LocalArray **list, int64_t site, int64_t count,
                   int64_t elementBytes);
  /// With `keep`, they last as long as the call.
  void (*release)(LoopCall *, LocalArray *list, int64_t keep);
  /// These two return nonzero if the kernel should return.
  int64_t (*launch)(LoopCall *, int64_t stream, int64_t *frame, int64_t active,
                    int64_t threaded);
  int64_t (*poll)(LoopCall *);
};

/// Any number of threads may call it at once. They take turns at each stream.
class LoopProgram {
public:
  /// `isInterrupted` is called now and then, on the calling thread.
  LoopProgram(const CelProgram &program, int (*isInterrupted)());
  ~LoopProgram();
  LoopProgram(const LoopProgram &) = delete;
  LoopProgram &operator=(const LoopProgram &) = delete;

  CelStatus start();

private:
  friend class LoopCall;
  struct Nest;
  const CelProgram &program;
  int (*isInterrupted)();
  std::vector<Nest> nests;
};

class LoopCall {
public:
  explicit LoopCall(const LoopProgram &owner);
  ~LoopCall();

  /// Sets word 0 of `frame`. Unless it fails, the results follow that word.
  bool run(int64_t *frame);
  /// Takes over the local array that starts at `data`, to be freed by
  /// `std::free`.
  LocalArray *take(const void *data);

private:
  friend class LoopProgram;
  static int pollCurrent(void *);
  bool poll();
  void fail(int64_t where, int64_t first = 0, int64_t second = 0);
  void launch(int64_t stream, int64_t *frame, int64_t active, bool threaded);

  /// First, where compiled code looks for it.
  Services services;
  const LoopProgram &owner;
  LocalArray *kept = nullptr;
  std::atomic<bool> failed = false;
  int64_t nextPoll = 0;

public:
  /// The first failure.
  int64_t site = 0, details[2] = {};
};

} // namespace cel::runtime

#endif // CEL_RUNTIME_LOOPS_H
