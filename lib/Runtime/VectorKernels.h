//===- VectorKernels.h - The solver's loops over one chunk ------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_VECTORKERNELS_H
#define CEL_LIB_RUNTIME_VECTORKERNELS_H

#include <array>
#include <cstdint>

namespace cel::runtime {

/// Real numbers in a chunk. Fixed, so that sums ignore the thread count.
inline constexpr int chunkSize = 2048;
inline constexpr int maxPairs = 16;

/// One chunk of each of the solver's vectors, all f32 or all f64.
struct Chunk {
  bool isDouble;
  int size;
  void *x, *gradient;
  const void *lower, *upper; ///< Null for no bound.
  void *trial, *trialGradient, *direction;
  int numPairs;
  std::array<const void *, maxPairs> s, y;
};

/// The direction is this combination of the free gradient and the pairs. An
/// element is free unless it is at a bound and its gradient pushes it outward.
struct Combination {
  double gradient = 0;
  std::array<double, maxPairs> s{}, y{};
};

/// Dot products. Each loop fills those that it names.
struct Sums {
  double slope, directionSquared, stepSquared, changeSquared, curvature;
  double xSquared, gradientSquared, stepDotGradient, changeDotGradient;
  struct Pair {
    double sDotChange, yDotChange, sDotGradient, yDotGradient;
  };
  std::array<Pair, maxPairs> pairs;

  void add(const Sums &other, int numPairs);
};

/// Whether every element has a finite value within its bounds.
bool hasFeasibleBounds(const Chunk &chunk);

/// Moves x within its bounds, and copies it to the trial point.
void clipStart(const Chunk &chunk);

/// Sets the direction, which may take the place of one of the pairs. Gives
/// `slope` along it and `directionSquared`, then does `moveTrial` for t = 1.
void combine(const Chunk &chunk, const Combination &weights, Sums &sums);

/// Sets the trial point to x + t direction, within bounds. Gives `stepSquared`.
void moveTrial(const Chunk &chunk, double t, Sums &sums);

/// Gives `slope` at the trial point, along the path that the bounds bend.
void measureSlope(const Chunk &chunk, Sums &sums);

/// Gives `changeSquared`, of the gradient in the elements that were to move.
void measureChange(const Chunk &chunk, Sums &sums);

/// Makes the trial point current, and turns the direction and trial gradient
/// into a new pair: the step and the change in gradient. Gives every sum but
/// the first two; those with the gradient take its free part.
void acceptTrial(const Chunk &chunk, Sums &sums);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_VECTORKERNELS_H
