//===- VectorKernels.cpp - The solver's loops over one chunk --------------===//

#include "VectorKernels.h"

#include <limits>

using namespace cel::runtime;

// The sanitizer is not yet running when a clone's resolver is.
#if defined(__x86_64__) && !__has_feature(thread_sanitizer)
#define FOR_EACH_CPU                                                           \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_CPU
#endif

namespace {

template <typename T, int Sign>
constexpr auto noBound = [] {
  std::array<T, chunkSize> values{};
  values.fill(Sign * std::numeric_limits<T>::infinity());
  return values;
}();

/// Templates cannot be cloned, so these are inlined into functions that can.
/// It has no constructor: Clang does not emit one that only a clone calls.
template <typename T> struct Loops {
  static T *write(void *data) { return static_cast<T *>(data); }
  static const T *read(const void *data) {
    return static_cast<const T *>(data);
  }
  static double times(double a, double b) { return a * b; }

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

  bool hasFeasibleBounds() const {
    constexpr T largest = std::numeric_limits<T>::max();
    for (int i = 0; i < n; ++i)
      if (!(lower[i] <= upper[i] && lower[i] <= largest &&
            upper[i] >= -largest))
        return false;
    return true;
  }

  void clipStart() const {
    for (int i = 0; i < n; ++i)
      trial[i] = x[i] = clip(x[i], i);
  }

  [[gnu::always_inline]] void combine(const Combination &weights,
                                      Sums &sums) const {
    alignas(64) std::array<T, chunkSize> sum;
    auto weight = static_cast<T>(weights.gradient);
#pragma omp simd
    for (int i = 0; i < n; ++i)
      sum[i] = weight * g[i];
    for (int j = 0; j < chunk.numPairs; ++j) {
      const T *s = read(chunk.s[j]), *y = read(chunk.y[j]);
      auto a = static_cast<T>(weights.s[j]), b = static_cast<T>(weights.y[j]);
#pragma omp simd
      for (int i = 0; i < n; ++i)
        sum[i] += a * s[i] + b * y[i];
    }
    double slope = 0, dd = 0;
#pragma omp simd reduction(+ : slope, dd)
    for (int i = 0; i < n; ++i) {
      T way = sum[i], at = x[i], gi = g[i];
      way = isBlocked(at, way, i) ? 0 : way;
      way = gi != 0 && isBlocked(at, -gi, i) ? 0 : way;
      d[i] = way;
      slope += times(gi, way);
      dd += times(way, way);
    }
    sums.slope = slope;
    sums.directionSquared = dd;
    moveTrial(1, sums);
  }

  [[gnu::always_inline]] void moveTrial(T t, Sums &sums) const {
    double ss = 0;
#pragma omp simd reduction(+ : ss)
    for (int i = 0; i < n; ++i) {
      T from = x[i], to = clip(from + t * d[i], i);
      trial[i] = to;
      ss += times(to - from, to - from);
    }
    sums.stepSquared = ss;
  }

  [[gnu::always_inline]] void measureSlope(Sums &sums) const {
    // With no bounds any finite point will do, and `d` is being read already.
    const T *at = chunk.lower || chunk.upper ? trial : d;
    double slope = 0;
    // A product, not a select: any non-finite gradient must show.
#pragma omp simd reduction(+ : slope)
    for (int i = 0; i < n; ++i)
      slope += times(trialG[i], isBlocked(at[i], d[i], i) ? 0 : d[i]);
    sums.slope = slope;
  }

  [[gnu::always_inline]] void measureChange(Sums &sums) const {
    double yy = 0;
#pragma omp simd reduction(+ : yy)
    for (int i = 0; i < n; ++i) {
      T change = trialG[i] - g[i];
      change = d[i] == 0 ? 0 : change;
      yy += times(change, change);
    }
    sums.changeSquared = yy;
  }

  [[gnu::always_inline]] void acceptTrial(Sums &sums) const {
    alignas(64) std::array<T, chunkSize> freeG;
    double ss = 0, yy = 0, sy = 0, xx = 0, gg = 0, sg = 0, yg = 0;
#pragma omp simd reduction(+ : ss, yy, sy, xx, gg, sg, yg)
    for (int i = 0; i < n; ++i) {
      T at = trial[i], gi = trialG[i], s = at - x[i], y = gi - g[i];
      bool held = isBlocked(at, -gi, i);
      // Leaving out what rests on a bound makes the pairs describe the
      // objective in the free elements alone.
      y = held && s == 0 ? 0 : y;
      T freePart = held ? 0 : gi;
      x[i] = at;
      g[i] = gi;
      d[i] = s;
      trialG[i] = y;
      freeG[i] = freePart;
      ss += times(s, s);
      yy += times(y, y);
      sy += times(s, y);
      xx += times(at, at);
      gg += times(freePart, freePart);
      sg += times(s, freePart);
      yg += times(y, freePart);
    }
    sums.stepSquared = ss;
    sums.changeSquared = yy;
    sums.curvature = sy;
    sums.xSquared = xx;
    sums.gradientSquared = gg;
    sums.stepDotGradient = sg;
    sums.changeDotGradient = yg;
    for (int j = 0; j < chunk.numPairs; ++j)
      sums.pairs[j] = dotPair(read(chunk.s[j]), read(chunk.y[j]), freeG.data());
  }

  [[gnu::always_inline]] Sums::Pair dotPair(const T *s, const T *y,
                                            const T *freeG) const {
    double sy = 0, yy = 0, sg = 0, yg = 0;
#pragma omp simd reduction(+ : sy, yy, sg, yg)
    for (int i = 0; i < n; ++i) {
      sy += times(s[i], trialG[i]);
      yy += times(y[i], trialG[i]);
      sg += times(s[i], freeG[i]);
      yg += times(y[i], freeG[i]);
    }
    return {sy, yy, sg, yg};
  }

  const Chunk &chunk;
  const int n = chunk.size;
  T *const x = write(chunk.x);
  T *const g = write(chunk.gradient);
  const T *const lower =
      chunk.lower ? read(chunk.lower) : noBound<T, -1>.data();
  const T *const upper = chunk.upper ? read(chunk.upper) : noBound<T, 1>.data();
  T *const trial = write(chunk.trial);
  T *const trialG = write(chunk.trialGradient);
  T *const d = write(chunk.direction);
};

} // namespace

