//===- Passes.td - What solvers need to know ---------------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_SOLVER_PASSES_TD
#define CEL_DIALECT_CEL_SOLVER_PASSES_TD

include "mlir/Pass/PassBase.td"

def BuildSolverPass : Pass<"cel-build-solver", "::mlir::ModuleOp"> {
  let summary = "Chooses a method for an objective, and derives its programs";
  let description = [{
    Runs `--cel-find-structure`, chooses a method or refuses an unsuitable one,
    and runs the `--cel-extract` passes that the method needs. Each program
    becomes a nested module, and `@whole` is the objective as it was given.

    | Objective | Method | Further programs |
    |---|---|---|
    | With a penalty | `proximal` | `@smooth`, `@penalty` |
    | Quadratic | `cg` | |
    | A batch of small problems, or one small fit | `lm` | `@fit`, `@step` |
    | Any other | `lbfgs` | |
    | Only on request | `gauss-newton` | `@normal` |

    A least-squares objective also gets `@diagonal`, unless `lm` is its only
    method. The module's attribute `cel.solver` names each program, and holds:

    - `method`. For `proximal`, the runtime tests whether the penalty's operator
      is orthogonal, and takes `fista` if it is and `primal-dual` if not.
    - `fallback = "lbfgs"`, if the pass chose a method that the data may rule
      out: `cg` by bounds, `proximal` by a negative weight, and `lm` by a single
      fit whose minimum is not unique.
    - `quadratic` and `separable`, as in `cel.structure`.
    - `variables` and `duals`, the numbers of primal and dual arrays.
    - `problems`, the shape of the batch for `lm`.

    `cel-translate` compiles the result to one object, for `celSolverCreate`.
  }];
  let options = [
    Option<"method", "method", "std::string", "\"auto\"",
           "auto, lbfgs, cg, fista, primal-dual, lm or gauss-newton">,
    Option<"prox", "prox", "bool", "false",
           "The caller adds a proximal map of its own, which needs FISTA">,
    Option<"distributed", "distributed", "bool", "false",
           "The programs will be divided among MPI ranks">,
    Option<"gpu", "gpu", "bool", "false", "The programs will run on a GPU">
  ];
}

def FindStructurePass : Pass<"cel-find-structure", "::mlir::ModuleOp"> {
  let summary = "Simplifies an objective, and classifies it";
  let description = [{
    An objective is a smooth part plus a non-smooth penalty. The penalty's terms
    are L1 norms (`abs` of an affine field) and group norms (`sqrt` of a weighted
    sum of squares of affine fields), with weights that no variable affects.
    The function gets `cel.structure`, a list of the words that hold:

    - `penalty`: the objective has a penalty.
    - `separable`: each norm in it depends on one element of one variable, so its
      proximal map is soft thresholding.
    - `quadratic`: the smooth part is a polynomial of at most second degree.
    - `residuals`: it is a weighted sum of squares, plus affine terms.
    - `least_squares`: the same, and `--cel-extract-diagonal` handles its ops.
    - `independent`: there is no penalty, and the objective is a sum of
      problems that share no unknown and have at most 16 each.
    - `batched`: there is more than one such problem.
    - `scored`: Fisher scoring applies to them. Their curvature needs only first
      derivatives, as that of squares and of Poisson likelihoods does.
  }];
}

def ExtractSmoothPass : Pass<"cel-extract-smooth", "::mlir::ModuleOp"> {
  let summary = "Drops the penalty from an objective";
  let description = "Run `--cel-find-structure` first.";
}

def ExtractPenaltyPass : Pass<"cel-extract-penalty", "::mlir::ModuleOp"> {
  let summary = "Builds a projected gradient step in the dual of the penalty";
  let description = [{
    Each term of the penalty sums the norms of `u = K x + b` with weights `w`.
    For its dual variable `y`, the function computes

    ```
    y0 = y + momentum (y - previous)
    y1 = y0 + step (K x + shift b), projected onto the balls of radius reach w
    ```

    Its new variables are the f64 scalars `momentum`, `reach` and `shift`, and
    for each term its `step` and then `y` and `previous` for each part of `u`.
    A small real L1 term also has a `gain`, a diagonal preconditioner that
    multiplies its step element by element.

    Its results are six f64 sums over all terms: the penalty, `dot(y1, u)`,
    `norm2(y1 - y0) / step`, `dot(y0 - y1, y1 - y) / step`, `norm2(y1) / step`,
    and the sum of the negative weights. Then come the adjoint of `K` on `y1`, for
    each of `x`, and each `y1`. Run `--cel-find-structure` first.
  }];
}

