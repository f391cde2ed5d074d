//===- AVOpOps.td - Atomic verifiable operations -----------*- tablegen -*-===//

#ifndef CEL_DIALECT_AVOP_IR_AVOPOPS_TD
#define CEL_DIALECT_AVOP_IR_AVOPOPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def AVOp_Dialect : Dialect {
  let name = "avop";
  let cppNamespace = "::mlir::avop";
  let summary = "Static streams of kernel calls with declared footprints";
  let description = [{
    A module is one program: its buffers, its kernels as `func.func`, and its
    streams. The module attribute `avop.explanation` holds the plan in words.
    A program with transfers is rank `avop.rank` of `avop.ranks`. A kernel for a
    GPU is launched as `avop.blocks` blocks of `avop.threads` threads.
  }];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
}

class AVOp_Op<string mnemonic, list<Trait> traits = []>
    : Op<AVOp_Dialect, mnemonic, traits>;

def AVOp_Role : I32EnumAttr<"Role", "who owns a buffer, and for how long", [
    I32EnumAttrCase<"variable", 0>, I32EnumAttrCase<"parameter", 1>,
    I32EnumAttrCase<"result", 2>, I32EnumAttrCase<"prepared", 3>,
    I32EnumAttrCase<"temporary", 4>, I32EnumAttrCase<"local", 5>]> {
  let cppNamespace = "::mlir::avop";
}

def AVOp_Mode : I32EnumAttr<"Mode", "kind of access", [
    I32EnumAttrCase<"read", 0>, I32EnumAttrCase<"write", 1>]> {
  let cppNamespace = "::mlir::avop";
}

def AVOp_Level : I32EnumAttr<"Level", "what shares a loop on a GPU", [
    I32EnumAttrCase<"grid", 0>, I32EnumAttrCase<"blocks", 1>,
    I32EnumAttrCase<"threads", 2>]> {
  let cppNamespace = "::mlir::avop";
}

def AVOp_BoxAttr : AttrDef<AVOp_Dialect, "Box"> {
  let mnemonic = "box";
  let summary = "A strided box of bytes that an operation reads or writes";
  let description = [{
    The bytes `offset + sum(i[k] * strides[k])` for `0 <= i[k] < sizes[k]`.
    Strides decrease, and each is at least the span of the ones after it.
    Permission to write includes permission to read.
  }];
  let parameters = (ins EnumParameter<AVOp_Mode>:$mode,
                        "::mlir::FlatSymbolRefAttr":$buffer, "int64_t":$offset,
                        ArrayRefParameter<"int64_t">:$sizes,
                        ArrayRefParameter<"int64_t">:$strides);
  let assemblyFormat = [{
    `<` $mode $buffer `at` $offset `sizes` ` ` `[` $sizes `]`
    `strides` ` ` `[` $strides `]` `>`
  }];
}

def AVOp_BufferOp : AVOp_Op<"buffer", [Symbol, HasParent<"ModuleOp">]> {
  let summary = "Memory that kernels work on";
  let description = [{
    The caller owns a `variable`, `parameter` or `result`, which has a `field`
    type in C order and a `label`. The runtime owns the rest, aligned to 64
    bytes: a `prepared` buffer lasts from one stream to the next, a `temporary`
    lasts for one stream, and a `local` one exists once for each core and lasts
    for one operation. `offset` is the place in the arena of that role.

    Most pages of a `sparse` buffer are never touched, so it must not be
    cleared or backed by huge pages.

    The kernels take `count` elements of a boolean parameter to be true, and
    those at `positions` if it has them. The runtime refuses to bind another.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, AVOp_Role:$role,
                       I64Attr:$bytes, OptionalAttr<StrAttr>:$label,
                       OptionalAttr<TypeAttrOf<AnyStaticShapeTensor>>:$field,
                       OptionalAttr<I64Attr>:$offset, UnitAttr:$sparse,
                       OptionalAttr<I64Attr>:$count,
                       OptionalAttr<DenseI64ArrayAttr>:$positions);
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$name, "Role":$role, "int64_t":$bytes), [{
      build($_builder, $_state, name, role, bytes, {}, {}, {}, false, {}, {});
    }]>
  ];
  let assemblyFormat = [{
    $sym_name $role (`label` $label^)? `bytes` $bytes (`at` $offset^)?
    (`sparse` $sparse^)? (`count` $count^)? (`positions` $positions^)?
    attr-dict (`:` $field^)?
  }];
  let extraClassDeclaration = [{
    bool isCallerOwned() { return getRole() <= Role::result; }
  }];
  let hasVerifier = 1;
}

