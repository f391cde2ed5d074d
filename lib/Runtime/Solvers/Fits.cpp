//===- Fits.cpp - Levenberg-Marquardt on independent problems -------------===//
//
// All arithmetic is in two programs that work on a block of problems, one in
// each lane: the fit evaluates their trial points, and the step judges those
// and proposes the next. In each iteration the unfinished problems are packed
// into blocks afresh, so a finished one costs nothing more.
//
//===----------------------------------------------------------------------===//

#include "Fits.h"

#include "../Team.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace cel::runtime;

namespace {

/// One thread's programs, and the block of problems that it is working on.
struct Worker {
  std::unique_ptr<Instance> ownFit, step;
  Instance *fit = nullptr;
  Mapping block;
  std::vector<Mapping> data;
  /// `homes` says where the states lie.
  std::vector<int64_t> ids, bases, homes;
  bool hasStepped = false;
};

template <typename T> class Fits : FitSignature {
public:
  Fits(Problem &problem, const FitSignature &signature)
      : FitSignature(signature), problem(problem) {}

  CelStatus solve();

private:
  CelStatus allocate();
  CelStatus prepare(Worker &worker);
  T *getRow(const Worker &worker, int64_t row) const {
    return reinterpret_cast<T *>(worker.block.data()) + row * lanes;
  }
  void gather(Worker &worker, const Share &share, const void *array, void *to);
  void gatherVariables(Worker &worker, const Vector &arrays, int64_t row);
  void scatterVariables(Worker &worker, int64_t row,
                        std::span<const int64_t> ids, void *const *arrays);
  void keepResults(Worker &worker, std::span<const int64_t> ids);
  bool runBlock(Worker &worker);
  void advance(Worker &worker, std::span<const int64_t> ids, bool isFirst);
  void iterate(bool isFirst);

  Problem &problem;
  std::vector<Worker> workers;

  /// In blocks, like those of the first iteration.
  Mapping states;
  Rows stateRows;
  std::vector<unsigned char> stops;
  std::vector<T> values;
  std::vector<int64_t> active;
  double finishedValue = 0;
};

} // namespace

static int64_t getBytes(const Instance &instance, int64_t row) {
  return instance.program.buffers[row].bytes;
}

bool FitSignature::read(const Problem &problem) {
  const Instance &fit = problem.objective, &step = *problem.step;
  auto outputs = fit.getRows(Role::Result);
  auto blocks = fit.getRows(Role::Variable).subspan(problem.x.size());
  if (problem.x.empty() || outputs.empty() || blocks.size() < problem.x.size())
    return false;
  numberBytes = problem.getEpsilon() > 1e-10 ? sizeof(float) : sizeof(double);
  rowBytes = getBytes(fit, outputs[0]);
  lanes = rowBytes / numberBytes;
  for (size_t i = 0; i < blocks.size(); ++i) {
    std::optional<Share> share = Share::read(fit, blocks[i], lanes, extents);
    bool isVariable = i < problem.x.size();
    if (!share ||
        (isVariable ? share->row != fit.getRows(Role::Variable)[i] ||
                          share->rows.elementBytes != numberBytes
                    : fit.program.buffers[share->row].role != Role::Parameter))
      return false;
    unknowns += isVariable ? std::ssize(share->rows.offsets) : 0;
    shares.push_back(*share);
  }
  count = std::reduce(extents.begin(), extents.end(), int64_t{1},
                      std::multiplies());

  // These follow Step::build, in ExtractStep.cpp.
  int64_t n = unknowns, model = 4 + n + n * (n + 1) / 2;
  layout.value = 2 * n;
  layout.tried = layout.value + model + n + 5;
  layout.lower = layout.tried + model;
  layout.upper = layout.lower + n;
  layout.tolerance = layout.upper + n;
  layout.state = layout.tolerance + 1;
  layout.point = layout.state + n;
  layout.stop = layout.state + layout.tried;
  layout.errors = layout.stop + 1;
  layout.end = layout.errors + n;
  auto countRows = [&](const Instance &program, Role role) {
    int64_t rows = 0;
    for (int64_t row : program.getRows(role)) {
      const Buffer &buffer = program.program.buffers[row];
      if (getScalarBytes(buffer.type) != numberBytes || buffer.bytes % rowBytes)
        return int64_t{-1};
      rows += buffer.bytes / rowBytes;
    }
    return rows;
  };
  return lanes > 0 && std::ssize(outputs) == model &&
         countRows(fit, Role::Result) == std::ssize(outputs) &&
         countRows(step, Role::Variable) == layout.state &&
         countRows(step, Role::Result) == layout.end - layout.state;
}

