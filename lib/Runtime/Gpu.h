//===- Gpu.h - A CUDA device ------------------------------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_GPU_H
#define CEL_LIB_RUNTIME_GPU_H

#include "Driver.h"
#include "cel/Runtime/Device.h"

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace cel::runtime {

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Works in the device's primary context, which other libraries share.
class Gpu final : public Device {
public:
  static CelStatus open(int ordinal, Gpu *&gpu);

  CelStatus checkFits(double bytes, std::string_view user,
                      double held) override;
  CelStatus allocate(size_t bytes, DeviceMemory &memory) override;
  CelStatus zero(void *to, size_t bytes) override;
  CelStatus copy(void *to, const void *from, size_t bytes) override;
  CelStatus upload(void *to, const void *from, size_t bytes) override;
  CelStatus download(void *to, const void *from, size_t bytes) override;
  CelStatus addPatch(void *field, const void *values,
                     const int64_t *box) override;
  CelStatus wait() override;
  void noteForeignUse() override { hasForeignUse = true; }
  CelStatus awaitForeignUse() override;

  /// Calls `body` with the context current, and then restores the thread's own.
  /// All calls of the driver go through here.
  template <typename Body> CelStatus enter(const Body &body) {
    if (cuda::isForked())
      return cuda::refuseFork();
    if (CelStatus status = check(cuda::driver.pushContext(context)))
      return status;
    auto pop = [](cuda::Context old) { cuda::driver.popContext(&old); };
    std::unique_ptr<cuda::OpaqueContext, decltype(pop)> current(context);
    return body();
  }

  /// Destroys `handle` in the context, and leaves `celLastError` alone.
  template <typename Opaque, typename Destroy>
  std::shared_ptr<Opaque> own(Opaque *handle, Destroy destroy) {
    return {handle, [this, destroy](Opaque *owned) {
              if (cuda::isForked() || cuda::driver.pushContext(context))
                return;
              destroy(owned);
              cuda::Context old = nullptr;
              cuda::driver.popContext(&old);
            }};
  }

  // These need the context.

  /// Programs with equal text share a module.
  CelStatus load(const char *ptx, Owned<cuda::Module> &module);
  cuda::Result launch(const cuda::Launch &launch) const;
  /// For a call that may be the first to hear of a failed kernel.
  CelStatus check(cuda::Result result) const;

  CelGpuInfo info{};
  cuda::Queue queue = nullptr;
  /// As in "cuda:0 (NVIDIA A100)".
  std::string description;

private:
  struct Block {
    void *address;
    size_t bytes;
  };

  CelStatus start(int ordinal);
  /// These need the context and the mutex.
  cuda::Result waitIfShared();
  void shrinkSpares(size_t limit);
  void recycle(Block block);

  cuda::Context context = nullptr;
  std::array<char, 256> name{};

  std::mutex mutex;
  /// Freed blocks, oldest first. The driver's allocator would stall the queue.
  std::vector<Block> spares;
  size_t spareBytes = 0;
  std::atomic<bool> hasForeignUse = false;

  std::mutex moduleMutex;
  std::map<std::string, std::weak_ptr<cuda::OpaqueModule>, std::less<>> modules;

  std::mutex patchMutex;
  Owned<cuda::Module> patchModule;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_GPU_H
