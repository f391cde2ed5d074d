//===- Gpu.cpp - A CUDA device --------------------------------------------===//

#include "Gpu.h"

#include "Handles.h"

#include <algorithm>
#include <bit>

using namespace cel::runtime;
using cuda::driver;

static constexpr int oldestCapability = 75;
/// Spare blocks are few and small beside the device, which others may need.
static constexpr size_t maxSpares = 64, spareFraction = 16;

//===----------------------------------------------------------------------===//
// Opening
//===----------------------------------------------------------------------===//

CelStatus Gpu::start(int ordinal) {
  using enum cuda::DeviceAttribute;
  description = "cuda:" + std::to_string(ordinal);
  auto opening = [&](cuda::Result result) {
    return cuda::check(result, "cannot open " + description);
  };
  int device = 0, major = 0, minor = 0, sharedBytes = 0;
  if (CelStatus status = opening(driver.getDevice(&device, ordinal)))
    return status;
  for (cuda::Result result :
       {driver.getName(name.data(), name.size() - 1, device),
        driver.getAttribute(&major, Major, device),
        driver.getAttribute(&minor, Minor, device),
        driver.getAttribute(&sharedBytes, SharedBytesOptIn, device),
        driver.getAttribute(&info.multiprocessors, Multiprocessors, device)})
    if (CelStatus status = opening(result))
      return status;
  description += std::string(" (") + name.data() + ")";
  info.name = name.data();
  info.capability = 10 * major + minor;
  info.sharedBytes = sharedBytes;
  if (info.capability < oldestCapability)
    return fail(CEL_DEVICE_FAILED,
                description + " is too old: it is sm_" +
                    std::to_string(info.capability) + "; expected sm_" +
                    std::to_string(oldestCapability) + " or later");
  if (CelStatus status = opening(driver.retainContext(&context, device)))
    return status;
  return enter([&] {
    size_t available = 0, total = 0;
    if (CelStatus status = opening(driver.getMemoryInfo(&available, &total)))
      return status;
    CelStatus status =
        opening(driver.createQueue(&queue, cuda::nonBlockingQueue));
    info.bytes = static_cast<int64_t>(total);
    info.stream = queue;
    spares.reserve(maxSpares + 1); // So that freeing cannot throw.
    return status;
  });
}

CelStatus Gpu::open(int ordinal, Gpu *&gpu) {
  if (CelStatus status = cuda::startDriver())
    return status;
  // Never destroyed, because arrays may be freed as late as the process's exit.
  static auto &opened = *new std::map<int, std::unique_ptr<Gpu>>;
  static std::mutex openedMutex;
  std::scoped_lock lock(openedMutex);
  if (!opened.contains(ordinal)) {
    int count = 0;
    if (CelStatus status = cuda::check(driver.countDevices(&count),
                                       "cannot count the CUDA devices"))
      return status;
    if (count == 0)
      return fail(CEL_DEVICE_FAILED, "no CUDA device was found");
    if (ordinal < 0 || ordinal >= count)
      return fail(CEL_INVALID_ARGUMENT,
                  "there is no device cuda:" + std::to_string(ordinal) +
                      "; the last is cuda:" + std::to_string(count - 1));
    auto created = std::make_unique<Gpu>();
    if (CelStatus status = created->start(ordinal))
      return status;
    opened[ordinal] = std::move(created);
  }
  gpu = opened[ordinal].get();
  return CEL_OK;
}

CelStatus Device::openGpu(int ordinal, Device *&device) {
  Gpu *gpu = nullptr;
  CelStatus status = Gpu::open(ordinal, gpu);
  device = gpu;
  return status;
}

CelStatus celGpuGetInfo(int ordinal, CelGpuInfo *info) {
  if (!info)
    return refuseNull("the place for the information");
  return catchBadAlloc([&] {
    Gpu *gpu = nullptr;
    if (CelStatus status = Gpu::open(ordinal, gpu))
      return status;
    *info = gpu->info;
    return CEL_OK;
  });
}