def ExtractDiagonalPass : Pass<"cel-extract-diagonal", "::mlir::ModuleOp"> {
  let summary = "Builds the diagonal of the Gauss-Newton matrix";
  let description = [{
    Back-propagates the weight of each residual through the squared partial
    derivatives, to give one field like each variable. That is exact where a
    residual element depends on a variable's element along only one path. The
    real and imaginary parts of an element get the mean of their two entries.
    Run `--cel-find-structure` first.
  }];
}

def ExtractFitPass : Pass<"cel-extract-fit", "::mlir::ModuleOp"> {
  let summary = "Evaluates a block of independent problems, one in each lane";
  let description = [{
    The axes that number the problems become one last axis of lanes. Each
    variable, and each parameter that differs between problems, gets a new
    variable `cel.lanes.MAP:NAME` for one block of it. `MAP` has a character for
    each axis of `NAME`: `0` for the first axis of the problems, `1` for the
    second, and `.` for any other. The old arguments stay, for the solver to
    gather from.

    Each result has a number for each lane: the value, the sum of squared
    derivatives over curvatures, a bound on the rounding in the value, and the number of
    residuals, which is 0 unless all terms are squares. Then come the gradient,
    the diagonal of the curvature, and its upper triangle by rows. The curvature
    is Gauss-Newton's for squares, Fisher's for `m - y log(m)`, and the Hessian
    for all other terms. Run `--cel-find-structure` first.
  }];
  let options = [
    Option<"gpu", "gpu", "bool", "false", "One block holds all the problems">
  ];
}

def ExtractStepPass : Pass<"cel-extract-step", "::mlir::ModuleOp"> {
  let summary = "Builds one Levenberg-Marquardt step for a block of problems";
  let description = [{
    The function takes each problem's state, the results of `--cel-extract-fit`
    at its trial point, its bounds and the tolerance. It accepts or rejects that
    point, tests for a minimum, and solves for the next one in f64. Its results
    are the new state, a `CelStop` and the standard errors. It depends only on
    the precision and the numbers of unknowns and lanes, so models share its
    code. Run `--cel-find-structure` first.
  }];
  let options = [
    Option<"gpu", "gpu", "bool", "false", "One block holds all the problems">
  ];
}

def ExtractNormalPass : Pass<"cel-extract-normal", "::mlir::ModuleOp"> {
  let summary = "Builds a conjugate gradient step on the normal equations";
  let description = [{
    With `H` the Gauss-Newton matrix of a sum of squares and `m` a diagonal
    preconditioner, the function computes

    ```
    d1 = dot(r, m r) / previous d - m r
    q = H d1 + damping d1 / m
    s1 = s + a d1,  r1 = r + a q,  where a = dot(r, m r) / dot(d1, q)
    ```

    Its new variables are the f64 scalars `damping` and `previous`, and then
    `m`, `s`, `r` and `d`, each for every variable. Its results are the f64
    scalars `dot(r, m r)`, `dot(d1, q)` and `dot(r1, m r1)`, and then `s1`, `r1`
    and `d1`. Run `--cel-find-structure` first.
  }];
}

def ExtractAdjointPass : Pass<"cel-extract-adjoint", "::mlir::ModuleOp"> {
  let summary = "Builds the linear system that differentiates a minimiser";
  let description = [{
    The new objective is `dot(u, H u) / 2 - dot(c, u)`, where `H` is the old
    one's Hessian and `u` has the old variables' names. For each variable `x`
    there are the parameters `cel.point.x`, `cel.cotangent.x`, and the mask
    `cel.free.x`, outside which `u` counts as 0. Run `--cel-find-structure`
    first.
  }];
}

def ExtractSensitivityPass
    : Pass<"cel-extract-sensitivity", "::mlir::ModuleOp"> {
  let summary = "Pulls the solution of the adjoint system back to parameters";
  let description = [{
    Adds a variable `cel.adjoint.x` for each `x`, to hold `u`. The results are
    the gradients of `-dot(grad f, u)` in the chosen parameters. Run
    `--cel-find-structure` first.
  }];
  let options = [
    ListOption<"parameters", "parameters", "unsigned",
               "Their positions among the function's arguments">
  ];
}

#endif // CEL_DIALECT_CEL_SOLVER_PASSES_TD
