//===- LineSearch.cpp - A step that meets the Wolfe conditions ------------===//

#include "LineSearch.h"

#include <algorithm>
#include <cmath>

using namespace cel::runtime;

static constexpr double sufficientDecrease = 1e-4, flatEnough = 0.9;
static constexpr int maxTrials = 40;

static bool isFinite(LinePoint point) {
  return std::isfinite(point.value) && std::isfinite(point.slope);
}

/// The value at `b` less that at `a`. Where rounding hides it, slopes still
/// give it, whatever constant has been added to the objective.
static double getRise(LinePoint a, LinePoint b, double noise) {
  double rise = b.value - a.value;
  return std::abs(rise) > noise ? rise : (b.t - a.t) * (a.slope + b.slope) / 2;
}

/// The minimum of the cubic through two points, kept away from both.
static double interpolate(LinePoint low, LinePoint high, double noise) {
  double width = high.t - low.t, fraction = 0.2;
  if (isFinite(high)) {
    double a = low.slope * width, b = high.slope * width;
    double theta = a + b - 3 * getRise(low, high, noise);
    double root = std::sqrt(theta * theta - a * b);
    fraction = 1 - (b + root - theta) / (b - a + 2 * root);
    fraction = std::isfinite(fraction) ? std::clamp(fraction, 0.05, 0.8) : 0.5;
  }
  return low.t + fraction * width;
}

std::optional<LinePoint> cel::runtime::searchLine(const LineFunction &evaluate,
                                                  LinePoint start,
                                                  double noise) {
  // `low` is the best point so far, and slopes down toward `high`.
  LinePoint low = start;
  std::optional<LinePoint> high;
  double t = 1;
  for (int trial = 0; trial < maxTrials; ++trial) {
    std::optional<LinePoint> point = evaluate(t);
    if (!point)
      return std::nullopt;
    if (!isFinite(*point) ||
        getRise(start, *point, noise) > sufficientDecrease * t * start.slope ||
        getRise(low, *point, noise) >= 0) {
      high = point;
    } else if (std::abs(point->slope) <= -flatEnough * start.slope) {
      return point;
    } else {
      if (point->slope * (t - low.t) > 0)
        high = low;
      low = *point;
    }
    // A narrow bracket with no flat point in it holds a kink or an edge.
    if (high && std::abs(high->t - low.t) < 0.05 * low.t)
      break;
    t = high ? interpolate(low, *high, noise) : 8 * t;
  }
  if (low.value < start.value)
    return evaluate(low.t);
  return std::nullopt;
}
