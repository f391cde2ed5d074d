//===- cel-run.cpp - Compiles a module, runs it and prints its results ----===//

#include "Array.h"
#include "Trace.h"
#include "cel-c/Compiler.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

using namespace llvm;
using cel::Array;

static cl::OptionCategory category("cel-run options");
static cl::opt<std::string> path(cl::Positional, cl::init("-"),
                                 cl::desc("<model or streams>"),
                                 cl::cat(category));
static cl::list<std::string>
    inputs("input", cl::value_desc("name=values"), cl::cat(category),
           cl::desc("A variable or parameter: a .npy file, its elements "
                    "(1,2.5,3-1j), or one value for them all"));
static cl::opt<int>
    cores("cores", cl::cat(category),
          cl::desc("Threads to run on; default: the usable cores"));
static cl::opt<std::string> cpu("cpu", cl::cat(category),
                                cl::desc("LLVM's name; default: the host"));
static cl::opt<bool> plan("plan", cl::init(true), cl::cat(category),
                          cl::desc("Fuse and tile operations (default)"));
static cl::opt<bool>
    dispatcher("dispatcher", cl::cat(category),
               cl::desc("Hand out operations from one more thread"));
static cl::opt<std::string>
    tracePath("trace", cl::value_desc("file"), cl::cat(category),
              cl::desc("Write the cores' timelines as a Chrome trace"));

static const ExitOnError orExit("cel-run: ");

static void check(CelStatus status) {
  if (status != CEL_OK)
    orExit(createStringError(Twine(celLastError())));
}

static std::vector<CelField> getFields(const CelProgram *program,
                                       CelRole role) {
  std::vector<CelField> fields(celProgramNumFields(program, role));
  for (auto [i, field] : enumerate(fields))
    check(celProgramGetField(program, role, i, &field));
  return fields;
}

static void run(const CelProgram *program, CelInstance *instance) {
  StringMap<StringRef> sources;
  for (StringRef input : inputs)
    if (!input.contains('=') || !sources.insert(input.split('=')).second)
      orExit(createStringError("expected --input name=values, once for each "
                               "name, but found '" +
                               input + "'"));

  std::vector<Array> arrays;
  auto read = [&](const CelField &field) {
    if (!sources.contains(field.name))
      orExit(createStringError("'" + Twine(field.name) + "' needs an --input"));
    Array &array = arrays.emplace_back(orExit(Array::create(field)));
    orExit(array.read(sources[field.name]));
    sources.erase(field.name);
    return array.data();
  };
  std::vector<const void *> variables;
  for (const CelField &field : getFields(program, CEL_VARIABLE))
    variables.push_back(read(field));
  for (const CelField &field : getFields(program, CEL_PARAMETER))
    check(celInstanceBind(instance, field.name, read(field), field.bytes));
  if (!sources.empty())
    orExit(createStringError("there is no variable or parameter '" +
                             sources.begin()->first() + "'"));

  std::vector<Array> outputs;
  std::vector<void *> results;
  for (const CelField &field : getFields(program, CEL_RESULT))
    results.push_back(
        outputs.emplace_back(orExit(Array::create(field))).data());
  check(celInstanceSetDispatcher(instance, dispatcher));
  std::vector<CelEvent> events;
  auto record = [](void *list, const CelEvent *event) {
    static_cast<std::vector<CelEvent> *>(list)->push_back(*event);
  };
  check(tracePath.empty()
            ? celInstanceRun(instance, variables.data(), results.data())
            : celInstanceTrace(instance, variables.data(), results.data(),
                               record, &events));
  for (const Array &output : outputs)
    output.print(outs());
  if (!tracePath.empty())
    orExit(cel::writeChromeTrace(tracePath, events));
}

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(
      argc, argv, "Compiles a module, runs it and prints each result\n");
  auto file = MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    orExit(createFileError(path, file.getError()));

  StringRef text = (*file)->getBuffer();
  int threads = cores;
  if (threads == 0 && dispatcher)
    threads = std::max(celDefaultThreads() - 1, 1);
  CelCompileOptions options{sizeof(options), threads, !plan, cpu.c_str()};
  CelExecutable *executable;
  check(celCompile(text.data(), text.size(), &options, &executable));
  const CelProgram *program = celExecutableGetProgram(executable);
  CelInstance *instance;
  check(celInstanceCreate(program, &instance));
  run(program, instance);
  celInstanceDestroy(instance);
  celExecutableDestroy(executable);
}
