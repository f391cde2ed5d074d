//===- Program.h - A compiled model with its buffers ------------*- C++ -*-===//

#ifndef CEL_PYTHON_BINDINGS_NATIVE_PROGRAM_H
#define CEL_PYTHON_BINDINGS_NATIVE_PROGRAM_H

#include "Arrays.h"
#include "Compile.h"
#include "Gpu.h"
#include "Transport.h"

#include <map>
#include <memory>

namespace cel::python {

/// The name, `CelType` and shape of each.
nb::list describeFields(const std::vector<CelField> &fields);

class Program {
public:
  Program(const std::string &text, int threads, const std::string &cpu,
          bool plan, std::optional<Gpu> gpu);

  void bind(const std::string &name, nb::handle object);
  void load(const std::string &path) {
    check(withoutGil(
        [&] { return celInstanceLoad(instance.get(), path.c_str()); }));
  }
  void run(const nb::sequence &inputs, const nb::sequence &outputs) {
    evaluate(inputs, outputs, nullptr);
  }
  nb::list profile(const nb::sequence &inputs, const nb::sequence &outputs);
  nb::list trace(const nb::sequence &inputs, const nb::sequence &outputs);
  void setDispatcher(bool enabled) {
    check(withoutGil(
        [&] { return celInstanceSetDispatcher(instance.get(), enabled); }));
  }
  nb::bytes getTransfers() const;
  void connect(nb::object carrier, int64_t rank, const nb::sequence &tables);
  nb::list describe(int role) const;
  const char *explain() const { return celProgramExplain(program); }

  CelInstance *getInstance() const { return instance.get(); }
  /// Null for the CPU.
  const Gpu *getGpu() const { return gpu ? &*gpu : nullptr; }
  const std::vector<CelField> &getVariables() const { return variables; }
  const std::vector<CelField> &getResults() const { return results; }

private:
  void evaluate(const nb::sequence &inputs, const nb::sequence &outputs,
                CelKernelTime *times);

  std::unique_ptr<PythonTransport> transport;
  std::optional<Gpu> gpu;
  Executable executable;
  std::unique_ptr<CelInstance, decltype(&celInstanceDestroy)> instance{
      nullptr, celInstanceDestroy};
  const CelProgram *program = nullptr;
  std::vector<CelField> variables, parameters, results;

  /// For each parameter, every array that the instance may be pointing at.
  std::map<std::string, std::vector<Array>> bound;
  int64_t bindsStarted = 0, bindsFinished = 0;
};

} // namespace cel::python

#endif // CEL_PYTHON_BINDINGS_NATIVE_PROGRAM_H
