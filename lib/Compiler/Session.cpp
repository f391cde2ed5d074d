//===- Session.cpp - From text to IR, with errors as text -----------------===//

#include "cel/Compiler/Session.h"

#include "Text.h"
#include "cel/Pipelines/Interrupt.h"
#include "cel/Pipelines/Pipeline.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

using namespace mlir;
using namespace mlir::cel;

static constexpr size_t maxTextBytes = size_t(256) << 20;
static constexpr int maxNesting = 128;

static void print(raw_ostream &os, const Diagnostic &diagnostic) {
  if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
    os << place.getFilename().getValue() << ':' << place.getLine() << ':'
       << place.getColumn() << ": ";
  os << diagnostic;
}

// A thread pool would not survive fork, and the passes are cheap without one.
Session::Session() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error || !error.empty())
      return;
    if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
      errorFile = place.getFilename().str();
    llvm::raw_string_ostream os(error);
    print(os, diagnostic);
    for (const Diagnostic &note : diagnostic.getNotes())
      print(os << '\n', note);
  });
}

OwningOpRef<ModuleOp> Session::parse(StringRef text, StringRef name) {
  if (text.size() > maxTextBytes) {
    emitError(UnknownLoc::get(&context))
        << "the text has " << text.size() << " bytes; the limit is "
        << maxTextBytes;
    return nullptr;
  }
  if (text.starts_with("ML\xefR")) {
    emitError(UnknownLoc::get(&context), "expected MLIR text, not bytecode");
    return nullptr;
  }
  if (size_t at = findDeepNesting(text, maxNesting); at != StringRef::npos) {
    StringRef before = text.take_front(at);
    emitError(FileLineColLoc::get(&context, name, before.count('\n') + 1,
                                  at - before.rfind('\n')))
        << "the text nests deeper than the limit of " << maxNesting;
    return nullptr;
  }
  // The lexer relies on a final NUL, which the copy has.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, name),
                             SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}

LogicalResult Session::runPasses(ModuleOp module, StringRef pipeline) {
  static std::once_flag registered;
  std::call_once(registered, registerPasses);

  PassManager pm(&context, ModuleOp::getOperationName(),
                 PassManager::Nesting::Implicit);
  std::string problem;
  llvm::raw_string_ostream os(problem);
  if (!pipeline.empty() && failed(parsePassPipeline(pipeline, pm, os)))
    return emitError(UnknownLoc::get(&context))
           << "invalid pass pipeline: " << StringRef(problem).rtrim();
  Interrupt::ofThisThread().watch(pm);
  return pm.run(module);
}
