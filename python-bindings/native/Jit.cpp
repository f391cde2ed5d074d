//===- Jit.cpp - Finds and calls jitted code ------------------------------===//

#include "Compile.h"
#include "Signature.h"
#include "cel/Runtime/Loops.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <iterator>
#include <memory>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <span>
#include <sstream>

using namespace cel::python;
using namespace cel::runtime;
using namespace nb::literals;
using Clock = std::chrono::steady_clock;

namespace {
struct Loops {
  Loops(const std::string &text, int threads, const std::string &cpu);
  /// The number of a loop, and what a pass did with it.
  std::vector<std::pair<int64_t, std::string>> getNotes() const;
  /// The sites at which the code can still fail.
  std::vector<int64_t> getSites() const;

  Executable executable;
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
  /// The sites after which the interpreter starts again, and the tags of the
  /// arrays that it must then find as they were.
  std::vector<int64_t> restarts;
  std::vector<size_t> saved;
  /// The time lost in copies that took far longer than their calls.
  Clock::duration wasted{};
};

/// What is needed to undo a call: copies of arrays, or a journal of its stores.
class Backup {
public:
  Backup(const Signature &signature, const std::vector<size_t> &tags) {
    for (size_t tag : tags) {
      Py_buffer &view = signature.getArray(tag);
      arrays.push_back({&view, PyBuffer_IsContiguous(&view, 'F') ? 'F' : 'C'});
    }
  }

  void copy() {
    for (auto &[view, order, bytes] : arrays) {
      bytes = std::make_unique_for_overwrite<char[]>(view->len);
      if (PyBuffer_ToContiguous(bytes.get(), view, view->len, order))
        throw nb::python_error();
    }
  }

  /// Runs a program with `jit.journal`. If it stores so much that a copy is
  /// cheaper, it is undone and this returns false.
  bool rehearse(LoopCall &call, std::vector<int64_t> frame) {
    int64_t room = 3;
    for (const Array &array : arrays)
      room += 3 * (array.view->len / 512);
    journal = std::make_unique_for_overwrite<int64_t[]>(1 + room);
    journal[0] = room;
    frame.insert(frame.begin(), std::bit_cast<int64_t>(journal.get()));
    hasFailed = !withoutGil([&] { return call.run(&frame[1]); });
    entries = {&journal[1 + journal[0]], size_t(room - journal[0])};
    if (journal[0] || hasFailed)
      return true;
    restore();
    entries = {};
    return false;
  }

  void restore() const {
    for (size_t i = 0; i < entries.size(); i += 3)
      std::memcpy(std::bit_cast<void *>(entries[i]), &entries[i + 2],
                  entries[i + 1]);
    for (const auto &[view, order, bytes] : arrays)
      if (bytes && PyBuffer_FromContiguous(view, bytes.get(), view->len, order))
        throw nb::python_error();
  }

  /// Whether the rehearsal did.
  bool hasFailed = false;

private:
  struct Array {
    Py_buffer *view;
    char order;
    std::unique_ptr<char[]> bytes = nullptr;
  };
  std::vector<Array> arrays;
  std::unique_ptr<int64_t[]> journal;
  std::span<const int64_t> entries;
};

/// The items of the tuple that describes a version.
constexpr int planItem = 0, loopsItem = 1, watchesItem = 2, finishItem = 3,
              failItem = 4, rehearsalItem = 5;
/// About what it costs to compile a rehearsal.
constexpr std::chrono::milliseconds patience(50);
} // namespace

static int isInterrupted() {
  nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals();
}

Loops::Loops(const std::string &text, int threads, const std::string &cpu)
    : executable(compile(text, threads, cpu)) {
  program = std::make_unique<LoopProgram>(
      *celExecutableGetProgram(executable.get()), isInterrupted);
  check(program->start());
}

/// A place is a tuple that starts with a dictionary and a key, with a cell, or
/// with a function and the name of its code or its defaults.
static PyObject *lookUp(nb::handle place) {
  PyObject *holder = PyTuple_GetItem(place.ptr(), 0);
  PyObject *key = PyTuple_GetItem(place.ptr(), 1);
  if (PyDict_Check(holder))
    return PyDict_GetItem(holder, key);
  // The holder keeps the attribute alive. An empty cell gives null.
  static PyObject *contents = PyUnicode_InternFromString("cell_contents");
  PyObject *found =
      PyObject_GetAttr(holder, PyCallable_Check(holder) ? key : contents);
  if (!found)
    PyErr_Clear();
  return nb::steal(found).ptr();
}

