//===- Space.cpp - The solvers' vectors, and passes over them -------------===//

#include "Space.h"

#include "../Team.h"

#include <algorithm>
#include <cmath>
#include <numbers>

using namespace cel::runtime;

Space::Space(Instance &instance, std::span<const int64_t> rows)
    : instance(instance) {
  for (int64_t row : rows) {
    const Buffer &buffer = instance.program.buffers[row];
    int64_t scalarBytes = getScalarBytes(buffer.type);
    int64_t size = buffer.bytes / scalarBytes;
    for (int64_t begin = 0; begin < size; begin += chunkSize)
      chunks.emplace_back(blocks.size(), begin);
    blocks.push_back(
        {size, size, scalarBytes == sizeof(double), buffer.rank == 0});
  }
  std::vector<double> totals;
  for (Block block : blocks)
    totals.push_back(static_cast<double>(block.size));
  sumOverRanks(totals);
  for (size_t block = 0; block < blocks.size(); ++block)
    blocks[block].total = static_cast<int64_t>(totals[block]);
}

void Space::sumOverRanks(std::span<double> values) const {
  Transport *transport = instance.executor.transport;
  if (!transport || values.empty())
    return;
  size_t width = values.size() / blocks.size();
  for (size_t block = 0; block < blocks.size(); ++block)
    if (blocks[block].isScalar && transport->rank != 0)
      std::ranges::fill(values.subspan(block * width, width), 0);
  transport->sum(values);
}

CelStatus Space::allocate(const std::vector<Vector *> &vectors) {
  std::vector<size_t> offsets;
  size_t stride = 0;
  for (Block block : blocks) {
    offsets.push_back(stride);
    stride += roundUp(block.size * (block.isDouble ? 8 : 4), 64);
  }
  // Vectors a power of two apart would compete for the same cache sets.
  stride = roundUp(stride, 4096) + 320;
  size_t bytes = stride * vectors.size();
  allocatedBytes += static_cast<double>(bytes);
  if (CelStatus status =
          checkFits(instance.getFootprint() + allocatedBytes, "the solver"))
    return status;
  if (CelStatus status = memory.emplace_back().allocate(bytes))
    return status;
  for (std::byte *start = memory.back().data(); Vector *vector : vectors) {
    vector->clear();
    for (size_t offset : offsets)
      vector->push_back(start + offset);
    start += stride;
  }
  return CEL_OK;
}

double Space::getEpsilon(size_t block) const {
  return blocks[block].isDouble ? std::numeric_limits<double>::epsilon()
                                : std::numeric_limits<float>::epsilon();
}

void Space::reduce(const Body &body, size_t width, void *totals) {
  constexpr size_t chunksWorthAThread = 4;
  size_t count = chunks.size();
  partialSums.resize(std::max(partialSums.size(), count * width));
  size_t threads = std::min<size_t>(instance.executor.getThreads(),
                                    count / chunksWorthAThread);
  runOnTeam(static_cast<int>(threads), [&](int thread, int team) {
    for (size_t i = count * thread / team; i < count * (thread + 1) / team;
         ++i) {
      auto [block, begin] = chunks[i];
      int64_t size = std::min<int64_t>(chunkSize, blocks[block].size - begin);
      body(block, begin, static_cast<int>(size), &partialSums[i * width]);
    }
  });
  std::vector<double> sums(blocks.size() * width);
  for (size_t i = 0; i < count; ++i)
    for (size_t j = 0; j < width; ++j)
      sums[chunks[i].first * width + j] += partialSums[i * width + j];
  sumOverRanks(sums);
  std::copy_n(reinterpret_cast<const std::byte *>(sums.data()),
              sums.size() * sizeof(double), static_cast<std::byte *>(totals));
}

void Space::copy(const Vector &from, const Vector &to) {
  scale(from, std::vector<double>(blocks.size(), 1), to);
}

void Space::scale(const Vector &from, std::span<const double> factors,
                  const Vector &to) {
  sum<double>([&]<typename T>(Chunk<T> at, double &) {
    T *in = at(from), *out = at(to), factor = static_cast<T>(factors[at.block]);
#pragma omp simd
    for (int i = 0; i < at.size; ++i)
      out[i] = factor * in[i];
  });
}

void Space::randomize(const Vector &to, uint32_t seed, bool signs) {
  sum<double>([&]<typename T>(Chunk<T> at, double &) {
    T *out = at(to);
    auto first = static_cast<uint32_t>(at.begin + (at.block + 1) * 0x9e3779b9);
    first += seed * 0x632be5ab;
    if (Transport *transport = instance.executor.transport;
        transport && !blocks[at.block].isScalar)
      first += static_cast<uint32_t>(transport->rank * 0x7f4a7c15);
    for (int i = 0; i < at.size; ++i) {
      uint32_t bits = (first + i) * 0x85ebca6b;
      bits = (bits ^ bits >> 15) * 0xc2b2ae35;
      bits = (bits ^ bits >> 13) * 0x27d4eb2f;
      out[i] = static_cast<T>(static_cast<int32_t>(bits ^ bits >> 16)) *
               static_cast<T>(std::numbers::sqrt3 * 0x1p-31);
      out[i] = signs ? std::copysign(T{1}, out[i]) : out[i];
    }
  });
}

std::vector<double> Space::averageMagnitudes(const Vector &from,
                                             const Vector &base, int count,
                                             const Vector &mean) {
  return sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *a = at(from), *b = at.template getOr<T{0}>(base);
    T *to = at(mean), weight = 1 / static_cast<T>(count + 1);
    for (int i = 0; i < at.size; ++i) {
      T old = count > 0 ? to[i] : 0;
      out += to[i] = old + weight * (std::abs(a[i] - b[i]) - old);
    }
  });
}

std::vector<double> Space::dot(const Vector &a, const Vector &b) {
  return sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *left = at(a), *right = at(b);
    double product = 0;
#pragma omp simd reduction(+ : product)
    for (int i = 0; i < at.size; ++i)
      product += times(left[i], right[i]);
    out = product;
  });
}
