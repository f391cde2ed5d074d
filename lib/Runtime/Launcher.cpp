//===- Launcher.cpp - Queues the streams of a program on a GPU ------------===//

#include "Launcher.h"

#include "cel/Runtime/Status.h"

#include <algorithm>

using namespace cel::runtime;
using cuda::driver;

/// A graph saves nothing on a short stream, and cannot be interrupted.
static constexpr int64_t fewestInGraph = 3, mostInGraph = 256;
/// Building a graph costs several runs' launches, so it waits for arrays that
/// keep coming back, as a solver's and a time loop's do.
static constexpr int usesBeforeGraph = 3;
static constexpr size_t maxRecordings = 32;
/// Queued work cannot be cancelled, so the host stays at most twice this many
/// launches ahead.
static constexpr int64_t launchesPerMarker = 64;
/// A kernel has to ask for more shared memory than this.
static constexpr int64_t defaultSharedBytes = 48 << 10;

/// Where a launch's numbers are in the `indices` of its operation.
enum Index { Blocks, Threads, SharedBytes, NumPointers, FirstPointer };

static std::span<const Op> getOps(const CelProgram &program,
                                  const Stream &stream) {
  return {program.ops + stream.firstOp, static_cast<size_t>(stream.numOps)};
}

CelStatus Launcher::createEvent(unsigned flags, Owned<cuda::Event> &event) {
  cuda::Event created = nullptr;
  if (CelStatus status = gpu.check(driver.createEvent(&created, flags)))
    return status;
  event = gpu.own(created, driver.destroyEvent);
  return CEL_OK;
}

CelStatus Launcher::load() {
  std::vector<int64_t> sharedBytes(program.numKernels);
  for (const Stream &stream : std::span(program.streams, program.numStreams))
    for (const Op &op : getOps(program, stream))
      sharedBytes[op.kernel] = std::max(
          sharedBytes[op.kernel], program.integers[op.indices + SharedBytes]);
  functions.resize(program.numKernels);

  return gpu.enter([&] {
    if (CelStatus status =
            functions.empty()
                ? CEL_OK
                : gpu.load(program.strings + program.deviceCode, module))
      return status;
    for (int64_t i = 0; i < program.numKernels; ++i) {
      std::string name = program.strings + program.kernelNames[i];
      if (sharedBytes[i] > gpu.info.sharedBytes)
        return fail(CEL_INVALID_ARGUMENT,
                    "kernel " + name + " needs " +
                        std::to_string(sharedBytes[i]) +
                        " bytes of shared memory, but " + gpu.description +
                        " has " + std::to_string(gpu.info.sharedBytes));
      cuda::Result result =
          driver.getFunction(&functions[i], module.get(), name.c_str());
      // The device's limit suits every program that shares the module.
      if (!result && sharedBytes[i] > defaultSharedBytes)
        result = driver.setAttribute(
            functions[i], cuda::FunctionAttribute::MaxDynamicSharedBytes,
            static_cast<int>(gpu.info.sharedBytes));
      if (CelStatus status = cuda::check(result, "cannot load kernel " + name))
        return status;
    }
    return createEvent(cuda::untimedEvent, marker);
  });
}

cuda::Launch Launcher::describe(const Op &op, void *const *table) {
  const int64_t *indices = program.integers + op.indices;
  std::span rows(indices + FirstPointer, indices[NumPointers]);
  const int64_t *numIntegers = rows.data() + rows.size();
  arguments.clear();
  for (int64_t row : rows)
    arguments.push_back(const_cast<void **>(table + row));
  for (const int64_t &integer : std::span(numIntegers + 1, *numIntegers))
    arguments.push_back(const_cast<int64_t *>(&integer));
  return {functions[op.kernel],
          {static_cast<unsigned>(indices[Blocks]), 1, 1},
          {static_cast<unsigned>(indices[Threads]), 1, 1},
          static_cast<unsigned>(indices[SharedBytes]),
          arguments.data()};
}

CelStatus Launcher::throttle(int64_t launches) {
  if (executor.interrupt.isRequested())
    return fail(CEL_INTERRUPTED, "interrupted");
  sinceMarker += launches;
  if (sinceMarker < launchesPerMarker)
    return CEL_OK;
  sinceMarker = 0;
  if (CelStatus status = gpu.check(driver.waitForEvent(marker.get())))
    return status;
  return gpu.check(driver.recordEvent(marker.get(), gpu.queue));
}

