//===- CelLoopOps.td - Time loops --------------------------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELLOOPOPS_TD
#define CEL_DIALECT_CEL_IR_CELLOOPOPS_TD

include "cel/Dialect/Cel/IR/CelBase.td"

def Cel_IterateOp : Cel_Op<"iterate", [IsolatedFromAbove,
    AttrSizedOperandSegments]> {
  let summary = "Applies a step to some states, again and again";
  let description = [{
    At step `t` the body takes the states, row `t` of each input, and the
    captures. It yields the next states, and then row `t` of each output. The
    results are the last states and the outputs. `t` counts up, or down if the
    loop is `reverse`.

    An output that yields one of the body's states as it came is a *history*.
    The derivatives of a loop are loops that take its histories as inputs. With
    `checkpoints`, histories that only one loop in the other direction reads are
    not stored: that many sets of states are kept, and the rest computed again.
    `memory` is the budget in bytes from which that number is chosen.

    - (C1) `0 <= steps < 2^31`; `memory` and `checkpoints` are positive.
    - (C2) The first axis of each input and output has extent `steps`.
    - (C3) The body's arguments and what it yields have the types above.
    - (C4) The body holds only `cel` ops.

    ```mlir
    %last, %sums = cel.iterate 100 states(%u : tensor<8xf32>)
        captures(%c : tensor<8xf32>) -> tensor<8xf32>, tensor<100xf32> {
    ^bb0(%now: tensor<8xf32>, %factor: tensor<8xf32>):
      %next = cel.mul %now, %factor : tensor<8xf32>
      %sum = cel.dot %next, %next : tensor<8xf32>
      cel.yield %next, %sum : tensor<8xf32>, tensor<f32>
    }
    ```
  }];
  let arguments = (ins Variadic<Cel_AnyField>:$states, Variadic<Cel_AnyField>:$inputs,
      Variadic<Cel_AnyField>:$captures, I64Attr:$steps, UnitAttr:$reverse,
      OptionalAttr<I64Attr>:$memory, OptionalAttr<I64Attr>:$checkpoints);
  let results = (outs Variadic<Cel_AnyField>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $steps (`reverse` $reverse^)? (`memory` $memory^)?
    (`checkpoints` $checkpoints^)?
    (`states` `(` $states^ `:` type($states) `)`)?
    (`inputs` `(` $inputs^ `:` type($inputs) `)`)?
    (`captures` `(` $captures^ `:` type($captures) `)`)?
    attr-dict `->` type($results) $body
  }];
  let extraClassDeclaration = [{
    /// Its argument `i` stands for operand `i`, and what it yields at `i` for
    /// result `i`.
    Block &getStep() { return getBody().front(); }
    OperandRange getYielded() { return getStep().back().getOperands(); }
    size_t getNumStates() { return getStates().size(); }
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

// Not pure, as it may exchange fields with other ranks.
def Cel_SegmentOp : Op<Cel_Dialect, "segment", [Cel_WithinLimits]> {
  let summary = "Runs a part of the model that is compiled on its own";
  let description = [{
    `program` names a module beside the function. Its variables and parameters,
    in order, are the operands, and its results are the op's.

    Example: `%v = cel.segment @step(%u) : (tensor<8xf32>) -> tensor<8xf32>`
  }];
  let arguments = (ins FlatSymbolRefAttr:$program,
                       Variadic<Cel_AnyField>:$arguments);
  let results = (outs Variadic<Cel_AnyField>:$results);
  let assemblyFormat = [{
    $program `(` $arguments `)` attr-dict
    `:` functional-type($arguments, $results)
  }];
}

#endif // CEL_DIALECT_CEL_IR_CELLOOPOPS_TD