Vector FitSignature::placeStep(const Instance &step, Role role,
                               std::byte *block) const {
  std::byte *next =
      block + (role == Role::Result ? layout.state * rowBytes : 0);
  Vector arrays;
  for (int64_t row : step.getRows(role))
    arrays.push_back(std::exchange(next, next + getBytes(step, row)));
  return arrays;
}

static CelStatus cloneForThread(const Instance &original,
                                std::unique_ptr<Instance> &copy) {
  const CelProgram &program = original.program;
  copy = std::make_unique<Instance>(program);
  copy->executor.confine();
  if (CelStatus status = copy->allocate())
    return status;
  for (int64_t row : original.getRows(Role::Parameter))
    if (CelStatus status =
            copy->bind(program.strings + program.buffers[row].label,
                       original.getAddress(row), getBytes(original, row)))
      return status;
  return CEL_OK;
}

template <typename T> CelStatus Fits<T>::prepare(Worker &worker) {
  // With one block, the threads are free to share its evaluation.
  worker.fit = &problem.objective;
  if (count > lanes) {
    if (CelStatus status = cloneForThread(problem.objective, worker.ownFit))
      return status;
    worker.fit = worker.ownFit.get();
  }
  if (CelStatus status = cloneForThread(*problem.step, worker.step))
    return status;
  if (CelStatus status = worker.block.allocate(layout.end * lanes * sizeof(T)))
    return status;
  worker.ids.resize(lanes);
  worker.bases.resize(lanes);
  worker.homes.resize(lanes);
  std::fill_n(getRow(worker, layout.lower), unknowns * lanes, -INFINITY);
  std::fill_n(getRow(worker, layout.upper), unknowns * lanes, INFINITY);
  std::fill_n(getRow(worker, layout.tolerance), lanes, problem.getTolerance());

  for (Role role : {Role::Variable, Role::Result})
    if (CelStatus status = worker.step->attach(
            role, placeStep(*worker.step, role, worker.block.data()).data()))
      return status;

  Vector inputs = problem.x, outputs;
  std::byte *next = worker.block.data();
  auto blocks = worker.fit->getRows(Role::Variable).subspan(problem.x.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    int64_t bytes = getBytes(*worker.fit, blocks[i]);
    if (i < problem.x.size()) {
      inputs.push_back(std::exchange(next, next + bytes));
      continue;
    }
    if (CelStatus status = worker.data.emplace_back().allocate(bytes))
      return status;
    inputs.push_back(worker.data.back().data());
  }
  for (int64_t row = layout.tried; row < layout.lower; ++row)
    outputs.push_back(getRow(worker, row));
  CelStatus status = worker.fit->attach(Role::Variable, inputs.data());
  return status ? status : worker.fit->attach(Role::Result, outputs.data());
}

template <typename T> CelStatus Fits<T>::allocate() {
  int64_t numBlocks = (count + lanes - 1) / lanes;
  int64_t bytes = numBlocks * lanes * layout.tried * int64_t{sizeof(T)};
  if (CelStatus status = checkFits(problem.objective.getFootprint() +
                                       static_cast<double>(bytes),
                                   "the solver"))
    return status;
  if (CelStatus status = states.allocate(bytes))
    return status;
  stateRows.elementBytes = sizeof(T);
  for (int64_t row = 0; row < layout.tried; ++row)
    stateRows.offsets.push_back(row * lanes * int64_t{sizeof(T)});
  stops.assign(count, CEL_STOP_ITERATION_LIMIT);
  values.assign(count, NAN);
  active.resize(count);
  std::iota(active.begin(), active.end(), 0);
  workers.resize(
      std::min<int64_t>(problem.objective.executor.getThreads(), numBlocks));
  for (Worker &worker : workers)
    if (CelStatus status = prepare(worker))
      return status;
  return CEL_OK;
}

template <typename T>
void Fits<T>::gather(Worker &worker, const Share &share, const void *array,
                     void *to) {
  share.locate(worker.ids, extents, worker.bases);
  share.rows.gather(array, worker.bases, to);
}

template <typename T>
void Fits<T>::gatherVariables(Worker &worker, const Vector &arrays,
                              int64_t row) {
  for (size_t v = 0; v < arrays.size(); ++v) {
    if (arrays[v])
      gather(worker, shares[v], arrays[v], getRow(worker, row));
    row += std::ssize(shares[v].rows.offsets);
  }
}

