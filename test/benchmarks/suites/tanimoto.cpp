//===- tanimoto.cpp - The condensed matrix in plain C++ -------------------===//

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

/// Enough for 166 bits.
constexpr int words = 3;

extern "C" void tanimoto(const uint64_t *__restrict bits, int64_t n,
                         float *__restrict out, int threads) {
  std::vector<int> counts(n);
  for (int64_t i = 0; i < n; ++i)
    for (int w = 0; w < words; ++w)
      counts[i] += std::popcount(bits[i * words + w]);

#pragma omp parallel for schedule(dynamic, 16) num_threads(threads)
  for (int64_t i = 0; i < n; ++i) {
    int64_t start = i * n - i * (i + 1) / 2 - i - 1;
    for (int64_t j = i + 1; j < n; ++j) {
      int common = 0;
      for (int w = 0; w < words; ++w)
        common += std::popcount(bits[i * words + w] & bits[j * words + w]);
      int either = std::max(counts[i] + counts[j] - common, 1);
      out[start + j] = float(common) / float(either);
    }
  }
}
