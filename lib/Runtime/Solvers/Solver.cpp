//===- Solver.cpp - Checks a problem and picks its method -----------------===//

#include "FalseMinima.h"
#include "Lanes.h"

#include "cel/Runtime/Status.h"

#include <algorithm>
#include <optional>

using namespace cel::runtime;

bool Problem::run(Instance &program, const Vector &variables,
                  const Vector &results, const Vector &scalars) {
  if (!space.isOnDevice()) {
    interrupted = interrupted || runOn(program, variables, results) != CEL_OK;
  } else if (!interrupted) {
    Batch batch(objective);
    CelStatus status = batch.add(program, variables, results, scalars);
    interrupted = status == CEL_INTERRUPTED;
    if (!interrupted) {
      require(status);
      batch.finish();
    }
  }
  return !interrupted;
}

double Problem::evaluate(const Vector &point, const Vector &gradient) {
  double found = NAN;
  Vector results{&found};
  results.insert(results.end(), gradient.begin(), gradient.end());
  if (!run(objective, point, results, {&found}))
    return NAN;
  ++evaluations;
  return found;
}

bool Problem::hasBounds() const {
  auto isGiven = [](void *bound) { return bound != nullptr; };
  return std::ranges::any_of(bounds.lower, isGiven) ||
         std::ranges::any_of(bounds.upper, isGiven);
}

int64_t Problem::countUnknowns() const {
  int64_t count = 0;
  for (size_t v = 0; v < x.size(); ++v)
    count += space.getSize(v);
  return count;
}

double Problem::getEpsilon() const {
  double epsilon = 0;
  for (size_t v = 0; v < x.size(); ++v)
    epsilon = std::max(epsilon, space.getEpsilon(v));
  return epsilon;
}

double Problem::getTolerance(double forF32, double forF64) const {
  if (givenTolerance > 0)
    return givenTolerance;
  return getEpsilon() > 1e-10 ? forF32 : forF64;
}

static const char *getMessage(CelStop stop) {
  switch (stop) {
  case CEL_STOP_CONVERGED:
    return "converged";
  case CEL_STOP_PRECISION_FLOOR:
    return "reached the precision floor: rounding hides any further progress";
  case CEL_STOP_ITERATION_LIMIT:
    return "reached the iteration limit";
  case CEL_STOP_NON_FINITE_START:
    return "non-finite start: the starting point, or the value or gradient "
           "there, is NaN or infinite";
  case CEL_STOP_NO_DESCENT:
    return "found no lower point, though the gradient is not small: the "
           "objective may have a kink here, or no minimum";
  case CEL_STOP_CALLBACK:
    return "stopped by the callback";
  case CEL_STOP_INTERRUPTED:
    return "interrupted";
  case CEL_STOP_SINGULAR:
    return "singular: the data do not determine every unknown";
  }
  return "";
}

static CelStatus refuse(const std::string &message) {
  return fail(CEL_INVALID_ARGUMENT, message);
}

bool cel::runtime::areAlike(const Instance &a, std::span<const int64_t> aRows,
                            const Instance &b, std::span<const int64_t> bRows) {
  return std::ranges::equal(aRows, bRows, [&](int64_t i, int64_t j) {
    const Buffer &left = a.program.buffers[i], &right = b.program.buffers[j];
    return left.type >= ElementType::F32 && left.type <= ElementType::C128 &&
           left.type == right.type && left.bytes == right.bytes;
  });
}

bool cel::runtime::areDoubles(const Instance &instance,
                              std::span<const int64_t> rows) {
  return std::ranges::all_of(rows, [&](int64_t row) {
    const Buffer &buffer = instance.program.buffers[row];
    return buffer.type == ElementType::F64 && buffer.rank == 0;
  });
}

static CelStatus checkObjective(Instance &instance, Instance *diagonal) {
  auto variables = instance.getRows(Role::Variable);
  auto results = instance.getRows(Role::Result);
  if (results.empty() || !areDoubles(instance, results.first(1)) ||
      !areAlike(instance, variables, instance, results.subspan(1)))
    return refuse("the program is not an objective: its results are not a "
                  "value and one gradient for each variable");
  for (Role role : {Role::Variable, Role::Result})
    if (diagonal &&
        !areAlike(instance, variables, *diagonal, diagonal->getRows(role)))
      return refuse("the diagonal is not from this objective");
  return CEL_OK;
}

