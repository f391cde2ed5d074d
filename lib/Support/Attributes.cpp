//===- Attributes.cpp - Checks of discardable attributes ------------------===//

#include "cel/Support/Attributes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::cel;

template <int64_t least> static bool isAtLeast(Attribute value) {
  auto number = dyn_cast<IntegerAttr>(value);
  return number && number.getType().isSignlessInteger(64) &&
         number.getInt() >= least;
}

template <typename Attr> static bool is(Attribute value) {
  return isa<Attr>(value);
}

static bool isListOfStrings(Attribute value) {
  auto list = dyn_cast<ArrayAttr>(value);
  return list && llvm::all_of(list, is<StringAttr>);
}

using Kind = AttributeSpec::Kind;
const Kind AttributeSpec::unit{is<UnitAttr>, "no value"};
const Kind AttributeSpec::string{is<StringAttr>, "a string"};
const Kind AttributeSpec::strings{isListOfStrings, "a list of strings"};
const Kind AttributeSpec::count{isAtLeast<0>, "an i64 that is not negative"};
const Kind AttributeSpec::positive{isAtLeast<1>, "a positive i64"};
const Kind AttributeSpec::integers{is<DenseI64ArrayAttr>, "an array<i64>"};
const Kind AttributeSpec::list{is<ArrayAttr>, "a list"};
const Kind AttributeSpec::dictionary{is<DictionaryAttr>, "a dictionary"};

static StringRef describe(Carrier carrier) {
  static constexpr StringLiteral names[] = {"a module", "a function",
                                            "an argument", "a result", "an op"};
  return names[llvm::to_underlying(carrier)];
}

LogicalResult cel::verifyAttribute(ArrayRef<AttributeSpec> specs, Operation *op,
                                   NamedAttribute attribute,
                                   std::optional<Carrier> carrier) {
  if (!carrier)
    carrier = isa<ModuleOp>(op)              ? Carrier::Module
              : isa<FunctionOpInterface>(op) ? Carrier::Function
                                             : Carrier::Op;
  StringRef name = attribute.getName();
  const AttributeSpec *named = nullptr;
  for (const AttributeSpec &spec : specs) {
    if (spec.name != name)
      continue;
    named = &spec;
    if (spec.carrier != carrier)
      continue;
    if (spec.kind.matches(attribute.getValue()))
      return success();
    return emitError(op->getLoc())
           << "attribute '" << name << "' is " << attribute.getValue()
           << "; expected " << spec.kind.description;
  }
  if (named)
    return emitError(op->getLoc())
           << "attribute '" << name << "' is on " << describe(*carrier)
           << "; expected it on " << describe(named->carrier);

  constexpr unsigned maxTypos = 2;
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "unknown attribute '" << name << "'";
  for (const AttributeSpec &spec : specs)
    if (name.edit_distance(spec.name, true, maxTypos) <= maxTypos)
      return error << "; did you mean '" << spec.name << "'?";
  return error;
}
