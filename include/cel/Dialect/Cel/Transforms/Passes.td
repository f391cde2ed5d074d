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
  let summary = "Rewrites stencils, convolutions and joins as simpler ops";
  let description = [{
    A stencil's taps become slices, pads, rolls and broadcasts, whose adjoints
    are gathers again, and its body applies to whole fields. `cel.convolve`
    becomes shifted products or Fourier transforms, `cel.contract` a sum of
    products, `cel.gather` a sum of takes, and `cel.concat` a sum of pads. A
    `cel.keep_sign` is dropped unless the sign reaches a result, or an op such
    as `cel.log` that depends on it.
  }];
  let options = [Option<"keepContractions", "keep-contractions", "bool", "false",
                        "Leave `cel.contract` whole, for the planner">];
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

def EmbedToeplitzPass : Pass<"cel-embed-toeplitz", "::mlir::ModuleOp"> {
  let summary = "Writes a squared NUFFT residual as a convolution";
  let description = [{
    The NUFFT is a `cel.interpolate` with the attribute `cel.fourier`, at fixed
    coordinates. Fixed weights, masks and offsets may lie between it and the
    norm, and its frames may be sums over a fixed basis. The new value is a
    difference of large terms, and so has fewer digits. It is chosen only where
    it should be several times as fast.
  }];
  let options = [Option<"always", "always", "bool", "false",
                        "Ignore the cost model">];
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

#endif // CEL_DIALECT_CEL_TRANSFORMS_PASSES_TD
