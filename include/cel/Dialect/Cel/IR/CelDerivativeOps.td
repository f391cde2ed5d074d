//===- CelDerivativeOps.td - Derivatives as expressions ----*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELDERIVATIVEOPS_TD
#define CEL_DIALECT_CEL_IR_CELDERIVATIVEOPS_TD

include "cel/Dialect/Cel/IR/CelBase.td"

// Not pure, so that no two are merged and no rule looks through one.
def Cel_WatchOp : Op<Cel_Dialect, "watch",
                     [Cel_WithinLimits, SameOperandsAndResultType]> {
  let summary = "A copy of a field, for derivatives to be taken in";
  let description = [{
    Simplification keeps the value of each field as a function of arguments and
    watched fields, and so keeps its derivatives in those.

    Example: `%w = cel.watch %x : tensor<8xf64>`
  }];
  let arguments = (ins Cel_NumericField:$input);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Cel_TypesFollow<string follower, string leader>
    : RangedTypesMatchWith<follower # " have the types of " # leader, leader,
          follower, "::llvm::make_range($_self.begin(), $_self.end())">;

def Cel_JvpOp : Cel_Op<"jvp", [AttrSizedOperandSegments,
    Cel_TypesFollow<"tangents", "inputs">,
    Cel_TypesFollow<"results", "outputs">]> {
  let summary = "The derivative of fields along a direction";
  let description = [{
    Result `i` is the rate at which `outputs[i]` changes when each input moves
    along its tangent.

    - (C1) There is at least one output and one input.
    - (C2) Each input is a block argument or a `cel.watch`, and is named once.

    Example: `%t = cel.jvp %y wrt %x along %v : tensor<f64> wrt tensor<8xf64>`
  }];
  let arguments = (ins Variadic<Cel_NumericField>:$outputs,
                       Variadic<Cel_NumericField>:$inputs,
                       Variadic<Cel_NumericField>:$tangents);
  let results = (outs Variadic<Cel_NumericField>:$results);
  let assemblyFormat = [{
    $outputs `wrt` $inputs `along` $tangents attr-dict
    `:` type($outputs) `wrt` type($inputs)
  }];
  let hasVerifier = 1;
}

def Cel_VjpOp : Cel_Op<"vjp", [AttrSizedOperandSegments,
    Cel_TypesFollow<"cotangents", "outputs">,
    Cel_TypesFollow<"results", "inputs">]> {
  let summary = "The adjoint of a derivative";
  let description = [{
    Result `i` is the gradient in `inputs[i]` of the sum of
    `dot(outputs[k], cotangents[k])`, with the cotangents held fixed. With
    `linear`, outputs that are not linear in the inputs are an error.

    It has the constraints of `cel.jvp`.

    Example: `%g = cel.vjp %y wrt %x along %u : tensor<f64> wrt tensor<8xf64>`
  }];
  let arguments = (ins Variadic<Cel_NumericField>:$outputs,
                       Variadic<Cel_NumericField>:$inputs,
                       Variadic<Cel_NumericField>:$cotangents,
                       UnitAttr:$linear);
  let results = (outs Variadic<Cel_NumericField>:$results);
  let assemblyFormat = [{
    (`linear` $linear^)? $outputs `wrt` $inputs `along` $cotangents attr-dict
    `:` type($outputs) `wrt` type($inputs)
  }];
  let hasVerifier = 1;
}

#endif // CEL_DIALECT_CEL_IR_CELDERIVATIVEOPS_TD
