//===- LoopPasses.td - From time loops to segments ---------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_TRANSFORMS_LOOPPASSES_TD
#define CEL_DIALECT_CEL_TRANSFORMS_LOOPPASSES_TD

include "mlir/Pass/PassBase.td"

def SimplifyLoopsPass : Pass<"cel-simplify-loops", "::mlir::ModuleOp"> {
  let summary = "Leaves each loop only the fields that it needs in memory";
  let description = [{
    Drops the states, inputs, captures and outputs that nothing uses, and loops
    of no steps. An input or capture that is made of constants, broadcasts and
    pads is built inside the step, from its smaller sources.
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

def PlaceCheckpointsPass : Pass<"cel-place-checkpoints", "::mlir::ModuleOp"> {
  let summary = "Turns each loop's memory budget into a number of checkpoints";
  let description = [{
    Applies to a loop whose histories only loops in the other direction read.
    The budget also pays for the working states of all those loops; one that is
    too small for a single checkpoint is an error.
  }];
}

def OutlineSegmentsPass : Pass<"cel-outline-segments", "::mlir::ModuleOp"> {
  let summary = "Moves everything but the loops into programs of their own";
  let description = [{
    What remains of the function is a schedule of `cel.segment` and
    `cel.iterate`. Each segment is a module with one plain function, in which a
    field that its loop does not change is a parameter. Views and work on
    parameters are repeated in each segment that needs them, and equal segments
    are shared. A model without loops is left as it is.
  }];
}

def LinkSegmentsPass : Pass<"cel-link-segments", "::mlir::ModuleOp"> {
  let summary = "Joins a schedule and its segments into one `cel_program`";
  let description = [{
    Each segment must be an `avop` program that takes and gives the fields of
    its calls. It is mapped, scheduled, verified and lowered like any other. The
    schedule becomes constant tables whose size does not depend on the number of
    steps.
  }];
  let options = [Option<"cores", "cores", "int", "1", "Cores to schedule for">];
}

#endif // CEL_DIALECT_CEL_TRANSFORMS_LOOPPASSES_TD
