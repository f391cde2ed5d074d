//===- Describe.cpp - A model's arguments, without compiling it -----------===//

#include "Native.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace cel::python;
using namespace nb::literals;

static CelType getType(mlir::Type element) {
  if (auto complex = dyn_cast<mlir::ComplexType>(element))
    return complex.getElementType().isF32() ? CEL_C64 : CEL_C128;
  return element.isInteger() ? CEL_BOOL : element.isF32() ? CEL_F32 : CEL_F64;
}

static nb::list describeModel(const std::string &text, int role) {
  mlir::cel::Session session;
  mlir::OwningOpRef<mlir::ModuleOp> module = session.parse(text);
  if (!module || failed(session.runPasses(*module, "cel-check-model")))
    throw Error(session.getError());
  auto function = *module->getOps<mlir::func::FuncOp>().begin();
  nb::list rows;
  for (mlir::BlockArgument argument : function.getArguments())
    if (auto name = function.getArgAttrOfType<mlir::StringAttr>(
            argument.getArgNumber(), role == CEL_VARIABLE
                                         ? mlir::cel::variableAttrName
                                         : mlir::cel::parameterAttrName)) {
      auto type = mlir::cel::getFieldType(argument);
      rows.append(nb::make_tuple(
          name.str(), static_cast<int>(getType(type.getElementType())),
          nb::tuple(nb::cast(type.getShape().vec()))));
    }
  return rows;
}

void cel::python::defineDescribe(nb::module_ &module) {
  module.def("describe_model", describeModel, "text"_a, "role"_a);
}
