//===- Session.cpp - From text to IR, with errors as text -----------------===//

#include "cel/Compiler/Session.h"

#include "cel/Pipeline.h"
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
static constexpr StringLiteral sourceName = "<input>";

static void print(raw_ostream &os, const Diagnostic &diagnostic) {
  if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
    os << place.getFilename().getValue() << ':' << place.getLine() << ':'
       << place.getColumn() << ": ";
  os << diagnostic;
}

/// The parser recurses on each open bracket and on each operator of an affine
/// expression. Returns the position at which that passes the limit, or npos.
static size_t findDeepNesting(StringRef text) {
  // For each open bracket, the depth just outside it.
  SmallVector<std::pair<char, int>> open;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    StringRef rest = text.substr(i);
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
    } else if (rest.starts_with("//")) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (rest.starts_with("->") || rest.starts_with(">=") ||
               rest.starts_with("<=")) {
      ++i;
    } else if (size_t kind = StringRef("([{<").find(c);
               kind != StringRef::npos) {
      open.emplace_back(")]}>"[kind], depth++);
    } else if (open.empty()) {
      continue;
    } else if (c == open.back().first) {
      depth = open.pop_back_val().second;
    } else if (c == ',' || c == '=' || c == ':') {
      depth = open.back().second + 1;
    } else if (c == '-' || c == '+' || c == '*' || rest.starts_with("mod ") ||
               rest.starts_with("div ")) {
      ++depth;
    }
    if (depth > maxNesting)
      return i;
  }
  return StringRef::npos;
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
    llvm::raw_string_ostream os(error);
    print(os, diagnostic);
    for (const Diagnostic &note : diagnostic.getNotes())
      print(os << '\n', note);
  });
}

OwningOpRef<ModuleOp> Session::parse(StringRef text) {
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
  if (size_t at = findDeepNesting(text); at != StringRef::npos) {
    StringRef before = text.take_front(at);
    emitError(FileLineColLoc::get(&context, sourceName, before.count('\n') + 1,
                                  at - before.rfind('\n')))
        << "the text nests deeper than the limit of " << maxNesting;
    return nullptr;
  }
  // The lexer relies on a final NUL, which the copy has.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(text, sourceName), SMLoc());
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
  return pm.run(module);
}