CelStatus Gpu::check(cuda::Result result) const {
  return result ? cuda::check(result, "work on " + description + " failed")
                : CEL_OK;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

CelStatus Gpu::checkFits(double bytes, std::string_view user, double held) {
  return enter([&] {
    std::scoped_lock lock(mutex);
    size_t available = 0, total = 0;
    if (CelStatus status = check(driver.getMemoryInfo(&available, &total)))
      return status;
    double limit = held + static_cast<double>(available + spareBytes);
    if (bytes <= limit)
      return CEL_OK;
    return fail(CEL_OUT_OF_MEMORY, std::string(user) + " needs " +
                                       formatBytes(bytes) + " of memory, but " +
                                       description + " has only " +
                                       formatBytes(limit) + " free, of " +
                                       formatBytes(static_cast<double>(total)));
  });
}

/// DLPack does not say which streams have used an array, so this awaits all.
cuda::Result Gpu::waitIfShared() {
  return hasForeignUse.exchange(false) ? driver.waitForContext()
                                       : cuda::Success;
}

CelStatus Gpu::awaitForeignUse() {
  return enter([&] {
    std::scoped_lock lock(mutex);
    return check(waitIfShared());
  });
}

void Gpu::shrinkSpares(size_t limit) {
  while (spareBytes > limit || spares.size() > maxSpares) {
    // A failure here is permanent, so the next call reports it.
    waitIfShared();
    driver.waitForQueue(queue);
    driver.free(spares.front().address);
    spareBytes -= spares.front().bytes;
    spares.erase(spares.begin());
  }
}

void Gpu::recycle(Block block) {
  size_t limit = info.bytes / spareFraction;
  // A block that is too large to keep should not push the others out.
  spares.insert(block.bytes > limit ? spares.begin() : spares.end(), block);
  spareBytes += block.bytes;
  shrinkSpares(limit);
}

CelStatus Gpu::allocate(size_t bytes, DeviceMemory &memory) {
  Block block{nullptr, std::max<size_t>(bytes, 1)};
  CelStatus status = enter([&] {
    std::scoped_lock lock(mutex);
    auto spare = std::find_if(spares.rbegin(), spares.rend(), [&](Block own) {
      return own.bytes == block.bytes;
    });
    if (spare != spares.rend()) {
      if (CelStatus status = check(waitIfShared()))
        return status;
      block = *spare;
      spareBytes -= block.bytes;
      spares.erase(std::next(spare).base());
      return CEL_OK;
    }
    cuda::Result result = driver.allocate(&block.address, block.bytes);
    if (result == cuda::OutOfMemory) {
      shrinkSpares(0);
      result = driver.allocate(&block.address, block.bytes);
    }
    if (result != cuda::OutOfMemory)
      return check(result);
    return cuda::check(result, "cannot allocate " +
                                   formatBytes(static_cast<double>(bytes)) +
                                   " on " + description);
  });
  if (status == CEL_OK)
    memory = own(static_cast<std::byte *>(block.address), [=, this](void *) {
      std::scoped_lock lock(mutex);
      recycle(block);
    });
  return status;
}

CelStatus Gpu::zero(void *to, size_t bytes) {
  return enter(
      [&] { return bytes ? check(driver.fill(to, 0, bytes, queue)) : CEL_OK; });
}

CelStatus Gpu::copy(void *to, const void *from, size_t bytes) {
  return enter([&] {
    return bytes ? check(driver.copy(to, from, bytes, queue)) : CEL_OK;
  });
}

CelStatus Gpu::upload(void *to, const void *from, size_t bytes) {
  return enter([&] {
    return bytes ? check(driver.upload(to, from, bytes, queue)) : CEL_OK;
  });
}

CelStatus Gpu::download(void *to, const void *from, size_t bytes) {
  return enter([&] {
    if (CelStatus status =
            bytes ? check(driver.download(to, from, bytes, queue)) : CEL_OK)
      return status;
    return check(driver.waitForQueue(queue));
  });
}

CelStatus Gpu::wait() {
  return enter([&] { return check(driver.waitForQueue(queue)); });
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

CelStatus Gpu::load(const char *ptx, Owned<cuda::Module> &module) {
  std::scoped_lock lock(moduleMutex);
  std::erase_if(modules, [](auto &entry) { return entry.second.expired(); });
  std::weak_ptr<cuda::OpaqueModule> &shared = modules[ptx];
  module = shared.lock();
  if (module)
    return CEL_OK;

  std::array<char, 2048> log{};
  std::array options{cuda::JitOption::ErrorLog, cuda::JitOption::ErrorLogBytes};
  std::array<void *, 2> values{log.data(),
                               std::bit_cast<void *>(log.size() - 1)};
  cuda::Module loaded = nullptr;
  if (cuda::Result result = driver.loadModule(&loaded, ptx, options.size(),
                                              options.data(), values.data())) {
    CelStatus status = cuda::check(
        result, result == cuda::UnsupportedPtxVersion
                    ? "the NVIDIA driver is too old for these kernels"
                    : "cannot load the kernels on " + description);
    return log[0]
               ? fail(status, celLastError() + ("\n" + std::string(log.data())))
               : status;
  }
  shared = module = own(loaded, [this](cuda::Module unused) {
    driver.waitForQueue(queue);
    driver.unloadModule(unused);
  });
  return CEL_OK;
}

cuda::Result Gpu::launch(const cuda::Launch &launch) const {
  return driver.launch(launch.function, launch.blocks[0], 1, 1,
                       launch.threads[0], 1, 1, launch.sharedBytes, queue,
                       launch.arguments, nullptr);
}
