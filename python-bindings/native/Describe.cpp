//===- Describe.cpp - Queries on IR, so that Python parses none -----------===//

#include "Native.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AttrTypeSubElements.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace cel::python;
using namespace nb::literals;

static CelType getType(mlir::Type element) {
  if (auto complex = dyn_cast<mlir::ComplexType>(element))
    return complex.getElementType().isF32() ? CEL_C64 : CEL_C128;
  if (element.isInteger(32) || element.isInteger(64))
    return element.isInteger(32) ? CEL_I32 : CEL_I64;
  return element.isInteger() ? CEL_BOOL : element.isF32() ? CEL_F32 : CEL_F64;
}

static mlir::OwningOpRef<mlir::ModuleOp>
parse(mlir::cel::Session &session, llvm::StringRef text,
      llvm::StringRef name = mlir::cel::Session::defaultName) {
  mlir::OwningOpRef<mlir::ModuleOp> module = session.parse(text, name);
  if (!module)
    throw Error(session.getError(), session.getErrorFile());
  return module;
}

static nb::list describeModel(const std::string &text, int role) {
  mlir::cel::Session session;
  mlir::OwningOpRef<mlir::ModuleOp> module = parse(session, text);
  if (failed(session.runPasses(*module, "cel-check-model")))
    throw Error(session.getError(), session.getErrorFile());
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

/// None stands for an attribute that has no counterpart in Python.
static nb::object toPython(mlir::Attribute attribute) {
  if (isa<mlir::UnitAttr>(attribute))
    return nb::bool_(true);
  if (auto number = dyn_cast<mlir::IntegerAttr>(attribute))
    if (std::optional<int64_t> value = number.getValue().trySExtValue())
      return nb::int_(*value);
  if (auto text = dyn_cast<mlir::StringAttr>(attribute))
    return nb::str(text.data(), text.size());
  if (auto numbers = dyn_cast<mlir::DenseI64ArrayAttr>(attribute))
    return nb::cast(numbers.asArrayRef().vec());
  if (auto array = dyn_cast<mlir::ArrayAttr>(attribute)) {
    nb::list list;
    for (mlir::Attribute element : array)
      list.append(toPython(element));
    return list;
  }
  if (auto entries = dyn_cast<mlir::DictionaryAttr>(attribute)) {
    nb::dict dictionary;
    for (mlir::NamedAttribute entry : entries)
      dictionary[toPython(entry.getName())] = toPython(entry.getValue());
    return dictionary;
  }
  return nb::none();
}

static nb::object readAttributes(const std::string &text) {
  mlir::cel::Session session;
  return toPython((*parse(session, text))->getAttrDictionary());
}

static llvm::StringRef view(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

static std::string printRelocated(mlir::cel::Session &session,
                                  mlir::ModuleOp module,
                                  const nb::callable &rename) {
  mlir::Builder builder(module);
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](mlir::FileLineColRange place) {
    mlir::StringAttr file = place.getFilename();
    auto renamed =
        nb::cast<nb::bytes>(rename(nb::bytes(file.data(), file.size())));
    return mlir::FileLineColRange::get(
        builder.getStringAttr(view(renamed)), place.getStartLine(),
        place.getStartColumn(), place.getEndLine(), place.getEndColumn());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);

  // Each rule is the text of a PDL module, with locations of its own.
  auto rules = module->getAttrOfType<mlir::ArrayAttr>(mlir::cel::rulesAttrName);
  if (rules && llvm::all_of(rules, llvm::IsaPred<mlir::StringAttr>)) {
    module.getContext()->loadDialect<mlir::cel::CelDialect>();
    llvm::SmallVector<mlir::Attribute> texts;
    for (llvm::StringRef text : rules.getAsValueRange<mlir::StringAttr>()) {
      auto source = parse(session, text, mlir::cel::rulesAttrName);
      (*source)->removeAttr(mlir::cel::rulesAttrName);
      texts.push_back(
          builder.getStringAttr(printRelocated(session, *source, rename)));
    }
    module->setAttr(mlir::cel::rulesAttrName, builder.getArrayAttr(texts));
  }

  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text + '\n';
}

static std::string relocate(const std::string &text, const nb::bytes &name,
                            const nb::callable &rename) {
  mlir::cel::Session session;
  return printRelocated(session, *parse(session, text, view(name)), rename);
}

void cel::python::defineDescribe(nb::module_ &module) {
  module.def("describe_model", describeModel, "text"_a, "role"_a);
  module.def("read_attributes", readAttributes, "text"_a);
  module.def("relocate", relocate, "text"_a, "name"_a, "rename"_a);
}
