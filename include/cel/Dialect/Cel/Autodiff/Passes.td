//===- Passes.td - Derivatives and adjoints ----------------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_AUTODIFF_PASSES_TD
#define CEL_DIALECT_CEL_AUTODIFF_PASSES_TD

include "mlir/Pass/PassBase.td"

def ExpandDerivativesPass : Pass<"cel-expand-derivatives", "::mlir::ModuleOp"> {
  let summary = "Rewrites `cel.jvp` and `cel.vjp` as plain ops";
  let description = [{
    Takes the exterior derivative of the ops between inputs and outputs and, for
    `cel.vjp`, pops it as `--cel-extract-gradient` does. Inner derivatives go
    first, so they nest. A derivative that is differentiated again gets a term
    whose value is 0, and which gives a smooth function of `abs` or `sqrt` its
    second derivative where those are 0. Then the pass drops each `cel.watch`.
    Run `--cel-expand` first.
  }];
}

def DifferentiatePass : Pass<"cel-differentiate", "::mlir::ModuleOp"> {
  let summary = "Builds the exterior derivative of an objective";
  let description = [{
    An objective that returned `f` returns `f` and `df`, which is linear in the
    `cel.differential` of each variable. Run `--cel-expand` first.
  }];
}

def ExtractGradientPass : Pass<"cel-extract-gradient", "::mlir::ModuleOp"> {
  let summary = "Reads the gradients off an exterior derivative";
  let description = [{
    Starts from `dot(df, 1)`, pops linear ops off the left of the dot and pushes
    their adjoints onto the right, until only terms `dot(dX, gradient)` remain.
    The function then returns `f` in f64 and one gradient for each variable, and
    loses `cel.objective`.
  }];
}

#endif // CEL_DIALECT_CEL_AUTODIFF_PASSES_TD
