//===- PlanOps.td - Stages, loops and buffers --------------*- tablegen -*-===//

#ifndef CEL_DIALECT_PLAN_IR_PLANOPS_TD
#define CEL_DIALECT_PLAN_IR_PLANOPS_TD

include "cel/Dialect/Cel/IR/CelInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::mlir::plan";
  let summary = "What is computed where, and what is stored";
  let description = [{
    Fields and buffers keep their whole logical shape throughout. A loop only
    says which tile of an axis is current, so fusing stages never rewrites their
    mathematics. The schedule is in the ops' attributes. A pass fills in only
    what is not set, the verifiers refuse what is illegal, and
    `--convert-plan-to-avop` obeys.

    The function attribute `plan.width` is the number of SIMD lanes. Arguments
    marked `plan.result` receive the results, and the plan relies on the
    `cel.count` of those marked `plan.assumed`. One marked `plan.temporary` is
    the program's own, and `plan.within` places it at an offset in another.
    Work goes in phases if an argument is `plan.ready` only in a later one, or a
    result is `plan.due` in one.
  }];
  let dependentDialects = ["::mlir::target::TargetDialect"];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

class Plan_Enum<string name, string summary, list<string> names>
    : I32EnumAttr<name, summary, !foreach(i, !range(names),
                                          I32EnumAttrCase<names[i], i>)> {
  let cppNamespace = "::mlir::plan";
}

def Plan_Mapping : Plan_Enum<"Mapping", "how a loop maps to the machine",
                             ["stream", "chunks", "serial", "blocks"]>;
def Plan_Space : Plan_Enum<"Space", "memory space",
                           ["shared", "prepared", "local"]>;
def Plan_StageKind : Plan_Enum<"StageKind", "kind of stage",
    ["map", "sweep", "contraction", "transpose", "pack", "scatter", "spread",
     "sort"]>;

def Plan_Positive : ConfinedAttr<I64Attr, [IntPositive]>;

def Plan_TableOp : Plan_Op<"table",
    [Pure, AllTypesMatch<["values", "result"]>]> {
  let summary = "Constants that follow from shapes alone, such as a chirp";
  let arguments = (ins ElementsAttr:$values);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$values attr-dict";
}

def Plan_SearchOp : Plan_Op<"search",
    [Pure, Cel_Axes, AllTypesMatch<["queries", "result"]>]> {
  let summary = "Counts the elements of a sorted line that are below a number";
  let description = [{
    Lines run along the last axis, and the operands agree on every other. This
    is NumPy's `searchsorted`. A GPU sorts with it, as no thread then writes at
    a place that depends on data.
  }];
  let arguments = (ins StaticShapeTensorOf<[F64]>:$sorted,
                       StaticShapeTensorOf<[F64]>:$queries);
  let results = (outs StaticShapeTensorOf<[F64]>:$result);
  let assemblyFormat =
      "$sorted `for` $queries attr-dict `:` type($sorted) `,` type($queries)";
  let hasVerifier = 1;
}

