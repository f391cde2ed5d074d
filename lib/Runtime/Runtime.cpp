//===- Runtime.cpp - The runtime's C interface ----------------------------===//

#include "cel-c/Runtime.h"

#include "Handles.h"
#include "Solvers/Solver.h"

#include <algorithm>

using namespace cel::runtime;

static_assert(CEL_RESULT == static_cast<int>(Role::Result) &&
              CEL_I64 == static_cast<int>(ElementType::I64));

namespace {
enum class Access { Evaluate, Change };
} // namespace

template <typename Body>
static CelStatus takeTurn(CelInstance *instance, Access access,
                          const Body &body) {
  if (!instance)
    return refuseNull("the instance");
  Turn turn(instance->lock);
  bool resume = turn.isNested() && instance->betweenIterations;
  if (turn.isNested() && !(resume && access == Access::Evaluate))
    return fail(CEL_INVALID_ARGUMENT,
                "the program is in the middle of a call; a solver's callback "
                "may evaluate it, but not bind or minimize it");
  if (!turn.isNested())
    instance->executor.interrupt.restartTimer();
  instance->betweenIterations = false;
  CelStatus status = catchBadAlloc(body);
  instance->betweenIterations = resume;
  return status;
}

//===----------------------------------------------------------------------===//
// Programs
//===----------------------------------------------------------------------===//

static bool isReadable(const CelProgram *program) {
  return program && program->version == programVersion;
}

static std::span<const Buffer> getBuffers(const CelProgram *program) {
  if (!isReadable(program))
    return {};
  return {program->buffers, static_cast<size_t>(program->numBuffers)};
}

int64_t celProgramNumFields(const CelProgram *program, CelRole role) {
  return std::ranges::count(getBuffers(program), static_cast<Role>(role),
                            &Buffer::role);
}

CelStatus celProgramGetField(const CelProgram *program, CelRole role,
                             int64_t index, CelField *field) {
  if (!field)
    return refuseNull("the field");
  if (!isReadable(program))
    return program ? checkVersion(*program) : refuseNull("the program");
  for (int64_t i = 0; const Buffer &buffer : getBuffers(program))
    if (buffer.role == static_cast<Role>(role) && i++ == index) {
      *field = {program->strings + buffer.label,
                static_cast<CelType>(buffer.type), buffer.rank,
                program->integers + buffer.shape, buffer.bytes};
      return CEL_OK;
    }
  return fail(CEL_INVALID_ARGUMENT, "the field's index is out of range");
}

int64_t celProgramNumKernels(const CelProgram *program) {
  return isReadable(program) ? program->numKernels : 0;
}

const char *celProgramExplain(const CelProgram *program) {
  return isReadable(program) ? program->strings + program->explanation : "";
}

//===----------------------------------------------------------------------===//
// Instances
//===----------------------------------------------------------------------===//

static CelStatus create(const CelProgram *program, std::optional<int> gpu,
                        CelInstance **instance) {
  if (!instance)
    return refuseNull("the place for the instance");
  *instance = nullptr;
  if (!program)
    return refuseNull("the program");
  return catchBadAlloc([&] {
    if (CelStatus status = checkProgram(*program))
      return status;
    Device *device = &Device::getHost();
    if (program->deviceCode == unknown && gpu)
      return fail(CEL_INVALID_ARGUMENT, "the program was compiled for the CPU");
    if (program->deviceCode != unknown)
      if (CelStatus status = Device::openGpu(gpu.value_or(0), device))
        return status;
    auto created = std::make_unique<CelInstance>(*program, *device);
    if (CelStatus status = created->allocate())
      return status;
    *instance = created.release();
    return CEL_OK;
  });
}

CelStatus celInstanceCreate(const CelProgram *program, CelInstance **instance) {
  return create(program, std::nullopt, instance);
}

CelStatus celInstanceCreateOnGpu(const CelProgram *program, int ordinal,
                                 CelInstance **instance) {
  return create(program, ordinal, instance);
}

void celInstanceDestroy(CelInstance *instance) { delete instance; }

CelStatus celInstanceBind(CelInstance *instance, const char *name,
                          const void *data, int64_t bytes) {
  return takeTurn(instance, Access::Change, [&] {
    return name ? instance->bind(name, data, bytes) : refuseNull("the name");
  });
}

CelStatus celInstanceLoad(CelInstance *instance, const char *path) {
  return takeTurn(instance, Access::Change, [&] {
    return path ? loadData(path, *instance, instance->loaded)
                : refuseNull("the path");
  });
}

CelStatus celInstanceSetInterrupt(CelInstance *instance, int (*poll)(void *),
                                  void *user) {
  return takeTurn(instance, Access::Change, [&] {
    instance->executor.interrupt.set(poll, user);
    return CEL_OK;
  });
}

CelStatus celInstanceSetDispatcher(CelInstance *instance, int enabled) {
  return takeTurn(instance, Access::Change, [&] {
    if (enabled && !instance->device.isHost())
      return fail(
          CEL_INVALID_ARGUMENT,
          "a dispatcher hands work to threads, so it cannot be used on a GPU");
    instance->executor.hasDispatcher = enabled != 0;
    return CEL_OK;
  });
}