template <typename T>
void Fits<T>::scatterVariables(Worker &worker, int64_t row,
                               std::span<const int64_t> ids,
                               void *const *arrays) {
  auto bases = std::span(worker.bases).first(ids.size());
  for (size_t v = 0; v < problem.x.size(); ++v) {
    shares[v].locate(ids, extents, bases);
    shares[v].rows.scatter(getRow(worker, row), lanes, bases, arrays[v]);
    row += std::ssize(shares[v].rows.offsets);
  }
}

template <typename T> bool Fits<T>::runBlock(Worker &worker) {
  // Only the caller's own instance can be interrupted, on the caller's thread.
  if (worker.fit->run() == CEL_OK && worker.step->run() == CEL_OK)
    return true;
  problem.interrupted = true;
  return false;
}

/// Takes one step in each of these problems. Spare lanes repeat the last.
/// Nothing sees the start, so the first step follows its evaluation at once.
template <typename T>
void Fits<T>::advance(Worker &worker, std::span<const int64_t> ids,
                      bool isFirst) {
  for (int64_t lane = 0, first = 0; lane < lanes; ++lane) {
    int64_t id = worker.ids[lane] = ids[std::min(lane, std::ssize(ids) - 1)];
    if (id >= first + lanes)
      first = id - id % lanes;
    worker.homes[lane] =
        (first * layout.tried + id - first) * int64_t{sizeof(T)};
  }
  if (isFirst) {
    std::fill(getRow(worker, unknowns), getRow(worker, layout.tried), 0);
    gatherVariables(worker, problem.x, 0);
  } else {
    stateRows.gather(states.data(), worker.homes, worker.block.data());
  }
  gatherVariables(worker, problem.bounds.lower, layout.lower);
  gatherVariables(worker, problem.bounds.upper, layout.upper);
  for (size_t i = 0; i < worker.data.size(); ++i) {
    const Share &share = shares[problem.x.size() + i];
    gather(worker, share, problem.objective.getAddress(share.row),
           worker.data[i].data());
  }
  if (!runBlock(worker))
    return;
  if (!isFirst || problem.maxIterations <= 0)
    return keepResults(worker, ids);

  auto isUnfinished = [](T stop) {
    return stop == T{CEL_STOP_ITERATION_LIMIT};
  };
  if (std::all_of(getRow(worker, layout.stop), getRow(worker, layout.errors),
                  isUnfinished)) {
    std::copy(getRow(worker, layout.state), getRow(worker, layout.stop),
              getRow(worker, 0));
    worker.hasStepped = true;
    if (runBlock(worker))
      keepResults(worker, ids);
    return;
  }
  keepResults(worker, ids);
  std::vector<int64_t> rest;
  std::ranges::copy_if(ids, std::back_inserter(rest),
                       [&](int64_t id) { return isUnfinished(stops[id]); });
  if (!rest.empty()) {
    worker.hasStepped = true;
    advance(worker, rest, /*isFirst=*/false);
  }
}

template <typename T>
void Fits<T>::keepResults(Worker &worker, std::span<const int64_t> ids) {
  const T *stop = getRow(worker, layout.stop),
          *state = getRow(worker, layout.state);
  const T *value = state + layout.value * lanes;
  std::span<unsigned char> allStops = stops;
  std::span<T> allValues = values;
  size_t unfinished = 0;
  for (size_t lane = 0; int64_t id : ids) {
    allStops[id] = static_cast<unsigned char>(stop[lane]);
    allValues[id] = value[lane++];
    unfinished += allStops[id] == CEL_STOP_ITERATION_LIMIT;
  }
  scatterVariables(worker, layout.point, ids, problem.x.data());
  if (unfinished < ids.size() && problem.structure.errors)
    scatterVariables(worker, layout.errors, ids, problem.structure.errors);
  std::span<const int64_t> homes = worker.homes;
  if (stateRows.countAdjacent(homes, lanes) > 0)
    return stateRows.scatter(state, lanes, homes, states.data());
  for (size_t lane = 0; lane < ids.size(); ++lane)
    if (stop[lane] == T{CEL_STOP_ITERATION_LIMIT})
      stateRows.scatter(state + lane, lanes, homes.subspan(lane, 1),
                        states.data());
}