def Plan_SortOp : Plan_Op<"sort", [Pure, Cel_Axes]> {
  let summary = "Sorts samples by the cell of a grid that they lie in";
  let description = [{
    The samples are the last axis. A position that is negative or above its
    limit counts as that limit, and is then shifted right to give a bin. Bins are
    in C order, and the sort is stable. The result holds, end to end: the sample
    at each place, the place of each sample, each operand in sorted order, the
    first place of each bin, and the number of samples twice.
  }];
  let arguments = (ins Variadic<StaticShapeTensorOf<[I32]>>:$positions,
                       DenseI64ArrayAttr:$limits, DenseI64ArrayAttr:$shifts);
  let results = (outs StaticShapeTensorOf<[I32]>:$result);
  let assemblyFormat = [{
    $positions `limits` $limits `shifts` $shifts attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Plan_AllocOp : Plan_Op<"alloc"> {
  let summary = "A buffer whose layout is the planner's";
  let description = [{
    Of axis `axes[i]`, only the current tile of loop `tiles[i]` is stored, with
    `halo[i]` more positions on each side.

    Without `lanes` the layout is C order. With it, that axis is cut into
    vectors, real parts before imaginary ones, and the vectors are laid out by
    `order`, outermost axis first. With `rows`, the lane axis is contiguous
    instead, so that vectors can be read at any offset.

    A buffer that is `packed` is written and read by the `plan.write` and
    `plan.read` ops with a mask; it holds just the kept elements of each strip,
    in the order in which its one sweep reads them. With `chained`, the strips
    along the lanes follow one another with no gap.

    A buffer inside a kernel is in the `local` space, of which each core has its
    own; on a GPU that is a block's shared memory. The cores share the others. A `prepared` one is kept between calls.
  }];
  let arguments = (ins Variadic<Index>:$tiles,
      DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$axes,
      OptionalAttr<DenseI64ArrayAttr>:$halo, OptionalAttr<I64Attr>:$lanes,
      OptionalAttr<DenseI64ArrayAttr>:$order, UnitAttr:$rows, UnitAttr:$packed,
      UnitAttr:$chained, OptionalAttr<Plan_Space>:$space);
  let results = (outs Res<AnyStaticShapeMemRef, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    (`[` $tiles^ `]` `on` $axes)?
    (`halo` $halo^)? (`lanes` $lanes^)? (`order` $order^)? (`rows` $rows^)?
    (`packed` $packed^)? (`chained` $chained^)? (`in` $space^)?
    attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Plan_LoopOp : Plan_Op<"loop",
    [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Runs its stages on one tile of an axis at a time";
  let description = [{
    The block argument numbers the tile. A loop `within` another covers only the
    current tile of that one, which must be a whole number of its own.

    | Mapping | Meaning |
    |---|---|
    | `chunks N` | The loop is a kernel, and `N` AVOps share its iterations |
    | `serial` | A loop inside a kernel |
    | `stream` | A loop around kernels, which is unrolled into the stream |
    | `blocks` | On a GPU, a kernel or a loop directly in one. Each tile is a block, whose threads share the positions of each stage |

    A loop with chunks and tiles of 1 may be `sliding`. A chunk then computes
    each position of a halo once, and its buffers are rings that keep what the
    next iterations need. If such a loop, or one of blocks, is `periodic`,
    halos wrap around the axis.

    Example: `plan.loop 256 by 64 chunks 4 { ^bb0(%tile: index): ... }`
  }];
  let arguments = (ins Plan_Positive:$extent, Plan_Positive:$tile,
      Optional<Index>:$within, OptionalAttr<Plan_Mapping>:$mapping,
      OptionalAttr<Plan_Positive>:$chunks, UnitAttr:$sliding,
      UnitAttr:$periodic);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $extent `by` $tile (`within` $within^)? `` custom<Mapping>($mapping, $chunks)
    (`sliding` $sliding^)? (`periodic` $periodic^)? attr-dict-with-keyword $region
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
    to the current tile of loop `tiles[i]`, and `halo[i]` more positions on each
    side, which neighbouring tiles compute again. The axes are visited in
    `order`, and SIMD lanes run along `lanes`.

    | Kind | Body | Its own attributes |
    |---|---|---|
    | `map` | Pointwise ops and views | `peel` splits the innermost loop into a core with no masks, and its edges. `band` runs the kernel's loop once for so many rows at a time. `registers` has the extents of the block of positions that one step computes |
    | `sweep` | Transforms along one axis, each of which feeds the next, with the ops between them in registers | `radices` of its passes, which work in place in `work`. The first transform decimates in frequency unless `reversed`, and the following ones alternate |
    | `contraction` | One sum of products | `registers` has the extents of the block of sums that one step computes, and `peel` gives it a core with no masks. On a GPU they are interleaved with other threads' along the last axis |
    | `transpose` | A copy to a buffer whose lanes run along `across` | |
    | `pack` | A write under a mask | |
    | `scatter` | One accumulation at positions | |
    | `spread` | The write of one `cel.spread`. A step covers the whole grid or, if the samples are sorted, a slab of it. Lanes run along the last axis, or along one that the coordinates lack | |
    | `sort` | The write of one `plan.sort`, with no lanes | |

    `unrolled` lists the segments, between transforms, whose loop over known
    lines is unrolled.

    - (C1) The body suits the kind, and only that kind's attributes are set.
    - (C2) A tile and a halo are whole numbers of the stage's steps. A stage with
      a halo sums over that axis only to one element, in a sliding loop or on
      a GPU.
    - (C3) The radices multiply to the transform's length. Each is from 2 to 64,
      and has no prime factor above 31.
    - (C4) A register tile has at most 64 vectors. That of a contraction holds
      the summed axes whole, as far as loops allow. That of a map divides the
      shape, is one vector wide, and sums only to one element.
  }];
  let arguments = (ins Plan_StageKind:$kind, DenseI64ArrayAttr:$shape,
      Variadic<Index>:$tiles, DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$axes,
      OptionalAttr<DenseI64ArrayAttr>:$halo, OptionalAttr<I64Attr>:$lanes,
      OptionalAttr<I64Attr>:$across, OptionalAttr<DenseI64ArrayAttr>:$order,
      Optional<AnyStaticShapeMemRef>:$work, UnitAttr:$reversed,
      OptionalAttr<DenseI64ArrayAttr>:$radices,
      OptionalAttr<DenseI64ArrayAttr>:$registers,
      OptionalAttr<DenseI64ArrayAttr>:$unrolled,
      OptionalAttr<Plan_Positive>:$band, OptionalAttr<BoolAttr>:$peel);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $kind $shape (`[` $tiles^ `]` `on` $axes)?
    (`halo` $halo^)? (`lanes` $lanes^)? (`across` $across^)? (`order` $order^)?
    (`radices` $radices^)? (`registers` $registers^)? (`unrolled` $unrolled^)?
    (`band` $band^)? (`peel` $peel^)? (`reversed` $reversed^)?
    (`work` $work^ `:` type($work))? attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Plan_ReadOp : Plan_Op<"read", [HasParent<"StageOp">,
    AllShapesMatch<["buffer", "result"]>]> {
  let summary = "A buffer as a field, in the field's precision";
  let description = "With `prefetch = true`, the stage fetches its lines ahead.";
  let arguments = (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$buffer,
                       Optional<StaticShapeTensorOf<[I1]>>:$mask,
                       OptionalAttr<BoolAttr>:$prefetch);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $buffer (`under` $mask^ `:` type($mask))? attr-dict
    `:` type($buffer) `->` type($result)
  }];
}

def Plan_WriteOp : Plan_Op<"write", [HasParent<"StageOp">,
    AllShapesMatch<["value", "buffer"]>]> {
  let summary = "Stores a field of the stage's shape";
  let description = [{
    With `streaming = true` the stores bypass the cache. That needs a map whose
    innermost loop writes whole cache lines, of a buffer that its kernel uses
    nowhere else.
  }];
  let arguments = (ins AnyStaticShapeTensor:$value,
                       Arg<AnyStaticShapeMemRef, "", [MemWrite]>:$buffer,
                       Optional<StaticShapeTensorOf<[I1]>>:$mask,
                       OptionalAttr<BoolAttr>:$prefetch,
                       OptionalAttr<BoolAttr>:$streaming);
  let assemblyFormat = [{
    $value `,` $buffer (`under` $mask^ `:` type($mask))? attr-dict
    `:` type($value) `,` type($buffer)
  }];
}

def Plan_AccumulateOp : Plan_Op<"accumulate", [HasParent<"StageOp">]> {
  let summary = "Stores the sum of a field over `axes`";
  let description = [{
    The first term overwrites the buffer, so nothing clears it. With `partial`,
    each call of the kernel has a sum of its own in that precision, and a second
    kernel adds those in a fixed order. A sum to one element always has them.

    With `positions`, one axis of the buffer takes the place of `axes`, and each
    term is added at its position along that one, in the order of the terms.
  }];
  let arguments = (ins AnyStaticShapeTensor:$value,
      Arg<AnyStaticShapeMemRef, "", [MemRead, MemWrite]>:$buffer,
      Optional<StaticShapeTensorOf<[I32, I64]>>:$positions,
      DenseI64ArrayAttr:$axes, OptionalAttr<BoolAttr>:$prefetch,
      OptionalAttr<TypeAttrOf<AnyTypeOf<[F32, F64]>>>:$partial);
  let assemblyFormat = [{
    $value `,` $buffer `axes` $axes (`at` $positions^ `:` type($positions))?
    attr-dict `:` type($value) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

class Plan_MessageOp<string mnemonic, string direction>
    : Plan_Op<mnemonic, [HasParent<"::mlir::func::FuncOp">]> {
  let arguments = (ins AnyStaticShapeMemRef:$buffer, I64Attr:$axis,
                       I64Attr:$begin, I64Attr:$end, I64Attr:$peer, I64Attr:$tag);
  let results = (outs NoneType:$transfer);
  let assemblyFormat = "$buffer `axis` $axis `planes` $begin `to` $end `" #
      direction # "` $peer `tag` $tag attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Plan_SendOp : Plan_MessageOp<"send", "for"> {
  let summary = "Starts to send planes of an argument to a rank";
}

def Plan_ReceiveOp : Plan_MessageOp<"receive", "from"> {
  let summary = "Starts to receive planes of an argument from a rank";
}

def Plan_AllReduceOp : Plan_Op<"all_reduce", [HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Starts to add an argument over all ranks";
  let arguments = (ins AnyStaticShapeMemRef:$terms, AnyStaticShapeMemRef:$sums);
  let results = (outs NoneType:$transfer);
  let assemblyFormat = "$terms `,` $sums attr-dict `:` type($terms) `,` type($sums)";
}

def Plan_WaitOp : Plan_Op<"wait", [HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Waits until a transfer has finished with its buffers";
  let arguments = (ins NoneType:$transfer);
  let assemblyFormat = "$transfer attr-dict";
  let hasVerifier = 1;
}

#endif // CEL_DIALECT_PLAN_IR_PLANOPS_TD
