//===- GaussNewton.cpp - Directions from the normal equations -------------===//

#include "GaussNewton.h"

#include "cel/Runtime/Status.h"

#include <algorithm>

using namespace cel::runtime;

static constexpr int maxInnerSteps = 100;

CelStatus GaussNewton::allocate() {
  const Instance &program = *problem.normal, &objective = problem.objective;
  auto x = objective.getRows(Role::Variable);
  auto inputs = program.getRows(Role::Variable);
  auto outputs = program.getRows(Role::Result);
  size_t n = x.size();
  auto holdsVectors = [&](std::span<const int64_t> rows) {
    for (; !rows.empty(); rows = rows.subspan(n))
      if (!areAlike(objective, x, program, rows.first(n)))
        return false;
    return true;
  };
  if (inputs.size() != 5 * n + 2 || outputs.size() != 3 * n + 3 ||
      !holdsVectors(inputs.first(n)) || !holdsVectors(inputs.last(4 * n)) ||
      !holdsVectors(outputs.last(3 * n)) ||
      !areDoubles(program, inputs.subspan(n, 2)) ||
      !areDoubles(program, outputs.first(3)))
    return fail(CEL_INVALID_ARGUMENT,
                "the normal equations are not from this objective");
  return problem.space.allocate({&metric, &zero, &now.step, &now.residual,
                                 &now.direction, &next.step, &next.residual,
                                 &next.direction});
}

void GaussNewton::solve(const Scaling &scaling, const Vector &gradient,
                        const Vector &direction) {
  scaling.getPreconditioner(gradient, metric);
  State from{zero, gradient, zero};
  double previous = INFINITY, first = 0;
  // The inner loop ends once its residual has fallen to this fraction. Near the
  // minimum, rounding along the stiff directions would hide the weak ones.
  double forcing = problem.countUnknowns() > longestList ? 0.05 : 1e-4;
  for (int i = 0; i < maxInnerSteps; ++i) {
    double before = 0, curvature = 0, after = 0;
    Vector inputs = problem.x, outputs{&before, &curvature, &after};
    inputs.insert(inputs.end(), {&damping, &previous});
    for (Vector *part : {&metric, &from.step, &from.residual, &from.direction})
      inputs.insert(inputs.end(), part->begin(), part->end());
    for (Vector *part : {&next.step, &next.residual, &next.direction})
      outputs.insert(outputs.end(), part->begin(), part->end());
    if (!problem.run(*problem.normal, inputs, outputs,
                     {&damping, &previous, &before, &curvature, &after}))
      break;
    ++problem.evaluations;
    if (!(curvature > 0) || !std::isfinite(curvature + after))
      break;
    std::swap(now, next);
    from = now;
    previous = before;
    first = i == 0 ? before : first;
    if (after <= square(forcing) * first)
      break;
  }
  problem.space.copy(from.step, direction);
}

void GaussNewton::adapt(double length) {
  damping =
      std::clamp(damping * (length < 1 ? 4 : 0.25), problem.getEpsilon(), 1e6);
}
