//===- Instance.cpp - A program's memory and bindings ---------------------===//

#include "Instance.h"

#include "Host.h"
#include "Launcher.h"
#include "Player.h"
#include "cel/Runtime/CpuFeatures.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <utility>

using namespace cel::runtime;

int64_t cel::runtime::getScalarBytes(ElementType type) {
  switch (type) {
  case ElementType::None:
  case ElementType::Bool:
    return 1;
  case ElementType::F32:
  case ElementType::C64:
  case ElementType::I32:
    return 4;
  default:
    return 8;
  }
}

bool cel::runtime::overlaps(const void *a, int64_t aBytes, const void *b,
                            int64_t bBytes) {
  auto i = reinterpret_cast<intptr_t>(a), j = reinterpret_cast<intptr_t>(b);
  return std::max(i, j) < std::min(i + aBytes, j + bBytes);
}

static std::span<const Stream> getStreams(const CelProgram &program) {
  return {program.streams, static_cast<size_t>(program.numStreams)};
}

CelStatus cel::runtime::checkVersion(const CelProgram &program) {
  if (program.version != programVersion)
    return fail(CEL_INVALID_ARGUMENT,
                "the program has format " + std::to_string(program.version) +
                    ", but this runtime reads format " +
                    std::to_string(programVersion) + "; compile it again");
  return CEL_OK;
}

CelStatus cel::runtime::checkProgram(const CelProgram &program) {
  if (CelStatus status = checkVersion(program))
    return status;
  if (CelStatus status = checkCpuFeatures(program.cpuFeatures))
    return status;
  int evaluations = 0;
  for (const Stream &stream : getStreams(program)) {
    evaluations += stream.isEvaluation != 0;
    if (stream.cores < 1 || stream.cores > maxCores)
      return fail(CEL_INVALID_ARGUMENT,
                  "a stream has " + std::to_string(stream.cores) +
                      " cores; expected 1 to " + std::to_string(maxCores));
  }
  if (evaluations != 1)
    return fail(CEL_INVALID_ARGUMENT, "the program has " +
                                          std::to_string(evaluations) +
                                          " evaluation streams; expected one");
  if (program.deviceCode != unknown && !getTransfers(program).empty())
    return fail(CEL_INVALID_ARGUMENT,
                "a model that is shared among ranks cannot run on a GPU");
  return CEL_OK;
}

/// Smaller local arenas are kept after a prepare stream, because faulting their
/// pages in again would cost more than the memory is worth.
static constexpr size_t largeLocalBytes = size_t{16} << 20;

static int countCores(const CelProgram &program) {
  int64_t cores = 1;
  for (const Stream &stream : getStreams(program))
    cores = std::max(cores, stream.cores);
  return static_cast<int>(cores);
}

Instance::Instance(const CelProgram &program, Device &device, bool isSegment)
    : program(program), device(device), cores(countCores(program)),
      communicates(!getTransfers(program).empty()), executor(program, cores),
      tables(cores * program.numBuffers), bound(program.numBuffers),
      stale(program.numStreams, true) {
  for (int64_t row = 0; row < program.numBuffers; ++row)
    rows[static_cast<size_t>(program.buffers[row].role)].push_back(row);
  // The segments of a time loop read a parameter at different times, so the
  // enclosing program keeps one copy for all of them.
  for (int64_t row : getRows(Role::Parameter)) {
    Reading reading = program.schedule ? Reading::Copied
                      : isSegment      ? Reading::Direct
                                       : program.buffers[row].reading;
    if (reading == Reading::Copied)
      copies.try_emplace(row);
    if (reading == Reading::Together)
      readTogether.push_back(row);
  }
  if (program.schedule)
    player = std::make_unique<Player>(*this);
}

Instance::~Instance() = default;

