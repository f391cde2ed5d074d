//===- RunSolver.cpp - Runs a plan's method, and its fallback -------------===//

#include "../Handles.h"
#include "Solver.h"
#include "cel/Runtime/SolverPlan.h"

#include <algorithm>
#include <cmath>

using namespace cel::runtime;

namespace {
struct Driver {
  CelStatus run();
  CelStatus descend(CelMethod method, Part objective);
  CelStatus fit();
  CelStatus continueByLbfgs();
  CelStatus solve(CelInstance *objective, CelStructure &structure);

  const SolverChoice &choice;
  const GetInstance &getInstance;
  void *const *variables;
  void *const *duals;
  CelMinimizeOptions options;
  CelSolverExtras &extras;
  CelMinimizeResult &result;
};
} // namespace

CelStatus Driver::solve(CelInstance *objective, CelStructure &structure) {
  structure.size = sizeof structure;
  structure.prox = extras.prox;
  structure.user = extras.user;
  CelStatus status =
      celInstanceSolve(objective, variables, &options, &structure, &result);
  extras.method = structure.method;
  return status;
}

/// Any method but Levenberg-Marquardt.
CelStatus Driver::descend(CelMethod method, Part objective) {
  CelStructure structure{};
  structure.method = method;
  CelInstance *instance = nullptr;
  if (CelStatus status = getInstance(objective, instance))
    return status;
  // The choice describes the smooth part, and not its sum with a penalty.
  bool isSplit = objective == Part::Smooth;
  if (!isSplit && choice.has(Part::Penalty))
    return solve(instance, structure);

  structure.quadratic = choice.quadratic != 0;
  structure.separable = choice.separable != 0;
  structure.duals = duals;
  // Proximal methods scale each variable by the mean of its diagonal, which for
  // a single variable the step size makes up for.
  bool isProximal =
      isSplit || method == CEL_METHOD_FISTA || method == CEL_METHOD_PRIMAL_DUAL;
  bool isScaled =
      options.maxIterations > 0 && (choice.numVariables > 1 || !isProximal);
  auto get = [&](Part part, CelInstance *&place) {
    return choice.has(part) ? getInstance(part, place) : CEL_OK;
  };
  if (CelStatus status = get(Part::Penalty, structure.penalty))
    return status;
  if (CelStatus status = get(Part::Normal, structure.normal))
    return status;
  if (CelStatus status =
          isScaled ? get(Part::Diagonal, structure.diagonal) : CEL_OK)
    return status;
  return solve(instance, structure);
}

/// Counts on from the iterations and evaluations that are in `result`.
CelStatus Driver::continueByLbfgs() {
  struct Earlier {
    CelMinimizeOptions options;
    CelMinimizeResult result;
  } earlier{options, result};
  int64_t left = options.maxIterations - result.iterations;
  options.maxIterations = left > 0 ? left : -1;
  if (options.callback) {
    options.user = &earlier;
    options.callback = [](void *user, int64_t iteration, double value) {
      auto &[options, result] = *static_cast<Earlier *>(user);
      return options.callback(options.user, result.iterations + iteration,
                              value);
    };
  }
  if (CelStatus status = descend(CEL_METHOD_LBFGS, Part::Whole))
    return status;
  result.iterations += earlier.result.iterations;
  result.evaluations += earlier.result.evaluations;
  return CEL_OK;
}

template <typename T>
static CelStatus findInfinity(Device &device, const void *array, size_t bytes,
                              bool &found) {
  std::vector<T> numbers(bytes / sizeof(T));
  CelStatus status = device.download(numbers.data(), array, bytes);
  found |= std::ranges::any_of(numbers, [](T x) { return std::isinf(x); });
  return status;
}

CelStatus Driver::fit() {
  CelStructure structure{};
  structure.method = CEL_METHOD_LM;
  structure.stops = extras.stops;
  structure.errors = extras.errors;
  CelInstance *instance = nullptr;
  if (CelStatus status = getInstance(Part::Fit, instance))
    return status;
  if (CelStatus status = getInstance(Part::Step, structure.step))
    return status;
  if (!choice.fallsBack)
    return solve(instance, structure);

  // An infinite standard error marks a rank-deficient Jacobian. The minimum is
  // then not unique, and L-BFGS finds one.
  std::vector<const Buffer *> fields;
  std::vector<DeviceMemory> storage;
  std::vector<void *> errors;
  for (int64_t row :
       instance->getRows(Role::Variable).first(choice.numVariables)) {
    fields.push_back(&instance->program.buffers[row]);
    if (CelStatus status = instance->device.allocate(fields.back()->bytes,
                                                     storage.emplace_back()))
      return status;
    errors.push_back(storage.back().get());
  }
  if (!structure.errors)
    structure.errors = errors.data();
  if (CelStatus status = solve(instance, structure))
    return status;
  if (result.stop == CEL_STOP_CALLBACK || result.stop == CEL_STOP_INTERRUPTED)
    return CEL_OK;
  bool isDeficient = false;
  for (size_t v = 0; v < fields.size(); ++v) {
    bool isSingle = getScalarBytes(fields[v]->type) == sizeof(float);
    if (CelStatus status =
            (isSingle ? findInfinity<float>
                      : findInfinity<double>)(instance->device,
                                              structure.errors[v],
                                              fields[v]->bytes, isDeficient))
      return status;
  }
  return isDeficient ? continueByLbfgs() : CEL_OK;
}

CelStatus Driver::run() {
  auto method = static_cast<CelMethod>(choice.method);
  if (method == CEL_METHOD_LM)
    return fit();
  auto isGiven = [&](const void *const *bounds) {
    return bounds &&
           std::any_of(bounds, bounds + choice.numVariables, std::identity());
  };
  if (method == CEL_METHOD_CG && choice.fallsBack &&
      (isGiven(options.lower) || isGiven(options.upper)))
    method = CEL_METHOD_LBFGS;
  CelStatus status = descend(method, choice.getMain());
  return status == CEL_NOT_CONVEX && choice.fallsBack
             ? descend(CEL_METHOD_LBFGS, Part::Whole)
             : status;
}

CelStatus cel::runtime::runSolver(const SolverChoice &choice,
                                  const GetInstance &getInstance,
                                  void *const *variables, void *const *duals,
                                  const CelMinimizeOptions &options,
                                  CelSolverExtras &extras,
                                  CelMinimizeResult &result) {
  Driver driver{choice, getInstance, variables, duals, options, extras, result};
  if (options.maxIterations == 0)
    driver.options.maxIterations = defaultMaxIterations;
  return catchBadAlloc([&] { return driver.run(); });
}