/// A watch is a place, and then the object that must be there, if any must.
static bool holds(nb::handle watch) {
  return lookUp(watch) == (PyTuple_Size(watch.ptr()) > 2
                               ? PyTuple_GetItem(watch.ptr(), 2)
                               : nullptr);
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

/// A call that touches little of a large array should not pay for all of it.
static bool runWithBackup(Plan &plan, const nb::tuple &version, Backup &backup,
                          std::vector<int64_t> &frame, LoopCall &call) {
  auto run = [&] { return withoutGil([&] { return call.run(frame.data()); }); };
  if (plan.saved.empty())
    return run();
  if (plan.wasted > patience) {
    nb::object loops = version[rehearsalItem]();
    LoopCall rehearsal(*nb::cast<const Loops &>(loops).program);
    if (backup.rehearse(rehearsal, frame)) {
      call.site = rehearsal.site;
      std::ranges::copy(rehearsal.details, call.details);
      if (backup.hasFailed)
        return false;
      // Again, so that the bits of a sum never depend on the clock.
      backup.restore();
      return run();
    }
    plan.wasted = {};
  }
  Clock::time_point start = Clock::now();
  backup.copy();
  Clock::time_point copied = Clock::now();
  bool succeeded = run();
  if (copied - start >
      std::chrono::microseconds(5) + 8 * (Clock::now() - copied))
    plan.wasted += copied - start;
  return succeeded;
}

/// Runs the first version that fits, or returns `NotImplemented`.
static nb::object dispatch(const nb::tuple &versions, const nb::tuple &inputs,
                           const nb::tuple &arguments) {
  Signature signature;
  describe(signature, arguments, inputs);
  const std::vector<int64_t> &words = signature.words;
  for (nb::handle item : versions) {
    auto version = nb::borrow<nb::tuple>(item);
    Plan &plan = nb::cast<Plan &>(version[planItem]);
    bool fits = std::ranges::all_of(plan.pins, [&](auto pin) {
      return pin.first < words.size() && words[pin.first] == pin.second;
    });
    if (fits)
      for (nb::handle watch : nb::borrow<nb::tuple>(version[watchesItem]))
        fits &= holds(watch);
    if (!fits)
      continue;
    if (version[loopsItem].is_none())
      return version[finishItem](*arguments);

    std::vector<int64_t> frame(
        1 + std::max(plan.feeds.size(), plan.results.size()));
    for (size_t i = 0; i < plan.feeds.size(); ++i)
      frame[1 + i] = words.at(plan.feeds[i]);
    Backup backup(signature, plan.saved);
    LoopCall call(*nb::cast<const Loops &>(version[loopsItem]).program);
    if (runWithBackup(plan, version, backup, frame, call))
      return version[finishItem].is_none()
                 ? nb::none()
                 : version[finishItem](getResults(plan, call, &frame[1]),
                                       arguments);
    check(call.site == failedLaunch ? CEL_INVALID_ARGUMENT : CEL_OK);
    if (std::ranges::count(plan.restarts, call.site))
      backup.restore();
    if (call.site != failedAssumption)
      return version[failItem](call.site, call.details[0], call.details[1],
                               arguments);
  }
  return nb::not_implemented();
}

/// The cached object is all that remains of a compilation, so the passes leave
/// these facts in its explanation, as lines of `KEY: VALUE`.
static auto readExplanation(const Executable &executable) {
  std::istringstream lines(
      celProgramExplain(celExecutableGetProgram(executable.get())));
  std::vector<std::pair<std::string, std::string>> entries;
  for (std::string key, value;
       std::getline(lines, key, ':') && std::getline(lines, value);)
    entries.emplace_back(key, value.erase(0, 1));
  return entries;
}

std::vector<std::pair<int64_t, std::string>> Loops::getNotes() const {
  std::vector<std::pair<int64_t, std::string>> notes;
  for (const auto &[key, note] : readExplanation(executable))
    if (key.starts_with('#'))
      notes.emplace_back(std::stoll(key.substr(1)), note);
  return notes;
}

std::vector<int64_t> Loops::getSites() const {
  std::vector<int64_t> sites;
  for (const auto &[key, list] : readExplanation(executable))
    if (std::istringstream numbers(list); key == "sites")
      sites.assign(std::istream_iterator<int64_t>(numbers), {});
  return sites;
}

void cel::python::defineJit(nb::module_ &module) {
  nb::class_<Loops>(module, "Loops")
      .def(nb::init<const std::string &, int, const std::string &>(), "text"_a,
           "threads"_a, "cpu"_a)
      .def("notes", &Loops::getNotes)
      .def("sites", &Loops::getSites);
  nb::class_<Plan>(module, "Plan")
      .def(
          nb::init<std::vector<std::pair<size_t, int64_t>>, std::vector<size_t>,
                   std::string, std::vector<int64_t>, std::vector<size_t>>(),
          "pins"_a, "feeds"_a, "results"_a, "restarts"_a, "saved"_a);
  module.def("dispatch", dispatch);
  module.def("describe",
             [](const nb::tuple &inputs, const nb::tuple &arguments) {
               Signature signature;
               describe(signature, arguments, inputs);
               return signature.words;
             });
}
