//===- SolverPlan.h - What --cel-build-solver hands over --------*- C++ -*-===//
//
// The compiler chooses a method from the objective's structure, and derives its
// programs. The runtime settles only what depends on data: the bounds, the
// signs of weights, and whether a fit determines its unknowns.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_RUNTIME_SOLVERPLAN_H
#define CEL_RUNTIME_SOLVERPLAN_H

#include "cel-c/Solvers.h"

#include <array>
#include <functional>
#include <memory>
#include <string_view>

namespace cel::runtime {

/// Changes whenever a record below does.
inline constexpr int64_t solverPlanVersion = 1;

/// The programs of a solver, in the order of `mlir::cel::solverPrograms`.
enum class Part { Whole, Smooth, Penalty, Diagonal, Normal, Fit, Step };
inline constexpr size_t numParts = static_cast<size_t>(Part::Step) + 1;

/// The Levenberg-Marquardt step has no parameters, and each thread runs a copy
/// of its own. Compiling it for one core lets all models share its code.
constexpr bool isStandalone(Part part) { return part == Part::Step; }

/// The attribute `cel.solver`, as a row of int64_t.
struct SolverChoice {
  bool has(Part part) const { return parts >> static_cast<int>(part) & 1; }
  /// The program that the method evaluates. It has all of the parameters.
  Part getMain() const {
    return has(Part::Fit)      ? Part::Fit
           : has(Part::Smooth) ? Part::Smooth
                               : Part::Whole;
  }

  /// A `CelMethod`. The automatic one is FISTA or the primal-dual method.
  int64_t method;
  /// Whether L-BFGS takes over if the data rule the method out.
  int64_t fallsBack;
  int64_t quadratic, separable;
  int64_t parts; ///< A bit for each `Part`.
  int64_t numVariables, numProblems;
  /// The dual variables are the last results of `Part::Penalty`.
  int64_t numDuals;
};

/// Gives a part's instance, with its parameters bound. It is asked only for the
/// parts that a solve uses, so it may compile them on demand.
using GetInstance = std::function<CelStatus(Part, CelInstance *&)>;

/// `celSolverMinimize`, for a caller that owns the instances and the duals.
CelStatus runSolver(const SolverChoice &choice, const GetInstance &getInstance,
                    void *const *variables, void *const *duals,
                    const CelMinimizeOptions &options, CelSolverExtras &extras,
                    CelMinimizeResult &result);

/// Compiles the models that a solve on a GPU writes for its vector work. The
/// runtime links no compiler, so the compiler sets this when it is loaded.
using CompileForGpu = CelStatus (*)(std::string_view text,
                                    const CelGpuInfo &gpu,
                                    std::shared_ptr<const CelProgram> &program);
extern CompileForGpu compileForGpu;

} // namespace cel::runtime

/// Nine int64_t, then eight pointers. Opaque to users of the C interface.
struct CelSolverPlan {
  int64_t version;
  cel::runtime::SolverChoice choice;
  std::array<const CelProgram *, cel::runtime::numParts> programs;
  /// Null in an object file. Otherwise it takes the place of `programs`.
  CelStatus (*compile)(const CelSolverPlan &plan, cel::runtime::Part part,
                       const CelProgram *&program);
};

#endif // CEL_RUNTIME_SOLVERPLAN_H