CelStatus Launcher::launch(const Op &op, void *const *table) {
  if (CelStatus status = throttle(1))
    return status;
  cuda::Result result = gpu.launch(describe(op, table));
  return result
             ? cuda::check(result, std::string("cannot launch kernel ") +
                                       getName(op) + " on " + gpu.description)
             : CEL_OK;
}

CelStatus Launcher::runTimed(const Stream &stream, void *const *table,
                             CelKernelTime *times) {
  std::span ops = getOps(program, stream);
  std::vector<Owned<cuda::Event>> events(ops.size() + 1);
  for (Owned<cuda::Event> &event : events)
    if (CelStatus status = createEvent(0, event))
      return status;
  const Tracer &tracer = executor.tracer;
  double start =
      std::chrono::duration<double>(Clock::now() - tracer.start).count();
  for (size_t i = 0; i < events.size(); ++i) {
    if (CelStatus status =
            gpu.check(driver.recordEvent(events[i].get(), gpu.queue)))
      return status;
    if (CelStatus status = i < ops.size() ? launch(ops[i], table) : CEL_OK)
      return status;
  }
  if (CelStatus status = gpu.wait())
    return status;

  for (int64_t i = 0; const Op &op : ops) {
    float milliseconds = 0;
    if (CelStatus status = gpu.check(driver.getMilliseconds(
            &milliseconds, events[i].get(), events[i + 1].get())))
      return status;
    CelEvent event{getName(op),       i++, 0, 0, !stream.isEvaluation, start,
                   milliseconds / 1e3};
    start += event.seconds;
    if (times) {
      ++times[op.kernel].calls;
      times[op.kernel].seconds += event.seconds;
    }
    if (tracer.record)
      tracer.record(tracer.user, &event);
  }
  return CEL_OK;
}

Launcher::Recording &Launcher::findRecording(void *const *table) {
  std::span addresses(table, program.numBuffers);
  auto found = std::ranges::find_if(recordings, [&](const Recording &known) {
    return std::ranges::equal(known.table, addresses);
  });
  if (found == recordings.end()) {
    found = recordings.size() < maxRecordings ? recordings.emplace(found)
                                              : recordings.begin();
    *found = {{addresses.begin(), addresses.end()}, 0, {}};
  }
  std::rotate(found, std::next(found), recordings.end());
  return recordings.back();
}

/// Adds the nodes itself. Capturing a stream would make other threads' calls to
/// synchronise the device fail.
CelStatus Launcher::buildGraph(std::span<const Op> ops, Recording &recording) {
  cuda::Graph graph = nullptr;
  if (CelStatus status = gpu.check(driver.createGraph(&graph, 0)))
    return status;
  Owned<cuda::Graph> owner = gpu.own(graph, driver.destroyGraph);
  cuda::Node last = nullptr;
  for (const Op &op : ops) {
    cuda::Launch launch = describe(op, recording.table.data());
    cuda::Node before = last;
    if (CelStatus status = gpu.check(driver.addNode(
            &last, graph, before ? &before : nullptr, before ? 1 : 0, &launch)))
      return status;
  }
  cuda::GraphExec built = nullptr;
  if (CelStatus status = gpu.check(driver.instantiate(&built, graph, 0)))
    return status;
  recording.graph = gpu.own(built, driver.destroyGraphExec);
  return CEL_OK;
}

CelStatus Launcher::run(const Stream &stream, void *const *table,
                        CelKernelTime *times) {
  return gpu.enter([&] {
    if (times || executor.tracer.record)
      return runTimed(stream, table, times);
    std::span ops = getOps(program, stream);
    if (stream.isEvaluation && stream.numOps >= fewestInGraph &&
        stream.numOps <= mostInGraph) {
      Recording &recording = findRecording(table);
      if (!recording.graph && ++recording.uses >= usesBeforeGraph)
        if (CelStatus status = buildGraph(ops, recording))
          return status;
      if (recording.graph) {
        if (CelStatus status = throttle(stream.numOps))
          return status;
        return gpu.check(driver.launchGraph(recording.graph.get(), gpu.queue));
      }
    }
    for (const Op &op : ops)
      if (CelStatus status = launch(op, table))
        return status;
    return CEL_OK;
  });
}
