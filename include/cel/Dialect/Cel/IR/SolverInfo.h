//===- SolverInfo.h - The attribute cel.solver ------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_SOLVERINFO_H
#define CEL_DIALECT_CEL_IR_SOLVERINFO_H

#include "mlir/IR/BuiltinOps.h"

#include <array>

namespace mlir::cel {

/// On a module that holds the programs of a solve: a `SolverInfo`.
constexpr StringLiteral solverAttrName = "cel.solver";

/// In the order of `CelMethod`, but for the first: "proximal" leaves it to the
/// runtime to choose FISTA or the primal-dual method.
constexpr std::array<StringLiteral, 7> solverMethods{
    "proximal", "lbfgs", "cg", "fista", "primal-dual", "lm", "gauss-newton"};

/// All but the first are named after their pass, `--cel-extract-NAME`.
constexpr std::array<StringLiteral, 7> solverPrograms{
    "whole", "smooth", "penalty", "diagonal", "normal", "fit", "step"};

/// See `--cel-build-solver` for the members.
struct SolverInfo {
  /// Reports an error unless the module's attribute is well formed, and names
  /// just the programs that its method can use.
  static FailureOr<SolverInfo> read(ModuleOp module);
  void write(ModuleOp module) const;

  /// Null if there is no such program.
  FlatSymbolRefAttr &getProgram(StringRef name) {
    return programs[llvm::find(solverPrograms, name) - solverPrograms.begin()];
  }

  StringRef method;
  bool fallsBack = false, quadratic = false, separable = false;
  int64_t numVariables = 0, numDuals = 0;
  /// Empty for one problem.
  SmallVector<int64_t> problems;
  std::array<FlatSymbolRefAttr, solverPrograms.size()> programs;
};

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_IR_SOLVERINFO_H
