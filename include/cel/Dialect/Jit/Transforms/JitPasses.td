//===- JitPasses.td - From loops to AVOps ------------------*- tablegen -*-===//

#ifndef CEL_DIALECT_JIT_TRANSFORMS_JITPASSES_TD
#define CEL_DIALECT_JIT_TRANSFORMS_JITPASSES_TD

include "mlir/Pass/PassBase.td"

class Jit_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::avop::AVOpDialect",
    "::mlir::jit::JitDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::target::TargetDialect", "::mlir::vector::VectorDialect"
  ];
}

def WrapPass : Jit_Pass<"jit-wrap"> {
  let summary = "Let integers wrap where only their low bits are used";
  let description = [{
    Follows each `jit.low` back through sums, products, bit operations, branches
    and loops. Any `jit.fits` that is still needed becomes a `jit.check`.
  }];
}

def SettleFlagsPass : Jit_Pass<"jit-settle-flags"> {
  let summary = "Take out of loops the booleans that they need not carry";
  let description = [{
    A variable's type may depend on the path, and flags then say which it has.
    Most are never read, or depend only on whether a loop was empty.
  }];
}

def ForwardPass : Jit_Pass<"jit-forward"> {
  let summary = "Reuse loads and checks, and make cheap branches selects";
  let description = [{
    A load takes the value of an earlier load of its element, even from outside
    its branch, unless the element may have been written since.
  }];
}

def ScalarizePass : Jit_Pass<"jit-scalarize"> {
  let summary = "Keep a local array of up to nine elements in registers";
  let description = [{
    Unrolls the loops that its indices come from. A `while` loop is peeled until
    its condition folds to false.
  }];
}

def ProveChecksPass : Jit_Pass<"jit-prove-checks"> {
  let summary = "Drop the checks that loop bounds and branches make needless";
  let description = [{
    A check that depends only on loop indices and arguments moves to the entry,
    as far as `jit.assume` allows. A counter is trusted not to overflow, which
    would take 2^54 steps.
  }];
}

def RaiseAffinePass : Jit_Pass<"jit-raise-affine"> {
  let summary = "Make loops and accesses affine wherever they are linear";
}

def DistributePass : Jit_Pass<"jit-distribute"> {
  let summary = "Split loops between the cycles of their dependence graphs";
  let description = [{
    The strongly connected components are sorted, and neighbours stay in one
    loop unless that would make a parallel one serial, or bury a deep nest.
  }];
}

def InterchangePass : Jit_Pass<"jit-interchange"> {
  let summary = "Move parallel loops out, with the unit-stride one last";
}

def SplitPass : Jit_Pass<"jit-split"> {
  let summary = "Split off the few iterations that complicate a loop";
  let description = [{
    Those are its borders, where an index is clamped or wraps or a test of
    position goes the other way, and a pivot: the one iteration that writes what
    all of them read. Sliding windows then count from 0.
  }];
}

def PromotePass : Jit_Pass<"jit-promote"> {
  let summary = "Keep in a register the one element that a loop updates";
}

def VersionPass : Jit_Pass<"jit-version"> {
  let summary = "Check an inner loop's indices at its two ends";
  let description = [{
    For loops whose bounds or offsets come from data. The original loop remains
    for the case in which an index is negative or out of range.
  }];
}

def ScreenPass : Jit_Pass<"jit-screen"> {
  let summary = "Skip the strips of a search that hold no new record";
  let description = [{
    For a loop that stores nothing, and changes what it carries only on one
    condition, as one does that finds the position of a minimum.
  }];
}

def CutTrianglesPass : Jit_Pass<"jit-cut-triangles"> {
  let summary = "Cut a parallel triangular nest into strips of columns";
}

def ContractPass : Jit_Pass<"jit-contract"> {
  let summary = "Allow fused multiply-adds in long sums of products";
  let description = [{
    For a sum that may have more than 8 terms, gains one product in each
    iteration, and is neither compared nor rounded to an integer.
  }];
}

def BlockSubstitutionPass : Jit_Pass<"jit-block-substitution"> {
  let summary = "Reduce the older terms of a triangular solve a block at a time";
}

def TileTimePass : Jit_Pass<"jit-tile-time"> {
  let summary = "Run several time steps on each band of rows, in the cache";
  let description = [{
    For a loop of parallel sweeps whose dependences reach a few rows. The bands
    are independent, and so are the wedges that they leave between them.
  }];
}

def AssignPass : Jit_Pass<"jit-assign"> {
  let summary = "Choose the loops that get SIMD lanes and threads";
  let description = [{
    Sets `jit.lanes`, `jit.rows` and `jit.block` by a cost model, and says in
    `avop.explanation` why each other loop is serial.
  }];
}

def LowerAffinePass : Jit_Pass<"jit-lower-affine"> {
  let summary = "Return to scf and memref, keeping each loop's attributes";
}

def MarkTrustedPass : Jit_Pass<"jit-mark-trusted"> {
  let summary = "Say which indices the verifier must leave to their checks";
  let description = [{
    Sets `jit.trusted` where loop bounds and branches alone do not keep an index
    in range, as when it comes from data. `convert-jit-to-llvm` proves all the
    others again, in the final code.
  }];
}

def FormChunksPass : Jit_Pass<"jit-form-chunks"> {
  let summary = "Cut each loop with `jit.block` into a stream of chunks";
  let description = [{
    Blocks are dealt to the chunks in turn, so a stream does not depend on the
    trip count. Each chunk has its own partial results. A loop whose chunks the
    verifier cannot keep apart stays on the calling thread.
  }];
  let options = [Option<"cores", "cores", "int", "1", "Cores to schedule for">];
}

def TilePass : Jit_Pass<"jit-tile"> {
  let summary = "Tile around each loop with lanes, for caches and registers";
  let description = [{
    Operands that are used again are packed lane by lane, long accumulations are
    cut into strips, and `jit.rows` rows are unrolled and jammed.
  }];
}

def SkewPass : Jit_Pass<"jit-skew"> {
  let summary = "Interleave rows that each have a recurrence, as a wavefront";
  let description = [{
    Each row lags behind the one before by as many columns as their dependences
    need, so that the latencies of their recurrences overlap.
  }];
}

def GuardConversionsPass : Jit_Pass<"jit-guard-conversions"> {
  let summary = "Skip the checks of a float that is small enough for an integer";
}

def FlattenPass : Jit_Pass<"jit-flatten"> {
  let summary = "Give every memref one axis";
  let description = [{
    A memref argument is followed by its dynamic sizes, then its dynamic
    strides. Element 0 stays where it was, so a `jit.offset` may be negative.
  }];
}

def VectorizePass : Jit_Pass<"jit-vectorize"> {
  let summary = "Run each loop with `jit.lanes` on vectors";
  let description = [{
    Branches become masks, and inner loops run for all lanes together. The last
    iterations run the same code under a mask.
  }];
}

def ExpandPass : Jit_Pass<"jit-expand"> {
  let summary = "Spell out checks as branches";
  let description = [{
    Lists in `avop.explanation` the sites that can still fail.
  }];
}

#endif // CEL_DIALECT_JIT_TRANSFORMS_JITPASSES_TD
