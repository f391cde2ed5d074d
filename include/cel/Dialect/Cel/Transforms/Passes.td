//===- Passes.td - Passes over field expressions -----------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_TRANSFORMS_PASSES_TD
#define CEL_DIALECT_CEL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def CheckModelPass : Pass<"cel-check-model", "::mlir::ModuleOp"> {
  let summary = "Refuses a module that is not one well-formed model";
  let description = [{
    A model is one function of one block that holds only `cel` ops, within the
    limit on their number. Each argument is a field, and a variable or a
    parameter with a name of its own. An objective returns one real scalar.
  }];
}

def ExpandPass : Pass<"cel-expand", "::mlir::ModuleOp"> {
  let summary = "Rewrites stencils, contractions and joins as simpler ops";
  let description = [{
    A stencil's taps become slices, pads, rolls and broadcasts, whose adjoints
    are gathers again, and its body applies to whole fields. `cel.contract`
    becomes a sum of products, and `cel.concat` a sum of pads. A
    `cel.keep_sign` is dropped unless the sign reaches a result, or an op such
    as `cel.log` that depends on it.
  }];
}

def RulesPass : Pass<"cel-rules", "::mlir::ModuleOp"> {
  let summary = "Canonicalizes with the rules of a PDLL file added";
  let description = [{
    `--cel-rules=mine.pdll` applies the file's rules and the built-in ones in
    turn until none matches. It fails if the file does not parse, or a rule
    builds invalid IR or never settles. The rules stay in the module's
    `cel.rules`, so that `--cel-gradient-pipeline` applies them as well.
  }];
}

def SplitProjectionsPass : Pass<"cel-split-projections", "::mlir::ModuleOp"> {
  let summary = "Moves the projections in a residual out to its squared norm";
  let description = [{
    `norm2(project(m, a) - d)` becomes `norm2(project(m, a - d))` plus
    `norm2(project(not m, d))`, a term that no variable affects. Only the
    measured samples of the residual are then ever needed.
  }];
}

def HoistTransformsPass : Pass<"cel-hoist-transforms", "::mlir::ModuleOp"> {
  let summary = "Moves transforms under a squared norm onto the data";
  let description = [{
    By Parseval's theorem, `norm2(w * ft(x) - d)` is `norm2(w * x - ift(d))`
    along the axes where every mask and weight `w` is constant. A transform
    that has other users stays.
  }];
}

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

def ChooseFormulasPass : Pass<"cel-choose-formulas", "::mlir::ModuleOp"> {
  let summary = "Picks formulas that suit values, but would not suit derivatives";
  let description = [{
    `sqrt(s + e^2) - e` becomes a quotient where it would cancel, a negative
    power becomes the reciprocal of a product, and `cel.keep_sign` a maximum.
    Run it after differentiating.
  }];
}

def ExpandComplexPass : Pass<"cel-expand-complex", "::mlir::ModuleOp"> {
  let summary = "Rewrites complex functions in terms of real ones";
  let description = [{
    Covers `log`, `sqrt`, `sin`, `cos`, `sinh`, `cosh`, `pow` and `sign`.
  }];
}

def ExpandMaximaPass : Pass<"cel-expand-maxima", "::mlir::ModuleOp"> {
  let summary = "Rewrites `cel.reduce_max` as maxima of halves";
  let description = [{
    Run it after differentiating, as the halves would split a tie unevenly.
  }];
}

def GradientPipelinePass : Pass<"cel-gradient-pipeline", "::mlir::ModuleOp"> {
  let summary = "Takes a model to its simplified value and gradients";
  let description = [{
    Checks, expands, simplifies and differentiates. A module that holds `avop`
    ops is left as it is.
  }];
  let options = [Option<"plan", "plan", "bool", "true",
                        "Split projections and hoist transforms">];
}

def DistributePass : Pass<"cel-distribute", "::mlir::ModuleOp"> {
  let summary = "Cuts out one rank's share of a model";
  let description = [{
    Run `--cel-gradient-pipeline` first. Each field gets an axis that the ranks
    divide, by a model of work and traffic. Variables and results of one shape
    share an axis, and every rank holds the scalars. Wherever a rank needs planes
    that another computes, the function gets a result marked `cel.sends` or a
    variable marked `cel.receives`. A parameter becomes the planes of it that
    this rank reads, named `axis:begin:end:name`.

    The work around a large exchange is repeated for up to four batches along an
    axis that it leaves alone, in successive rounds. A batch of a parameter has
    that cut after its own: `axis:begin:end,axis:begin:end:name`. The first cut
    is of the second one's planes.

    Exchanges that need no variable are left to a second function, which `setup`
    gives. Its results are the parameters `setup:0`, `setup:1` and so on. If
    any rank needs it, the module gets `cel.setup`. `cel.axes` has the axis of
    each variable, or -1.
  }];
  let options = [
    Option<"ranks", "ranks", "int64_t", "1", "How many ranks there are">,
    Option<"rank", "rank", "int64_t", "0", "The one whose share to keep">,
    ListOption<"axes", "axes", "int64_t", "Fixes the first variables' axes">,
    Option<"batchBytes", "batch-bytes", "int64_t", "8388608",
           "The smallest exchange to make in batches, for each 8 ranks">,
    Option<"setup", "setup", "bool", "false", "Keep the setup function instead">
  ];
}

#endif // CEL_DIALECT_CEL_TRANSFORMS_PASSES_TD
