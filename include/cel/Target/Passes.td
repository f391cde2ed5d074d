//===- Passes.td - Towards an object file ------------------*- tablegen -*-===//

#ifndef CEL_TARGET_PASSES_TD
#define CEL_TARGET_PASSES_TD

include "mlir/Pass/PassBase.td"

def SetTargetPass : Pass<"cel-set-target", "::mlir::ModuleOp"> {
  let summary = "Describes the machine to the passes that follow";
  let description = [{
    Sets `target.machine`. A module that has it already keeps its own.
  }];
  let options = [
    Option<"vectorBits", "vector-bits", "int64_t", "512",
           "Bits in a SIMD register">,
    Option<"vectorRegisters", "vector-registers", "int64_t", "32",
           "SIMD registers">,
    Option<"mathBits", "math-bits", "int64_t", "512",
           "Bits in the widest call of libmvec; 0 for none">,
    Option<"cacheBytes", "cache-bytes", "int64_t", "1048576",
           "One core's own cache">,
    Option<"sharedCacheBytes", "shared-cache-bytes", "int64_t", "33554432",
           "What a process can count on of the shared cache">,
    Option<"scale", "scale", "int64_t", "1",
           "Divides the planner's size thresholds">,
    Option<"blockBytes", "block-bytes", "int64_t", "0",
           "The shared memory of a GPU's block; 0 for a CPU">
  ];
  let dependentDialects = ["::mlir::target::TargetDialect"];
}

def SelectVectorMathPass : Pass<"cel-select-vector-math", "::mlir::ModuleOp"> {
  let summary = "Call the vector functions that the target's `libmvec` has";
  let description = [{
    Kernels call a function such as `_ZGV_LLVM_N8v_cos`, on as many lanes as
    they have. Each call becomes calls of the widest form that the target can
    run, or of the scalar function for each lane. The `math_bits` of
    `target.machine` may ask for less. As its last reader, the pass drops that
    attribute.
  }];
  let options = [
    Option<"vectorBits", "vector-bits", "int", "0",
           "Bits in an x86 SIMD register, or 0 for scalar functions only">
  ];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def EmitPTXPass : Pass<"cel-emit-ptx", "::mlir::ModuleOp"> {
  let summary = "Compile a program's device kernels to the text of PTX";
  let description = [{
    The nested module `@device` is linked with CEL's elementary functions, and
    replaced by its PTX for `sm_75`, which the driver of any later GPU compiles
    too. A program for a CPU is left alone.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def SelectTargetPass : Pass<"cel-select-target", "::mlir::ModuleOp"> {
  let summary = "Fix the machine and the name of a program in the LLVM dialect";
  let description = [{
    Marks each function with the CPU, so that `llc` needs no option for it, and
    lists the CPU's extensions in the program, for the runtime to check. It also does
    what `--cel-select-vector-math` does. The pass may run again: what is not
    given then stays as it was.
  }];
  let options = [
    Option<"triple", "triple", "std::string", "",
           "x86_64-linux-gnu or aarch64-linux-gnu; default: the host's">,
    Option<"cpu", "cpu", "std::string", "",
           "LLVM's name; default: the host's, or the baseline of another triple">,
    Option<"name", "name", "std::string", "",
           "The program's symbol is NAME_program; default: cel">
  ];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

#endif // CEL_TARGET_PASSES_TD
