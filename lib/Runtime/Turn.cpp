//===- Turn.cpp - Calls on one instance take turns ------------------------===//

#include "Turn.h"

#include <pthread.h>

using namespace cel::runtime;

/// Threads are numbered from 1. A number below `firstLiving` is that of nobody,
/// or of a thread that a fork left behind.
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
