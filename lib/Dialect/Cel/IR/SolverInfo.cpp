//===- SolverInfo.cpp - The attribute cel.solver --------------------------===//

#include "cel/Dialect/Cel/IR/SolverInfo.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::cel;

static bool readCount(Attribute value, int64_t &count) {
  auto number = dyn_cast<IntegerAttr>(value);
  if (!number || !number.getType().isSignlessInteger(64))
    return false;
  count = number.getInt();
  return count > 0;
}

static bool readShape(Attribute value, SmallVector<int64_t> &shape) {
  auto list = dyn_cast<DenseI64ArrayAttr>(value);
  if (!list)
    return false;
  shape.assign(list.asArrayRef());
  int64_t count = 1;
  return llvm::all_of(shape, [&](int64_t extent) {
    return extent > 0 && !llvm::MulOverflow(count, extent, count);
  });
}

static bool readEntry(ModuleOp module, StringRef key, Attribute value,
                      SolverInfo &info) {
  auto text = dyn_cast<StringAttr>(value);
  if (key == "method")
    return text && llvm::is_contained(solverMethods, info.method = text);
  if (key == "fallback")
    return info.fallsBack = text && text == "lbfgs";
  if (key == "quadratic")
    return info.quadratic = isa<UnitAttr>(value);
  if (key == "separable")
    return info.separable = isa<UnitAttr>(value);
  if (key == "variables")
    return readCount(value, info.numVariables);
  if (key == "duals")
    return readCount(value, info.numDuals);
  if (key == "problems")
    return readShape(value, info.problems);
  auto symbol = dyn_cast<FlatSymbolRefAttr>(value);
  if (!llvm::is_contained(solverPrograms, key) || !symbol)
    return false;
  info.getProgram(key) = symbol;
  return module.lookupSymbol(symbol) != nullptr;
}

FailureOr<SolverInfo> SolverInfo::read(ModuleOp module) {
  auto error = [&] { return emitError(module.getLoc(), "cel.solver "); };
  auto entries = module->getAttrOfType<DictionaryAttr>(solverAttrName);
  if (!entries)
    return error() << "must be a dictionary; see --cel-build-solver";
  SolverInfo info;
  for (NamedAttribute entry : entries)
    if (!readEntry(module, entry.getName(), entry.getValue(), info))
      return error() << "has the invalid entry " << entry.getName().strref()
                     << " = " << entry.getValue();

  StringRef method = info.method;
  bool isSplit =
      method == "proximal" || (entries.contains("penalty") &&
                               (method == "fista" || method == "primal-dual"));
  for (auto [key, isNeeded] : {std::pair("method", true),
                               {"variables", true},
                               {"whole", true},
                               {"smooth", isSplit},
                               {"penalty", isSplit},
                               {"duals", isSplit},
                               {"normal", method == "gauss-newton"},
                               {"fit", method == "lm"},
                               {"step", method == "lm"}})
    if (entries.contains(key) != isNeeded)
      return error() << "with the method '" << method << "' "
                     << (isNeeded ? "needs" : "takes no") << " entry " << key;
  return info;
}

void SolverInfo::write(ModuleOp module) const {
  Builder builder(module);
  NamedAttrList entries;
  auto addIf = [&](bool holds, StringRef key, Attribute value) {
    if (holds)
      entries.append(key, value);
  };
  entries.append("method", builder.getStringAttr(method));
  entries.append("variables", builder.getI64IntegerAttr(numVariables));
  addIf(fallsBack, "fallback", builder.getStringAttr("lbfgs"));
  addIf(quadratic, "quadratic", builder.getUnitAttr());
  addIf(separable, "separable", builder.getUnitAttr());
  addIf(numDuals > 0, "duals", builder.getI64IntegerAttr(numDuals));
  addIf(!problems.empty(), "problems", builder.getDenseI64ArrayAttr(problems));
  for (auto [name, symbol] : llvm::zip(solverPrograms, programs))
    addIf(symbol != nullptr, name, symbol);
  module->setAttr(solverAttrName, entries.getDictionary(module.getContext()));
}
