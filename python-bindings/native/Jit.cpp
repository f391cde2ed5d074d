//===- Jit.cpp - Finds and calls jitted code ------------------------------===//

#include "Signature.h"
#include "cel-c/Compiler.h"
#include "cel/Runtime/Loops.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace cel::python;
using namespace cel::runtime;
using namespace nb::literals;

namespace {
struct Loops {
  Loops(const std::string &text, int threads, const std::string &cpu);
  const char *explain() const {
    return celProgramExplain(celExecutableGetProgram(executable.get()));
  }

  std::unique_ptr<CelExecutable, decltype(&celExecutableDestroy)> executable{
      nullptr, celExecutableDestroy};
  std::unique_ptr<LoopProgram> program;
};

/// Holds no Python object, so that the collector sees every cycle.
struct Plan {
  /// Positions in the signature, with the words that must be there.
  std::vector<std::pair<size_t, int64_t>> pins;
  /// The positions of the kernel's arguments.
  std::vector<size_t> feeds;
  /// A letter for each result: integer, float, or pointer to a local array.
  std::string results;
};

/// The items of the tuple that describes a version.
constexpr int planItem = 0, loopsItem = 1, watchesItem = 2, finishItem = 3,
              failItem = 4;
} // namespace

static int isInterrupted() {
  nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals();
}

Loops::Loops(const std::string &text, int threads, const std::string &cpu) {
  CelCompileOptions options{};
  options.size = sizeof options;
  options.threads = threads;
  options.cpu = cpu.c_str();
  CelExecutable *compiled = nullptr;
  check(withoutGil([&] {
    return celCompile(text.data(), text.size(), &options, &compiled);
  }));
  executable.reset(compiled);
  program = std::make_unique<LoopProgram>(*celExecutableGetProgram(compiled),
                                          isInterrupted);
  check(program->start());
}

/// A place is a tuple that starts with a dictionary and a key, or with a cell.
static PyObject *lookUp(nb::handle place) {
  PyObject *holder = PyTuple_GetItem(place.ptr(), 0);
  return PyCell_Check(holder)
             ? PyCell_GET(holder)
             : PyDict_GetItem(holder, PyTuple_GetItem(place.ptr(), 1));
}

static void describe(Signature &signature, const nb::tuple &arguments,
                     const nb::tuple &inputs) {
  for (nb::handle argument : arguments)
    signature.add(argument.ptr());
  for (nb::handle place : inputs) {
    PyObject *value = lookUp(place);
    signature.add(value ? value : Py_None);
  }
  signature.findGroups();
}

static nb::list getResults(const Plan &plan, LoopCall &call,
                           const int64_t *words) {
  nb::list results;
  for (char letter : plan.results) {
    int64_t word = *words++;
    if (letter == 'i') {
      results.append(word);
    } else if (letter == 'f') {
      results.append(std::bit_cast<double>(word));
    } else if (LocalArray *array = call.take(std::bit_cast<void *>(word))) {
      results.append(nb::ndarray<nb::numpy, uint8_t>(
          array + 1, {size_t(array->bytes)},
          nb::capsule(array, [](void *owned) noexcept { std::free(owned); })));
    } else {
      results.append(nb::none());
    }
  }
  return results;
}

/// Runs the first version that fits, or returns `NotImplemented`.
static nb::object dispatch(const nb::tuple &versions, const nb::tuple &inputs,
                           const nb::tuple &arguments) {
  Signature signature;
  describe(signature, arguments, inputs);
  const std::vector<int64_t> &words = signature.words;
  for (nb::handle item : versions) {
    auto version = nb::borrow<nb::tuple>(item);
    const Plan &plan = nb::cast<const Plan &>(version[planItem]);
    bool fits = std::ranges::all_of(plan.pins, [&](auto pin) {
      return pin.first < words.size() && words[pin.first] == pin.second;
    });
    if (fits)
      for (nb::handle watch : nb::borrow<nb::tuple>(version[watchesItem]))
        fits &= lookUp(watch) == PyTuple_GetItem(watch.ptr(), 2);
    if (!fits)
      continue;
    if (version[loopsItem].is_none())
      return version[finishItem](*arguments);

    std::vector<int64_t> frame(
        1 + std::max(plan.feeds.size(), plan.results.size()));
    for (size_t i = 0; i < plan.feeds.size(); ++i)
      frame[1 + i] = words.at(plan.feeds[i]);
    LoopCall call(*nb::cast<const Loops &>(version[loopsItem]).program);
    if (withoutGil([&] { return call.run(frame.data()); }))
      return version[finishItem].is_none()
                 ? nb::none()
                 : version[finishItem](getResults(plan, call, &frame[1]),
                                       arguments);
    check(call.site == failedLaunch ? CEL_INVALID_ARGUMENT : CEL_OK);
    if (call.site != failedAssumption)
      return version[failItem](call.site, call.details[0], call.details[1],
                               arguments);
  }
  return nb::not_implemented();
}

void cel::python::defineJit(nb::module_ &module) {
  nb::class_<Loops>(module, "Loops")
      .def(nb::init<const std::string &, int, const std::string &>(), "text"_a,
           "threads"_a, "cpu"_a)
      .def("explain", &Loops::explain);
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<std::vector<std::pair<size_t, int64_t>>,
                    std::vector<size_t>, std::string>(),
           "pins"_a, "feeds"_a, "results"_a);
  module.def("dispatch", dispatch);
  module.def("describe",
             [](const nb::tuple &inputs, const nb::tuple &arguments) {
               Signature signature;
               describe(signature, arguments, inputs);
               return signature.words;
             });
}