def AVOp_StreamOp : AVOp_Op<"stream", [Symbol, HasParent<"ModuleOp">,
    SingleBlock, NoTerminator,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "One sequence of operations";
  let description = [{
    A stream with `prepares` runs, in module order, before the first evaluation
    and again after one of those parameters is bound. The one stream without it
    is the evaluation. Until it is scheduled a stream has no `cores` or ring
    `depth`, and means its operations one after another.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$prepares,
                       OptionalAttr<I64Attr>:$cores,
                       OptionalAttr<I64Attr>:$depth);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $sym_name (`prepares` $prepares^)? (`cores` $cores^)? (`depth` $depth^)?
    attr-dict-with-keyword $body
  }];
  let hasRegionVerifier = 1;
}

def AVOp_RunOp : AVOp_Op<"run", [HasParent<"StreamOp">]> {
  let summary = "One call of a kernel";
  let description = [{
    The kernel takes one `index` for each of `indices`, then one flat memref
    over the whole buffer of each box.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, DenseI64ArrayAttr:$indices,
                       TypedArrayAttrBase<AVOp_BoxAttr, "boxes">:$boxes,
                       OptionalAttr<I64Attr>:$core);
  let assemblyFormat = "$kernel $indices (`core` $core^)? $boxes attr-dict";
  let extraClassDeclaration = [{
    auto getBoxRange() { return getBoxes().getAsRange<BoxAttr>(); }
  }];
  let hasVerifier = 1;
}

def AVOp_NopOp : AVOp_Op<"nop", [HasParent<"StreamOp">]> {
  let summary = "Takes a slot in a core's ring, to push older work out";
  let arguments = (ins I64Attr:$core);
  let assemblyFormat = "`core` $core attr-dict";
}

def AVOp_ForallOp : AVOp_Op<"forall",
    [SingleBlockImplicitTerminator<"YieldOp">, RecursiveMemoryEffects]> {
  let summary = "Independent iterations, which the threads of a GPU share";
  let description = [{
    The iterations are numbered in C order, and dealt out in turn.

    | Level | Dealt to | Stands in |
    |---|---|---|
    | `grid` | All threads of the launch | The kernel |
    | `blocks` | The blocks. Every thread of one runs its iterations | The kernel |
    | `threads` | The threads of a block, which then wait for one another | A loop of `blocks`, or in `affine.for` with constant bounds there |

    Each thread has its own `memref.alloca`, and each block its own local buffer.
    The verifier proves that no two iterations conflict.
  }];
  let arguments = (ins AVOp_Level:$level, DenseI64ArrayAttr:$extents);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$level $extents attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def AVOp_YieldOp : AVOp_Op<"yield", [Pure, Terminator, HasParent<"ForallOp">]> {
  let summary = "Ends an iteration of `avop.forall`";
  let assemblyFormat = "attr-dict";
}

class AVOp_TransferOp<string mnemonic, dag attributes, string format>
    : AVOp_Op<mnemonic, [HasParent<"StreamOp">]> {
  let arguments = attributes;
  let results = (outs NoneType:$transfer);
  let assemblyFormat = format # " attr-dict";
  let hasVerifier = 1;
}

def AVOp_SendOp : AVOp_TransferOp<"send",
    (ins I64Attr:$peer, I64Attr:$tag, AVOp_BoxAttr:$box),
    "`to` $peer `tag` $tag qualified($box)"> {
  let summary = "Starts to send a box to another rank, or to this one";
  let description = [{
    The bytes move once the peer has reached the `avop.signal` with this tag.
    Like every transfer it runs on core 0, holds its boxes until its one
    `avop.wait`, and takes a box that is one run of bytes or rows of them.
  }];
}

def AVOp_SignalOp : AVOp_TransferOp<"signal",
    (ins I64Attr:$peer, I64Attr:$tag, AVOp_BoxAttr:$box),
    "`from` $peer `tag` $tag qualified($box)"> {
  let summary = "Signals that a box is free to receive a peer's `avop.send`";
}

def AVOp_AllReduceOp : AVOp_TransferOp<"all_reduce",
    (ins TypeAttrOf<AnyTypeOf<[F32, F64]>>:$scalar, AVOp_BoxAttr:$terms,
         AVOp_BoxAttr:$sums),
    "$scalar qualified($terms) `,` qualified($sums)"> {
  let summary = "Starts to add a run of numbers over all ranks";
  let description = [{
    Each rank's n-th all-reduce meets every other's, and all get the same sums.
  }];
}

def AVOp_WaitOp : AVOp_Op<"wait", [HasParent<"StreamOp">]> {
  let summary = "Holds core 0 until a transfer has finished with its boxes";
  let arguments = (ins NoneType:$transfer);
  let assemblyFormat = "$transfer attr-dict";
  let hasVerifier = 1;
}

#endif // CEL_DIALECT_AVOP_IR_AVOPOPS_TD