static CelStatus checkVariables(const Problem &problem) {
  const Instance &instance = problem.objective;
  auto rows = instance.getRows(Role::Variable).first(problem.x.size());
  for (size_t v = 0; v < rows.size(); ++v) {
    const Buffer &buffer = instance.program.buffers[rows[v]];
    auto address = reinterpret_cast<uintptr_t>(problem.x[v]);
    if (!address || address % getScalarBytes(buffer.type) != 0)
      return refuse(instance.describe(rows[v]) + " is null or not aligned");
    auto meets = [&](int64_t row, const void *data) {
      return overlaps(problem.x[v], buffer.bytes, data,
                      instance.program.buffers[row].bytes);
    };
    std::optional<int64_t> met;
    for (size_t other = 0; other < v; ++other)
      if (meets(rows[other], problem.x[other]))
        met = rows[other];
    for (int64_t row : instance.getRows(Role::Parameter))
      if (meets(row, instance.getAddress(row)))
        met = row;
    if (met)
      return refuse(instance.describe(rows[v]) + " is written, but overlaps " +
                    instance.describe(*met) + " in memory");
  }
  return CEL_OK;
}

static CelStatus checkBounds(Problem &problem) {
  const Instance &instance = problem.objective;
  auto rows = instance.getRows(Role::Variable).first(problem.x.size());
  for (size_t v = 0; v < rows.size(); ++v)
    for (void *bound : {problem.bounds.lower[v], problem.bounds.upper[v]}) {
      if (!bound)
        continue;
      std::string name = instance.describe(rows[v]);
      const Buffer &buffer = instance.program.buffers[rows[v]];
      if (buffer.type != ElementType::F32 && buffer.type != ElementType::F64)
        return refuse(name + " is complex, so it cannot have bounds");
      if (reinterpret_cast<uintptr_t>(bound) % getScalarBytes(buffer.type) != 0)
        return refuse("a bound of " + name + " is not aligned");
      for (size_t other = 0; other < rows.size(); ++other)
        if (overlaps(bound, buffer.bytes, problem.x[other],
                     instance.program.buffers[rows[other]].bytes))
          return refuse("a bound of " + name + " overlaps " +
                        instance.describe(rows[other]) + " in memory");
    }
  auto infeasible =
      problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &out) {
        constexpr auto largest = std::numeric_limits<Plain<T>>::max();
        Box<T> box(problem.bounds, at);
        Total<T> count{};
        for (int i = 0; i < at.size; ++i)
          count += !(box.lower[i] <= box.upper[i] && box.lower[i] <= largest &&
                     box.upper[i] >= -largest);
        out = count;
      });
  for (size_t v = 0; v < rows.size(); ++v)
    if (infeasible[v] > 0)
      return refuse("the bounds of " + instance.describe(rows[v]) +
                    " leave no finite value: one is NaN, or a lower bound "
                    "exceeds its upper bound");
  return CEL_OK;
}

static void clipStart(Problem &problem) {
  problem.space.sum<double>([&]<typename T>(Chunk<T> at, double &) {
    Box<T> box(problem.bounds, at);
    T *x = at(problem.x);
    for (int i = 0; i < at.size; ++i)
      x[i] = box.clip(x[i], i);
  });
}

