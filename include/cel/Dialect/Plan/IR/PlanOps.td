//===- PlanOps.td - Stages, loops and buffers --------------*- tablegen -*-===//

#ifndef CEL_DIALECT_PLAN_IR_PLANOPS_TD
#define CEL_DIALECT_PLAN_IR_PLANOPS_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::mlir::plan";
  let summary = "What is computed where, and what is stored";
  let description = [{
    Fields and buffers keep their whole logical shape throughout. A loop only
    says which tile of an axis is current, so fusing stages never rewrites their
    mathematics. The function attribute `plan.width` is the number of SIMD
    lanes, and `plan.scale` divides the sizes at which the planner changes its
    strategy. Arguments marked `plan.result` receive the results, and the plan
    relies on the `cel.count` of those marked `plan.assumed`.
  }];
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

def Plan_TableOp : Plan_Op<"table",
    [Pure, AllTypesMatch<["values", "result"]>]> {
  let summary = "Constants that follow from shapes alone, such as a chirp";
  let arguments = (ins ElementsAttr:$values);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$values attr-dict";
}

def Plan_TakeOp : Plan_Op<"take", [Pure]> {
  let summary = "`y[i] = x[positions[i]]` along an axis, and 0 at position -1";
  let description = [{
    The axes of `positions` take the place of `axis`. There is only one until
    `--plan-form-stages`.
  }];
  let arguments = (ins AnyStaticShapeTensor:$input,
                       StaticShapeTensorOf<[F32, F64]>:$positions,
                       I64Attr:$axis);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $input `at` $positions `axis` $axis attr-dict
    `:` type($input) `,` type($positions) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Plan_AllocOp : Plan_Op<"alloc"> {
  let summary = "A buffer whose layout is the planner's";
  let description = [{
    Of axis `axes[i]`, only the current tile of loop `tiles[i]` is stored.

    Without `lanes` the layout is C order. With it, that axis is cut into
    vectors, real parts before imaginary ones, and the vectors are laid out by
    `order`, outermost axis first. With `rows`, the lane axis is contiguous
    instead, so that vectors can be read at any offset.

    A buffer that is `packed` is written and read by the `plan.write` and
    `plan.read` ops with a mask; it holds just the kept elements of each strip,
    in the order in which its one sweep reads them.
  }];
  let arguments = (ins Variadic<Index>:$tiles,
      DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$axes,
      OptionalAttr<I64Attr>:$lanes, OptionalAttr<DenseI64ArrayAttr>:$order,
      UnitAttr:$rows, UnitAttr:$packed);
  let results = (outs Res<AnyStaticShapeMemRef, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    (`[` $tiles^ `]` `on` $axes)?
    (`lanes` $lanes^)? (`order` $order^)? (`rows` $rows^)? (`packed` $packed^)?
    attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Plan_LoopOp : Plan_Op<"loop",
    [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Runs its stages on one tile of an axis at a time";
  let description = [{
    The block argument numbers the tile. A loop with `chunks` becomes a kernel,
    and its iterations are shared among that many AVOps. Loops around it are
    unrolled into the stream.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$extent,
      ConfinedAttr<I64Attr, [IntPositive]>:$tile,
      OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$chunks);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $extent `by` $tile (`chunks` $chunks^)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{ int64_t getTrips(); }];
  let hasVerifier = 1;
}

def Plan_PrepareOp : Plan_Op<"prepare",
    [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Work that is redone only when one of `parameters` is bound";
  let arguments = (ins Variadic<AnyStaticShapeMemRef>:$parameters);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ($parameters^ `:` type($parameters))? attr-dict-with-keyword $region
  }];
}

def Plan_StageOp : Plan_Op<"stage", [SingleBlock, NoTerminator,
    AttrSizedOperandSegments, RecursiveMemoryEffects]> {
  let summary = "One loop nest, with nothing stored between its ops";
  let description = [{
    For each position in `shape` the stage runs its writes and accumulations,
    and evaluates just the elements that they need. Axis `axes[i]` is confined
    to the current tile of loop `tiles[i]`; the others are visited in `order`.
    SIMD lanes run along `lanes`.

    A stage that holds transforms is a *sweep*: they share one axis, each feeds
    the next, and the ops between two of them run on values still in registers.
    Its passes work in place in `work`, if given. The first transform decimates
    in frequency unless `reversed`, and the following ones alternate.

    A stage with `across` copies one buffer to another whose lanes run along
    that axis, by transposing tiles in registers.
  }];
  let arguments = (ins DenseI64ArrayAttr:$shape, Variadic<Index>:$tiles,
      DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$axes,
      OptionalAttr<I64Attr>:$lanes, OptionalAttr<I64Attr>:$across,
      OptionalAttr<DenseI64ArrayAttr>:$order,
      Optional<AnyStaticShapeMemRef>:$work, UnitAttr:$reversed);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $shape (`[` $tiles^ `]` `on` $axes)?
    (`lanes` $lanes^)? (`across` $across^)? (`order` $order^)?
    (`reversed` $reversed^)? (`work` $work^ `:` type($work))?
    attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
}

def Plan_ReadOp : Plan_Op<"read", [HasParent<"StageOp">,
    AllShapesMatch<["buffer", "result"]>]> {
  let summary = "A buffer as a field, in the field's precision";
  let arguments = (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$buffer,
                       Optional<StaticShapeTensorOf<[I1]>>:$mask);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $buffer (`under` $mask^ `:` type($mask))? attr-dict
    `:` type($buffer) `->` type($result)
  }];
}

def Plan_WriteOp : Plan_Op<"write", [HasParent<"StageOp">,
    AllShapesMatch<["value", "buffer"]>]> {
  let summary = "Stores a field of the stage's shape";
  let arguments = (ins AnyStaticShapeTensor:$value,
                       Arg<AnyStaticShapeMemRef, "", [MemWrite]>:$buffer,
                       Optional<StaticShapeTensorOf<[I1]>>:$mask);
  let assemblyFormat = [{
    $value `,` $buffer (`under` $mask^ `:` type($mask))? attr-dict
    `:` type($value) `,` type($buffer)
  }];
}

def Plan_AccumulateOp : Plan_Op<"accumulate", [HasParent<"StageOp">]> {
  let summary = "Stores the sum of a field over `axes`";
  let description = [{
    The first term overwrites the buffer, so nothing clears it. A sum to one
    element has a partial sum for each chunk, added in f64 in a fixed order.
  }];
  let arguments = (ins AnyStaticShapeTensor:$value,
      Arg<AnyStaticShapeMemRef, "", [MemRead, MemWrite]>:$buffer,
      DenseI64ArrayAttr:$axes);
  let assemblyFormat = [{
    $value `,` $buffer `axes` $axes attr-dict `:` type($value) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

#endif // CEL_DIALECT_PLAN_IR_PLANOPS_TD
