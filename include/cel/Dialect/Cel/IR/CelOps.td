//===- CelOps.td - Transforms, stencils and derivatives ----*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELOPS_TD
#define CEL_DIALECT_CEL_IR_CELOPS_TD

include "cel/Dialect/Cel/IR/CelDerivativeOps.td"
include "cel/Dialect/Cel/IR/CelLoopOps.td"
include "cel/Dialect/Cel/IR/CelMatrixOps.td"
include "cel/Dialect/Cel/IR/CelPointwiseOps.td"
include "cel/Dialect/Cel/IR/CelSamplingOps.td"
include "cel/Dialect/Cel/IR/CelShapeOps.td"

def Cel_ConstantOp : Cel_Op<"constant", [Cel_Axes]> {
  let summary = "A field with the same value everywhere";
  let description = [{
    The value is `re + i im`; a mask is true where `re` is not 0. Data are
    arguments, never constants.

    - (C1) Only a complex field has an imaginary part.
    - (C2) A position is a whole number that fits its type.

    Example: `%i = cel.constant 0.0 imag 1.0 : tensor<8xcomplex<f32>>`
  }];
  let arguments = (ins F64Attr:$re, DefaultValuedAttr<F64Attr, "0.0">:$im);
  let results = (outs Cel_AnyField:$result);
  let assemblyFormat = "$re (`imag` $im^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

class Cel_FourierOp<string mnemonic>
    : Cel_Op<mnemonic, [SameOperandsAndResultType, Cel_Axes, Cel_Linear]> {
  let arguments = (ins Cel_ComplexField:$input, DenseI64ArrayAttr:$axes,
                       UnitAttr:$centered);
  let results = (outs Cel_ComplexField:$result);
  let assemblyFormat = [{
    $input `axes` $axes (`centered` $centered^)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Cel_FtOp : Cel_FourierOp<"ft"> {
  let summary = "Unitary Fourier transform";
  let description = [{
    Along each of `axes`, `y[k] = sum_j x[j] exp(-2 pi i (j - c) (k - c) / n) /
    sqrt(n)`, where `n` is the extent and `c` is `n / 2` rounded down if
    `centered`, else 0. This scaling makes `cel.ift` both inverse and adjoint.

    - (C1) `axes` increases and lies in `[0, rank)`.

    Example: `%y = cel.ft %x axes [0, 1] centered : tensor<8x9xcomplex<f64>>`
  }];
}

def Cel_IftOp : Cel_FourierOp<"ift"> {
  let summary = "Inverse and adjoint of `cel.ft`";
}

def Cel_DotOp : Cel_Op<"dot", [Cel_Axes, Cel_Differentiable, Cel_Linear,
    Cel_Product,
    AllTypesMatch<["lhs", "rhs"]>,
    TypesMatchWith<"result is a real scalar of the same precision", "lhs",
                   "result", "::mlir::cel::getRealScalarType($_self)">]> {
  let summary = "The real inner product `Re sum(conj(a) b)`";
  let arguments = (ins Cel_NumericField:$lhs, Cel_NumericField:$rhs);
  let results = (outs Cel_RealField:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs)";
}

def Cel_ConvolveOp : Cel_Op<"convolve", [SameOperandsAndResultElementType]> {
  let summary = "`y[i] = sum(kernel[j] x[i + starts - j])` over `j`";
  let description = [{
    The kernel applies to the last axes. The field is 0 outside its bounds, or
    with `periodic` wraps around. `--cel-expand` picks the `method`, unless it is
    given.

    - (C1) The kernel has at least one axis, and no more than the input.
    - (C2) Input and result have the same rank and the same leading axes.
    - (C3) `starts` has an entry for each axis of the kernel, inside that axis.
    - (C4) The result ends within the full convolution. With `periodic` it has
      the shape of the input, and the kernel fits in that.
    - (C5) The direct method has at most 1,024 taps.

    Example: `%y = cel.convolve %x, %k starts [1] : tensor<8xf32>, tensor<3xf32> -> tensor<8xf32>`
  }];
  let arguments = (ins Cel_NumericField:$input, Cel_NumericField:$kernel,
                       DenseI64ArrayAttr:$starts, UnitAttr:$periodic,
                       OptionalAttr<Cel_ConvolutionMethod>:$method);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = [{
    $input `,` $kernel `starts` $starts (`periodic` $periodic^)?
    (`method` $method^)? attr-dict
    `:` type($input) `,` type($kernel) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Cel_KeepSignOp : Cel_Op<"keep_sign", [Cel_Differentiable,
    AllTypesMatch<["input", "result"]>,
    AllElementTypesMatch<["input", "field", "kernel"]>]> {
  let summary = "A convolution that rounding cannot make negative";
  let description = [{
    `input` is the convolution of the last axes of `field` with `kernel`, and so
    is the result. Transforms compute it with an error that follows the largest
    element. So where neither the kernel nor one item of the field's batch has a
    negative element, compiled code raises that item's result to at least
    `eps^2 mean(field) sum(kernel)`. The derivative is that of `input`.

    - (C1) `kernel` has no more axes than `field`.
    - (C2) `input` and `field` have the same rank and the same batch.

    Example: `%z = cel.keep_sign %y, %x, %k : tensor<8xf32>, tensor<8xf32>, tensor<3xf32>`
  }];
  let arguments = (ins Cel_RealField:$input, Cel_RealField:$field,
                       Cel_RealField:$kernel);
  let results = (outs Cel_RealField:$result);
  let assemblyFormat = [{
    $input `,` $field `,` $kernel attr-dict
    `:` type($input) `,` type($field) `,` type($kernel)
  }];
  let hasVerifier = 1;
}

def Cel_DifferentialOp : Cel_Op<"differential", [SameOperandsAndResultType]> {
  let summary = "The differential `dX` of a variable";
  let description = "- (C1) The input is an argument of the function.";
  let hasVerifier = 1;
  let arguments = (ins Cel_NumericField:$input);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Cel_StencilZipOp : Cel_Op<"stencil_zip", [IsolatedFromAbove,
    SameOperandsAndResultShape]> {
  let summary = "Combines neighbours at fixed offsets";
  let description = [{
    Each operand is a tap: block argument `i` is the scalar
    `inputs[i][position + offsets[i]]`. Offsets address the last axes, and
    `boundaries` names one of `zero`, `periodic`, `clamp`, `reflect` and
    `interior` for each of them.

    - (C1) `boundaries` holds those names, and no more of them than the rank.
    - (C2) Each input has one list of offsets, with an entry for each boundary.
    - (C3) Block argument `i` is a scalar of the element type of input `i`.
    - (C4) The body holds scalar constants and pointwise ops.
    - (C5) The body yields one scalar of the element type of each result.

    ```mlir
    %d = cel.stencil_zip %u, %u offsets [[1], [-1]] boundaries ["zero"]
        : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32> {
    ^bb0(%right: tensor<f32>, %left: tensor<f32>):
      %0 = cel.sub %right, %left : tensor<f32>
      cel.yield %0 : tensor<f32>
    }
    ```
  }];
  let arguments = (ins Variadic<Cel_Field>:$inputs,
      TypedArrayAttrBase<I64ArrayAttr, "lists of offsets">:$offsets,
      StrArrayAttr:$boundaries);
  let results = (outs Variadic<Cel_Field>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $inputs `offsets` $offsets `boundaries` $boundaries attr-dict
    `:` type($inputs) `->` type($results) $body
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Cel_YieldOp : Cel_Op<"yield", [Terminator,
    ParentOneOf<["StencilZipOp", "IterateOp"]>]> {
  let summary = "The results of a stencil at one position, or of a step";
  let arguments = (ins Variadic<Cel_AnyField>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif // CEL_DIALECT_CEL_IR_CELOPS_TD
