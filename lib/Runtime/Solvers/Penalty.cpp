//===- Penalty.cpp - Weighted lengths, through their duals ----------------===//

#include "Penalty.h"

#include "cel/Runtime/Status.h"

#include <algorithm>
#include <utility>

using namespace cel::runtime;

static constexpr size_t numSums = sizeof(Penalty::Sums) / sizeof(double);
/// The momentum, and factors on the weights and on b.
static constexpr size_t numControls = 3;
/// Pulls of equal size and random sign often cancel, so it takes many.
static constexpr int numProbes = 24;

/// The variables are x, the controls, and for each term its step, perhaps its
/// gains, and then each of its duals twice. The results are the sums, the pull
/// and the duals.
CelStatus Penalty::readSignature() {
  const Instance &program = *problem.penalty, &smooth = problem.objective;
  auto inputs = program.getRows(Role::Variable);
  auto outputs = program.getRows(Role::Result);
  auto x = smooth.getRows(Role::Variable);
  size_t count = x.size();
  bool fits = inputs.size() > count + numControls &&
              outputs.size() > numSums + count &&
              areAlike(smooth, x, program, inputs.first(count)) &&
              areAlike(smooth, x, program, outputs.subspan(numSums, count)) &&
              areDoubles(program, inputs.subspan(count, numControls)) &&
              areDoubles(program, outputs.first(numSums));
  std::vector<int64_t> rows, lastRows;
  bool gained = false;
  for (size_t i = count + numControls; fits && i < inputs.size(); ++i) {
    const CelProgram &tables = program.program;
    std::string_view name = tables.strings + tables.buffers[inputs[i]].label;
    if (name.starts_with("cel.step.")) {
      fits = areDoubles(program, inputs.subspan(i, 1));
      steps.push_back(1);
    } else if (name.starts_with("cel.gain.")) {
      fits = gained =
          i + 1 < inputs.size() && areAlike(program, inputs.subspan(i, 1),
                                            program, inputs.subspan(i + 1, 1));
    } else if ((fits = !steps.empty() && i + 1 < inputs.size())) {
      terms.push_back(steps.size() - 1);
      hasGain.push_back(std::exchange(gained, false));
      rows.push_back(inputs[i]);
      lastRows.push_back(inputs[++i]);
    }
  }
  if (!fits || !areAlike(program, rows, program, lastRows) ||
      !areAlike(program, rows, program, outputs.subspan(numSums + count)) ||
      terms.back() + 1 != steps.size() ||
      std::ranges::adjacent_find(
          terms, [](size_t a, size_t b) { return b > a + 1; }) != terms.end() ||
      terms.front() != 0)
    return fail(CEL_INVALID_ARGUMENT, "the penalty is not from this objective");
  duals.emplace(*problem.penalty, rows);
  return CEL_OK;
}

CelStatus Penalty::allocate() {
  if (CelStatus status = problem.space.allocate({&pull, &lastPull}))
    return status;
  if (!problem.penalty)
    return CEL_OK;
  if (CelStatus status = readSignature())
    return status;
  if (void *const *given = problem.structure.duals) {
    callers.assign(given, given + terms.size());
    for (size_t j = 0; j < callers.size(); ++j)
      if (uintptr_t address = reinterpret_cast<uintptr_t>(callers[j]);
          !address || address % (duals->getEpsilon(j) > 1e-10 ? 4 : 8) != 0)
        return fail(CEL_INVALID_ARGUMENT, "a dual is null or not aligned");
    dual = callers;
  } else if (CelStatus status = duals->allocate({&dual})) {
    return status;
  }
  if (CelStatus status = duals->allocate({&zero, &lastDual, &nextDual}))
    return status;
  if (std::ranges::count(hasGain, true) == 0)
    return CEL_OK;
  if (CelStatus status = duals->allocate({&gains}))
    return status;
  resetGains();
  return CEL_OK;
}

void Penalty::resetGains() {
  Vector used = gains;
  for (size_t j = 0; j < used.size(); ++j)
    used[j] = hasGain[j] ? used[j] : nullptr;
  duals->fill(used, 1);
}

