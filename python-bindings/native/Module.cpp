//===- Module.cpp - The private module cel._native ------------------------===//

#include "Compile.h"

#include <cstring>
#include <nanobind/stl/string.h>

using namespace cel::python;
using namespace nb::literals;

static std::string runPasses(const std::string &text,
                             const std::string &pipeline) {
  return interruptibly([=] {
    std::string result;
    auto write = [](void *user, const char *data, int64_t length) {
      static_cast<std::string *>(user)->assign(data, length);
    };
    checkCompiler(celRunPasses(text.data(), text.size(), pipeline.c_str(),
                               write, &result));
    return result;
  });
}

static void raiseError(const std::exception_ptr &thrown, void *type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    auto decode = [](const char *text) {
      return nb::steal(
          PyUnicode_DecodeUTF8(text, std::strlen(text), "surrogateescape"));
    };
    nb::handle make(static_cast<PyObject *>(type));
    nb::object raised = make(decode(error.what()));
    if (error.file)
      raised.attr("file") = decode(error.file->c_str());
    PyErr_SetObject(make.ptr(), raised.ptr());
  }
}

NB_MODULE(_native, module) {
  nb::exception<Error> error(module, "Error", PyExc_ValueError);
  error.attr("__module__") = "cel";
  error.attr("__doc__") = "A mistake in a model, or in the data given to it.";
  error.attr("file") = nb::none();
  nb::register_exception_translator(raiseError, error.ptr());
  // Daemon threads may still hold programs when the interpreter exits.
  nb::set_leak_warnings(false);

  module.def("default_threads", celDefaultThreads);
  module.def("run_passes", runPasses, "text"_a, "pipeline"_a);
  defineDescribe(module);
  defineEmpty(module);
  defineExport(module);
  defineGpu(module);
  defineInterpret(module);
  defineJit(module);
  defineProgram(module);
  defineSolve(module);
}
