//===- JitOps.td - What Python adds to loops ---------------*- tablegen -*-===//

#ifndef CEL_DIALECT_JIT_IR_JITOPS_TD
#define CEL_DIALECT_JIT_IR_JITOPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Jit_Dialect : Dialect {
  let name = "jit";
  let cppNamespace = "::mlir::jit";
  let summary = "Python's checks and arithmetic, for loops over memrefs";
  let description = [{
    A module with the attribute `jit.assume` holds one function, `@main`, whose
    loops have step 1. Memrefs that are written overlap neither each other nor
    themselves. A Python integer is an `index`, on which `arith` never wraps.

    An op that fails ends the call, and reports its `site`. A pass may check at
    entry what it would otherwise check in a loop, and fail at site -1: with
    `jit.assume = 1` that indices are below their sizes, and with 2 also that
    they are not negative. The caller then compiles again with less.

    An argument marked `jit.small` is, or has sizes, below 2^31 in magnitude.

    A module marked `jit.journal` gets no lanes or threads, and records what it
    overwrites in its arguments, so that the caller can undo it.
  }];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let hasConstantMaterializer = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

class Jit_Op<string mnemonic, list<Trait> traits = []>
    : Op<Jit_Dialect, mnemonic, traits>;

def Jit_IndexOp : Jit_Op<"index"> {
  let summary = "Python's indexing along one axis";
  let description = [{
    Fails unless `-size <= value < size`, and adds `size` to a negative value.
    `nonnegative` says that the value never is. `ordered` says that failure is
    likely, so the loops around it should keep the order of their iterations.

    Example: `%k = jit.index %i, %n site 0`
  }];
  let arguments = (ins Index:$value, Index:$size, I64Attr:$site,
                       UnitAttr:$nonnegative, UnitAttr:$ordered);
  let results = (outs Index:$result);
  let assemblyFormat = [{
    $value `,` $size `site` $site (`nonnegative` $nonnegative^)?
    (`ordered` $ordered^)? attr-dict
  }];
  let hasFolder = 1;
}

def Jit_CheckOp : Jit_Op<"check", [AllTypesMatch<["value", "result"]>]> {
  let summary = "A value that may be used only if a condition holds";
  let description = [{
    Example: `%divisor = jit.check %nonzero, %d site 1 : index`
  }];
  let arguments = (ins I1:$condition,
                       SignlessIntegerOrIndexOrFloatLike:$value, I64Attr:$site);
  let results = (outs SignlessIntegerOrIndexOrFloatLike:$result);
  let assemblyFormat =
      "$condition `,` $value `site` $site attr-dict `:` type($value)";
  let hasFolder = 1;
}

def Jit_FailOp : Jit_Op<"fail"> {
  let summary = "Ends the call, with numbers for the message";
  let arguments = (ins Variadic<Index>:$details, I64Attr:$site);
  let assemblyFormat = "`site` $site (`(` $details^ `)`)? attr-dict";
}

def Jit_Arithmetic : I32EnumAttr<"Arithmetic", "operation on integers", [
    I32EnumAttrCase<"add", 0>, I32EnumAttrCase<"sub", 1>,
    I32EnumAttrCase<"mul", 2>]> {
  let cppNamespace = "::mlir::jit";
}

def Jit_ExactOp : Jit_Op<"exact"> {
  let summary = "Integer arithmetic that fails rather than wrap";
  let description = [{
    Example: `%c = jit.exact mul %a, %b site 2`
  }];
  let arguments = (ins Jit_Arithmetic:$kind, Index:$lhs, Index:$rhs,
                       I64Attr:$site);
  let results = (outs Index:$result);
  let assemblyFormat = "$kind $lhs `,` $rhs `site` $site attr-dict";
  let hasFolder = 1;
}

def Jit_FitsOp : Jit_Op<"fits"> {
  let summary = "An integer's low 64 bits, which are all if a condition holds";
  let description = [{
    Like `jit.exact`, this need not fail if only `jit.low` uses the result.

    Example: `%signed = jit.fits %below, %unsigned site 3`
  }];
  let arguments = (ins I1:$condition, Index:$value, I64Attr:$site);
  let results = (outs Index:$result);
  let assemblyFormat = "$condition `,` $value `site` $site attr-dict";
}

def Jit_LowOp : Jit_Op<"low", [Pure]> {
  let summary = "The low 64 bits of an integer that may have more";
  let arguments = (ins Index:$value);
  let results = (outs Index:$result);
  let assemblyFormat = "$value attr-dict";
}

def Jit_ModOp : Jit_Op<"mod", [NoMemoryEffect, SameOperandsAndResultType]> {
  let summary = "The remainder with the sign of the divisor, which is not 0";
  let arguments = (ins SignlessIntegerOrIndexLike:$lhs,
                       SignlessIntegerOrIndexLike:$rhs);
  let results = (outs SignlessIntegerOrIndexLike:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Jit_MathOp : Jit_Op<"math", [Pure, SameOperandsAndResultType]> {
  let summary = "A function of the C library, on each lane";
  let description = [{
    Example: `%r = jit.math "hypot"(%x, %y) : f32`
  }];
  let arguments = (ins StrAttr:$function, Variadic<FloatLike>:$arguments);
  let results = (outs FloatLike:$result);
  let assemblyFormat =
      "$function `(` $arguments `)` attr-dict `:` type($result)";
}

def Jit_OffsetOp : Jit_Op<"offset", [Pure, SameVariadicOperandSize]> {
  let summary = "An element's place in a flat memref, with its indices kept";
  let description = [{
    The sum of `indices` times `strides`, on scalars or on each lane. The
    verifier checks the indices against `sizes`. `steps` tells it how they move
    from lane to lane of a vector access that starts here.

    Example: `%p = jit.offset [%i, %j] in [%n, %m] by [%m, %c1] : (index, index) -> index`
  }];
  let arguments = (ins Variadic<SignlessIntegerOrIndexLike>:$indices,
                       Variadic<Index>:$sizes, Variadic<Index>:$strides,
                       OptionalAttr<DenseI64ArrayAttr>:$steps);
  let results = (outs SignlessIntegerOrIndexLike:$result);
  let assemblyFormat = [{
    ` ` `[` $indices `]` `in` ` ` `[` $sizes `]` `by` ` ` `[` $strides `]`
    (`steps` $steps^)? attr-dict `:` functional-type($indices, $result)
  }];
  let hasVerifier = 1;
}

def Jit_ChunksOp : Jit_Op<"chunks", [RecursiveMemoryEffects, SingleBlock,
                                     NoTerminator]> {
  let summary = "Runs its body once for each AVOp of a stream";
  let description = [{
    `stream` names a nested module of `count` AVOps, which may run in any order.
    The body's argument is the one index of each. Unless `threaded`, the caller
    runs the first `active` chunks itself; the others must have nothing to do.
  }];
  let arguments = (ins FlatSymbolRefAttr:$stream, Index:$active,
                       ConfinedAttr<I64Attr, [IntPositive]>:$count,
                       I1:$threaded);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$stream $active `of` $count `if` $threaded attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

#endif // CEL_DIALECT_JIT_IR_JITOPS_TD
