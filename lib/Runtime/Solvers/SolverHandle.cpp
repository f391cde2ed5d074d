//===- SolverHandle.cpp - The C interface of solvers ----------------------===//

#include "../Handles.h"
#include "cel/Runtime/SolverPlan.h"

#include <algorithm>

using namespace cel::runtime;

/// Parameters are bound to the main instance. The others are created when a
/// solve first needs them, and read the same arrays.
struct CelSolver {
  explicit CelSolver(const CelSolverPlan &plan) : plan(plan) {}

  CelInstance *getMain() const {
    return instances[static_cast<size_t>(plan.choice.getMain())].get();
  }
  CelStatus create(Part part);
  CelStatus prepare(Part part, CelInstance *&instance);
  CelStatus prepareDuals(bool warmStart);

  const CelSolverPlan &plan;
  Turn::Lock lock = 0;
  std::array<std::unique_ptr<CelInstance>, numParts> instances;
  int (*poll)(void *) = nullptr;
  void *pollUser = nullptr;
  std::vector<Mapping> dualMemory;
  std::vector<void *> duals;
};

CelStatus CelSolver::create(Part part) {
  auto index = static_cast<size_t>(part);
  if (instances[index])
    return CEL_OK;
  const CelProgram *program = plan.programs[index];
  if (CelStatus status =
          plan.compile ? plan.compile(plan, part, program) : CEL_OK)
    return status;
  CelInstance *created = nullptr;
  CelStatus status = celInstanceCreate(program, &created);
  instances[index].reset(created);
  return status;
}

CelStatus CelSolver::prepare(Part part, CelInstance *&instance) {
  if (CelStatus status = create(part))
    return status;
  instance = instances[static_cast<size_t>(part)].get();
  instance->executor.interrupt.set(poll, pollUser);
  const CelInstance &main = *getMain();
  if (instance == &main || isStandalone(part))
    return CEL_OK;
  for (int64_t row : main.getRows(Role::Parameter)) {
    const Buffer &buffer = main.program.buffers[row];
    if (CelStatus status = instance->bind(main.program.strings + buffer.label,
                                          main.getAddress(row), buffer.bytes))
      return status;
  }
  return CEL_OK;
}

CelStatus CelSolver::prepareDuals(bool warmStart) {
  if (!plan.choice.has(Part::Penalty) || (warmStart && !duals.empty()))
    return CEL_OK;
  CelInstance *penalty = nullptr;
  if (CelStatus status = prepare(Part::Penalty, penalty))
    return status;
  duals.clear();
  dualMemory.clear();
  auto results = penalty->getRows(Role::Result);
  std::vector<void *> zeros;
  for (int64_t row :
       results.last(std::min<size_t>(plan.choice.numDuals, results.size()))) {
    Mapping &memory = dualMemory.emplace_back();
    if (CelStatus status = memory.allocate(penalty->program.buffers[row].bytes))
      return status;
    zeros.push_back(memory.data());
  }
  duals = std::move(zeros);
  return CEL_OK;
}

template <typename Body>
static CelStatus takeTurn(CelSolver *solver, const Body &body) {
  if (!solver)
    return refuseNull("the solver");
  Turn turn(solver->lock);
  if (turn.isNested())
    return fail(CEL_INVALID_ARGUMENT, "the solver is in the middle of a solve; "
                                      "a callback may not bind or run it");
  return catchBadAlloc(body);
}

CelStatus celSolverCreate(const CelSolverPlan *plan, CelSolver **solver) {
  if (!solver)
    return refuseNull("the place for the solver");
  *solver = nullptr;
  if (!plan)
    return refuseNull("the plan");
  return catchBadAlloc([&] {
    if (plan->version != solverPlanVersion)
      return fail(CEL_INVALID_ARGUMENT,
                  "the solver was compiled for another version of the runtime");
    auto created = std::make_unique<CelSolver>(*plan);
    if (CelStatus status = created->create(plan->choice.getMain()))
      return status;
    *solver = created.release();
    return CEL_OK;
  });
}

void celSolverDestroy(CelSolver *solver) { delete solver; }

int64_t celSolverNumFields(const CelSolver *solver, CelRole role) {
  if (!solver)
    return 0;
  // The main program may have variables of its own after the objective's.
  if (role == CEL_VARIABLE)
    return solver->plan.choice.numVariables;
  return role == CEL_PARAMETER
             ? celProgramNumFields(&solver->getMain()->program, role)
             : 0;
}

CelStatus celSolverGetField(const CelSolver *solver, CelRole role,
                            int64_t index, CelField *field) {
  if (!solver)
    return refuseNull("the solver");
  if (index >= celSolverNumFields(solver, role))
    return fail(CEL_INVALID_ARGUMENT, "the field's index is out of range");
  return celProgramGetField(&solver->getMain()->program, role, index, field);
}

int64_t celSolverNumProblems(const CelSolver *solver) {
  return solver ? solver->plan.choice.numProblems : 0;
}

CelStatus celSolverBind(CelSolver *solver, const char *name, const void *data,
                        int64_t bytes) {
  return takeTurn(solver, [&] {
    return celInstanceBind(solver->getMain(), name, data, bytes);
  });
}

CelStatus celSolverLoad(CelSolver *solver, const char *path) {
  return takeTurn(solver,
                  [&] { return celInstanceLoad(solver->getMain(), path); });
}

CelStatus celSolverSetInterrupt(CelSolver *solver, int (*poll)(void *),
                                void *user) {
  return takeTurn(solver, [&] {
    solver->poll = poll;
    solver->pollUser = user;
    return CEL_OK;
  });
}

CelStatus celSolverMinimize(CelSolver *solver, void *const *variables,
                            const CelMinimizeOptions *options,
                            CelSolverExtras *extras,
                            CelMinimizeResult *result) {
  if (!result)
    return refuseNull("the result");
  if (options && options->size != sizeof *options)
    return fail(CEL_INVALID_ARGUMENT,
                "the options' size must be sizeof(CelMinimizeOptions)");
  if (extras && extras->size != sizeof *extras)
    return fail(CEL_INVALID_ARGUMENT,
                "the extras' size must be sizeof(CelSolverExtras)");
  CelMinimizeOptions defaults{};
  defaults.size = sizeof defaults;
  CelSolverExtras none{};
  return takeTurn(solver, [&] {
    if (CelStatus status = solver->getMain()->checkBound())
      return status;
    if (CelStatus status = solver->prepareDuals(extras && extras->warmStart))
      return status;
    return runSolver(
        solver->plan.choice, std::bind_front(&CelSolver::prepare, solver),
        variables, solver->duals.empty() ? nullptr : solver->duals.data(),
        options ? *options : defaults, extras ? *extras : none, *result);
  });
}
