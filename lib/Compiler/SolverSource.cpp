//===- SolverSource.cpp - Compiles a solver's programs on demand ----------===//

#include "cel/Compiler/SolverSource.h"

#include "cel-c/Compiler.h"
#include "cel/Compiler/Errors.h"
#include "cel/Compiler/Session.h"
#include "cel/Conversion/SolverChoice.h"
#include "cel/Dialect/Cel/Solver/Passes.h"
#include "cel/Pipelines/Interrupt.h"
#include "mlir/Pass/PassManager.h"

#include <mutex>

using namespace mlir;
using namespace mlir::cel;
using ::cel::runtime::Part;

std::string_view SolverSource::getName(Part part) {
  return StringRef(solverPrograms[static_cast<size_t>(part)]);
}

CelStatus SolverSource::build(std::string_view objective,
                              const Options &options) {
  Session session;
  OwningOpRef<ModuleOp> module = session.parse(objective);
  if (!module)
    return refuse(session);
  PassManager pm(module->getContext());
  pm.addPass(createBuildSolverPass(
      {options.method, options.prox, options.distributed, options.gpu}));
  Interrupt::ofThisThread().watch(pm);
  if (failed(pm.run(*module)))
    return refuse(session);
  FailureOr<SolverInfo> info = SolverInfo::read(*module);
  if (failed(info))
    return refuse(session);

  choice = getChoice(*info);
  problems.assign(info->problems.begin(), info->problems.end());
  texts.front() = objective;
  for (auto [symbol, text] : llvm::drop_begin(llvm::zip(info->programs, texts)))
    if (symbol) {
      OwningOpRef<ModuleOp> program = module->lookupSymbol<ModuleOp>(symbol);
      program->getOperation()->remove();
      program->removeSymNameAttr();
      llvm::raw_string_ostream(text) << *program << '\n';
    }
  return CEL_OK;
}

static CelStatus compilePass(std::string_view text, const CelGpuInfo &gpu,
                             std::shared_ptr<const CelProgram> &program) {
  CelCompileOptions options{sizeof options, 1, 0, nullptr, gpu.sharedBytes};
  CelExecutable *executable = nullptr;
  if (CelStatus status =
          celCompile(text.data(), std::ssize(text), &options, &executable))
    return status;
  program = {std::shared_ptr<CelExecutable>(executable, celExecutableDestroy),
             celExecutableGetProgram(executable)};
  return CEL_OK;
}

[[maybe_unused]] static const auto registered = ::cel::runtime::compileForGpu =
    compilePass;

namespace {
struct LazyPlan : CelSolverPlan {
  ~LazyPlan() { llvm::for_each(executables, celExecutableDestroy); }

  SolverSource source;
  CelCompileOptions options{sizeof options, 0, 0, nullptr};
  std::string cpu;
  mutable std::mutex mutex;
  mutable std::array<CelExecutable *, solverPrograms.size()> executables{};
};
} // namespace

static CelStatus compilePart(const CelSolverPlan &base, Part part,
                             const CelProgram *&program) {
  const auto &plan = static_cast<const LazyPlan &>(base);
  auto index = static_cast<size_t>(part);
  std::scoped_lock lock(plan.mutex);
  CelExecutable *&executable = plan.executables[index];
  if (!executable) {
    CelCompileOptions options = plan.options;
    options.cpu = plan.cpu.c_str();
    if (isStandalone(part))
      options.threads = 1;
    const std::string &text = plan.source.texts[index];
    if (CelStatus status =
            celCompile(text.data(), std::ssize(text), &options, &executable))
      return status;
  }
  program = celExecutableGetProgram(executable);
  return CEL_OK;
}

CelStatus celCompileSolver(const char *text, int64_t length, CelMethod method,
                           const CelCompileOptions *options,
                           CelSolverPlan **plan) {
  if (!text || length < 0 || !plan)
    return refuse(
        "celCompileSolver needs text, its length and a place for the result");
  *plan = nullptr;
  if (options && options->size != sizeof(CelCompileOptions))
    return refuse("the options' size must be sizeof(CelCompileOptions)");
  if (static_cast<size_t>(method) >= solverMethods.size())
    return refuse("the method is not a CelMethod");

  auto lazy = std::make_unique<LazyPlan>();
  SolverSource::Options choices;
  choices.gpu = options && options->deviceBlockBytes != 0;
  if (method != CEL_METHOD_AUTOMATIC)
    choices.method = solverMethods[method].str();
  if (CelStatus status =
          lazy->source.build(std::string_view(text, length), choices))
    return status;
  static_cast<CelSolverPlan &>(*lazy) = {
      ::cel::runtime::solverPlanVersion, lazy->source.choice, {}, compilePart};
  if (options) {
    lazy->options = *options;
    lazy->cpu = options->cpu ? options->cpu : "";
  }
  // Every solve needs this one, and a mistake in the options shows now.
  const CelProgram *main = nullptr;
  if (CelStatus status = compilePart(*lazy, lazy->choice.getMain(), main))
    return status;
  *plan = lazy.release();
  return CEL_OK;
}

void celSolverPlanDestroy(CelSolverPlan *plan) {
  delete static_cast<LazyPlan *>(plan);
}
