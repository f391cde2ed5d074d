//===- Attributes.h - Checks of discardable attributes ----------*- C++ -*-===//

#ifndef CEL_SUPPORT_ATTRIBUTES_H
#define CEL_SUPPORT_ATTRIBUTES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace mlir::cel {

/// What may carry an attribute.
enum class Carrier : uint8_t { Module, Function, Argument, Result, Op };

/// One place where a dialect's discardable attribute may stand, and its value.
struct AttributeSpec {
  struct Kind {
    bool (*matches)(Attribute);
    StringLiteral description;
  };
  static const Kind unit, string, strings, count, positive, integers, list,
      dictionary;

  StringLiteral name;
  Carrier carrier;
  const Kind &kind;
};

/// Refuses an attribute that `specs` lacks, or has for another carrier or kind
/// of value. Without `carrier`, the attribute is on `op` itself.
LogicalResult verifyAttribute(ArrayRef<AttributeSpec> specs, Operation *op,
                              NamedAttribute attribute,
                              std::optional<Carrier> carrier = std::nullopt);

} // namespace mlir::cel

#endif // CEL_SUPPORT_ATTRIBUTES_H
