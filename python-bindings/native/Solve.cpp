//===- Solve.cpp - The runtime's solvers ----------------------------------===//

#include "Program.h"
#include "cel-c/Solvers.h"

#include <algorithm>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

using namespace cel::python;
using namespace nb::literals;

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

static CelInstance *getInstance(const Program *program) {
  return program ? program->getInstance() : nullptr;
}

static nb::object minimize(const Program &program, const nb::sequence &x,
                           const nb::sequence &lower, const nb::sequence &upper,
                           int64_t maxIterations,
                           std::optional<double> tolerance, nb::handle callback,
                           int method, bool quadratic, bool separable,
                           const Program *penalty, const Program *diagonal,
                           const nb::sequence &duals, bool needsConvex,
                           const Program *step, nb::handle stops,
                           const nb::sequence &errors, const Program *normal,
                           nb::handle prox) {
  if (maxIterations < 0)
    throw Error("max_iterations must not be negative");
  // A fit has blocks of its own after the model's variables.
  std::vector<CelField> variables = program.getVariables();
  if (step)
    variables.erase(
        std::ranges::find_if(
            variables,
            [](const CelField &field) {
              return std::string_view(field.name).starts_with("cel.lanes.");
            }),
        variables.end());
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
  if (penalty && nb::len(duals) <= penalty->getResults().size())
    dualFields.assign(penalty->getResults().end() - nb::len(duals),
                      penalty->getResults().end());
  Arrays dualArrays(duals, dualFields, "dual", Use::Write);
  Arrays errorArrays(errors, step ? variables : std::vector<CelField>(),
                     "error", Use::Write);
  using Stops = nb::ndarray<unsigned char, nb::c_contig>;
  Prox map{prox, variables.size()};
  CelStructure structure{sizeof structure,
                         static_cast<CelMethod>(method),
                         quadratic,
                         separable,
                         getInstance(penalty),
                         getInstance(diagonal),
                         dualFields.empty() ? nullptr : dualArrays.data(),
                         getInstance(step),
                         step ? nb::cast<Stops>(stops, false).data() : nullptr,
                         step ? errorArrays.data() : nullptr,
                         getInstance(normal),
                         prox.is_none() ? nullptr : callProx,
                         &map};
  CelMinimizeResult result{};
  CelStatus status = withoutGil([&] {
    return celInstanceSolve(program.getInstance(), point.data(), &options,
                            &structure, &result);
  });
  // Ctrl-C keeps the best point, even if it arrives during the callback.
  if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
    PyErr_Clear();
    result.stop = CEL_STOP_INTERRUPTED;
    result.message = "interrupted";
    result.success = 0;
  }
  if (status == CEL_NOT_CONVEX && !needsConvex)
    return nb::none();
  check(status);

  nb::dict answer;
  answer["fun"] = result.value;
  answer["stop"] = static_cast<int>(result.stop);
  answer["success"] = result.success != 0;
  answer["message"] = result.message;
  answer["nit"] = result.iterations;
  answer["nfev"] = result.evaluations;
  answer["method"] = static_cast<int>(structure.method);
  return answer;
}

void cel::python::defineSolve(nb::module_ &module) {
  nb::borrow<nb::class_<Program>>(module.attr("Program"))
      .def("minimize", minimize, "x"_a, "lower"_a, "upper"_a, nb::kw_only(),
           "max_iterations"_a, "tolerance"_a.none(), "callback"_a.none(),
           "method"_a = 0, "quadratic"_a = false, "separable"_a = false,
           "penalty"_a.none() = nb::none(), "diagonal"_a.none() = nb::none(),
           "duals"_a = nb::tuple(), "needs_convex"_a = true,
           "step"_a.none() = nb::none(), "stops"_a.none() = nb::none(),
           "errors"_a = nb::tuple(), "normal"_a.none() = nb::none(),
           "prox"_a.none() = nb::none());
}
