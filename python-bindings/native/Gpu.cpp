//===- Gpu.cpp - A CUDA device, and memory on it --------------------------===//

#include "Gpu.h"

#include <nanobind/stl/vector.h>

using namespace cel::python;
using namespace nb::literals;
using cel::runtime::Device;

Gpu::Gpu(int ordinal) : ordinal(ordinal) {
  check(withoutGil([&] { return celGpuGetInfo(ordinal, &info); }));
  check(Device::openGpu(ordinal, device));
}

/// Every transfer waits, so that a buffer is whole before anyone else sees it.
template <typename Work> static void finish(Device &device, const Work &work) {
  check(withoutGil([&] {
    CelStatus status = work();
    return status ? status : device.wait();
  }));
}

// Both of these may wait for another library's work, which may need the GIL.

GpuBuffer::~GpuBuffer() {
  if (memory)
    withoutGil([&] { memory.reset(); });
}

std::byte *GpuBuffer::use() const {
  if (loans > 0)
    gpu.device->noteForeignUse();
  if (memory)
    check(withoutGil([&] { return gpu.device->awaitForeignUse(); }));
  return data;
}

static GpuBuffer allocate(const Gpu &gpu, size_t bytes) {
  GpuBuffer buffer{gpu};
  check(withoutGil([&] { return gpu.device->allocate(bytes, buffer.memory); }));
  buffer.data = buffer.memory.get();
  buffer.bytes = bytes;
  return buffer;
}

/// The buffer spans all the elements, whatever the strides.
static nb::tuple borrow(const Gpu &gpu, const nb::capsule &capsule) {
  Array array;
  if (!nb::try_cast(capsule, array, false))
    throw Error("its __dlpack__ gave no tensor");
  auto itemBytes = static_cast<int64_t>(array.itemsize());
  std::vector<int64_t> shape, strides;
  int64_t low = 0, high = itemBytes;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.push_back(array.shape_ptr()[axis]);
    strides.push_back(array.stride(axis) * itemBytes);
    (strides.back() < 0 ? low : high) += (shape.back() - 1) * strides.back();
  }
  GpuBuffer buffer{gpu};
  if (array.size() > 0) {
    buffer.data =
        static_cast<std::byte *>(const_cast<void *>(array.data())) + low;
    buffer.bytes = high - low;
  }
  buffer.borrowed = array;
  return nb::make_tuple(std::move(buffer), array.dtype().code,
                        array.dtype().bits, shape, strides);
}

static nb::ndarray<nb::array_api> lend(GpuBuffer &buffer, uint8_t code,
                                       uint8_t bits,
                                       const std::vector<size_t> &shape) {
  nb::capsule loan(nb::find(buffer).release().ptr(), [](void *owner) noexcept {
    nb::object object = nb::steal(static_cast<PyObject *>(owner));
    GpuBuffer &lent = *nb::inst_ptr<GpuBuffer>(object);
    --lent.loans;
    // The borrower may still have kernels in its queue that use the memory.
    lent.gpu.device->noteForeignUse();
  });
  ++buffer.loans;
  return {buffer.data,
          shape.size(),
          shape.data(),
          loan,
          nullptr,
          nb::dlpack::dtype{code, bits, 1},
          nb::device::cuda::value,
          buffer.gpu.ordinal};
}

static void checkSize(const GpuBuffer &buffer, size_t bytes) {
  if (bytes != buffer.bytes)
    throw Error("cannot copy between " + std::to_string(bytes) + " and " +
                std::to_string(buffer.bytes) + " bytes");
}

static void
upload(const GpuBuffer &to,
       const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu> &from) {
  checkSize(to, from.nbytes());
  Device &device = *to.gpu.device;
  std::byte *data = to.use();
  finish(device, [&] { return device.upload(data, from.data(), to.bytes); });
}

static void download(const GpuBuffer &from,
                     const nb::ndarray<nb::c_contig, nb::device::cpu> &to) {
  checkSize(from, to.nbytes());
  std::byte *data = from.use();
  check(withoutGil(
      [&] { return from.gpu.device->download(to.data(), data, from.bytes); }));
}

static void copy(const GpuBuffer &to, const GpuBuffer &from) {
  checkSize(to, from.bytes);
  Device &device = *to.gpu.device;
  std::byte *target = to.use(), *source = from.use();
  finish(device, [&] { return device.copy(target, source, to.bytes); });
}

static void zero(const GpuBuffer &buffer) {
  Device &device = *buffer.gpu.device;
  std::byte *data = buffer.use();
  finish(device, [&] { return device.zero(data, buffer.bytes); });
}

void cel::python::defineGpu(nb::module_ &module) {
  nb::class_<Gpu>(module, "Gpu")
      .def(nb::init<int>(), "ordinal"_a)
      .def_ro("ordinal", &Gpu::ordinal)
      .def_prop_ro("stream",
                   [](const Gpu &gpu) {
                     return reinterpret_cast<uintptr_t>(gpu.info.stream);
                   })
      .def("allocate", allocate, "nbytes"_a)
      .def("borrow", borrow, "capsule"_a);
  nb::class_<GpuBuffer>(module, "GpuBuffer")
      .def_ro("gpu", &GpuBuffer::gpu)
      .def_ro("nbytes", &GpuBuffer::bytes)
      .def_prop_ro("address",
                   [](const GpuBuffer &buffer) {
                     return reinterpret_cast<uintptr_t>(buffer.data);
                   })
      .def("upload", upload, "array"_a.noconvert())
      .def("download", download, "array"_a.noconvert())
      .def("copy", copy, "source"_a)
      .def("zero", zero)
      .def("lend", lend, "code"_a, "bits"_a, "shape"_a);
}