std::string Instance::describe(int64_t row) const {
  const Buffer &buffer = program.buffers[row];
  std::string role = buffer.role == Role::Variable    ? "variable "
                     : buffer.role == Role::Parameter ? "parameter "
                                                      : "result ";
  if (const char *label = program.strings + buffer.label; *label)
    return role + "'" + label + "'";
  auto peers = getRows(buffer.role);
  return role + std::to_string(std::ranges::find(peers, row) - peers.begin());
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// The size of the union of an arena's dense buffers, which may overlap.
static double countDenseBytes(const CelProgram &program,
                              std::span<const int64_t> rows) {
  std::vector<std::pair<double, double>> ranges;
  for (int64_t row : rows)
    if (const Buffer &buffer = program.buffers[row]; !buffer.sparse)
      ranges.emplace_back(buffer.offset, buffer.bytes);
  std::ranges::sort(ranges);
  double total = 0, end = 0;
  for (auto [offset, bytes] : ranges) {
    total += std::max(0.0, offset + bytes - std::max(offset, end));
    end = std::max(end, offset + bytes);
  }
  return total;
}

double Instance::getWorkingBytes() const {
  double copied = 0;
  for (const auto &[row, copy] : copies)
    copied += static_cast<double>(program.buffers[row].bytes);
  return copied + countDenseBytes(program, getRows(Role::Prepared)) +
         countDenseBytes(program, getRows(Role::Temporary)) +
         countDenseBytes(program, getRows(Role::Local)) * cores +
         (player ? player->getWorkingBytes() : 0);
}

double Instance::getFootprint() const {
  double bytes = getWorkingBytes();
  // The free memory that a GPU reports leaves out the caller's arrays already.
  if (!device.isHost())
    return bytes;
  for (Role role : {Role::Variable, Role::Result})
    for (int64_t row : getRows(role))
      bytes += static_cast<double>(program.buffers[row].bytes);
  return bytes;
}

size_t Instance::getExtent(Role role) const {
  size_t extent = 0;
  for (int64_t row : getRows(role))
    extent = std::max(extent, static_cast<size_t>(program.buffers[row].offset) +
                                  program.buffers[row].bytes);
  return extent;
}

CelStatus Instance::allocateArena(Role role, Mapping &arena) {
  size_t extent = getExtent(role);
  // Each core's local arena starts on its own page, to avoid false sharing.
  size_t stride = role == Role::Local ? roundUp(extent, 4096) : 0;
  size_t bytes = extent;
  if (stride && __builtin_mul_overflow(stride, cores, &bytes))
    bytes = SIZE_MAX;
  if (CelStatus status = arena.allocate(bytes))
    return status;

  for (int64_t row : getRows(role)) {
    const Buffer &buffer = program.buffers[row];
    for (int core = 0; core < cores; ++core) {
      size_t offset = core * stride + buffer.offset;
      tables[core * program.numBuffers + row] = arena.data() + offset;
      if (buffer.sparse && (core == 0 || stride))
        arena.markSparse(offset, buffer.bytes);
    }
  }
  return CEL_OK;
}

CelStatus Instance::allocateOnGpu() {
  for (Role role : {Role::Prepared, Role::Temporary}) {
    if (getRows(role).empty())
      continue;
    DeviceMemory &arena = gpuArenas.emplace_back();
    if (CelStatus status = device.allocate(getExtent(role), arena))
      return status;
    for (int64_t row : getRows(role))
      setAddress(row, arena.get() + program.buffers[row].offset);
  }
  launcher =
      std::make_unique<Launcher>(program, static_cast<Gpu &>(device), executor);
  return launcher->load();
}

CelStatus Instance::allocate() {
  if (CelStatus status = device.checkFits(getFootprint(), "the plan"))
    return status;
  for (auto &[row, copy] : copies)
    if (CelStatus status =
            device.allocate(program.buffers[row].bytes, copy.memory))
      return status;
  if (player)
    return player->allocate();
  if (!device.isHost())
    return allocateOnGpu();
  if (CelStatus status = allocateArena(Role::Prepared, prepared))
    return status;
  if (CelStatus status = allocateArena(Role::Temporary, temporary))
    return status;
  return allocateArena(Role::Local, local);
}

//===----------------------------------------------------------------------===//
// The caller's arrays
//===----------------------------------------------------------------------===//

void Instance::setAddress(int64_t row, const void *data) {
  for (int core = 0; core < cores; ++core)
    tables[core * program.numBuffers + row] = const_cast<void *>(data);
}

CelStatus Instance::checkArray(int64_t row, const void *data) const {
  const Buffer &buffer = program.buffers[row];
  if (buffer.bytes == 0)
    return CEL_OK;
  if (!data)
    return fail(CEL_INVALID_ARGUMENT, describe(row) + " is null");
  int64_t alignment = getScalarBytes(buffer.type);
  // A GPU loads both parts of a complex number at once.
  if (!device.isHost() &&
      (buffer.type == ElementType::C64 || buffer.type == ElementType::C128))
    alignment *= 2;
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0)
    return fail(CEL_INVALID_ARGUMENT, describe(row) + " is not aligned to " +
                                          std::to_string(alignment) + " bytes");
  return CEL_OK;
}

/// Describes how a mask differs from the one that the code was compiled for, or
/// returns an empty string.
static std::string compareMask(const CelProgram &program, const Buffer &buffer,
                               std::span<const uint8_t> mask) {
  int64_t count = buffer.bytes - std::ranges::count(mask, 0);
  if (count != buffer.count)
    return "keeps " + std::to_string(count) +
           " elements, but the code was compiled for a mask that keeps " +
           std::to_string(buffer.count);
  if (buffer.positions != unknown)
    for (int64_t position :
         std::span(program.integers + buffer.positions, count))
      if (!mask[position])
        return "drops element " + std::to_string(position) +
               ", but the code was compiled for a mask that keeps it";
  return "";
}

