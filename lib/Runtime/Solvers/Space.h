//===- Space.h - The solvers' vectors, and passes over them -----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_SPACE_H
#define CEL_LIB_RUNTIME_SOLVERS_SPACE_H

#include "../Instance.h"

#include <cstring>
#include <functional>
#include <limits>

namespace cel::runtime {

/// Real numbers in a chunk. Fixed, so that sums ignore the thread count.
inline constexpr int chunkSize = 2048;

/// One array for each block of a space. Where a kernel allows it, a null array
/// stands for a default.
using Vector = std::vector<void *>;

/// Some consecutive real numbers of one block.
template <typename T> struct Chunk {
  T *operator()(const Vector &vector) const {
    return static_cast<T *>(vector[block]) + begin;
  }
  template <T Default> const T *getOr(const Vector &vector) const {
    static constexpr auto values = [] {
      std::array<T, chunkSize> array{};
      array.fill(Default);
      return array;
    }();
    return vector[block] ? (*this)(vector) : values.data();
  }

  size_t block;
  int64_t begin;
  int size;
};

/// Sums are kept in f64, whatever their terms.
inline double times(double a, double b) { return a * b; }
inline double square(double a) { return a * a; }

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

  /// Gives each vector zeros, which take memory only once they are written.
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

  /// Calls `kernel(chunk, sums)` on every chunk in parallel, with the chunk's
  /// own precision, and returns each block's total. `Sums` holds only doubles.
  template <typename Sums, typename Kernel>
  std::vector<Sums> sum(const Kernel &kernel) {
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
  };
  using Body = std::function<void(size_t, int64_t, int, void *)>;

  /// Every sum over the elements of a vector is finished here.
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
  std::vector<Mapping> memory;
  double allocatedBytes = 0;
};

/// The bounds of each variable, where null is no bound.
struct Bounds {
  Vector lower, upper;
};

/// The bounds within one chunk.
template <typename T> struct Box {
  Box(const Bounds &bounds, Chunk<T> at)
      : lower(at.template getOr<-infinity>(bounds.lower)),
        upper(at.template getOr<infinity>(bounds.upper)) {}

  T clip(T value, int i) const {
    T low = lower[i], high = upper[i];
    value = value < low ? low : value;
    return value > high ? high : value;
  }

  /// Whether a bound stops element `i` from going that way from `value`.
  bool isBlocked(T value, T way, int i) const {
    T low = lower[i], high = upper[i];
    return way < 0 ? value <= low : value >= high;
  }

  static constexpr T infinity = std::numeric_limits<T>::infinity();
  const T *lower, *upper;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_SPACE_H
