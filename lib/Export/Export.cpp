//===- Export.cpp - Object files and headers for C programs ---------------===//

#include "cel/Export/Export.h"

#include "cel-c/Runtime.h"
#include "cel/Conversion/Passes.h"
#include "cel/Conversion/SolverChoice.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Pipelines/Interrupt.h"
#include "cel/Pipelines/Pipeline.h"
#include "cel/Target/Passes.h"
#include "cel/Target/Target.h"
#include "mlir/Tools/mlir-translate/Translation.h"

using namespace mlir;
using namespace mlir::cel;
namespace cl = llvm::cl;

static bool isLowered(ModuleOp module) {
  return !module.getBody()->empty() &&
         llvm::all_of(module.getOps(), [](Operation &op) {
           return isa_and_present<LLVM::LLVMDialect>(op.getDialect());
         });
}

LogicalResult mlir::cel::lowerForExport(ModuleOp module,
                                        const ExportOptions &options) {
  Location nowhere = UnknownLoc::get(module.getContext());
  if (options.cores < 0 || options.cores > avop::maxCores)
    return emitError(nowhere) << "cores is " << options.cores
                              << "; expected 1 to " << avop::maxCores;
  PassManager pm(module.getContext());
  // Until they are linked, each of a solver's programs is a module of its own.
  auto programs = module.getOps<ModuleOp>();
  bool isSolver = module->hasAttr(solverAttrName);
  bool needsLinking = isSolver && !programs.empty();
  OpPassManager &each = needsLinking ? pm.nest<ModuleOp>() : pm;
  if (isSolver && !needsLinking && !options.name.empty() &&
      !module.lookupSymbol(options.name + solverSuffix.str()))
    return emitError(nowhere, "the solver is already linked under another "
                              "name; give the name to --cel-pipeline");
  if (!isLowered(needsLinking ? *programs.begin() : module)) {
    auto target = Target::forObject(options.triple, options.cpu);
    if (!target)
      return emitError(nowhere, toString(target.takeError()));
    buildPipeline(each, {options.cores ? options.cores : celDefaultThreads(),
                         target->machine});
  } else if (options.cores) {
    return emitError(nowhere, "the module is already scheduled; give the cores "
                              "to --cel-pipeline");
  }
  each.addPass(
      createSelectTargetPass({options.triple, options.cpu, options.name}));
  if (needsLinking)
    pm.addPass(createLinkSolverPass());
  Interrupt::ofThisThread().watch(pm);
  return pm.run(module);
}

namespace {
/// The aliases are llc's spellings.
struct Flags {
  cl::opt<std::string> triple{
      "triple",
      cl::desc("x86_64-linux-gnu or aarch64-linux-gnu; default: the host's")};
  cl::alias mtriple{"mtriple", cl::desc("--triple"), cl::aliasopt(triple)};
  cl::opt<std::string> cpu{"cpu", cl::desc("LLVM's name; default: the host's")};
  cl::alias mcpu{"mcpu", cl::desc("--cpu"), cl::aliasopt(cpu)};
  cl::opt<std::string> name{
      "name", cl::desc("The program's symbol is NAME_program; default: cel")};
  cl::opt<int> cores{
      "cores", cl::desc("Cores to schedule for; default: the usable cores")};
};
} // namespace

void mlir::cel::registerTranslations() {
  static const Flags flags;
  auto add = [](StringRef name, StringRef description,
                LogicalResult (*translate)(ModuleOp, raw_ostream &)) {
    TranslateFromMLIRRegistration(
        name, description,
        [translate](ModuleOp module, raw_ostream &os) {
          module.getContext()->printOpOnDiagnostic(false);
          if (failed(lowerForExport(
                  module, {flags.triple, flags.cpu, flags.name, flags.cores})))
            return failure();
          return translate(module, os);
        },
        registerDialects);
  };
  add("mlir-to-object", "Compile a CEL model to an object file",
      translateToObject);
  add("mlir-to-c-header", "Write the C header of a CEL model's object file",
      translateToCHeader);
}
