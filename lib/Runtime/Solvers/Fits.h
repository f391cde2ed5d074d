//===- Fits.h - The programs of Levenberg-Marquardt -------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_FITS_H
#define CEL_LIB_RUNTIME_SOLVERS_FITS_H

#include "Lanes.h"
#include "Problem.h"

namespace cel::runtime {

/// What the fit and the step take and give, for a block of problems.
struct FitSignature {
  /// Returns false unless they are from one objective.
  bool read(const Problem &problem);

  /// The step's variables lie end to end in a block, and then its results.
  /// These are the rows where some of them begin.
  struct Layout {
    int64_t value, tried, lower, upper, tolerance, state, point, stop, errors,
        end;
  };

  /// The arrays of `role` in the step, for a block that begins at `block`.
  Vector placeStep(const Instance &step, Role role, std::byte *block) const;

  std::vector<int64_t> extents;
  /// The variables' come first.
  std::vector<Share> shares;
  int64_t lanes = 0, unknowns = 0, count = 0;
  int64_t numberBytes = 0, rowBytes = 0;
  Layout layout{};
};

/// Gives the unfinished problems their reason, and sets the problem's `stop`.
void finishFits(Problem &problem, std::span<unsigned char> stops,
                bool isStopped);

CelStatus fitOnGpu(Problem &problem, const FitSignature &signature);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_FITS_H