CelStatus cel::runtime::connect(CelInstance *instance, Transport &transport,
                                std::span<const Transfers> ranks) {
  return takeTurn(instance, Access::Change, [&] {
    if (static_cast<size_t>(transport.rank) >= ranks.size() ||
        ranks[transport.rank] != getTransfers(instance->program))
      return fail(CEL_INVALID_ARGUMENT,
                  "this rank's transfers are not among those given");
    if (std::optional<TransferFault> fault = findFault(ranks))
      return fail(CEL_INVALID_ARGUMENT, "on rank " +
                                            std::to_string(fault->rank) + ", " +
                                            fault->message);
    instance->executor.transport = &transport;
    instance->executor.interrupt.set(nullptr, nullptr);
    return CEL_OK;
  });
}

/// Waits even after a failure, because the caller may then free its arrays.
static CelStatus finish(Device &device, CelStatus status) {
  if (status == CEL_OK)
    return device.wait();
  std::string message = celLastError();
  device.wait();
  return fail(status, message);
}

static CelStatus evaluate(CelInstance *instance, const void *const *variables,
                          void *const *results, CelKernelTime *times,
                          Tracer tracer = {}) {
  return takeTurn(instance, Access::Evaluate, [&] {
    if (CelStatus status = instance->checkBound())
      return status;
    if (CelStatus status = instance->attach(Role::Variable, variables))
      return status;
    if (CelStatus status = instance->attach(Role::Result, results))
      return status;
    if (CelStatus status = instance->checkDisjoint(Role::Result))
      return status;
    const CelProgram &program = instance->program;
    for (int64_t i = 0; times && i < program.numKernels; ++i)
      times[i] = {program.strings + program.kernelNames[i], 0, 0};
    // The solver runs the instance too, and must find no tracer left behind.
    auto reset = [](Tracer *used) { *used = {}; };
    std::unique_ptr<Tracer, decltype(reset)> used(&instance->executor.tracer);
    *used = {tracer.record, tracer.user, Clock::now()};
    return finish(instance->device, instance->run(times));
  });
}

CelStatus celInstanceRun(CelInstance *instance, const void *const *variables,
                         void *const *results) {
  return evaluate(instance, variables, results, nullptr);
}

CelStatus celInstanceProfile(CelInstance *instance,
                             const void *const *variables, void *const *results,
                             CelKernelTime *times) {
  if (!times && instance && instance->program.numKernels != 0)
    return refuseNull("the table of times");
  return evaluate(instance, variables, results, times);
}

CelStatus celInstanceTrace(CelInstance *instance, const void *const *variables,
                           void *const *results,
                           void (*record)(void *, const CelEvent *),
                           void *user) {
  if (!record)
    return refuseNull("the function that records events");
  return evaluate(instance, variables, results, nullptr, {record, user, {}});
}

CelStatus celInstanceMinimize(CelInstance *instance, void *const *variables,
                              const CelMinimizeOptions *options,
                              CelMinimizeResult *result) {
  CelStructure none{};
  none.size = sizeof none;
  return celInstanceSolve(instance, variables, options, &none, result);
}

CelStatus celInstanceSolve(CelInstance *instance, void *const *variables,
                           const CelMinimizeOptions *given,
                           CelStructure *structure, CelMinimizeResult *result) {
  if (!result || !structure)
    return refuseNull(result ? "the structure" : "the result");
  if (structure->size != sizeof *structure)
    return fail(CEL_INVALID_ARGUMENT,
                "the structure's size must be sizeof(CelStructure)");
  if (given && given->size != sizeof *given)
    return fail(CEL_INVALID_ARGUMENT,
                "the options' size must be sizeof(CelMinimizeOptions)");
  CelMinimizeOptions options = given ? *given : CelMinimizeOptions{};
  auto report = [&](int64_t iteration, double value) {
    instance->betweenIterations = true;
    bool stop = options.callback &&
                (instance->device.wait() != CEL_OK ||
                 options.callback(options.user, iteration, value) != 0);
    instance->betweenIterations = false;
    return stop;
  };
  auto holding = [](CelInstance *part, const auto &body) {
    return part ? takeTurn(part, Access::Change, body) : body();
  };
  return takeTurn(instance, Access::Change, [&] {
    return holding(structure->penalty, [&] {
      return holding(structure->diagonal, [&] {
        return holding(structure->step, [&] {
          return holding(structure->normal, [&] {
            // The parts must all see the same contents of each parameter.
            for (CelInstance *part : {structure->penalty, structure->diagonal,
                                      structure->step, structure->normal})
              if (part) {
                part->refresh();
                instance->refresh();
              }
            return finish(instance->device,
                          minimize(*instance,
                                   {structure->penalty, structure->diagonal,
                                    structure->step, structure->normal},
                                   variables, options, *structure, report,
                                   *result));
          });
        });
      });
    });
  });
}
