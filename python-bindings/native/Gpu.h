//===- Gpu.h - A CUDA device, and memory on it ------------------*- C++ -*-===//

#ifndef CEL_PYTHON_BINDINGS_NATIVE_GPU_H
#define CEL_PYTHON_BINDINGS_NATIVE_GPU_H

#include "Arrays.h"
#include "cel/Runtime/Device.h"

namespace cel::python {

struct Gpu {
  explicit Gpu(int ordinal);

  int ordinal;
  CelGpuInfo info{};
  runtime::Device *device = nullptr;
};

/// Bytes that are either CEL's own or part of another library's tensor.
struct GpuBuffer {
  explicit GpuBuffer(const Gpu &gpu) : gpu(gpu) {}
  GpuBuffer(GpuBuffer &&) = default;
  ~GpuBuffer();

  /// The address, once the work of any library that has it on loan is done.
  std::byte *use() const;

  Gpu gpu;
  std::byte *data = nullptr;
  size_t bytes = 0;
  runtime::DeviceMemory memory;
  Array borrowed;
  int loans = 0;
};

} // namespace cel::python

#endif // CEL_PYTHON_BINDINGS_NATIVE_GPU_H
