//===- SolverPasses.td - What solvers need to know ---------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_TRANSFORMS_SOLVERPASSES_TD
#define CEL_DIALECT_CEL_TRANSFORMS_SOLVERPASSES_TD

include "mlir/Pass/PassBase.td"

def FindStructurePass : Pass<"cel-find-structure", "::mlir::ModuleOp"> {
  let summary = "Simplifies an objective, and says what kind it is";
  let description = [{
    An objective is a smooth part plus a penalty. The penalty holds each `abs`
    of an affine field, and each `sqrt` of a weighted sum of squares of such
    fields, that enters the objective only as a term with a fixed weight.
    The function gets `cel.structure`, a list of the words that hold:

    - `penalty`: there is one.
    - `separable`: each of its lengths depends on one element of one variable.
    - `quadratic`: the smooth part is a polynomial of at most second degree.
    - `least_squares`: it is a weighted sum of squares, plus affine terms.
  }];
}

def ExtractSmoothPass : Pass<"cel-extract-smooth", "::mlir::ModuleOp"> {
  let summary = "Drops the penalty from an objective";
  let description = "Run `--cel-find-structure` first.";
}

def ExtractPenaltyPass : Pass<"cel-extract-penalty", "::mlir::ModuleOp"> {
  let summary = "Turns an objective into a step in the dual of its penalty";
  let description = [{
    Each term of the penalty sums the lengths of `u = K x + b` with weights `w`.
    For its dual `y`, the function computes

    ```
    y0 = y + momentum (y - previous)
    y1 = y0 + step (K x + shift b), shortened wherever it exceeds reach w
    ```

    Its new variables are the f64 scalars `momentum`, `reach` and `shift`, and
    for each term its `step` and then `y` and `previous` for each part of `u`.
    Its results are six f64 sums over all terms: the penalty, `dot(y1, u)`,
    `norm2(y1 - y0) / step`, `dot(y0 - y1, y1 - y) / step`, `norm2(y1) / step`,
    and the weights that are negative. Then come the adjoint of `K` on `y1`, for
    each of `x`, and each `y1`. Run `--cel-find-structure` first.
  }];
}

def ExtractDiagonalPass : Pass<"cel-extract-diagonal", "::mlir::ModuleOp"> {
  let summary = "Turns a sum of squares into its Gauss-Newton diagonal";
  let description = [{
    Carries the weight of each residual back through the squares of the slopes,
    to give one field like each variable. That is exact where a residual element
    depends on a variable's element along only one path. The two parts of a
    complex element share their mean. Run `--cel-find-structure` first.
  }];
}

#endif // CEL_DIALECT_CEL_TRANSFORMS_SOLVERPASSES_TD
