//===- Passes.td - Pipelines that depend on their input ----*- tablegen -*-===//

#ifndef CEL_PIPELINES_PASSES_TD
#define CEL_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

def GradientPipelinePass : Pass<"cel-gradient-pipeline", "::mlir::ModuleOp"> {
  let summary = "Takes a model to its simplified value and gradients";
  let description = [{
    Checks, expands, simplifies and differentiates. A module that holds `plan`
    or `avop` ops is left as it is.
  }];
  let options = [Option<"plan", "plan", "bool", "true",
                        "Split projections and hoist transforms">];
}

def PlanPipelinePass : Pass<"plan-pipeline", "::mlir::ModuleOp"> {
  let summary = "Takes a function of fields to unscheduled AVOps";
  let description = [{
    A module that holds AVOps already is left as it is. One that holds stages
    goes on from there, and keeps the schedule that they have. The options
    describe the machine to a module that has no `target.machine`.
  }];
  let options = [
    Option<"vectorBits", "vector-bits", "int", "512", "Bits in a SIMD register">,
    Option<"vectorRegisters", "vector-registers", "int", "32", "SIMD registers">,
    Option<"optimize", "optimize", "bool", "true", "Prune, merge and fuse">,
    Option<"scale", "scale", "int", "1", "Divides the planner's size thresholds">
  ];
}

def BackendPipelinePass : Pass<"cel-backend-pipeline", "::mlir::ModuleOp"> {
  let summary = "Takes unscheduled AVOps to the LLVM dialect";
  let description = [{
    Maps memory, schedules, verifies and converts. A model with time loops goes
    through `--cel-link-segments`, which does the same to each segment.
  }];
  let options = [Option<"cores", "cores", "int", "1", "Cores to schedule for">];
}

#endif // CEL_PIPELINES_PASSES_TD
