//===- CelShapeOps.td - Ops that move or sum elements ------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELSHAPEOPS_TD
#define CEL_DIALECT_CEL_IR_CELSHAPEOPS_TD

include "cel/Dialect/Cel/IR/CelBase.td"

class Cel_ShapeOp<string mnemonic, string text, dag attributes, string format,
                  Type kind = Cel_Field>
    : Cel_Op<mnemonic, [SameOperandsAndResultElementType]> {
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
    (ins DenseI64ArrayAttr:$axes), "`axes` $axes", Cel_NumericField>;

def Cel_TransposeOp : Cel_ShapeOp<"transpose",
    "Result axis `i` is input axis `axes[i]`",
    (ins DenseI64ArrayAttr:$axes), "`axes` $axes">;

def Cel_ReshapeOp
    : Cel_ShapeOp<"reshape", "The same elements in C order", (ins), "">;

def Cel_SliceOp : Cel_ShapeOp<"slice", "`y[i] = x[starts + strides * i]`",
    (ins DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$strides),
    "`starts` $starts `strides` $strides"> {
  let description = [{
    - (C1) Strides are not zero; they may be negative.
    - (C2) Every element read lies inside the input.
  }];
}

def Cel_PadOp : Cel_ShapeOp<"pad",
    "`y[starts + strides * i] = x[i]`, and 0 elsewhere",
    (ins DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$strides),
    "`starts` $starts `strides` $strides"> {
  let description = "The adjoint of `cel.slice`, with the same constraints.";
}

def Cel_RollOp : Cel_Op<"roll", [SameOperandsAndResultType]> {
  let summary = "`y[(i + shifts) mod extents] = x[i]`";
  let arguments = (ins Cel_Field:$input, DenseI64ArrayAttr:$shifts);
  let results = (outs Cel_Field:$result);
  let assemblyFormat = "$input `shifts` $shifts attr-dict `:` type($result)";
}

def Cel_ConcatOp : Cel_Op<"concat", [SameOperandsAndResultElementType]> {
  let summary = "Joins fields along an existing axis";
  let arguments = (ins Variadic<Cel_Field>:$inputs, I64Attr:$axis);
  let results = (outs Cel_Field:$result);
  let assemblyFormat = [{
    $inputs `axis` $axis attr-dict `:` type($inputs) `->` type($result)
  }];
}

def Cel_ContractOp : Cel_Op<"contract", [SameOperandsAndResultElementType]> {
  let summary = "NumPy's `tensordot`";
  let arguments = (ins Cel_NumericField:$lhs, Cel_NumericField:$rhs,
                       DenseI64ArrayAttr:$lhs_axes,
                       DenseI64ArrayAttr:$rhs_axes);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = [{
    $lhs `axes` $lhs_axes `,` $rhs `axes` $rhs_axes attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

#endif // CEL_DIALECT_CEL_IR_CELSHAPEOPS_TD
