//===- Executable.cpp - Object files linked into this process -------------===//

#include "Executable.h"

#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Runtime/Poll.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;

struct CelExecutable {
  /// The first thing that went wrong while linking.
  std::string problem;
  std::unique_ptr<orc::LLJIT> jit;
  const CelProgram *program = nullptr;
};

Expected<CelExecutable *> mlir::cel::link(const Objects &objects) {
  initializeNativeTarget();
  auto executable = std::make_unique<CelExecutable>();
  if (Error error = orc::LLJITBuilder()
                        .setPlatformSetUp(orc::setUpInactivePlatform)
                        .setLinkProcessSymbolsByDefault(false)
                        .create()
                        .moveInto(executable->jit))
    return error;
  orc::LLJIT &jit = *executable->jit;
  jit.getExecutionSession().setErrorReporter(
      [&problem = executable->problem](Error error) {
        std::string text = toString(std::move(error));
        if (problem.empty())
          problem = text;
      });

  // A search of libmvec goes on to libm and libc, which it depends on.
  auto library = orc::DynamicLibrarySearchGenerator::Load(
      "libmvec.so.1", jit.getDataLayout().getGlobalPrefix());
  if (!library)
    return library.takeError();
  jit.getMainJITDylib().addGenerator(std::move(*library));

  cantFail(jit.getMainJITDylib().define(orc::absoluteSymbols(
      {{jit.mangleAndIntern(::cel::runtime::pollSymbol),
        {orc::ExecutorAddr::fromPtr(celKernelShouldStop),
         JITSymbolFlags::Exported | JITSymbolFlags::Callable}}})));

  for (const std::string &object : objects)
    if (Error error = jit.addObjectFile(MemoryBuffer::getMemBufferCopy(object)))
      return error;
  Expected<orc::ExecutorAddr> address = jit.lookup(avop::programSymbol);
  if (!address) {
    // The error refers to the JIT's symbols, so it must not outlive them.
    std::string effect = toString(address.takeError());
    return createStringError(
        "cannot link the kernels: " +
        (executable->problem.empty() ? effect : executable->problem));
  }
  executable->program = address->toPtr<const CelProgram *>();
  return executable.release();
}

const CelProgram *celExecutableGetProgram(const CelExecutable *executable) {
  return executable->program;
}

void celExecutableDestroy(CelExecutable *executable) { delete executable; }
