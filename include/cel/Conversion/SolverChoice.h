//===- SolverChoice.h - cel.solver, as the runtime reads it -----*- C++ -*-===//

#ifndef CEL_CONVERSION_SOLVERCHOICE_H
#define CEL_CONVERSION_SOLVERCHOICE_H

#include "cel/Dialect/Cel/IR/SolverInfo.h"
#include "cel/Runtime/SolverPlan.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::cel {

static_assert(solverPrograms.size() == ::cel::runtime::numParts &&
              solverMethods.size() == CEL_METHOD_GAUSS_NEWTON + 1);

inline ::cel::runtime::SolverChoice getChoice(const SolverInfo &info) {
  int64_t parts = 0;
  for (auto [index, program] : llvm::enumerate(info.programs))
    parts |= int64_t{program != nullptr} << index;
  return {.method =
              llvm::find(solverMethods, info.method) - solverMethods.begin(),
          .fallsBack = info.fallsBack,
          .quadratic = info.quadratic,
          .separable = info.separable,
          .parts = parts,
          .numVariables = info.numVariables,
          .numProblems = ShapedType::getNumElements(info.problems),
          .numDuals = info.numDuals};
}

/// The symbol of the `CelSolverPlan` is the program's name with this suffix.
constexpr StringLiteral solverSuffix = "_solver";

} // namespace mlir::cel

#endif // CEL_CONVERSION_SOLVERCHOICE_H
