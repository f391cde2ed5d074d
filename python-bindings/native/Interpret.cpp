//===- Interpret.cpp - The reference interpreter, for tests ---------------===//

#include "Native.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/Cel/Interpreter/Interpreter.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace cel::python;
using namespace nb::literals;
using mlir::cel::Field;

using Complex = std::complex<double>;
using Argument = nb::ndarray<const Complex, nb::c_contig, nb::device::cpu>;
using Result = nb::ndarray<nb::numpy, Complex>;

static std::vector<Field> interpretText(const std::string &text,
                                        const std::vector<Field> &arguments,
                                        const std::string &pipeline) {
  mlir::cel::Session session;
  mlir::OwningOpRef<mlir::ModuleOp> module = session.parse(text);
  if (!module || failed(session.runPasses(*module, pipeline)))
    throw Error(session.getError(), session.getErrorFile());
  auto functions = module->getOps<mlir::func::FuncOp>();
  if (!llvm::hasSingleElement(functions))
    throw Error("expected a module with exactly one function");
  auto results = mlir::cel::interpret(*functions.begin(), arguments);
  if (failed(results))
    throw Error(session.getError(), session.getErrorFile());
  return std::move(*results);
}

static nb::list interpret(const std::string &text,
                          const std::vector<Argument> &arguments,
                          const std::string &pipeline) {
  std::vector<Field> fields;
  fields.reserve(arguments.size());
  for (const Argument &array : arguments)
    fields.push_back({{array.shape_ptr(), array.shape_ptr() + array.ndim()},
                      {array.data(), array.data() + array.size()}});
  nb::list results;
  for (Field &field :
       withoutGil([&] { return interpretText(text, fields, pipeline); })) {
    std::vector<size_t> shape(field.shape.begin(), field.shape.end());
    results.append(Result(field.values.data(), shape.size(), shape.data())
                       .cast(nb::rv_policy::copy));
  }
  return results;
}

void cel::python::defineInterpret(nb::module_ &module) {
  module.def("interpret", interpret, "text"_a, "arguments"_a,
             "pipeline"_a = "");
}
