//===- ExportPasses.td - Towards an object file ------------*- tablegen -*-===//

#ifndef CEL_EXPORT_EXPORTPASSES_TD
#define CEL_EXPORT_EXPORTPASSES_TD

include "mlir/Pass/PassBase.td"

def SelectTargetPass : Pass<"cel-select-target", "::mlir::ModuleOp"> {
  let summary = "Fix the machine and the name of a program in the LLVM dialect";
  let description = [{
    Marks each function with the CPU, so that `llc` needs no option for it, and
    lists the CPU's extensions in the program, for the runtime to check. A call
    of a vector function that the target's `libmvec` lacks is made in narrower
    pieces, or lane by lane. The pass may run again: what is not given then
    stays as it was.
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

#endif // CEL_EXPORT_EXPORTPASSES_TD
