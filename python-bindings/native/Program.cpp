//===- Program.cpp - A compiled model with its buffers --------------------===//

#include "Program.h"

#include <algorithm>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

using namespace cel::python;
using namespace nb::literals;

static std::vector<CelField> getFields(const CelProgram *program,
                                       CelRole role) {
  std::vector<CelField> fields(celProgramNumFields(program, role));
  for (size_t i = 0; i < fields.size(); ++i)
    check(celProgramGetField(program, role, i, &fields[i]));
  return fields;
}

/// What a handler raises stays pending on this thread, for `check` to find.
static int pollSignals(void *) {
  nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals();
}

Program::Program(const std::string &text, int threads, const std::string &cpu,
                 bool plan, std::optional<Gpu> gpu)
    : gpu(gpu), executable(compile(text, threads, cpu, plan,
                                   gpu ? gpu->info.sharedBytes : 0)) {
  program = celExecutableGetProgram(executable.get());

  CelInstance *created = nullptr;
  // The driver may take seconds to compile the kernels.
  CelStatus status = withoutGil([&] {
    return gpu ? celInstanceCreateOnGpu(program, gpu->ordinal, &created)
               : celInstanceCreate(program, &created);
  });
  instance.reset(created);
  check(status);
  check(celInstanceSetInterrupt(created, pollSignals, nullptr));
  variables = getFields(program, CEL_VARIABLE);
  parameters = getFields(program, CEL_PARAMETER);
  results = getFields(program, CEL_RESULT);
}

void Program::bind(const std::string &name, nb::handle object) {
  auto field = std::ranges::find(parameters, name, &CelField::name);
  if (field == parameters.end())
    throw Error("the program has no parameter '" + name + "'");
  Array array = checkArray(object, *field, "parameter", Use::Read, getGpu());

  bound[name].push_back(array);
  int64_t finishedBefore = bindsFinished;
  ++bindsStarted;
  CelStatus status = withoutGil([&] {
    return celInstanceBind(instance.get(), field->name, array.data(),
                           field->bytes);
  });
  ++bindsFinished;
  check(status);
  // If binds raced, there is no telling here which of them came last.
  if (bindsStarted == finishedBefore + 1)
    bound[name] = {array};
}

void Program::evaluate(const nb::sequence &inputs, const nb::sequence &outputs,
                       CelKernelTime *times) {
  Arrays in(inputs, variables, "variable", Use::Read, getGpu());
  Arrays out(outputs, results, "result", Use::Write, getGpu());
  check(withoutGil([&] {
    return times ? celInstanceProfile(instance.get(), in.data(), out.data(),
                                      times)
                 : celInstanceRun(instance.get(), in.data(), out.data());
  }));
}

nb::list Program::profile(const nb::sequence &inputs,
                          const nb::sequence &outputs) {
  std::vector<CelKernelTime> times(celProgramNumKernels(program));
  evaluate(inputs, outputs, times.data());
  nb::list rows;
  for (const CelKernelTime &time : times)
    if (time.calls > 0)
      rows.append(nb::make_tuple(time.name, time.calls, time.seconds));
  return rows;
}

nb::list Program::trace(const nb::sequence &inputs,
                        const nb::sequence &outputs) {
  Arrays in(inputs, variables, "variable", Use::Read, getGpu());
  Arrays out(outputs, results, "result", Use::Write, getGpu());
  std::vector<CelEvent> events;
  auto record = [](void *list, const CelEvent *event) {
    static_cast<std::vector<CelEvent> *>(list)->push_back(*event);
  };
  check(withoutGil([&] {
    return celInstanceTrace(instance.get(), in.data(), out.data(), record,
                            &events);
  }));
  nb::list rows;
  for (const CelEvent &event : events)
    rows.append(nb::make_tuple(event.kernel, event.thread, event.seconds));
  return rows;
}

nb::bytes Program::getTransfers() const {
  cel::runtime::Transfers table = cel::runtime::getTransfers(*program);
  return nb::bytes(table.data(), std::span(table).size_bytes());
}

void Program::connect(nb::object carrier, int64_t rank,
                      const nb::sequence &tables) {
  using cel::runtime::Transfer;
  std::vector<cel::runtime::Transfers> ranks;
  for (nb::handle table : tables) {
    auto bytes = nb::cast<nb::bytes>(table);
    const auto *first = static_cast<const Transfer *>(bytes.data());
    ranks.emplace_back(first, first + bytes.size() / sizeof(Transfer));
  }
  auto connected = std::make_unique<PythonTransport>(std::move(carrier), rank);
  check(cel::runtime::connect(instance.get(), *connected, ranks));
  transport = std::move(connected);
}

nb::list Program::describe(int role) const {
  return describeFields(getFields(program, static_cast<CelRole>(role)));
}

nb::list cel::python::describeFields(const std::vector<CelField> &fields) {
  nb::list rows;
  for (const CelField &field : fields) {
    nb::list shape;
    for (int64_t axis = 0; axis < field.rank; ++axis)
      shape.append(field.shape[axis]);
    rows.append(nb::make_tuple(field.name, static_cast<int>(field.type),
                               nb::tuple(shape)));
  }
  return rows;
}

void cel::python::defineProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def(nb::init<const std::string &, int, const std::string &, bool,
                    std::optional<Gpu>>(),
           "text"_a, "threads"_a, "cpu"_a = "", "plan"_a = true,
           "gpu"_a = nb::none())
      .def("bind", &Program::bind, "name"_a, "array"_a)
      .def("load", &Program::load, "path"_a)
      .def("run", &Program::run, "variables"_a, "results"_a)
      .def("transfers", &Program::getTransfers)
      .def("connect", &Program::connect, "carrier"_a, "rank"_a, "tables"_a)
      .def("describe", &Program::describe, "role"_a)
      .def("set_dispatcher", &Program::setDispatcher, "enabled"_a)
      .def("trace", &Program::trace, "variables"_a, "results"_a)
      .def("explain", &Program::explain)
      .def("profile", &Program::profile, "variables"_a, "results"_a);
}
