//===- Turn.h - Serialises the calls on one instance ------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_TURN_H
#define CEL_LIB_RUNTIME_TURN_H

#include <atomic>
#include <cstdint>

namespace cel::runtime {

/// A scoped lock. Unlike a mutex, it detects re-entry by the thread that holds
/// it, and it is unlocked in the child of a `fork` even if another thread of
/// the parent held it.
class Turn {
public:
  using Lock = std::atomic<uint64_t>;

  explicit Turn(Lock &lock);
  ~Turn();
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;

  bool isNested() const { return nested; }

private:
  Lock &lock;
  bool nested = false;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_TURN_H
