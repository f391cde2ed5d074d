//===- Native.h - The private module cel._native ----------------*- C++ -*-===//

#ifndef CEL_PYTHON_BINDINGS_NATIVE_NATIVE_H
#define CEL_PYTHON_BINDINGS_NATIVE_NATIVE_H

#include "cel-c/Runtime.h"

#include <nanobind/nanobind.h>
#include <optional>
#include <stdexcept>
#include <string>

namespace cel::python {

namespace nb = nanobind;

/// Reaches Python as `cel.Error`.
struct Error : std::runtime_error {
  explicit Error(const std::string &message,
                 std::optional<std::string> file = std::nullopt)
      : runtime_error(message), file(std::move(file)) {}

  /// If the message starts with a source location, its file.
  std::optional<std::string> file;
};

/// Throws the C interface's error, or what a signal handler raised.
inline void check(CelStatus status) {
  if (PyErr_Occurred())
    throw nb::python_error();
  if (status != CEL_OK)
    throw Error(celLastError());
}

template <typename Call> auto withoutGil(const Call &call) {
  nb::gil_scoped_release release;
  return call();
}

void defineDescribe(nb::module_ &module);
void defineEmpty(nb::module_ &module);
void defineExport(nb::module_ &module);
void defineGpu(nb::module_ &module);
void defineInterpret(nb::module_ &module);
void defineJit(nb::module_ &module);
void defineProgram(nb::module_ &module);
void defineSolve(nb::module_ &module);

} // namespace cel::python

#endif // CEL_PYTHON_BINDINGS_NATIVE_NATIVE_H
