//===- Vectors.cpp - The solver's vectors, and passes over them -----------===//

#include "Vectors.h"

#include "Team.h"
#include "cel/Runtime/Status.h"

#include <algorithm>
#include <limits>

using namespace cel::runtime;

static constexpr int gradientVector = 0, trialVector = 1;
static int stepVector(int slot) { return 2 + 2 * slot; }
static int changeVector(int slot) { return 3 + 2 * slot; }

double cel::runtime::total(VariableSums sums, double Sums::*member) {
  double sum = 0;
  for (const Sums &variable : sums)
    sum += variable.*member;
  return sum;
}

Vectors::Vectors(Instance &instance, void *const *x, const void *const *lower,
                 const void *const *upper)
    : instance(instance) {
  int64_t unknowns = 0;
  for (size_t i = 0; int64_t row : instance.getRows(Role::Variable)) {
    const Buffer &buffer = instance.program.buffers[row];
    int64_t scalarBytes = getScalarBytes(buffer.type);
    int64_t size = buffer.bytes / scalarBytes;
    variables.push_back(
        {row, size, scalarBytes, static_cast<std::byte *>(x[i]),
         static_cast<const std::byte *>(lower ? lower[i] : nullptr),
         static_cast<const std::byte *>(upper ? upper[i] : nullptr),
         vectorBytes});
    for (int64_t begin = 0; begin < size; begin += chunkSize)
      pieces.push_back({i, begin});
    vectorBytes += roundUp(buffer.bytes, 64);
    unknowns += size;
    ++i;
  }
  // Vectors a power of two apart would compete for the same cache sets.
  vectorBytes = roundUp(vectorBytes, 4096) + 320;
  // More pairs save iterations, but once they leave the cache each one costs
  // more time than it saves.
  numSlots = unknowns <= 16384 ? maxPairs : 4;
  partialSums.resize(pieces.size());
  sums.resize(variables.size());
  arguments.resize(variables.size());
  results.resize(variables.size() + 1);
}

CelStatus Vectors::allocate() {
  size_t bytes = vectorBytes * stepVector(numSlots);
  if (CelStatus status = checkFits(
          instance.getFootprint() + static_cast<double>(bytes), "the solver"))
    return status;
  return memory.allocate(bytes);
}

CelStatus Vectors::checkBounds() {
  for (const Variable &variable : variables)
    for (const std::byte *bound : {variable.lower, variable.upper}) {
      if (!bound)
        continue;
      std::string name = instance.describe(variable.row);
      const Buffer &buffer = instance.program.buffers[variable.row];
      if (buffer.type != ElementType::F32 && buffer.type != ElementType::F64)
        return fail(CEL_INVALID_ARGUMENT,
                    name + " is complex, so it cannot have bounds");
      if (reinterpret_cast<uintptr_t>(bound) % variable.scalarBytes != 0)
        return fail(CEL_INVALID_ARGUMENT,
                    "a bound of " + name + " is not aligned");
      for (const Variable &other : variables)
        if (overlaps(bound, buffer.bytes, other.x,
                     other.size * other.scalarBytes))
          return fail(CEL_INVALID_ARGUMENT,
                      "a bound of " + name + " overlaps " +
                          instance.describe(other.row) + " in memory");
    }
  for (Piece piece : pieces)
    if (Chunk chunk = getChunk(piece);
        (chunk.lower || chunk.upper) && !hasFeasibleBounds(chunk))
      return fail(CEL_INVALID_ARGUMENT,
                  "the bounds of " +
                      instance.describe(variables[piece.variable].row) +
                      " leave no finite value: one is NaN, or a lower bound "
                      "exceeds its upper bound");
  return CEL_OK;
}

double Vectors::getEpsilon(size_t variable) const {
  return variables[variable].scalarBytes == sizeof(double)
             ? std::numeric_limits<double>::epsilon()
             : std::numeric_limits<float>::epsilon();
}

