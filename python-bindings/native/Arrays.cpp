//===- Arrays.cpp - Checks arrays against a program's fields --------------===//

#include "Arrays.h"

#include "Gpu.h"

#include <algorithm>
#include <array>
#include <nanobind/stl/complex.h>
#include <span>

using namespace cel::python;

namespace {
struct Type {
  nb::dlpack::dtype dtype;
  const char *name;
};
} // namespace

static Type getType(CelType type) {
  static constexpr std::array types{
      Type{nb::dtype<bool>(), "bool"},
      Type{nb::dtype<float>(), "float32"},
      Type{nb::dtype<double>(), "float64"},
      Type{nb::dtype<std::complex<float>>(), "complex64"},
      Type{nb::dtype<std::complex<double>>(), "complex128"},
      Type{nb::dtype<int32_t>(), "int32"},
      Type{nb::dtype<int64_t>(), "int64"}};
  return types.at(type - CEL_BOOL);
}

static std::string formatShape(std::span<const int64_t> shape) {
  std::string text = "(";
  for (size_t i = 0; i < shape.size(); ++i)
    text += (i == 0 ? "" : ", ") + std::to_string(shape[i]);
  return text + (shape.size() == 1 ? ",)" : ")");
}

static bool isInCOrder(const Array &array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0; stride *= array.shape(axis))
    if (array.shape(axis) > 1 && array.stride(axis) != stride)
      return array.size() == 0;
  return true;
}

Array cel::python::checkArray(nb::handle object, const CelField &field,
                              const char *noun, Use use, const Gpu *gpu) {
  auto refuse = [&](const std::string &problem) {
    std::string name = *field.name ? std::string(" '") + field.name + "'" : "";
    return Error(noun + name + " " + problem);
  };
  if (gpu) {
    nb::object owner = nb::getattr(object, "_buffer", nb::none());
    const GpuBuffer *buffer = nullptr;
    if (!nb::try_cast(owner, buffer) || !buffer ||
        buffer->gpu.ordinal != gpu->ordinal ||
        std::cmp_not_equal(buffer->bytes, field.bytes))
      throw refuse("is not an array of its size on the program's device");
    return Array(buffer->use(), {buffer->bytes}, owner, {},
                 nb::dtype<uint8_t>(), nb::device::cuda::value);
  }
  Array array;
  bool isArray = false;
  if (nb::ndarray<> writable;
      use == Use::Write && nb::try_cast(object, writable, false)) {
    array = Array(writable);
    isArray = true;
  } else if (nb::try_cast(object, array, false)) {
    if (use == Use::Write)
      throw refuse("is read-only");
    isArray = true;
  }

  Type type = getType(field.type);
  if (!isArray || !array.is_valid() || array.dtype() != type.dtype ||
      array.device_type() != nb::device::cpu::value) {
    nb::str found(nb::getattr(object, "dtype", nb::type_name(object.type())));
    throw refuse(std::string("is ") + found.c_str() +
                 "; expected an array of " + type.name);
  }
  std::span<const int64_t> shape(array.shape_ptr(), array.ndim()),
      expected(field.shape, field.rank);
  if (!std::ranges::equal(shape, expected))
    throw refuse("has shape " + formatShape(shape) + "; expected " +
                 formatShape(expected));
  if (!isInCOrder(array))
    throw refuse("is not contiguous in C order");
  return array;
}

Arrays::Arrays(const nb::sequence &objects, const std::vector<CelField> &fields,
               const char *noun, Use use, const Gpu *gpu)
    : arrays(fields.size()), pointers(fields.size()) {
  if (nb::len(objects) != fields.size())
    throw Error("got " + std::to_string(nb::len(objects)) + " " + noun +
                " arrays; expected " + std::to_string(fields.size()));
  for (size_t i = 0; i < fields.size(); ++i) {
    nb::object object = objects[i];
    if (use == Use::ReadIfGiven && object.is_none())
      continue;
    arrays[i] = checkArray(object, fields[i], noun, use, gpu);
    pointers[i] = const_cast<void *>(arrays[i].data());
  }
}
