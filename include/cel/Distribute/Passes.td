//===- Passes.td - From a model to one rank's share --------*- tablegen -*-===//

#ifndef CEL_DISTRIBUTE_PASSES_TD
#define CEL_DISTRIBUTE_PASSES_TD

include "mlir/Pass/PassBase.td"

def AssignPhasesPass : Pass<"cel-assign-phases", "::mlir::func::FuncOp"> {
  let summary = "Tells the planner when a rank's fields come and go";
  let description = [{
    A field that is received in a round is `plan.ready` in the phase after it. One
    that is sent is `plan.due` in its round. Work is deferred for a message, but
    not for a sum over the ranks, as nearly all of it leads to one.
  }];
  let dependentDialects = ["::mlir::plan::PlanDialect"];
}

def PlaceMessagesPass : Pass<"cel-place-messages", "::mlir::func::FuncOp"> {
  let summary = "Puts a rank's transfers among its stages";
  let description = [{
    Each transfer starts early and is waited for late. No wait comes before every
    transfer of its round has started, so ranks cannot block one another. A field
    that a rank would send to itself is computed in place.
  }];
  let dependentDialects = ["::mlir::plan::PlanDialect"];
}

def OutlineExchangesPass : Pass<"cel-outline-exchanges", "::mlir::ModuleOp"> {
  let summary = "Gives each round of a rank with time loops a segment";
  let description = [{
    A transfer starts and ends within one program, so none may span a loop. A
    model without loops is left as it is.
  }];
}

def DistributePass : Pass<"cel-distribute", "::mlir::ModuleOp"> {
  let summary = "Cuts out one rank's share of a model";
  let description = [{
    Run `--cel-gradient-pipeline` first. Each field gets an axis that the ranks
    divide, by a model of work and traffic. Variables and results of one shape
    share an axis, and every rank holds the scalars. Wherever a rank needs planes
    that another computes, the function gets a result marked `cel.sends` or a
    variable marked `cel.receives`. A parameter becomes the planes of it that
    this rank reads, named `axis:begin:end:name`.

    A time loop is divided along an axis that every op of its step treats as a
    batch. Each rank runs it alone, and sums over that axis are added afterwards.

    The work around a large exchange is repeated for up to four batches along an
    axis that it leaves alone, in successive rounds. A batch of a parameter has
    that cut after its own: `axis:begin:end,axis:begin:end:name`. The first cut
    is of the second one's planes.

    Exchanges that need no variable are left to a second function, which `setup`
    gives. Its results are the parameters `setup:0`, `setup:1` and so on. If
    any rank needs it, the module gets `cel.setup`. `cel.axes` has the axis of
    each variable, or -1.
  }];
  let options = [
    Option<"ranks", "ranks", "int64_t", "1", "How many ranks there are">,
    Option<"rank", "rank", "int64_t", "0", "The one whose share to keep">,
    ListOption<"axes", "axes", "int64_t", "Fixes the first variables' axes">,
    Option<"batchBytes", "batch-bytes", "int64_t", "8388608",
           "The smallest exchange to make in batches, for each 8 ranks">,
    Option<"setup", "setup", "bool", "false", "Keep the setup function instead">
  ];
}

#endif // CEL_DISTRIBUTE_PASSES_TD
