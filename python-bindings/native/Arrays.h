//===- Arrays.h - Checks arrays against a program's fields ------*- C++ -*-===//

#ifndef CEL_PYTHON_BINDINGS_NATIVE_ARRAYS_H
#define CEL_PYTHON_BINDINGS_NATIVE_ARRAYS_H

#include "Native.h"

#include <nanobind/ndarray.h>
#include <string>
#include <vector>

namespace cel::python {

using Array = nb::ndarray<nb::ro>;

struct Gpu;

enum class Use { Read, Write, ReadIfGiven };

/// Throws unless `object` is a C-order array of the field's type and shape or,
/// with a `gpu`, a `cel.DeviceArray` of its size there.
Array checkArray(nb::handle object, const CelField &field, const char *noun,
                 Use use, const Gpu *gpu);

/// One checked array for each field, kept alive, as the C interface takes them.
class Arrays {
public:
  Arrays(const nb::sequence &objects, const std::vector<CelField> &fields,
         const char *noun, Use use, const Gpu *gpu);

  void *const *data() const { return pointers.data(); }

private:
  std::vector<Array> arrays;
  std::vector<void *> pointers;
};

} // namespace cel::python

#endif // CEL_PYTHON_BINDINGS_NATIVE_ARRAYS_H
