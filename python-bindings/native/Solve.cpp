//===- Solve.cpp - An objective's solver ----------------------------------===//

#include "Program.h"
#include "cel/Compiler/SolverSource.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

using namespace cel::python;
using namespace nb::literals;
using cel::runtime::Part;
using mlir::cel::SolverSource;

/// An exception stops the solve, and stays pending for `check` to find.
static int callPython(void *callback, int64_t iteration, double value) {
  nb::gil_scoped_acquire acquire;
  nb::object answer = nb::steal(
      PyObject_CallFunction(static_cast<PyObject *>(callback), "Ld",
                            static_cast<long long>(iteration), value));
  return answer.is_valid() ? PyObject_IsTrue(answer.ptr()) : 1;
}

namespace {
struct Prox {
  nb::handle function;
  size_t count;
};

/// Asks a Python function for each program, and keeps it alive.
class Programs {
public:
  explicit Programs(nb::handle getProgram) : getProgram(getProgram) {}

  const Program &get(Part part) {
    nb::object &object = objects[static_cast<size_t>(part)];
    if (!object.is_valid())
      object = getProgram(SolverSource::getName(part));
    return nb::cast<const Program &>(object);
  }

private:
  nb::handle getProgram;
  std::array<nb::object, cel::runtime::numParts> objects;
};
} // namespace

static int callProx(void *user, const double *steps) {
  nb::gil_scoped_acquire acquire;
  auto [function, count] = *static_cast<Prox *>(user);
  try {
    function(std::vector(steps, steps + count));
    return 0;
  } catch (nb::python_error &error) {
    error.restore();
    return 1;
  }
}

static std::vector<CelField> getVariables(const SolverSource &solver,
                                          Programs &programs) {
  std::vector<CelField> fields =
      programs.get(solver.choice.getMain()).getVariables();
  if (std::ssize(fields) < solver.choice.numVariables)
    throw Error("the program is not from this objective");
  fields.resize(solver.choice.numVariables);
  return fields;
}

static std::vector<CelField> getDuals(const SolverSource &solver,
                                      Programs &programs) {
  if (!solver.choice.has(Part::Penalty))
    return {};
  const std::vector<CelField> &fields =
      programs.get(Part::Penalty).getResults();
  if (std::ssize(fields) < solver.choice.numDuals)
    throw Error("the penalty is not from this objective");
  return {fields.end() - solver.choice.numDuals, fields.end()};
}

static nb::dict minimize(const SolverSource &solver, nb::handle getProgram,
                         const nb::sequence &x, const nb::sequence &lower,
                         const nb::sequence &upper, int64_t maxIterations,
                         std::optional<double> tolerance, nb::handle callback,
                         const nb::sequence &duals, nb::handle stops,
                         const nb::sequence &errors, nb::handle prox) {
  if (maxIterations < 0)
    throw Error("max_iterations must not be negative");
  Programs programs(getProgram);
  std::vector<CelField> variables = getVariables(solver, programs);
  const Gpu *gpu = programs.get(solver.choice.getMain()).getGpu();
  Arrays point(x, variables, "variable", Use::Write, gpu);
  Arrays low(lower, variables, "lower bound", Use::ReadIfGiven, gpu);
  Arrays high(upper, variables, "upper bound", Use::ReadIfGiven, gpu);
  Arrays dualArrays(duals, getDuals(solver, programs), "dual", Use::Write, gpu);
  // In the C interface zero asks for the default.
  if (tolerance == 0.0)
    tolerance = std::numeric_limits<double>::min();
  CelMinimizeOptions options{
      sizeof options,        maxIterations == 0 ? -1 : maxIterations,
      tolerance.value_or(0), low.data(),
      high.data(),           callback.is_none() ? nullptr : callPython,
      callback.ptr()};

  Prox map{prox, variables.size()};
  CelSolverExtras extras{};
  extras.prox = prox.is_none() ? nullptr : callProx;
  extras.user = &map;
  std::optional<Arrays> errorArrays;
  if (solver.choice.method == CEL_METHOD_LM) {
    auto array =
        nb::cast<nb::ndarray<unsigned char, nb::c_contig>>(stops, false);
    if (std::cmp_not_equal(array.size(), solver.choice.numProblems))
      throw Error("stops must have an element for each problem");
    extras.stops = array.data();
    extras.errors =
        errorArrays.emplace(errors, variables, "error", Use::Write, gpu).data();
  }

  // No instance is in use while the runtime asks for one, so this may throw.
  auto getInstance = [&](Part part, CelInstance *&instance) {
    nb::gil_scoped_acquire acquire;
    instance = programs.get(part).getInstance();
    return CEL_OK;
  };
  CelMinimizeResult result{};
  CelStatus status = withoutGil([&] {
    return runSolver(solver.choice, getInstance, point.data(),
                     dualArrays.data(), options, extras, result);
  });
  // Ctrl-C keeps the best point, even if it arrives during the callback.
  if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
    PyErr_Clear();
    result.stop = CEL_STOP_INTERRUPTED;
    result.message = "interrupted";
    result.success = 0;
  }
  check(status);

  nb::dict answer;
  answer["fun"] = result.value;
  answer["stop"] = static_cast<int>(result.stop);
  answer["success"] = result.success != 0;
  answer["message"] = result.message;
  answer["nit"] = result.iterations;
  answer["nfev"] = result.evaluations;
  answer["method"] = static_cast<int>(extras.method);
  return answer;
}

static void buildSolver(SolverSource *solver, const std::string &text,
                        const std::string &method, bool prox, bool distributed,
                        bool gpu) {
  new (solver) SolverSource(interruptibly([=] {
    SolverSource source;
    checkCompiler(source.build(text, {method, prox, distributed, gpu}));
    return source;
  }));
}

static nb::dict getSources(const SolverSource &solver) {
  nb::dict sources;
  for (size_t index = 0; index < solver.texts.size(); ++index)
    if (auto part = static_cast<Part>(index); solver.choice.has(part))
      sources[nb::cast(SolverSource::getName(part))] =
          nb::make_tuple(solver.texts[index], isStandalone(part));
  return sources;
}

void cel::python::defineSolve(nb::module_ &module) {
  nb::class_<SolverSource>(module, "Solver")
      .def("__init__", buildSolver, "text"_a, "method"_a, "prox"_a,
           "distributed"_a, "gpu"_a)
      .def("sources", getSources)
      .def_prop_ro("main",
                   [](const SolverSource &solver) {
                     return SolverSource::getName(solver.choice.getMain());
                   })
      .def_prop_ro("problems",
                   [](const SolverSource &solver) {
                     return solver.choice.method == CEL_METHOD_LM
                                ? std::optional(solver.problems)
                                : std::nullopt;
                   })
      .def(
          "describe_duals",
          [](const SolverSource &solver, nb::handle getProgram) {
            Programs programs(getProgram);
            return describeFields(getDuals(solver, programs));
          },
          "programs"_a)
      .def("minimize", minimize, "programs"_a, "x"_a, "lower"_a, "upper"_a,
           nb::kw_only(), "max_iterations"_a, "tolerance"_a.none(),
           "callback"_a.none(), "duals"_a = nb::tuple(),
           "stops"_a.none() = nb::none(), "errors"_a = nb::tuple(),
           "prox"_a.none() = nb::none());
}