#define IN_PRECISION(call)                                                     \
  (chunk.isDouble ? Loops<double>{chunk}.call : Loops<float>{chunk}.call)

FOR_EACH_CPU static void combineOnHost(const Chunk &chunk,
                                       const Combination &weights, Sums &sums) {
  IN_PRECISION(combine(weights, sums));
}

FOR_EACH_CPU static void moveOnHost(const Chunk &chunk, double t, Sums &sums) {
  IN_PRECISION(moveTrial(t, sums));
}

FOR_EACH_CPU static void slopeOnHost(const Chunk &chunk, Sums &sums) {
  IN_PRECISION(measureSlope(sums));
}

FOR_EACH_CPU static void changeOnHost(const Chunk &chunk, Sums &sums) {
  IN_PRECISION(measureChange(sums));
}

FOR_EACH_CPU static void acceptOnHost(const Chunk &chunk, Sums &sums) {
  IN_PRECISION(acceptTrial(sums));
}

namespace cel::runtime {

bool hasFeasibleBounds(const Chunk &chunk) {
  return IN_PRECISION(hasFeasibleBounds());
}

void clipStart(const Chunk &chunk) { IN_PRECISION(clipStart()); }

void combine(const Chunk &chunk, const Combination &weights, Sums &sums) {
  combineOnHost(chunk, weights, sums);
}

void moveTrial(const Chunk &chunk, double t, Sums &sums) {
  moveOnHost(chunk, t, sums);
}

void measureSlope(const Chunk &chunk, Sums &sums) { slopeOnHost(chunk, sums); }

void measureChange(const Chunk &chunk, Sums &sums) {
  changeOnHost(chunk, sums);
}

void acceptTrial(const Chunk &chunk, Sums &sums) { acceptOnHost(chunk, sums); }

void Sums::add(const Sums &other, int numPairs) {
  for (auto member : {&Sums::slope, &Sums::directionSquared, &Sums::stepSquared,
                      &Sums::changeSquared, &Sums::curvature, &Sums::xSquared,
                      &Sums::gradientSquared, &Sums::stepDotGradient,
                      &Sums::changeDotGradient})
    this->*member += other.*member;
  for (int j = 0; j < numPairs; ++j)
    for (auto member : {&Pair::sDotChange, &Pair::yDotChange,
                        &Pair::sDotGradient, &Pair::yDotGradient})
      pairs[j].*member += other.pairs[j].*member;
}

} // namespace cel::runtime
