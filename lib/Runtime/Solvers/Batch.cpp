//===- Batch.cpp - A solver's work on a GPU -------------------------------===//

#include "Batch.h"

#include "../Gpu.h"
#include "cel/Runtime/SolverPlan.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace cel::runtime;

CompileForGpu cel::runtime::compileForGpu = nullptr;

static constexpr size_t maxSlots = 4096;

namespace {
struct Compiled {
  std::shared_ptr<const CelProgram> program;
  std::unique_ptr<Instance> instance;
};
} // namespace

struct cel::runtime::SolverCache {
  DeviceMemory slots;
  std::map<Trace::Model, Compiled> passes;
  std::map<std::string, Compiled> texts;
};

static Compiled compile(const std::string &text, Device &device) {
  if (!compileForGpu)
    require(fail(CEL_INVALID_ARGUMENT,
                 "a solve on a GPU needs the compiler, which is not linked"));
  Compiled compiled;
  require(
      compileForGpu(text, static_cast<Gpu &>(device).info, compiled.program));
  compiled.instance = std::make_unique<Instance>(*compiled.program, device);
  require(compiled.instance->allocate());
  return compiled;
}

CelStatus cel::runtime::runOn(Instance &program, const Vector &variables,
                              const Vector &results) {
  if (CelStatus status = program.attach(Role::Variable, variables.data()))
    return status;
  CelStatus status = program.attach(Role::Result, results.data());
  return status ? status : program.run();
}

static SolverCache &getCache(Instance &owner) {
  if (!owner.solverCache) {
    auto cache = std::make_shared<SolverCache>();
    require(owner.device.allocate(maxSlots * sizeof(double), cache->slots));
    owner.solverCache = std::move(cache);
  }
  return *owner.solverCache;
}

Batch::Batch(Instance &owner) : device(owner.device), cache(getCache(owner)) {}

void Batch::reserve(size_t count) {
  if (count > maxSlots)
    require(fail(CEL_INVALID_ARGUMENT,
                 "a program of the solver has too many scalars for a GPU"));
  if (slots.size() + count > maxSlots)
    finish();
}

void *Batch::addSlot() {
  slots.emplace_back();
  return cache.slots.get() + (slots.size() - 1) * sizeof(double);
}

template <typename T> void *Batch::send(T value) {
  void *address = addSlot();
  std::memcpy(&slots.back(), &value, sizeof value);
  return address;
}

CelStatus Batch::launch(Instance &program, const Vector &variables,
                        const Vector &results) {
  size_t first = std::exchange(uploaded, slots.size());
  require(device.upload(cache.slots.get() + first * sizeof(double),
                        slots.data() + first,
                        (uploaded - first) * sizeof(double)));
  return runOn(program, variables, results);
}

CelStatus Batch::add(Instance &program, Vector variables, Vector results,
                     const Vector &scalars) {
  reserve(scalars.size());
  for (void *&result : results)
    if (std::ranges::count(scalars, result)) {
      deliveries.push_back({slots.size(), static_cast<double *>(result), 1});
      result = addSlot();
    }
  uploaded = slots.size();
  for (void *&variable : variables)
    if (std::ranges::count(scalars, variable))
      variable = send(*static_cast<double *>(variable));
  return launch(program, variables, results);
}

void Batch::add(const Trace::Call &call, std::span<double> sums) {
  const Trace::Model &model = call.model;
  if (model.results.empty())
    return;
  auto found = cache.passes.find(model);
  if (found == cache.passes.end())
    found = cache.passes.emplace(model, compile(model.print(), device)).first;
  Instance &program = *found->second.instance;

  reserve(call.inputs.size() + call.outputs.size());
  for (double &ticket : sums)
    if (auto place = static_cast<size_t>(ticket); place-- > 0)
      deliveries.push_back(
          {slots.size() + place, &ticket, call.outputs[place].factor});
  // A result may not overlap a variable, so it then goes by way of a copy.
  Vector variables, results;
  std::vector<DeviceMemory> copies(call.outputs.size());
  auto getBytes = [&](size_t i) {
    return program.program.buffers[program.getRows(Role::Result)[i]].bytes;
  };
  for (size_t i = 0; i < copies.size(); ++i) {
    void *array = call.outputs[i].array;
    if (array && std::ranges::count(call.inputs, array, &Trace::Input::array))
      require(device.allocate(getBytes(i), copies[i]));
    results.push_back(copies[i] ? copies[i].get() : array ? array : addSlot());
  }
  uploaded = slots.size();
  for (auto [array, value, type] : call.inputs)
    variables.push_back(array ? array
                        : type == Trace::Type::F32
                            ? send(static_cast<float>(value))
                            : send(value));
  require(launch(program, variables, results));
  for (size_t i = 0; i < copies.size(); ++i)
    if (copies[i])
      require(device.copy(call.outputs[i].array, results[i], getBytes(i)));
}

void Batch::add(const std::string &text, const void *from, void *to) {
  auto found = cache.texts.find(text);
  if (found == cache.texts.end())
    found = cache.texts.emplace(text, compile(text, device)).first;
  Instance &program = *found->second.instance;
  for (int64_t row : program.getRows(Role::Parameter))
    require(program.bind("x", from, program.program.buffers[row].bytes));
  require(runOn(program, {const_cast<void *>(from)}, {to}));
}

void Batch::finish() {
  if (!deliveries.empty())
    require(device.download(slots.data(), cache.slots.get(),
                            slots.size() * sizeof(double)));
  for (auto [slot, place, factor] : deliveries)
    *place = slots[slot] * factor;
  deliveries.clear();
  slots.clear();
  uploaded = 0;
}
