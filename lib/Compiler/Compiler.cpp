//===- Compiler.cpp - Compile MLIR text to a program ----------------------===//

#include "cel-c/Compiler.h"

#include "Cache.h"
#include "Executable.h"
#include "cel/Compiler/Errors.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Pipelines/Interrupt.h"
#include "cel/Target/Passes.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"

#include <fstream>
#include <malloc.h>

using namespace mlir;
using namespace mlir::cel;

static std::string print(Operation *op) {
  std::string text;
  llvm::raw_string_ostream(text) << *op << '\n';
  return text;
}

namespace {
/// Writes the scheduled module, which is the last that people can read.
struct StreamDumper : PassInstrumentation {
  explicit StreamDumper(std::string path) : path(std::move(path)) {}
  void runBeforePass(Pass *pass, Operation *op) override {
    if (pass->getArgument() == "convert-avop-to-llvm" ||
        pass->getArgument() == "convert-jit-to-llvm")
      std::ofstream(path) << print(op);
  }
  std::string path;
};
} // namespace

/// Unless `dump` is empty, also writes it with the suffixes .mlir, .ll and .o.
static FailureOr<Objects> compile(Session &session, StringRef text,
                                  const Target &target,
                                  const PipelineOptions &options,
                                  const std::string &dump) {
  OwningOpRef<ModuleOp> module = session.parse(text);
  if (!module)
    return failure();
  PassManager pm(module->getContext());
  Code code = isLoopModule(*module) ? Code::Loops : Code::Kernels;
  if (code == Code::Loops)
    buildJitPipeline(pm, options);
  else
    buildPipeline(pm, options);
  pm.addPass(createSelectVectorMathPass({target.vectorBits}));
  if (!dump.empty())
    pm.addInstrumentation(std::make_unique<StreamDumper>(dump + ".mlir"));
  Interrupt::ofThisThread().watch(pm);
  if (failed(pm.run(*module)))
    return failure();

  std::string listing;
  llvm::raw_string_ostream os(listing);
  FailureOr<Objects> objects =
      emitObjects(*module, target, code, std::min(celDefaultThreads(), 16),
                  dump.empty() ? nullptr : &os);
  if (succeeded(objects) && !dump.empty()) {
    std::ofstream(dump + ".ll") << listing;
    std::ofstream(dump + ".o") << objects->front();
  }
  return objects;
}

CelStatus celCompile(const char *text, int64_t length,
                     const CelCompileOptions *options,
                     CelExecutable **executable) {
  if (!text || length < 0 || !executable)
    return refuse(
        "celCompile needs text, its length and a place for the result");
  if (options && options->size != sizeof(CelCompileOptions))
    return refuse("the options' size must be sizeof(CelCompileOptions)");
  CelCompileOptions given = options ? *options : CelCompileOptions{};
  if (given.threads < 0 || given.threads > avop::maxCores)
    return refuse("threads is " + std::to_string(given.threads) +
                  "; expected 1 to " + std::to_string(avop::maxCores));
  llvm::Expected<Target> target = Target::forJit(given.cpu ? given.cpu : "");
  if (!target)
    return refuse(toString(target.takeError()));
  PipelineOptions pipeline{
      given.threads ? given.threads
                    : std::min<int>(celDefaultThreads(), avop::maxCores),
      target->machine, !given.unplanned};
  // Nothing of the host may change a device's plan.
  if (given.deviceBlockBytes != 0)
    pipeline = {
        1,
        {.scale = target->machine.scale, .blockBytes = given.deviceBlockBytes},
        pipeline.plan};

  StringRef source(text, length);
  CacheEntry entry(source, *target, pipeline);
  std::string dump;
  if (StringRef folder = std::getenv("CEL_DUMP_DIR"); !folder.empty())
    dump = (folder + "/" + entry.getKey().take_front(8)).str();
  std::optional<Objects> objects = dump.empty() ? entry.load() : std::nullopt;
  bool cached = objects.has_value();
  if (!cached) {
    Session session;
    objects = compile(session, source, *target, pipeline, dump);
    if (!objects)
      return refuse(session);
  }
  if (llvm::Error error = mlir::cel::link(*objects).moveInto(*executable))
    return refuse(toString(std::move(error)));
  if (!cached) {
    entry.store(*objects);
    // The compiler's freed pages would stay with the process for good.
    malloc_trim(0);
  }
  return CEL_OK;
}

CelStatus celRunPasses(const char *text, int64_t length, const char *pipeline,
                       void (*write)(void *user, const char *data,
                                     int64_t length),
                       void *user) {
  if (!text || length < 0 || !pipeline || !write)
    return refuse("celRunPasses needs text, its length, passes and a writer");
  Session session;
  OwningOpRef<ModuleOp> module = session.parse(StringRef(text, length));
  if (!module || failed(session.runPasses(*module, pipeline)))
    return refuse(session);
  std::string result = print(*module);
  write(user, result.data(), result.size());
  return CEL_OK;
}