/// Blocks follow the order of the problems, whatever the number of threads.
template <typename T> void Fits<T>::iterate(bool isFirst) {
  int64_t numBlocks = (std::ssize(active) + lanes - 1) / lanes;
  // A thread takes a stretch of blocks, to read memory in order. Each iteration
  // begins where the last one ended, which is still in the cache.
  int64_t stretch =
      std::clamp<int64_t>(numBlocks / (16 * std::ssize(workers)), 1, 16);
  int64_t numStretches = (numBlocks + stretch - 1) / stretch;
  bool isBackward = problem.iterations % 2 != 0;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> isInterrupted = false;
  auto work = [&](int thread, int) {
    for (int64_t turn = next++; turn < numStretches; turn = next++) {
      int64_t first = stretch * (isBackward ? numStretches - 1 - turn : turn);
      for (int64_t block = first; block < std::min(first + stretch, numBlocks);
           ++block) {
        if (isInterrupted)
          return;
        auto rest = std::span(active).subspan(block * lanes);
        advance(workers[thread],
                rest.first(std::min<size_t>(lanes, rest.size())), isFirst);
        if (thread == 0 && problem.objective.executor.interrupt.isRequested())
          isInterrupted = problem.interrupted = true;
      }
    }
  };
  runOnTeam(static_cast<int>(std::min(std::ssize(workers), numBlocks)), work);
  ++problem.evaluations;

  // A problem that could not start is left out of the value.
  double activeValue = 0;
  std::erase_if(active, [&](int64_t id) {
    bool isActive = stops[id] == CEL_STOP_ITERATION_LIMIT;
    if (stops[id] != CEL_STOP_NON_FINITE_START)
      (isActive ? activeValue : finishedValue) += values[id];
    return !isActive;
  });
  problem.value = finishedValue + activeValue;
}

/// The commonest failure or, with none, the weaker success.
static CelStop summarize(std::span<const unsigned char> stops) {
  std::array<int64_t, CEL_STOP_SINGULAR + 1> counts{};
  for (unsigned char stop : stops)
    ++counts[stop];
  auto *worst = std::max_element(&counts[CEL_STOP_ITERATION_LIMIT],
                                 counts.data() + counts.size());
  if (*worst > 0)
    return static_cast<CelStop>(worst - counts.data());
  return counts[CEL_STOP_PRECISION_FLOOR] > 0 ? CEL_STOP_PRECISION_FLOOR
                                              : CEL_STOP_CONVERGED;
}

void cel::runtime::finishFits(Problem &problem, std::span<unsigned char> stops,
                              bool isStopped) {
  if (isStopped || problem.interrupted)
    std::ranges::replace(stops, CEL_STOP_ITERATION_LIMIT,
                         isStopped ? CEL_STOP_CALLBACK : CEL_STOP_INTERRUPTED);
  problem.stop = isStopped ? CEL_STOP_CALLBACK : summarize(stops);
  if (problem.structure.stops)
    std::ranges::copy(stops, problem.structure.stops);
}

template <typename T> CelStatus Fits<T>::solve() {
  void *const *errors = problem.structure.errors;
  if (CelStatus status = allocate())
    return status;
  for (size_t v = 0; errors && v < problem.x.size(); ++v)
    std::fill_n(static_cast<T *>(errors[v]), problem.space.getSize(v), NAN);

  iterate(/*isFirst=*/true);
  if (std::ranges::count(stops, CEL_STOP_NON_FINITE_START) == count)
    problem.value = values[0];
  bool isStopped = false;
  auto report = [&] {
    isStopped = !problem.interrupted &&
                problem.report(++problem.iterations, problem.value);
  };
  if (std::ranges::any_of(workers, &Worker::hasStepped)) {
    ++problem.evaluations;
    report();
  }
  while (!active.empty() && problem.iterations < problem.maxIterations &&
         !problem.interrupted && !isStopped) {
    iterate(/*isFirst=*/false);
    report();
  }
  finishFits(problem, stops, isStopped);
  return CEL_OK;
}

CelStatus cel::runtime::solveByLevenbergMarquardt(Problem &problem) {
  FitSignature signature;
  if (!signature.read(problem))
    return fail(CEL_INVALID_ARGUMENT,
                "the fit and the step are not from one objective");
  void *const *errors = problem.structure.errors;
  for (size_t v = 0; errors && v < problem.x.size(); ++v)
    if (auto address = reinterpret_cast<uintptr_t>(errors[v]);
        !address || address % signature.numberBytes != 0)
      return fail(CEL_INVALID_ARGUMENT,
                  "an array of errors is null or not aligned");
  if (problem.space.isOnDevice())
    return fitOnGpu(problem, signature);
  return signature.numberBytes == sizeof(float)
             ? Fits<float>(problem, signature).solve()
             : Fits<double>(problem, signature).solve();
}
