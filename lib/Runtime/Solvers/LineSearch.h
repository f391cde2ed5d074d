//===- LineSearch.h - A step that meets the Wolfe conditions ----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_LINESEARCH_H
#define CEL_LIB_RUNTIME_SOLVERS_LINESEARCH_H

#include <functional>
#include <optional>

namespace cel::runtime {

struct LinePoint {
  double t, value, slope;
};

/// Gives the point at a step, which need not be finite, or nothing to give up.
using LineFunction = std::function<std::optional<LinePoint>(double t)>;

/// Tries t = 1 first, and returns a point that meets the strong Wolfe
/// conditions or, failing that, the lowest that it saw. That point is the last
/// one evaluated. Values closer than `noise` are compared by their slopes.
std::optional<LinePoint> searchLine(const LineFunction &evaluate,
                                    LinePoint start, double noise);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_LINESEARCH_H
