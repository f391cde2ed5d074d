//===- CelShapeOps.td - Ops that move or sum elements ------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELSHAPEOPS_TD
#define CEL_DIALECT_CEL_IR_CELSHAPEOPS_TD

include "cel/Dialect/Cel/IR/CelBase.td"

class Cel_ShapeOp<string mnemonic, string text, dag attributes, string format,
                  Type kind = Cel_AnyField, Trait body = Cel_View>
    : Cel_Op<mnemonic, [SameOperandsAndResultElementType, Cel_Axes, Cel_Linear,
                        body]> {
  let hasVerifier = 1;
  let summary = text;
  let arguments = !con((ins kind:$input), attributes);
  let results = (outs kind:$result);
  let assemblyFormat =
      "$input " # format # " attr-dict `:` type($input) `->` type($result)";
}

def Cel_BroadcastOp : Cel_ShapeOp<"broadcast", "Repeats a field along new axes",
    (ins DenseI64ArrayAttr:$axes), "`axes` $axes"> {
  let description = [{
    Input axis `i` becomes result axis `axes[i]`.

    - (C1) `axes` increases and has one entry for each input axis.
    - (C2) Each input extent is 1 or the extent that it becomes.
  }];
}

def Cel_ReduceOp : Cel_ShapeOp<"reduce", "Sums over axes, and drops them",
    (ins DenseI64ArrayAttr:$axes), "`axes` $axes", Cel_NumericField,
    Cel_SumOfTaps> {
  let description = [{
    - (C1) `axes` increases and lies in `[0, rank)`.
    - (C2) The result has the other axes of the input.
  }];
}

def Cel_ReduceMaxOp : Cel_Op<"reduce_max",
    [SameOperandsAndResultElementType, Cel_Axes, Cel_Differentiable]> {
  let summary = "The largest element along axes, which it drops";
  let description = [{
    NaN propagates, and a tie splits the derivative evenly. It has the
    constraints of `cel.reduce`.
  }];
  let hasVerifier = 1;
  let arguments = (ins Cel_RealField:$input, DenseI64ArrayAttr:$axes);
  let results = (outs Cel_RealField:$result);
  let assemblyFormat =
      "$input `axes` $axes attr-dict `:` type($input) `->` type($result)";
}

def Cel_TransposeOp : Cel_ShapeOp<"transpose",
    "Result axis `i` is input axis `axes[i]`",
    (ins DenseI64ArrayAttr:$axes), "`axes` $axes"> {
  let description = [{
    - (C1) `axes` names each input axis once.
    - (C2) The result has the input's extents in that order.
  }];
}

def Cel_ReshapeOp
    : Cel_ShapeOp<"reshape", "The same elements in C order", (ins), ""> {
  let description = "- (C1) Input and result have as many elements.";
}

def Cel_SliceOp : Cel_ShapeOp<"slice", "`y[i] = x[starts + strides * i]`",
    (ins DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$strides),
    "`starts` $starts `strides` $strides"> {
  let description = [{
    - (C1) Strides are not zero; they may be negative.
    - (C2) Every element read lies inside the input.
    - (C3) Input, result, `starts` and `strides` have the same number of axes.
  }];
}

def Cel_PadOp : Cel_ShapeOp<"pad",
    "`y[starts + strides * i] = x[i]`, and 0 elsewhere",
    (ins DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$strides),
    "`starts` $starts `strides` $strides"> {
  let description = "The adjoint of `cel.slice`, with the same constraints.";
}

def Cel_RollOp : Cel_Op<"roll",
    [SameOperandsAndResultType, Cel_Axes, Cel_Linear, Cel_View]> {
  let summary = "`y[(i + shifts) mod extents] = x[i]`";
  let description = "- (C1) There is one shift for each axis.";
  let hasVerifier = 1;
  let arguments = (ins Cel_Field:$input, DenseI64ArrayAttr:$shifts);
  let results = (outs Cel_Field:$result);
  let assemblyFormat = "$input `shifts` $shifts attr-dict `:` type($result)";
}

