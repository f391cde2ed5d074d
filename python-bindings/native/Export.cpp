//===- Export.cpp - An object file and its header -------------------------===//

#include "cel/Export/Export.h"
#include "Compile.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/Cel/Solver/Passes.h"
#include "cel/Pipelines/Interrupt.h"
#include "mlir/Pass/PassManager.h"

#include <nanobind/stl/string.h>

using namespace cel::python;
using namespace nb::literals;

static mlir::LogicalResult buildSolver(mlir::ModuleOp module,
                                       const std::string &method) {
  mlir::PassManager pm(module.getContext());
  mlir::cel::BuildSolverPassOptions options;
  options.method = method;
  pm.addPass(mlir::cel::createBuildSolverPass(options));
  mlir::cel::Interrupt::ofThisThread().watch(pm);
  return pm.run(module);
}

static nb::tuple compileObject(const std::string &text, int threads,
                               const std::string &triple,
                               const std::string &cpu, const std::string &name,
                               const std::string &method) {
  using namespace mlir::cel;
  auto [object, header] = interruptibly([=] {
    std::string object, header;
    Session session;
    llvm::raw_string_ostream objectStream(object), headerStream(header);
    mlir::OwningOpRef<mlir::ModuleOp> module = session.parse(text);
    if (!module || failed(buildSolver(*module, method)) ||
        failed(lowerForExport(*module, {triple, cpu, name, threads})) ||
        failed(translateToCHeader(*module, headerStream)) ||
        failed(translateToObject(*module, objectStream)))
      throw Error(session.getError(), session.getErrorFile());
    return std::pair(object, header);
  });
  return nb::make_tuple(nb::bytes(object.data(), object.size()), header);
}

void cel::python::defineExport(nb::module_ &module) {
  module.def("compile_object", compileObject, "text"_a, "threads"_a, "triple"_a,
             "cpu"_a, "name"_a, "method"_a);
}