static CelStatus solve(Problem &problem) {
  CelMethod &method = problem.structure.method;
  bool quadratic = problem.structure.quadratic != 0;
  if (static_cast<unsigned>(method) > CEL_METHOD_GAUSS_NEWTON)
    return refuse("the method is not a CelMethod");
  bool hasProx = problem.structure.prox != nullptr;
  if (method == CEL_METHOD_AUTOMATIC)
    method = problem.step     ? CEL_METHOD_LM
             : problem.normal ? CEL_METHOD_GAUSS_NEWTON
             : hasProx        ? CEL_METHOD_FISTA
                              : method;
  if ((method == CEL_METHOD_LM) != (problem.step != nullptr))
    return refuse(
        "Levenberg-Marquardt needs `step`, and no other method takes it");
  if ((method == CEL_METHOD_GAUSS_NEWTON) != (problem.normal != nullptr))
    return refuse("Gauss-Newton needs `normal`, and no other method takes it");
  if (problem.penalty && (problem.step || problem.normal))
    return refuse("a second-order method takes no penalty");
  if (hasProx && (method != CEL_METHOD_FISTA || problem.penalty))
    return refuse("a proximal map needs FISTA, and an objective with no exact "
                  "absolute value or length");
  if (method == CEL_METHOD_AUTOMATIC && !problem.penalty)
    method =
        quadratic && !problem.hasBounds() ? CEL_METHOD_CG : CEL_METHOD_LBFGS;
  if (method == CEL_METHOD_LBFGS && problem.penalty)
    return refuse("L-BFGS takes the whole objective, with no penalty apart");
  if (method == CEL_METHOD_CG && (!quadratic || problem.penalty))
    return refuse("conjugate gradients need a quadratic objective, and this "
                  "one is not; leave the method out");
  if (method == CEL_METHOD_CG && problem.hasBounds())
    return refuse("conjugate gradients cannot keep to bounds; leave the "
                  "method out");
  if (problem.hasBounds()) {
    if (CelStatus status = checkBounds(problem))
      return status;
    clipStart(problem);
  }
  if (method == CEL_METHOD_LM)
    return solveByLevenbergMarquardt(problem);
  if (method == CEL_METHOD_LBFGS || method == CEL_METHOD_GAUSS_NEWTON)
    return solveForMinimum(problem, solveByLbfgs);
  if (method == CEL_METHOD_CG)
    return solveForMinimum(problem, solveByConjugateGradients);
  return problem.penalty || hasProx
             ? solveByProximalSteps(problem)
             : solveForMinimum(problem, solveByProximalSteps);
}

CelStatus cel::runtime::minimize(Instance &instance, const Parts &parts,
                                 void *const *variables,
                                 const CelMinimizeOptions &options,
                                 CelStructure &structure, const Report &report,
                                 CelMinimizeResult &result) {
  if (CelStatus status =
          parts.step ? CEL_OK : checkObjective(instance, parts.diagonal))
    return status;
  for (Instance *program :
       {&instance, parts.penalty, parts.diagonal, parts.step, parts.normal})
    if (CelStatus status = program ? program->checkBound() : CEL_OK)
      return status;
  for (Instance *part :
       {parts.penalty, parts.diagonal, parts.step, parts.normal})
    if (part && &part->device != &instance.device)
      return refuse("the solver's programs are not all on one device");
  if (!(options.tolerance >= 0 && options.tolerance < 1))
    return refuse("the tolerance is relative, and must be between 0 and 1");

  auto rows = parts.step ? getWholeVariables(instance)
                         : instance.getRows(Role::Variable);
  auto gather = [&](const void *const *arrays) {
    Vector vector(rows.size());
    for (size_t v = 0; arrays && v < rows.size(); ++v)
      vector[v] = const_cast<void *>(arrays[v]);
    return vector;
  };
  Problem problem{instance,
                  parts.penalty,
                  parts.diagonal,
                  parts.step,
                  parts.normal,
                  structure,
                  Space(instance, rows),
                  gather(variables),
                  {gather(options.lower), gather(options.upper)},
                  options.maxIterations != 0 ? options.maxIterations
                                             : defaultMaxIterations,
                  options.tolerance,
                  report};
  if (CelStatus status = checkVariables(problem))
    return status;
  try {
    require(solve(problem));
  } catch (const Failure &failure) {
    return failure.status;
  }
  CelStop stop = problem.interrupted ? CEL_STOP_INTERRUPTED : problem.stop;
  result = {stop,
            stop == CEL_STOP_CONVERGED || stop == CEL_STOP_PRECISION_FLOOR,
            getMessage(stop),
            problem.value,
            problem.iterations,
            problem.evaluations};
  return CEL_OK;
}
