//===- HostDevice.cpp - The host as a device ------------------------------===//

#include "Patch.h"
#include "cel/Runtime/Device.h"
#include "cel/Runtime/Memory.h"

#include <algorithm>

using namespace cel::runtime;

namespace {
struct HostDevice final : Device {
  CelStatus checkFits(double bytes, std::string_view user, double) override {
    return cel::runtime::checkFits(bytes, user);
  }
  CelStatus allocate(size_t bytes, DeviceMemory &memory) override {
    auto mapping = std::make_shared<Mapping>();
    if (CelStatus status = mapping->allocate(bytes))
      return status;
    memory = {mapping, mapping->data()};
    return CEL_OK;
  }
  CelStatus zero(void *to, size_t bytes) override {
    std::fill_n(static_cast<std::byte *>(to), bytes, std::byte{});
    return CEL_OK;
  }
  CelStatus copy(void *to, const void *from, size_t bytes) override {
    std::copy_n(static_cast<const std::byte *>(from), bytes,
                static_cast<std::byte *>(to));
    return CEL_OK;
  }
  CelStatus upload(void *to, const void *from, size_t bytes) override {
    return copy(to, from, bytes);
  }
  CelStatus download(void *to, const void *from, size_t bytes) override {
    return copy(to, from, bytes);
  }
  CelStatus addPatch(void *field, const void *values,
                     const int64_t *box) override {
    cel::runtime::addPatch(field, values, box);
    return CEL_OK;
  }
  CelStatus wait() override { return CEL_OK; }
};
} // namespace

Device &Device::getHost() {
  static constinit HostDevice host;
  return host;
}