def Cel_WindowSumOp : Cel_Op<"window_sum",
    [SameOperandsAndResultElementType, Cel_Axes, Cel_Linear, Cel_SumOfTaps]> {
  let summary = "`y[i] = sum(x[(offset + stride * i + k) / dilation])` over `k`";
  let description = [{
    The sum is along one axis, for `0 <= k < width`. An index that is no whole
    number adds nothing. Nor does one outside the axis, unless it is `periodic`.

    - (C1) `0 <= axis < rank`, and input and result agree on every other axis.
    - (C2) `width`, `stride` and `dilation` are from 1 to 1,024, and the stride or
      the dilation is 1. `-width < offset <= 0`.
    - (C3) A periodic sum keeps its shape, and has stride and dilation 1.

    Example: `%y = cel.window_sum %x axis 0 width 2 offset 0 stride 2 dilation 1
    : tensor<8xf32> -> tensor<4xf32>`
  }];
  let arguments = (ins Cel_NumericField:$input, I64Attr:$axis, I64Attr:$width,
                       I64Attr:$offset, I64Attr:$stride, I64Attr:$dilation,
                       UnitAttr:$periodic);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = [{
    $input `axis` $axis `width` $width `offset` $offset `stride` $stride
    `dilation` $dilation (`periodic` $periodic^)? attr-dict
    `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

class Cel_IndexedOp<string mnemonic, Type values> : Cel_Op<mnemonic,
    [AllElementTypesMatch<["input", "result"]>, Cel_Axes, Cel_Linear]> {
  let hasVerifier = 1;
  let arguments = (ins values:$input, Cel_Positions:$positions,
                       I64Attr:$axis, DefaultValuedAttr<I64Attr, "0">:$batch);
  let results = (outs values:$result);
  let assemblyFormat = [{
    $input `at` $positions `axis` $axis (`batch` $batch^)? attr-dict
    `:` type($input) `,` type($positions) `->` type($result)
  }];
}

def Cel_TakeOp : Cel_IndexedOp<"take", Cel_Field> {
  let summary = "`y[i] = x[positions[i]]` along one axis";
  let description = [{
    The axes of `positions` take the place of `axis`, and a position outside that
    axis gives 0. The first `batch` axes of `positions` are instead the ones just
    before `axis`, so that each item of a batch has positions of its own.

    - (C1) `0 <= batch <= axis < rank`.
    - (C2) `positions` has those `batch` axes, and at least one more.
    - (C3) The result has the shape that this gives.

    Example: `%y = cel.take %x at %p axis 0 : tensor<9xf32>, tensor<2x3xi32> -> tensor<2x3xf32>`
  }];
}

def Cel_ScatterAddOp : Cel_IndexedOp<"scatter_add", Cel_NumericField> {
  let summary = "`y[j] = sum(x[i])` over all `i` with `positions[i] = j`";
  let description = [{
    The adjoint of `cel.take`, with its constraints on input and result swapped.
    A position outside the axis adds nothing. The terms are added in f64, in an
    order that never depends on the threads.
  }];
}

def Cel_GatherOp : Cel_Op<"gather",
    [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "`y[i] = sum(x[sources[k, i]])` over `k`, along one axis";
  let description = [{
    A position is rounded towards zero, and adds nothing if it is then outside
    the axis. `targets` promises the same pairs the other way round: its column
    `j` has each `i` as often as column `i` of `sources` has `j`. `--cel-expand`
    makes it a sum of takes, whose adjoint needs no `targets`.

    - (C1) `0 <= axis < rank`.
    - (C2) Input and result agree on every other axis.
    - (C3) `sources` is a matrix with a column for each position of the result
      along `axis`, and `targets` is one for those of the input.
    - (C4) Neither has more than 2^24 columns, which f32 can number.
  }];
  let hasVerifier = 1;
  let arguments = (ins Cel_NumericField:$input, Cel_RealField:$sources,
                       Cel_RealField:$targets, I64Attr:$axis);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = [{
    $input `from` $sources `to` $targets `axis` $axis attr-dict
    `:` type($input) `,` type($sources) `,` type($targets) `->` type($result)
  }];
}

def Cel_ConcatOp : Cel_Op<"concat", [SameOperandsAndResultElementType]> {
  let summary = "Joins fields along an existing axis";
  let description = [{
    - (C1) `0 <= axis < rank`.
    - (C2) Inputs and result agree on every other axis.
    - (C3) The extents along `axis` add up to the result's.
  }];
  let hasVerifier = 1;
  let arguments = (ins Variadic<Cel_Field>:$inputs, I64Attr:$axis);
  let results = (outs Cel_Field:$result);
  let assemblyFormat = [{
    $inputs `axis` $axis attr-dict `:` type($inputs) `->` type($result)
  }];
}

def Cel_ContractOp : Cel_Op<"contract", [SameOperandsAndResultElementType,
    Cel_Axes, Cel_Differentiable, Cel_Linear, Cel_Product]> {
  let summary = "NumPy's `tensordot`";
  let description = [{
    With `strong`, its products are those of `cel.strong_mul`.

    - (C1) Each list names distinct axes of its operand.
    - (C2) Paired axes have equal extents.
    - (C3) The result has the other axes of `lhs`, then those of `rhs`.
    - (C4) The field of all products is within the limits on rank and size.
  }];
  let hasVerifier = 1;
  let arguments = (ins Cel_NumericField:$lhs, Cel_NumericField:$rhs,
                       DenseI64ArrayAttr:$lhs_axes,
                       DenseI64ArrayAttr:$rhs_axes, UnitAttr:$strong);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = [{
    (`strong` $strong^)? $lhs `axes` $lhs_axes `,` $rhs `axes` $rhs_axes
    attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

#endif // CEL_DIALECT_CEL_IR_CELSHAPEOPS_TD