/// Writes `nextDual` and `pull`.
Penalty::Sums Penalty::run(const Vector &x, const Vector &from,
                           const Vector &before, double stepFactor,
                           double momentum, Mode mode) {
  Sums sums{};
  if (!problem.penalty)
    return sums;
  double reach = mode == Mode::Linear ? INFINITY : 1;
  double shift = mode == Mode::Linear ? 0 : 1;
  Vector inputs = x, scalars{&momentum, &reach, &shift};
  inputs.insert(inputs.end(), scalars.begin(), scalars.end());
  std::vector<double> scaled = steps;
  for (size_t j = 0; j < terms.size(); ++j) {
    if (j == 0 || terms[j] != terms[j - 1])
      inputs.push_back(scalars.emplace_back(&(scaled[terms[j]] *= stepFactor)));
    if (hasGain[j])
      inputs.push_back(gains[j]);
    inputs.insert(inputs.end(), {from[j], before[j]});
  }
  Vector outputs{&sums.value, &sums.pairing, &sums.moved,
                 &sums.turn,  &sums.size,    &sums.negative};
  scalars.insert(scalars.end(), outputs.begin(), outputs.end());
  outputs.insert(outputs.end(), pull.begin(), pull.end());
  outputs.insert(outputs.end(), nextDual.begin(), nextDual.end());
  if (!problem.run(*problem.penalty, inputs, outputs, scalars))
    sums = {NAN, NAN, NAN, NAN, NAN, 0};
  return sums;
}

Penalty::Sums Penalty::evaluate(const Vector &x) {
  return run(x, zero, zero, 1e6, 0, Mode::Projected);
}

Penalty::Sums Penalty::solve(const Vector &x, double length) {
  return run(x, zero, zero, 1 / length, 0, Mode::Projected);
}

void Penalty::resume(const Vector &x) {
  run(x, dual, dual, 0, 0, Mode::Projected);
  if (!problem.interrupted)
    std::swap(dual, nextDual);
}

Penalty::Sums Penalty::iterate(const Vector &x, double length,
                               double momentum) {
  std::swap(pull, lastPull);
  Sums sums = run(x, dual, momentum > 0 ? lastDual : dual, 1 / length, momentum,
                  Mode::Projected);
  if (std::isfinite(sums.size)) {
    std::swap(lastDual, dual);
    std::swap(dual, nextDual);
  } else {
    resume(problem.x);
  }
  return sums;
}

void Penalty::save() {
  if (!callers.empty() && dual != callers)
    duals->copy(dual, callers);
}

double Penalty::measureWeights(const Vector &x, uint32_t seed) {
  if (!problem.penalty)
    return 0;
  duals->randomize(lastDual, seed);
  duals->scale(lastDual, std::vector<double>(terms.size(), 1e15), lastDual);
  return run(x, lastDual, lastDual, 1, 0, Mode::Projected).size;
}

double Penalty::measureForces(const Vector &x, const Vector &forces) {
  for (int probe = 0; probe < numProbes; ++probe) {
    measureWeights(x, probe);
    problem.space.averageMagnitudes(pull, Vector(x.size()), probe, forces);
  }
  double count = 0;
  for (size_t j = 0; j < terms.size(); ++j)
    count += static_cast<double>(duals->getSize(j));
  return count;
}

/// Gives the rows of a term the same length, if they differ widely. Those of a
/// separable penalty are measured exactly, which keeps its threshold exact.
void Penalty::chooseGains(std::span<const double> roots,
                          const Vector &scratch) {
  bool exact = problem.structure.separable != 0;
  resetGains();
  std::vector<double> totals;
  for (int probe = 0; probe < (exact ? 1 : numProbes); ++probe) {
    problem.space.randomize(scratch, probe, exact);
    scaling.apply(scratch, roots, /*root=*/true, scratch);
    run(scratch, zero, zero, 1, 0, Mode::Linear);
    totals = duals->averageMagnitudes(nextDual, Vector(terms.size()), probe,
                                      lastDual);
  }
  struct Sums {
    double count, inverses;
  };
  auto sums = duals->sum<Sums>([&]<typename T>(Chunk<T> at, Sums &out) {
    Total<T> count{}, inverses{};
    for (T length : std::span(at(lastDual), at.size)) {
      count += length > 0;
      inverses += where(length > 0, 1.0 / length, 0);
    }
    out = {count, inverses};
  });
  duals->sum<double>([&]<typename T>(Chunk<T> at, double &) {
    auto [count, inverses] = sums[at.block];
    double mean = totals[at.block] / count;
    if (!hasGain[at.block] || !(mean * inverses / count > (exact ? 1 : 3)))
      return;
    const T *lengths = at(lastDual);
    for (int i = 0; i < at.size; ++i)
      at(gains)[i] = static_cast<T>(
          where(lengths[i] > 0, lesser(square(mean / lengths[i]), 1e30), 1));
  });
}

