//===- Space.h - The solvers' vectors, and passes over them -----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_SPACE_H
#define CEL_LIB_RUNTIME_SOLVERS_SPACE_H

#include "Batch.h"

#include <cstring>
#include <functional>

namespace cel::runtime {

/// Adds up one member of each block's sums.
template <typename Sums>
double total(const std::vector<Sums> &blocks, double Sums::*member) {
  double sum = 0;
  for (const Sums &block : blocks)
    sum += block.*member;
  return sum;
}

/// Vectors that are made of blocks, each like one of a program's arrays. Among
/// several ranks each holds a share of every block, or a copy of a scalar.
class Space {
public:
  Space(Instance &instance, std::span<const int64_t> rows);

  /// Gives each vector zeros. On the host they take memory only once written.
  CelStatus allocate(const std::vector<Vector *> &vectors);
  /// Frees all the vectors.
  void release() {
    memory.clear();
    allocatedBytes = 0;
  }

  size_t getNumBlocks() const { return blocks.size(); }
  /// The real numbers in a block, over all ranks.
  int64_t getSize(size_t block) const { return blocks[block].total; }
  double getEpsilon(size_t block) const;

  bool isOnDevice() const;

  /// Calls `kernel(chunk, sums)` on every chunk in parallel, with the chunk's
  /// own precision, and returns each block's total. `Sums` holds only doubles,
  /// and the kernel may only assign a `Total` to each.
  template <typename Sums, typename Kernel>
  std::vector<Sums> sum(const Kernel &kernel) {
    if (!isOnDevice())
      return sumOnHost<Sums>(kernel);
    std::vector<Sums> totals(blocks.size());
    auto record = [&](size_t block) {
      if (blocks[block].isDouble)
        kernel(Chunk<Traced<double>>{block}, totals[block]);
      else
        kernel(Chunk<Traced<float>>{block}, totals[block]);
    };
    runOnDevice(record, sizeof(Sums) / sizeof(double), totals.data());
    return totals;
  }

  /// A block on the host, or `otherwise` throughout for a null array.
  template <typename T>
  std::vector<T> read(const Vector &vector, size_t block,
                      T otherwise = 0) const {
    std::vector<T> numbers(blocks[block].size, otherwise);
    if (vector[block])
      require(instance.device.download(numbers.data(), vector[block],
                                       numbers.size() * sizeof(T)));
    return numbers;
  }
  template <typename T>
  void write(const std::vector<T> &numbers, const Vector &vector,
             size_t block) const {
    require(instance.device.upload(vector[block], numbers.data(),
                                   numbers.size() * sizeof(T)));
  }

  /// Leaves out null arrays.
  void fill(const Vector &to, double value);
  void copy(const Vector &from, const Vector &to);
  /// Sets `to` to `from` times each block's factor.
  void scale(const Vector &from, std::span<const double> factors,
             const Vector &to);
  /// Noise of variance 1, which depends only on the position and the seed. It
  /// is uniform or, with `signs`, 1 or -1.
  void randomize(const Vector &to, uint32_t seed = 0, bool signs = false);
  /// Makes `mean` that of `|from - base|` over `count + 1` calls. A null array
  /// of `base` is 0. Returns each block's sum of it.
  std::vector<double> averageMagnitudes(const Vector &from, const Vector &base,
                                        int count, const Vector &mean);
  std::vector<double> dot(const Vector &a, const Vector &b);

private:
  struct Block {
    int64_t size, total;
    bool isDouble, isScalar;

    size_t getBytes() const { return size * (isDouble ? 8 : 4); }
  };
  using Body = std::function<void(size_t, int64_t, int, void *)>;

  template <typename Sums, typename Kernel>
  std::vector<Sums> sumOnHost(const Kernel &kernel) {
    std::vector<Sums> totals(blocks.size());
    auto body = [&](size_t block, int64_t begin, int size, void *out) {
      Sums sums{};
      if (blocks[block].isDouble)
        runOnHost(kernel, Chunk<double>{block, begin, size}, sums);
      else
        runOnHost(kernel, Chunk<float>{block, begin, size}, sums);
      std::memcpy(out, &sums, sizeof sums);
    };
    reduce(body, sizeof(Sums) / sizeof(double), totals.data());
    return totals;
  }

  void runOnDevice(const std::function<void(size_t)> &record, size_t width,
                   void *totals);
  template <typename T>
  void randomizeOnDevice(void *to, size_t block, uint32_t first, bool signs);
  /// Every sum on the host is finished here.
  void reduce(const Body &body, size_t width, void *totals);
  /// Takes the same number of values for each block.
  void sumOverRanks(std::span<double> values) const;

#ifdef __x86_64__
  template <typename Kernel, typename T, typename Sums>
  [[gnu::target("avx2,fma"), gnu::flatten]] static void
  runOnAvx2(const Kernel &kernel, Chunk<T> chunk, Sums &sums) {
    kernel(chunk, sums);
  }
#endif

  template <typename Kernel, typename T, typename Sums>
  static void runOnHost(const Kernel &kernel, Chunk<T> chunk, Sums &sums) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      return runOnAvx2(kernel, chunk, sums);
#endif
    kernel(chunk, sums);
  }

  Instance &instance;
  std::vector<Block> blocks;
  std::vector<std::pair<size_t, int64_t>> chunks; ///< Block and beginning.
  std::vector<double> partialSums;
  std::vector<DeviceMemory> memory;
  double allocatedBytes = 0;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_SPACE_H
