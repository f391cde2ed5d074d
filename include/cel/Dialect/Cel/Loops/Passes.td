//===- Passes.td - From time loops to segments -------------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_LOOPS_PASSES_TD
#define CEL_DIALECT_CEL_LOOPS_PASSES_TD

include "mlir/Pass/PassBase.td"

def SimplifyLoopsPass : Pass<"cel-simplify-loops", "::mlir::ModuleOp"> {
  let summary = "Leaves each loop only the fields that it needs in memory";
  let description = [{
    Drops the states, inputs, captures and outputs that nothing uses, and loops
    of no steps. An input or capture that is made of constants, broadcasts and
    pads is built inside the step, from its smaller sources.
  }];
}

def RetimeLoopsPass : Pass<"cel-retime-loops", "::mlir::ModuleOp"> {
  let summary = "Cuts a loop's steps where its adjoint needs their fields";
  let description = [{
    A step that transforms its states, and only then meets an input or a
    variable, passes on the transformed fields instead. Those are what the
    adjoint reads, so it need not transform again. Run it before differentiation.
  }];
}

def MergeLoopsPass : Pass<"cel-merge-loops", "::mlir::ModuleOp"> {
  let summary = "Lets each loop read the histories of one other at most";
  let description = [{
    A loop that reads the history of another in the same direction takes that
    one's steps itself. Several that it reads in the other direction become one,
    so that they share their checkpoints.
  }];
}

def NarrowHistoriesPass : Pass<"cel-narrow-histories", "::mlir::ModuleOp"> {
  let summary = "Records `f(states)` in place of the states, if that is smaller";
  let description = [{
    Applies where the adjoint needs the states only through pointwise ops and
    views that the step has too, such as a sum of stencils. Their result becomes
    a state, and the adjoint reads its history. Run `cel-simplify-loops` next.
  }];
}

def ExpandMatricesPass : Pass<"cel-expand-matrices", "::mlir::ModuleOp"> {
  let summary = "Turns inverses and decompositions into loops over whole batches";
  let description = [{
    An inverse is found by Gauss-Jordan elimination with partial pivoting, and
    all else from eigenvectors by Jacobi's method, in sweeps that end once every
    matrix has converged. Run it after differentiation.
  }];
}

def PlaceCheckpointsPass : Pass<"cel-place-checkpoints", "::mlir::ModuleOp"> {
  let summary = "Turns each loop's memory budget into a number of checkpoints";
  let description = [{
    Applies to a loop whose histories only loops in the other direction read.
    The budget also pays for the working states of all those loops; one that is
    too small for a single checkpoint is an error.
  }];
}

def SeparatePatchesPass : Pass<"cel-separate-patches", "::mlir::ModuleOp"> {
  let summary = "Adds sources and receivers to a state in place";
  let description = [{
    In a step, moves the sparse pads of a sum to its end and marks those
    additions `cel.patch`, if the rest of the sum is in memory anyway. The
    schedule then touches only their few elements.
  }];
}

def DelayStatesPass : Pass<"cel-delay-states", "::mlir::ModuleOp"> {
  let summary = "Passes on `x` in place of a state `f(x)`, to save a write";
  let description = [{
    `x` is in memory anyway, and the next step applies `f` as it reads it. `f` is
    a negation, or else the state starts at 0 and `f` is pointwise with
    `f(0) = 0`.
  }];
}

def OutlineSegmentsPass : Pass<"cel-outline-segments", "::mlir::ModuleOp"> {
  let summary = "Moves everything but the loops into programs of their own";
  let description = [{
    What remains of the function is a schedule of `cel.segment`, `cel.iterate`
    and patches. Each segment is a module with one plain function, in which a
    field that its loop does not change is a parameter. Views and work on
    parameters are repeated in each segment that needs them, and equal segments
    are shared. A model without loops is left as it is.
  }];
}

#endif // CEL_DIALECT_CEL_LOOPS_PASSES_TD
