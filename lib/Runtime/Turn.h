//===- Turn.h - Calls on one instance take turns ----------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_TURN_H
#define CEL_LIB_RUNTIME_TURN_H

#include <atomic>
#include <cstdint>

namespace cel::runtime {

/// Holds a lock while it lives. Unlike a mutex, the lock tells a thread that it
/// is already the holder, and is free in the child of a `fork` whatever the
/// parent's other threads were doing.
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