std::vector<double> Penalty::dotByTerm(const Vector &a, const Vector &b) {
  std::vector<double> sums(steps.size());
  for (size_t j = 0; double product : duals->dot(a, b))
    sums[terms[j++]] += product;
  return sums;
}

/// With T the primal steps, tests whether K T K' is a multiple of the identity
/// on each term. Only such an operator leaves a random vector in line.
bool Penalty::testOrthogonality(std::span<const double> primalSteps,
                                const Vector &scratch) {
  std::vector<double> roots;
  for (size_t term : terms)
    roots.push_back(std::sqrt(steps[term]));
  duals->randomize(lastDual);
  duals->scale(lastDual, roots, lastDual);
  // This drops the elements whose weight is 0.
  run(scratch, lastDual, lastDual, 0, 0, Mode::Linear);
  std::swap(lastDual, nextDual);
  scaling.apply(pull, primalSteps, /*root=*/false, scratch);
  run(scratch, zero, zero, 1, 0, Mode::Linear);

  auto before = dotByTerm(lastDual, lastDual);
  auto ratios = dotByTerm(lastDual, nextDual);
  for (size_t k = 0; k < steps.size(); ++k)
    ratios[k] = before[k] > 0 ? ratios[k] / before[k] : 1;
  auto misses = duals->sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *in = at(lastDual), *image = at(nextDual);
    double ratio = ratios[terms[at.block]];
    Total<T> miss{};
#pragma omp simd reduction(+ : miss)
    for (int i = 0; i < at.size; ++i)
      miss += square(image[i] - ratio * in[i]);
    out = miss;
  });
  for (size_t j = 0; j < terms.size(); ++j)
    if (double ratio = ratios[terms[j]];
        !(ratio > 0 && misses[j] <= square(30 * problem.getEpsilon() * ratio) *
                                        before[terms[j]]))
      return false;
  for (size_t k = 0; k < steps.size(); ++k)
    steps[k] /= ratios[k];
  return true;
}

bool Penalty::chooseSteps(std::span<const double> primalSteps,
                          const Vector &scratch) {
  if (!problem.penalty)
    return true;
  Space &space = problem.space;
  std::vector<double> factors;
  for (double step : primalSteps)
    factors.push_back(std::sqrt(step));
  auto randomize = [&] {
    space.randomize(scratch);
    scaling.apply(scratch, factors, /*root=*/true, scratch);
  };

  // First give the rows of every term the same mean length.
  std::ranges::fill(steps, 1);
  if (!gains.empty())
    chooseGains(factors, scratch);
  randomize();
  run(scratch, zero, zero, 1, 0, Mode::Linear);
  std::vector<double> sizes(steps.size());
  for (size_t j = 0; j < terms.size(); ++j)
    sizes[terms[j]] += static_cast<double>(duals->getSize(j));
  std::vector<double> squares(steps.size());
  for (size_t j = 0;
       double part :
       duals->sum<double>([&]<typename T>(Chunk<T> at, double &out) {
         const T *u = at(nextDual);
         const T *gain = hasGain[at.block] ? at(gains) : nullptr;
         Total<T> uu{};
         for (int i = 0; i < at.size; ++i)
           uu += square(u[i]) / (gain ? gain[i] : T{1});
         out = uu;
       }))
    squares[terms[j++]] += part;
  for (size_t k = 0; double squared : squares) {
    steps[k] = squared > 0 ? sizes[k] / squared : 1;
    ++k;
  }
  if (testOrthogonality(primalSteps, scratch))
    return true;

  // Then shorten all the steps by the largest eigenvalue.
  randomize();
  double largest = 1;
  for (int power = 0; power < 20 && !problem.interrupted; ++power) {
    double energy = run(scratch, zero, zero, 1, 0, Mode::Linear).size;
    double squared = 0;
    scaling.apply(pull, primalSteps, /*root=*/false, scratch);
    for (double part : space.dot(pull, scratch))
      squared += part;
    if (!(squared > 0))
      break;
    largest = squared / energy;
    std::ranges::fill(factors, 1 / std::sqrt(squared));
    space.scale(scratch, factors, scratch);
  }
  for (double &step : steps)
    step /= 1.05 * largest;
  return false;
}
