//===- Turn.cpp - Serialises the calls on one instance --------------------===//

#include "Turn.h"

#include <pthread.h>

using namespace cel::runtime;

/// A lock holds its owner's thread number, which starts at 1. A number below
/// `firstLiving` means unlocked: it is 0, or belongs to a thread from before
/// the last `fork`.
static std::atomic<uint64_t> nextThread = 1;
static uint64_t firstLiving = 1;

[[maybe_unused]] static const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { firstLiving = nextThread; });

Turn::Turn(Lock &lock) : lock(lock) {
  static thread_local uint64_t self = 0;
  if (self < firstLiving)
    self = nextThread++;
  while (true) {
    uint64_t holder = lock;
    nested = holder == self;
    if (nested)
      return;
    if (holder >= firstLiving)
      lock.wait(holder);
    else if (lock.compare_exchange_weak(holder, self))
      return;
  }
}

Turn::~Turn() {
  if (nested)
    return;
  lock = 0;
  lock.notify_all();
}
