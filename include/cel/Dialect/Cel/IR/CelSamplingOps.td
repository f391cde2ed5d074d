//===- CelSamplingOps.td - Between grid points -------------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELSAMPLINGOPS_TD
#define CEL_DIALECT_CEL_IR_CELSAMPLINGOPS_TD

include "cel/Dialect/Cel/IR/CelBase.td"

class Cel_SamplingOp<string mnemonic, Trait segments, dag more, string format>
    : Cel_Op<mnemonic, [AllElementTypesMatch<["input", "result"]>, segments,
                        Cel_Axes, Cel_Differentiable, Cel_Linear]> {
  let hasVerifier = 1;
  let arguments = !con(
      (ins Cel_NumericField:$input, Variadic<Cel_Positions>:$positions,
           Variadic<Cel_RealField>:$fractions),
      more,
      (ins TypedArrayAttrBase<F64ElementsAttr, "kernels">:$kernels,
           DenseI64ArrayAttr:$batch, UnitAttr:$periodic));
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = [{
    $input `at` `(` $positions `)` `plus` `(` $fractions `)`
  }] # format # [{
    `batch` $batch (`periodic` $periodic^)? `kernels` $kernels attr-dict
    `:` functional-type(operands, results)
  }];
}

def Cel_InterpolateOp
    : Cel_SamplingOp<"interpolate", SameVariadicOperandSize, (ins), ""> {
  let summary = "Samples a grid through a separable kernel";
  let description = [{
    The grid is the last axes of the input, and each of them has a field of
    positions, a field of fractions and a kernel. Row `j` of a kernel with `w`
    rows is a polynomial `P[j]`, lowest power first. Along one axis,
    `y[s] = sum(P[j](fractions[s]) x[positions[s] - (w - 1) + j])` over `j`, so
    a position is that of the last tap. A tap outside the grid is 0. With
    `periodic` it wraps around instead, and a position outside the grid stands
    for the last one.

    The result has the input's leading axes, and then those of the samples.
    Positions and fractions have the leading axes that `batch` names, and then
    those of the samples. The op is linear in its input. Its derivative in a
    fraction is the same op with the derivative of that kernel.

    - (C1) There are 1 to 4 kernels, and as many positions and fractions.
    - (C2) A kernel has 1 to 32 rows, of 1 to 64 coefficients.
    - (C3) `batch` increases, and names leading axes.
    - (C4) The shapes are as above, with at least one axis of samples.
    - (C5) Positions are `i32`, and the grid's extents are below 2^30. Fractions
      have the precision of the input.

    ```mlir
    %y = cel.interpolate %x at (%p) plus (%t) batch []
        kernels [dense<[[1.0, -1.0], [0.0, 1.0]]> : tensor<2x2xf64>]
        : (tensor<9xf32>, tensor<5xi32>, tensor<5xf32>) -> tensor<5xf32>
    ```
  }];
}

def Cel_SpreadOp : Cel_SamplingOp<"spread", AttrSizedOperandSegments,
    (ins Optional<Cel_Positions>:$starts), "(`sorted` $starts^)?"> {
  let summary = "Adds samples to a grid through a separable kernel";
  let description = [{
    The adjoint of `cel.interpolate`, with its constraints on input and result
    swapped. Terms are added in an order that never depends on the threads.

    `starts` promises that the samples are sorted by their first position, or
    by all of them: `starts[p]` of them come before those at `p`. Along an axis,
    those that miss the grid come last. The planner adds it, so that each slab
    or cell of the grid can find its own samples.

    - (C6) With `starts` there is one axis of samples. `starts` has the axes of
      `batch`, and then the positions that reach the grid, along its first axis
      or along each. Its last axis has one more entry.
  }];
}

#endif // CEL_DIALECT_CEL_IR_CELSAMPLINGOPS_TD
