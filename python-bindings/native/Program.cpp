//===- Program.cpp - A compiled model with its buffers --------------------===//

#include "Arrays.h"
#include "Transport.h"
#include "cel-c/Compiler.h"
#include "cel-c/Solvers.h"

#include <algorithm>
#include <map>
#include <memory>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

using namespace cel::python;
using namespace nb::literals;

namespace {

class Program {
public:
  Program(const std::string &text, int threads, const std::string &cpu,
          bool plan);

  void bind(const std::string &name, nb::handle object);
  void load(const std::string &path) {
    check(withoutGil(
        [&] { return celInstanceLoad(instance.get(), path.c_str()); }));
  }
  void run(const nb::sequence &inputs, const nb::sequence &outputs) {
    evaluate(inputs, outputs, nullptr);
  }
  nb::list profile(const nb::sequence &inputs, const nb::sequence &outputs);
  nb::list trace(const nb::sequence &inputs, const nb::sequence &outputs);
  void setDispatcher(bool enabled) {
    check(withoutGil(
        [&] { return celInstanceSetDispatcher(instance.get(), enabled); }));
  }
  nb::dict minimize(const nb::sequence &x, const nb::sequence &lower,
                    const nb::sequence &upper, int64_t maxIterations,
                    std::optional<double> tolerance, nb::handle callback,
                    int method, bool quadratic, bool separable,
                    const Program *penalty, const Program *diagonal,
                    const nb::sequence &duals);
  nb::bytes getTransfers() const;
  void connect(nb::object carrier, int64_t rank, const nb::sequence &tables);
  nb::list describe(int role) const;
  const char *explain() const { return celProgramExplain(program); }

private:
  void evaluate(const nb::sequence &inputs, const nb::sequence &outputs,
                CelKernelTime *times);

  std::unique_ptr<PythonTransport> transport;
  std::unique_ptr<CelExecutable, decltype(&celExecutableDestroy)> executable{
      nullptr, celExecutableDestroy};
  std::unique_ptr<CelInstance, decltype(&celInstanceDestroy)> instance{
      nullptr, celInstanceDestroy};
  const CelProgram *program = nullptr;
  std::vector<CelField> variables, parameters, results;

  /// For each parameter, every array that the instance may be pointing at.
  std::map<std::string, std::vector<Array>> bound;
  int64_t bindsStarted = 0, bindsFinished = 0;
};

} // namespace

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
                 bool plan) {
  CelCompileOptions options{sizeof options, threads, !plan, cpu.c_str()};
  CelExecutable *compiled = nullptr;
  check(withoutGil([&] {
    return celCompile(text.data(), text.size(), &options, &compiled);
  }));
  executable.reset(compiled);
  program = celExecutableGetProgram(compiled);

  CelInstance *created = nullptr;
  check(celInstanceCreate(program, &created));
  instance.reset(created);
  check(celInstanceSetInterrupt(created, pollSignals, nullptr));
  variables = getFields(program, CEL_VARIABLE);
  parameters = getFields(program, CEL_PARAMETER);
  results = getFields(program, CEL_RESULT);
}

void Program::bind(const std::string &name, nb::handle object) {
  auto field = std::ranges::find(parameters, name, &CelField::name);
  if (field == parameters.end())
    throw Error("the program has no parameter '" + name + "'");
  Array array = checkArray(object, *field, "parameter", Use::Read);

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
  Arrays in(inputs, variables, "variable", Use::Read);
  Arrays out(outputs, results, "result", Use::Write);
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
  Arrays in(inputs, variables, "variable", Use::Read);
  Arrays out(outputs, results, "result", Use::Write);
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

/// An exception stops the solve and stays pending, as in `pollSignals`.
static int callPython(void *callback, int64_t iteration, double value) {
  nb::gil_scoped_acquire acquire;
  nb::object answer = nb::steal(
      PyObject_CallFunction(static_cast<PyObject *>(callback), "Ld",
                            static_cast<long long>(iteration), value));
  return answer.is_valid() ? PyObject_IsTrue(answer.ptr()) : 1;
}

nb::dict Program::minimize(const nb::sequence &x, const nb::sequence &lower,
                           const nb::sequence &upper, int64_t maxIterations,
                           std::optional<double> tolerance, nb::handle callback,
                           int method, bool quadratic, bool separable,
                           const Program *penalty, const Program *diagonal,
                           const nb::sequence &duals) {
  if (maxIterations < 0)
    throw Error("max_iterations must not be negative");
  Arrays point(x, variables, "variable", Use::Write);
  Arrays low(lower, variables, "lower bound", Use::ReadIfGiven);
  Arrays high(upper, variables, "upper bound", Use::ReadIfGiven);
  // In the C interface zero asks for the default.
  if (tolerance == 0.0)
    tolerance = std::numeric_limits<double>::min();
  CelMinimizeOptions options{
      sizeof options,        maxIterations == 0 ? -1 : maxIterations,
      tolerance.value_or(0), low.data(),
      high.data(),           callback.is_none() ? nullptr : callPython,
      callback.ptr()};
  // The duals are the last of the penalty's results.
  std::vector<CelField> dualFields;
  if (penalty && nb::len(duals) <= penalty->results.size())
    dualFields.assign(penalty->results.end() - nb::len(duals),
                      penalty->results.end());
  Arrays dualArrays(duals, dualFields, "dual", Use::Write);
  CelStructure structure{sizeof structure,
                         static_cast<CelMethod>(method),
                         quadratic,
                         separable,
                         penalty ? penalty->instance.get() : nullptr,
                         diagonal ? diagonal->instance.get() : nullptr,
                         dualFields.empty() ? nullptr : dualArrays.data()};
  CelMinimizeResult result{};
  CelStatus status = withoutGil([&] {
    return celInstanceSolve(instance.get(), point.data(), &options, &structure,
                            &result);
  });
  // Ctrl-C keeps the best point, even if it arrives during the callback.
  if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
    PyErr_Clear();
    result.message = "interrupted";
    result.success = 0;
  }
  check(status);

  nb::dict answer;
  answer["fun"] = result.value;
  answer["success"] = result.success != 0;
  answer["message"] = result.message;
  answer["nit"] = result.iterations;
  answer["nfev"] = result.evaluations;
  answer["method"] = static_cast<int>(structure.method);
  return answer;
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
  nb::list rows;
  for (const CelField &field : getFields(program, static_cast<CelRole>(role))) {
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
      .def(nb::init<const std::string &, int, const std::string &, bool>(),
           "text"_a, "threads"_a, "cpu"_a = "", "plan"_a = true)
      .def("bind", &Program::bind, "name"_a, "array"_a)
      .def("load", &Program::load, "path"_a)
      .def("run", &Program::run, "variables"_a, "results"_a)
      .def("minimize", &Program::minimize, "x"_a, "lower"_a, "upper"_a,
           nb::kw_only(), "max_iterations"_a, "tolerance"_a.none(),
           "callback"_a.none(), "method"_a = 0, "quadratic"_a = false,
           "separable"_a = false, "penalty"_a.none() = nb::none(),
           "diagonal"_a.none() = nb::none(), "duals"_a = nb::tuple())
      .def("transfers", &Program::getTransfers)
      .def("connect", &Program::connect, "carrier"_a, "rank"_a, "tables"_a)
      .def("describe", &Program::describe, "role"_a)
      .def("set_dispatcher", &Program::setDispatcher, "enabled"_a)
      .def("trace", &Program::trace, "variables"_a, "results"_a)
      .def("explain", &Program::explain)
      .def("profile", &Program::profile, "variables"_a, "results"_a);
}
