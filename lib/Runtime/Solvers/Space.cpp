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
    stride += roundUp(block.getBytes(), 64);
  }
  // Vectors a power of two apart would compete for the same cache sets.
  stride = roundUp(stride, 4096) + 320;
  size_t bytes = stride * vectors.size();
  allocatedBytes += static_cast<double>(bytes);
  Device &device = instance.device;
  double needed = instance.getFootprint() + allocatedBytes;
  if (CelStatus status = device.checkFits(needed, "the solver",
                                          needed - static_cast<double>(bytes)))
    return status;
  if (CelStatus status = device.allocate(bytes, memory.emplace_back()))
    return status;
  if (isOnDevice())
    require(device.zero(memory.back().get(), bytes));
  for (std::byte *start = memory.back().get(); Vector *vector : vectors) {
    vector->clear();
    for (size_t offset : offsets)
      vector->push_back(start + offset);
    start += stride;
  }
  return CEL_OK;
}

bool Space::isOnDevice() const { return !instance.device.isHost(); }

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

void Space::runOnDevice(const std::function<void(size_t)> &record, size_t width,
                        void *totals) {
  std::vector<double> sums(blocks.size() * width);
  Batch batch(instance);
  for (size_t block = 0; block < blocks.size(); ++block) {
    Trace trace(blocks[block].size);
    record(block);
    std::span own = std::span(sums).subspan(block * width, width);
    std::memcpy(own.data(),
                static_cast<std::byte *>(totals) + block * own.size_bytes(),
                own.size_bytes());
    batch.add(trace.finish(), own);
  }
  batch.finish();
  std::memcpy(totals, sums.data(), sums.size() * sizeof(double));
}

void Space::fill(const Vector &to, double value) {
  sum<double>([&]<typename T>(Chunk<T> at, double &) {
    if (to[at.block])
      std::fill_n(at(to), at.size, static_cast<T>(value));
  });
}

void Space::copy(const Vector &from, const Vector &to) {
  if (!isOnDevice())
    return scale(from, std::vector<double>(blocks.size(), 1), to);
  for (size_t block = 0; block < blocks.size(); ++block)
    require(
        instance.device.copy(to[block], from[block], blocks[block].getBytes()));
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

static uint32_t hash(uint32_t position) {
  uint32_t bits = position * 0x85ebca6b;
  bits = (bits ^ bits >> 15) * 0xc2b2ae35;
  bits = (bits ^ bits >> 13) * 0x27d4eb2f;
  return bits ^ bits >> 16;
}

template <typename T>
static void makeNoise(T *out, int size, uint32_t first, bool signs) {
  for (int i = 0; i < size; ++i) {
    out[i] = static_cast<T>(static_cast<int32_t>(hash(first + i))) *
             static_cast<T>(std::numbers::sqrt3 * 0x1p-31);
    out[i] = signs ? std::copysign(T{1}, out[i]) : out[i];
  }
}

/// Models have no integer arithmetic. So a block begins as on the host, and
/// goes on with windows, at random places, of a table twice that long.
template <typename T>
void Space::randomizeOnDevice(void *to, size_t block, uint32_t first,
                              bool signs) {
  constexpr int64_t window = 1 << 16;
  int64_t size = blocks[block].size;
  std::vector<T> table(size > window ? 2 * window : size);
  makeNoise(table.data(), static_cast<int>(table.size()), first, signs);
  Device &device = instance.device;
  DeviceMemory copy;
  require(device.allocate(table.size() * sizeof(T), copy));
  require(device.upload(copy.get(), table.data(), table.size() * sizeof(T)));
  for (int64_t begin = 0; begin < size; begin += window) {
    int64_t place = begin == 0 ? 0 : hash(first + begin) % window + 1;
    require(device.copy(static_cast<T *>(to) + begin,
                        copy.get() + place * sizeof(T),
                        std::min(window, size - begin) * sizeof(T)));
  }
}

void Space::randomize(const Vector &to, uint32_t seed, bool signs) {
  auto getFirst = [&](size_t block) {
    auto first = static_cast<uint32_t>((block + 1) * 0x9e3779b9);
    if (Transport *transport = instance.executor.transport;
        transport && !blocks[block].isScalar)
      first += static_cast<uint32_t>(transport->rank * 0x7f4a7c15);
    return first + seed * 0x632be5ab;
  };
  if (!isOnDevice()) {
    sumOnHost<double>([&](auto at, double &) {
      makeNoise(at(to), at.size,
                getFirst(at.block) + static_cast<uint32_t>(at.begin), signs);
    });
    return;
  }
  for (size_t block = 0; block < blocks.size(); ++block)
    if (blocks[block].isDouble)
      randomizeOnDevice<double>(to[block], block, getFirst(block), signs);
    else
      randomizeOnDevice<float>(to[block], block, getFirst(block), signs);
}

std::vector<double> Space::averageMagnitudes(const Vector &from,
                                             const Vector &base, int count,
                                             const Vector &mean) {
  return sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *a = at(from), *b = at.template getOr<Plain<T>{0}>(base);
    T *to = at(mean), weight = 1 / static_cast<Plain<T>>(count + 1);
    Total<T> total{};
    for (int i = 0; i < at.size; ++i) {
      T old = where(count > 0, to[i], 0);
      total += to[i] = old + weight * (abs(a[i] - b[i]) - old);
    }
    out = total;
  });
}

std::vector<double> Space::dot(const Vector &a, const Vector &b) {
  return sum<double>([&]<typename T>(Chunk<T> at, double &out) {
    const T *left = at(a), *right = at(b);
    Total<T> product{};
#pragma omp simd reduction(+ : product)
    for (int i = 0; i < at.size; ++i)
      product += times(left[i], right[i]);
    out = product;
  });
}
