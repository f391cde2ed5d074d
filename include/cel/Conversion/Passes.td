//===- Passes.td - From one dialect to the next ------------*- tablegen -*-===//

#ifndef CEL_CONVERSION_PASSES_TD
#define CEL_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertPlanToAVOpPass : Pass<"convert-plan-to-avop", "::mlir::ModuleOp"> {
  let summary = "Emits affine and vector kernels, and streams that call them";
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::avop::AVOpDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::vector::VectorDialect"];
  let description = [{
    It makes no choice of its own, and refuses a schedule that is incomplete or
    illegal, such as a loop that reads what another iteration writes.
  }];
}

def ConvertAVOpToLLVMPass : Pass<"convert-avop-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Verify a program, and lower it to the LLVM dialect";
  let description = [{
    Kernels become functions of bare pointers. Buffers and streams become the
    constant `cel_program`, which is the only symbol that stays visible. The
    kernels of a GPU go to the nested module `@device`.
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect", "::mlir::ub::UBDialect",
    "::mlir::target::TargetDialect",
    "::mlir::vector::VectorDialect"
  ];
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

def LinkSolverPass : Pass<"cel-link-solver", "::mlir::ModuleOp"> {
  let summary = "Joins the programs of a solver into one module";
  let description = [{
    Takes the output of `--cel-build-solver` once each nested module is in the
    LLVM dialect. If the objective's program is `NAME_program`, the others become
    `NAME_smooth_program` and so on, and `cel.solver` becomes the constant
    `NAME_solver`, a `CelSolverPlan`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def ConvertJitToLLVMPass : Pass<"convert-jit-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lower flat loops to a program for cel/Runtime/Loops.h";
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::avop::AVOpDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

#endif // CEL_CONVERSION_PASSES_TD
