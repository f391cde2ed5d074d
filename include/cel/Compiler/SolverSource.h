//===- SolverSource.h - A solver's programs, not yet compiled ---*- C++ -*-===//

#ifndef CEL_COMPILER_SOLVERSOURCE_H
#define CEL_COMPILER_SOLVERSOURCE_H

#include "cel/Runtime/SolverPlan.h"

#include <string>
#include <string_view>
#include <vector>

namespace mlir::cel {

/// The output of `--cel-build-solver`, with each program as a text of its own.
/// So each can be compiled when it is needed, and has its own cache entry.
struct SolverSource {
  /// The pass's options.
  struct Options {
    std::string method = "auto";
    bool prox = false, distributed = false, gpu = false;
  };

  /// Fails as the functions of cel-c/Compiler.h do.
  CelStatus build(std::string_view objective, const Options &options);

  static std::string_view getName(::cel::runtime::Part part);

  ::cel::runtime::SolverChoice choice{};
  /// The shape of the batch of problems that Levenberg-Marquardt fits.
  std::vector<int64_t> problems;
  /// By `Part`. That of the whole objective is the text that was given.
  std::array<std::string, ::cel::runtime::numParts> texts;
};

} // namespace mlir::cel

#endif // CEL_COMPILER_SOLVERSOURCE_H
