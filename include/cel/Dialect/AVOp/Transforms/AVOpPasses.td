//===- AVOpPasses.td - From streams to the LLVM dialect ----*- tablegen -*-===//

#ifndef CEL_DIALECT_AVOP_TRANSFORMS_AVOPPASSES_TD
#define CEL_DIALECT_AVOP_TRANSFORMS_AVOPPASSES_TD

include "mlir/Pass/PassBase.td"

def MapMemoryPass : Pass<"avop-map-memory", "::mlir::ModuleOp"> {
  let summary = "Give each buffer that the runtime owns a place in its arena";
  let description = [{
    Temporaries share memory unless their lifetimes meet, and local buffers
    unless one operation uses both. Large buffers are staggered across cache
    sets. Sparse ones take whole pages, after all the others. A buffer that
    already has an offset keeps it.
  }];
}

def SchedulePass : Pass<"avop-schedule", "::mlir::ModuleOp"> {
  let summary = "Give each operation a core, and clear hazards with no-ops";
  let description = [{
    Consecutive runs of one kernel go round-robin from core 0, so that equal
    loops meet the same data on the same core. A loop with fewer runs than there
    are cores follows the work that it depends on, or else starts at the core
    that has been idle longest. The order of the runs never changes. A scheduled
    stream is left as it is.
  }];
  let options = [
    Option<"cores", "cores", "int", "1", "Cores to schedule for">,
    Option<"depth", "depth", "int", "8", "Operations in each core's ring">
  ];
}

def VerifyPass : Pass<"avop-verify", "::mlir::ModuleOp"> {
  let summary = "Refuse a program whose result could depend on timing";
  let description = [{
    Proves that each kernel keeps to its operation's boxes. Checks the boxes
    against their buffers and what has been written, and the memory map against
    the buffers' lifetimes. Then replays the rings: no byte may be written on one
    core while another core, or a transfer, could be using it.

    Given a module that holds one module for each rank, it verifies each. Then it
    checks that all their messages match, and that none waits for ever.
  }];
}

#endif // CEL_DIALECT_AVOP_TRANSFORMS_AVOPPASSES_TD
