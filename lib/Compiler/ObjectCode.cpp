//===- ObjectCode.cpp - From the LLVM dialect to object files -------------===//

#include "ObjectCode.h"

#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Export/Export.h"
#include "cel/Pipelines/Interrupt.h"
#include "cel/Target/Backend.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

using namespace mlir;
using namespace mlir::cel;

/// Kernels arrive vectorised and unrolled, so this only tidies the lowering.
/// Sums leave the stack only once their addresses are folded. If LICM took them
/// instead, they would crowd the registers of every other loop.
static constexpr StringLiteral optimizations =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "sroa,loop-mssa(loop-rotate,licm),early-cse<memssa>,simplifycfg,adce)";

/// For serial loops: GVN and `loop-load-elim` carry in a register what the next
/// iteration would load, and short loops are unrolled.
static constexpr StringLiteral loopOptimizations =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),loop(indvars,loop-unroll-full),sroa,gvn,"
    "correlated-propagation,instcombine<no-verify-fixpoint>,loop-mssa(licm),"
    "simplifycfg,adce)";

/// LLVM cannot be interrupted, and takes about a second for this many.
static constexpr size_t instructionsPerPart = 100'000;

namespace {
/// A share of a module that is compiled alone.
struct Part {
  llvm::StringSet<> definitions;
  size_t instructions = 0;
  SmallString<0> object;
  std::string error;
};
} // namespace

void cel::initializeNativeTarget() {
  initializeBackends();
  static std::once_flag once;
  std::call_once(once, [] {
    // Kernels come in an order that spares registers. Scheduled from the top,
    // they mostly keep it, and butterflies spill a third as much.
    StringRef direction = "misched-prera-direction";
    llvm::cl::getRegisteredOptions().lookup(direction)->addOccurrence(
        0, direction, "topdown");
  });
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(const Target &target) {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.cpu,
                                llvm::join(target.features, ","), {},
                                llvm::Reloc::PIC_));
}

static void annotate(llvm::Module &module, const Target &target) {
  for (llvm::Function &function : module) {
    if (function.isIntrinsic())
      continue;
    function.setDoesNotThrow();
    if (!function.isDeclaration()) {
      // Otherwise LLVM splits 512-bit vectors in two on most CPUs.
      std::string bits = std::to_string(target.vectorBits);
      function.addFnAttr("prefer-vector-width", bits);
      function.addFnAttr("min-legal-vector-width", bits);
      // Without one the stack is not realigned, and spills straddle cache
      // lines.
      function.addFnAttr("frame-pointer", "all");
    } else if (function.getReturnType()->isFPOrFPVectorTy() &&
               llvm::all_of(function.args(), [](llvm::Argument &argument) {
                 return argument.getType()->isFPOrFPVectorTy();
               })) {
      // A function of libm or libmvec; nothing reads errno.
      function.setDoesNotAccessMemory();
      function.setWillReturn();
    }
  }
  // The parts refer to each other's symbols, which must not hide a library's.
  for (llvm::GlobalObject &global : module.global_objects()) {
    if (global.isDeclaration() || global.getName() == avop::programSymbol)
      continue;
    global.setName("cel." + global.getName().str());
    global.setLinkage(llvm::GlobalValue::ExternalLinkage);
    // Parts may be loaded more than 2 GiB apart, so references go by the GOT.
    global.setVisibility(llvm::GlobalValue::DefaultVisibility);
    global.setDSOLocal(false);
  }
}

/// Largest function first, each to the part with the least so far.
static std::vector<Part> split(llvm::Module &module, size_t maxParts) {
  SmallVector<std::pair<size_t, StringRef>> functions;
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      functions.emplace_back(function.getInstructionCount(),
                             function.getName());
  llvm::sort(functions, std::greater());

  std::vector<Part> parts(
      std::clamp<size_t>(functions.size() / 2, 1, maxParts));
  for (auto [size, name] : functions) {
    Part &least = *std::ranges::min_element(parts, {}, &Part::instructions);
    least.definitions.insert(name);
    least.instructions += size;
  }
  for (llvm::GlobalVariable &global : module.globals())
    parts.front().definitions.insert(global.getName());
  return parts;
}

/// A context cannot be shared between threads, so each reads its own copy.
static void compilePart(StringRef bitcode, const Target &target, Code code,
                        Part &part, raw_ostream *listing) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::getLazyBitcodeModule({bitcode, "cel"}, context));
  for (llvm::Function &function : *module)
    if (!function.isDeclaration() &&
        !part.definitions.contains(function.getName()))
      function.deleteBody();
  // Every part sees the tables, so the code does not depend on the split.
  for (llvm::GlobalVariable &global : module->globals())
    if (!global.isDeclaration() && !part.definitions.contains(global.getName()))
      global.setLinkage(llvm::GlobalValue::AvailableExternallyLinkage);
  llvm::cantFail(module->materializeAll());
  part.error =
      generateCode(*module, *createMachine(target),
                   code == Code::Loops ? loopOptimizations : optimizations,
                   part.object, listing);
}

LogicalResult cel::translateToObject(ModuleOp source, raw_ostream &os) {
  initializeNativeTarget();
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  auto name = source->getAttrOfType<StringAttr>(
      LLVM::LLVMDialect::getTargetTripleAttrName());
  llvm::Triple triple(name ? name.getValue() : "");
  std::string error;
  const llvm::Target *backend =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backend)
    return emitError(source.getLoc(), error);
  // Each function names its own CPU.
  std::unique_ptr<llvm::TargetMachine> machine(
      backend->createTargetMachine(triple, "", "", {}, llvm::Reloc::PIC_));

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateToLLVMIR(source, context, *machine);
  if (!module)
    return failure();
  SmallString<0> object;
  error = generateCode(*module, *machine, optimizations, object);
  if (!error.empty())
    return emitError(source.getLoc(), error);
  os << object;
  return success();
}

FailureOr<Objects> cel::emitObjects(ModuleOp source, const Target &target,
                                    Code code, int threads,
                                    raw_ostream *listing) {
  initializeNativeTarget();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateToLLVMIR(source, context, *createMachine(target));
  if (!module)
    return failure();
  annotate(*module, target);
  std::string bitcode;
  llvm::raw_string_ostream bitcodeStream(bitcode);
  llvm::WriteBitcodeToFile(*module, bitcodeStream);

  size_t rounds =
      module->getInstructionCount() / (threads * instructionsPerPart) + 1;
  std::vector<Part> parts = split(*module, listing ? 1 : rounds * threads);
  std::atomic<size_t> next = 0;
  Interrupt interrupt = Interrupt::ofThisThread();
  auto work = [&] {
    for (size_t i = next++; i < parts.size() && !interrupt.isRequested();
         i = next++)
      compilePart(bitcode, target, code, parts[i], listing);
  };
  // The threads end here, so a later fork loses nothing.
  llvm::DefaultThreadPool pool(llvm::hardware_concurrency(threads));
  for (size_t i = 1; i < std::min<size_t>(threads, parts.size()); ++i)
    pool.async(work);
  work();
  pool.wait();
  if (interrupt.isRequested())
    return failure();

  Objects objects;
  for (const Part &part : parts) {
    if (!part.error.empty())
      return emitError(source.getLoc()) << part.error;
    objects.emplace_back(part.object);
  }
  return objects;
}
