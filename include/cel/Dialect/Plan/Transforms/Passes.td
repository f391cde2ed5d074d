//===- Passes.td - The planner -----------------------------*- tablegen -*-===//

#ifndef CEL_DIALECT_PLAN_TRANSFORMS_PASSES_TD
#define CEL_DIALECT_PLAN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Plan_Pass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::mlir::cel::CelDialect",
                           "::mlir::plan::PlanDialect"];
}

def HalveSpectraPass : Plan_Pass<"plan-halve-spectra"> {
  let summary = "Filters a real field on half of its spectrum";
  let description = [{
    Matches `real(ift(p * ft(x)))`, where `x` is real and
    `p` depends on no variable or is itself the spectrum of a real field. A fixed
    filter may also cut the spectrum and pad it again, as `rfftn` and `irfftn` do.
  }];
}

def SplitTransformsPass : Plan_Pass<"plan-split-transforms"> {
  let summary = "Gives each transform one axis, and another for its lanes";
  let description = [{
    `ft` takes its axes in increasing order and `ift` in decreasing order, so
    that a round trip meets on one axis. An axis that is mostly cut afterwards goes
    first, and one that is mostly padding goes last. Also sets `plan.width`.
  }];
}

def SortSamplesPass : Plan_Pass<"plan-sort-samples"> {
  let summary = "Visits the samples of a wide kernel in the order of the grid";
  let description = [{
    An interpolation then reads what is in the cache, and a spread is cut into
    slabs that cores share. Pointwise ops and sums between them use the sorted
    samples, so that only the data is permuted. The transforms beside such an op
    get its lanes. Run it after `--plan-split-transforms`.

    On a GPU each cell of the grid has a thread, which gathers its samples. Any
    spread or scatter takes that form if private copies would leave too few
    threads with work.
  }];
}

def PruneTransformsPass : Plan_Pass<"plan-prune-transforms"> {
  let summary = "Skips lines that are dropped afterwards or known to be zero";
  let description = [{
    A slice, or a projection by a one-dimensional mask with a known count, moves
    up past transforms along other axes. Zero padding moves down past them.
  }];
}

def PairRealsPass : Plan_Pass<"plan-pair-reals"> {
  let summary = "Transforms a real line as a complex one of half its length";
  let description = [{
    Applies to a transform of an even length that takes a real field to half of
    its spectrum, and to its adjoint. Run it after `--plan-prune-transforms`.
  }];
}

def ExpandPrimesPass : Plan_Pass<"plan-expand-primes"> {
  let summary = "Turns a length with a large prime factor into a convolution";
}

def FoldLinesPass : Plan_Pass<"plan-fold-lines"> {
  let summary = "Applies the four-step factorisation to a long 1-D transform";
  let description = "That gives it an axis to vectorise and to share among cores.";
}

def MergeSumsPass : Plan_Pass<"plan-merge-sums"> {
  let summary = "Makes one contraction of several that are added";
  let description = [{
    Slices and pads between them move onto the factors. The taps of a
    convolution with channels, or of its adjoint, then share a register tile.
  }];
}

def SkewLookupsPass : Plan_Pass<"plan-skew-lookups"> {
  let summary = "Pads a field that fixed positions read or add to many times";
  let description = [{
    Positions that go down a column of a flattened image would all meet in a few
    sets of the cache, if its rows are a multiple of 256 long.
  }];
}

def FormStagesPass : Plan_Pass<"plan-form-stages"> {
  let summary = "Decides which fields are stored, and groups the rest";
  let description = [{
    Transforms and long sums are stored; any other field is stored when
    computing it again would cost more. Fields that are needed at the same
    position share a stage, and are then not stored after all.
  }];
  let options = [
    Option<"merge", "merge", "bool", "true", "Let several fields share a stage">
  ];
}

def ChooseLanesPass : Plan_Pass<"plan-choose-lanes"> {
  let summary = "Picks each stage's SIMD axis and inserts transposing copies";
  let description = "Also gives a contraction or a map a register tile, if one helps.";
}

def PackSamplesPass : Plan_Pass<"plan-pack-samples"> {
  let summary = "Stores only those samples of a parameter that a mask keeps";
}

def HoistPreparePass : Plan_Pass<"plan-hoist-prepare"> {
  let summary = "Groups stages that need no variable by their parameters";
}

def FuseLoopsPass : Plan_Pass<"plan-fuse-loops"> {
  let summary = "Nests stages in shared loops and cuts those into chunks";
  let description = [{
    The costliest stage seeds a group, which takes the axis that keeps the most
    bytes inside one iteration. The same is then done within the loop. A stencil joins what it
    reads in a sliding loop, if that saves more than its halos cost. Each buffer moves into the innermost loop around all of its uses. A loop that is
    there already keeps its stages, and gets a mapping if it has none.
  }];
  let options = [
    Option<"fuse", "fuse", "bool", "true", "Let several stages share a loop">
  ];
}

def OrderPhasesPass : Plan_Pass<"plan-order-phases"> {
  let summary = "Orders work by its phase";
  let description = [{
    Work for a deferred result runs in the phase that it is due in, so that its
    buffers are not held before then. Other work runs as soon as it can, but
    after the deferred work of its phase. On a rank, it then overlaps with the
    messages of that round.
  }];
}

def AssignLayoutsPass : Plan_Pass<"plan-assign-layouts"> {
  let summary = "Orders each buffer as it is visited, and works in place";
}

def OverwriteTilesPass : Plan_Pass<"plan-overwrite-tiles"> {
  let summary = "Writes a loop's output over an input that it reads last";
  let description = [{
    This lowers peak memory. Each iteration builds its tile of the output in local memory, and then copies
    it over its tile of the input. Only a loop that does much work for each
    element gets the copy. Run it after `--plan-assign-layouts`.
  }];
}

def UpdateInPlacePass : Pass<"plan-update-in-place", "::mlir::ModuleOp"> {
  let summary = "Lets a planned segment write a result over an argument";
  let description = [{
    An argument's `cel.spare` lists the results that may take its memory. One
    does if its stage is the only reader, and reads each element just where it
    writes. The stage then reads the result, in which the module's `cel.updates`
    asks the schedule to put the argument.
  }];
}

def FormBlocksPass : Plan_Pass<"plan-form-blocks"> {
  let summary = "Maps stages to the blocks of a GPU, and to its shared memory";
  let description = [{
    A block holds whole lines of its transforms. Stages join it for as long as
    the buffers between them fit in shared memory, and enough blocks remain.
    Every other stage is a kernel of its own, with a thread for each position.
    On a GPU this takes the place of the passes that choose lanes, loops and
    layouts.
  }];
  let options = [
    Option<"fuse", "fuse", "bool", "true", "Let stages share a kernel">
  ];
}

def ChooseRadicesPass : Plan_Pass<"plan-choose-radices"> {
  let summary = "Factors each sweep's length into the radices of its passes";
  let description = [{
    The fewest passes whose butterflies fit in the registers win. A pass beside
    lines that are known to be zero or unused is unrolled, and gets the largest
    radix.
  }];
}

def AssignMemoryPass : Plan_Pass<"plan-assign-memory"> {
  let summary = "Gives each buffer a memory space, and chains packed strips";
}

def TuneKernelsPass : Plan_Pass<"plan-tune-kernels"> {
  let summary = "Sets partial sums, streaming, prefetches, bands and peeling";
  let description = "Run it after `--plan-assign-layouts`.";
}

#endif // CEL_DIALECT_PLAN_TRANSFORMS_PASSES_TD