CelStatus Instance::checkParameter(int64_t row, const void *data,
                                   int64_t bytes) const {
  const Buffer &buffer = program.buffers[row];
  if (bytes != buffer.bytes)
    return fail(CEL_INVALID_ARGUMENT,
                describe(row) + " has " + std::to_string(bytes) +
                    " bytes; expected " + std::to_string(buffer.bytes));
  if (CelStatus status = checkArray(row, data))
    return status;
  if (buffer.count == unknown)
    return CEL_OK;
  std::vector<uint8_t> mask(bytes);
  if (CelStatus status = device.download(mask.data(), data, bytes))
    return status;
  if (std::string difference = compareMask(program, buffer, mask);
      !difference.empty())
    return fail(
        CEL_INVALID_ARGUMENT,
        describe(row) + " " + difference +
            "; a mask that is a cel.parameter may be replaced by any other");
  return CEL_OK;
}

CelStatus Instance::bind(std::string_view name, const void *data,
                         int64_t bytes) {
  auto parameters = getRows(Role::Parameter);
  auto found = std::ranges::find(parameters, name, [&](int64_t row) {
    return program.strings + program.buffers[row].label;
  });
  if (found == parameters.end())
    return fail(CEL_INVALID_ARGUMENT,
                "the program has no parameter '" + std::string(name) + "'");
  int64_t row = *found;
  if (CelStatus status = checkParameter(row, data, bytes))
    return status;

  if (auto copy = copies.find(row); copy != copies.end())
    copy->second.source = std::exchange(data, copy->second.memory.get());
  setAddress(row, data);
  bound[row] = true;
  touch(row);
  return CEL_OK;
}

bool Instance::dependsOn(int64_t stream, int64_t row) const {
  const Stream &own = program.streams[stream];
  std::span uses(program.integers + own.parameters, own.numParameters);
  return std::ranges::count(uses, row) != 0;
}

void Instance::touch(int64_t row) {
  if (auto copy = copies.find(row); copy != copies.end())
    copy->second.stale = true;
  if (player)
    player->touch(row);
  for (int64_t i = 0; i < program.numStreams; ++i)
    if (dependsOn(i, row))
      stale[i] = true;
}

void Instance::spreadStaleness() {
  for (std::vector<bool> before; !readTogether.empty() && before != stale;) {
    before = stale;
    for (int64_t row : readTogether)
      for (int64_t i = 0; i < program.numStreams; ++i)
        if (before[i] && dependsOn(i, row))
          touch(row);
  }
}

void Instance::refresh() {
  for (int64_t row : getRows(Role::Parameter))
    touch(row);
}

CelStatus Instance::attach(Role role, const void *const *arrays) {
  for (size_t i = 0; int64_t row : getRows(role)) {
    const void *data = arrays ? arrays[i++] : nullptr;
    if (CelStatus status = checkArray(row, data))
      return status;
    setAddress(row, data);
  }
  return CEL_OK;
}

CelStatus Instance::checkBound() const {
  if (communicates && !executor.transport)
    return fail(CEL_INVALID_ARGUMENT,
                "the program is one rank's share of a distributed model, so it "
                "cannot run alone");
  for (int64_t row : getRows(Role::Parameter))
    if (!bound[row])
      return fail(CEL_INVALID_ARGUMENT, describe(row) + " is not bound");
  return CEL_OK;
}

CelStatus Instance::checkDisjoint(Role written) const {
  for (int64_t row : getRows(written))
    for (Role role : {written, Role::Variable, Role::Parameter})
      for (int64_t other : getRows(role))
        if (other != row &&
            overlaps(tables[row], program.buffers[row].bytes, tables[other],
                     program.buffers[other].bytes))
          return fail(CEL_INVALID_ARGUMENT, describe(row) +
                                                " is written, but overlaps " +
                                                describe(other) + " in memory");
  return CEL_OK;
}

CelStatus Instance::runStream(const Stream &stream, CelKernelTime *times) {
  if (launcher)
    return launcher->run(stream, tables.data(), times);
  return executor.run(stream, tables.data(), times)
             ? CEL_OK
             : fail(CEL_INTERRUPTED, "interrupted");
}

CelStatus Instance::run(CelKernelTime *times) {
  for (auto &[row, copy] : copies)
    if (std::exchange(copy.stale, false))
      if (CelStatus status = device.copy(copy.memory.get(), copy.source,
                                         program.buffers[row].bytes))
        return status;
  if (player)
    return player->run(tables.data(), times);
  spreadStaleness();
  for (bool evaluating : {false, true})
    for (int64_t i = 0; i < program.numStreams; ++i) {
      const Stream &stream = program.streams[i];
      if (evaluating != (stream.isEvaluation != 0) || !stale[i])
        continue;
      if (CelStatus status = runStream(stream, evaluating ? times : nullptr))
        return status;
      stale[i] = evaluating;
      // A prepare stream may use far more local memory than the evaluation.
      if (!evaluating)
        local.discard(largeLocalBytes);
    }
  return CEL_OK;
}
