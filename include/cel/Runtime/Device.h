//===- Device.h - Where a program's arrays are ------------------*- C++ -*-===//

#ifndef CEL_RUNTIME_DEVICE_H
#define CEL_RUNTIME_DEVICE_H

#include "cel-c/Runtime.h"

#include <cstddef>
#include <memory>
#include <string_view>

namespace cel::runtime {

/// Bytes on a device, aligned to 256. They may be freed while queued work still
/// uses them.
using DeviceMemory = std::shared_ptr<std::byte>;

/// The host or a GPU. Any thread may use it, and it is never destroyed.
///
/// A GPU has one queue, which all of its instances share, so work takes effect
/// in the order of the calls. Only `download` and `wait` wait for it, and they
/// report a kernel that has failed. The host does everything at once.
class Device {
public:
  static Device &getHost();
  /// Loads the driver on first use.
  static CelStatus openGpu(int ordinal, Device *&device);

  bool isHost() const { return this == &getHost(); }

  /// Fails, saying what `user` needs, if the device does not have `bytes`, of
  /// which `held` are allocated already.
  virtual CelStatus checkFits(double bytes, std::string_view user,
                              double held = 0) = 0;
  /// On the host the bytes are zero. On a GPU they are unspecified.
  virtual CelStatus allocate(size_t bytes, DeviceMemory &memory) = 0;

  virtual CelStatus zero(void *to, size_t bytes) = 0;
  virtual CelStatus copy(void *to, const void *from, size_t bytes) = 0;
  /// From the host. Unless `from` is page-locked, it has been read on return.
  virtual CelStatus upload(void *to, const void *from, size_t bytes) = 0;
  /// To the host.
  virtual CelStatus download(void *to, const void *from, size_t bytes) = 0;
  /// `box` is on the host, and is laid out as `Action::Patch` describes.
  virtual CelStatus addPatch(void *field, const void *values,
                             const int64_t *box) = 0;
  virtual CelStatus wait() = 0;

  /// Says that work in another library's queue may use memory from `allocate`.
  /// Memory is not reused until that work is done.
  virtual void noteForeignUse() {}
  virtual CelStatus awaitForeignUse() { return CEL_OK; }

protected:
  ~Device() = default;
};

} // namespace cel::runtime

#endif // CEL_RUNTIME_DEVICE_H
