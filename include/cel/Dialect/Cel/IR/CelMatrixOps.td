//===- CelMatrixOps.td - Batches of small matrices ---------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELMATRIXOPS_TD
#define CEL_DIALECT_CEL_IR_CELMATRIXOPS_TD

include "cel/Dialect/Cel/IR/CelBase.td"

// The last two axes are rows and columns, and the others a batch.
class Cel_MatrixOp<string mnemonic, string text, Type kind>
    : Cel_Op<mnemonic, [Cel_Axes, Cel_Differentiable]> {
  let summary = text;
  let arguments = (ins Cel_NumericField:$input);
  let results = (outs kind:$result);
  let assemblyFormat =
      "operands attr-dict `:` type(operands) `->` type($result)";
  let hasVerifier = 1;
}

def Cel_InverseOp
    : Cel_MatrixOp<"inverse", "The inverse of each matrix", Cel_NumericField> {
  let description = [{
    The last two axes are rows and columns. A singular matrix gives infinities
    or NaN. `--cel-expand-matrices` lowers this op and the next four.

    - (C1) The matrices are square, with at most 1,024 columns.
    - (C2) The result has the type of the input.

    Example: `%y = cel.inverse %a : tensor<9x3x3xf32> -> tensor<9x3x3xf32>`
  }];
}

def Cel_EigenvectorsOp : Cel_MatrixOp<"eigenvectors",
    "Orthonormal eigenvectors of Hermitian matrices, as columns",
    Cel_NumericField> {
  let description = [{
    They are in the order of rising eigenvalues, and their phases are arbitrary.
    The derivative leaves out rotations among vectors whose eigenvalues agree to
    rounding. It has the constraints of `cel.inverse`.
  }];
}

def Cel_EigenvaluesOp : Cel_MatrixOp<"eigenvalues",
    "The rising eigenvalues of Hermitian matrices", Cel_RealField> {
  let description = [{
    - (C1) The matrices are square, with at most 1,024 columns.
    - (C2) The result has a real number for each column.
  }];
}

def Cel_SingularValuesOp : Cel_MatrixOp<"singular_values",
    "The falling singular values of each matrix", Cel_RealField> {
  let description = [{
    One that is zero to rounding has the derivative 0.

    - (C1) There are at most 1,024 columns, and at least as many rows.
    - (C2) The result has a real number for each column.
  }];
}

def Cel_ShrinkOp : Cel_MatrixOp<"shrink",
    "Lowers each singular value by a threshold, as far as 0", Cel_NumericField> {
  let description = [{
    This is the proximal map of the nuclear norm.

    - (C1) There are at most 1,024 columns, and at least as many rows.
    - (C2) The result has the type of the input.
    - (C3) `threshold` has a real number for each matrix.
  }];
  let arguments = (ins Cel_NumericField:$input, Cel_RealField:$threshold);
}

#endif // CEL_DIALECT_CEL_IR_CELMATRIXOPS_TD