void Vectors::useSlots(std::span<const int> pairs, int borrowed) {
  pairSlots.assign(pairs.begin(), pairs.end());
  borrowedSlot = borrowed;
}

std::byte *Vectors::getVector(int index, const Variable &variable) const {
  return memory.data() + index * vectorBytes + variable.offset;
}

Chunk Vectors::getChunk(Piece piece) const {
  const Variable &variable = variables[piece.variable];
  int64_t skip = piece.begin * variable.scalarBytes;
  auto part = [&](int index) { return getVector(index, variable) + skip; };
  Chunk chunk{.isDouble = variable.scalarBytes == sizeof(double),
              .size = static_cast<int>(
                  std::min<int64_t>(chunkSize, variable.size - piece.begin)),
              .x = variable.x + skip,
              .gradient = part(gradientVector),
              .lower = variable.lower ? variable.lower + skip : nullptr,
              .upper = variable.upper ? variable.upper + skip : nullptr,
              .trial = part(trialVector),
              .trialGradient = part(changeVector(borrowedSlot)),
              .direction = part(stepVector(borrowedSlot)),
              .numPairs = static_cast<int>(pairSlots.size()),
              .s = {},
              .y = {}};
  for (int j = 0; j < chunk.numPairs; ++j) {
    chunk.s[j] = part(stepVector(pairSlots[j]));
    chunk.y[j] = part(changeVector(pairSlots[j]));
  }
  return chunk;
}

VariableSums
Vectors::pass(const std::function<void(const Chunk &, size_t, Sums &)> &loop,
              int summedPairs) {
  constexpr size_t piecesWorthAThread = 4;
  size_t count = pieces.size();
  size_t threads = std::min<size_t>(instance.executor.getThreads(),
                                    count / piecesWorthAThread);
  runOnTeam(static_cast<int>(threads), [&](int thread, int team) {
    for (size_t i = count * thread / team; i < count * (thread + 1) / team; ++i)
      loop(getChunk(pieces[i]), pieces[i].variable, partialSums[i]);
  });
  std::ranges::fill(sums, Sums{});
  for (size_t i = 0; i < count; ++i)
    sums[pieces[i].variable].add(partialSums[i], summedPairs);
  return sums;
}

void Vectors::clipStart() {
  pass([](const Chunk &chunk, size_t, Sums &) { runtime::clipStart(chunk); });
}

VariableSums Vectors::combine(std::span<const Combination> weights) {
  return pass([&](const Chunk &chunk, size_t variable, Sums &out) {
    runtime::combine(chunk, weights[variable], out);
  });
}

VariableSums Vectors::moveTrial(double t) {
  return pass([&](const Chunk &chunk, size_t, Sums &out) {
    runtime::moveTrial(chunk, t, out);
  });
}

double Vectors::measureSlope() {
  pass([](const Chunk &chunk, size_t, Sums &out) {
    runtime::measureSlope(chunk, out);
  });
  return total(sums, &Sums::slope);
}

VariableSums Vectors::measureChange() {
  return pass([](const Chunk &chunk, size_t, Sums &out) {
    runtime::measureChange(chunk, out);
  });
}

VariableSums Vectors::acceptTrial() {
  return pass([](const Chunk &chunk, size_t,
                 Sums &out) { runtime::acceptTrial(chunk, out); },
              static_cast<int>(pairSlots.size()));
}

bool Vectors::evaluateTrial(double &value) {
  results[0] = &value;
  for (size_t i = 0; i < variables.size(); ++i) {
    arguments[i] = getVector(trialVector, variables[i]);
    results[i + 1] = getVector(changeVector(borrowedSlot), variables[i]);
  }
  return instance.attach(Role::Variable, arguments.data()) == CEL_OK &&
         instance.attach(Role::Result, results.data()) == CEL_OK &&
         instance.run() == CEL_OK;
}
