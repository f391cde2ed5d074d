//===- scatter.cpp - Conventional adjoints of stencils, and a stream test -===//

#include <algorithm>

namespace {
constexpr float waveD = 0.1F, burgersC = 0.2F, burgersD = 0.1F;
} // namespace

template <bool Atomic> static void add(float &target, float term) {
  if constexpr (Atomic) {
#pragma omp atomic
    target += term;
  } else {
    target += term;
  }
}

template <bool Atomic>
static void wave(long n, const float *__restrict c,
                 const float *__restrict seed, float *__restrict now,
                 float *__restrict before) {
#pragma omp parallel for if (Atomic)
  for (long i = 1; i < n - 1; ++i)
    for (long j = 1; j < n - 1; ++j)
      for (long k = 1; k < n - 1; ++k) {
        long at = (i * n + j) * n + k;
        float flux = waveD * c[at] * seed[at];
        before[at] -= seed[at];
        add<Atomic>(now[at], 2 * seed[at] - 6 * flux);
        for (long step : {1L, -1L, n, -n, n * n, -n * n})
          add<Atomic>(now[at + step], flux);
      }
}

template <bool Atomic>
static void burgers(long n, const float *__restrict u,
                    const float *__restrict seed, float *__restrict result) {
#pragma omp parallel for if (Atomic)
  for (long i = 1; i < n - 1; ++i) {
    float right = std::max(u[i], 0.0F), left = std::min(u[i], 0.0F);
    float behind = u[i] - u[i - 1], ahead = u[i + 1] - u[i];
    float slope = u[i] > 0 ? behind : u[i] < 0 ? ahead : (behind + ahead) / 2;
    add<Atomic>(result[i - 1], seed[i] * (burgersD + burgersC * right));
    add<Atomic>(result[i], seed[i] * (1 - 2 * burgersD -
                                      burgersC * (slope + right - left)));
    add<Atomic>(result[i + 1], seed[i] * (burgersD - burgersC * left));
  }
}

extern "C" {
void waveAdjoint(bool atomic, long n, const float *c, const float *seed,
                 float *now, float *before) {
  (atomic ? wave<true> : wave<false>)(n, c, seed, now, before);
}

void burgersAdjoint(bool atomic, long n, const float *u, const float *seed,
                    float *result) {
  (atomic ? burgers<true> : burgers<false>)(n, u, seed, result);
}

void triad(long n, const float *__restrict x, const float *__restrict y,
           float *__restrict result) {
#pragma omp parallel for simd
  for (long i = 0; i < n; ++i)
    result[i] = x[i] + 3 * y[i];
}
}
