//===- Cel.h - The cel dialect ----------------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_CEL_H
#define CEL_DIALECT_CEL_IR_CEL_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <complex>

namespace mlir::cel {

constexpr StringLiteral variableAttrName = "cel.variable";
constexpr StringLiteral parameterAttrName = "cel.parameter";
constexpr StringLiteral countAttrName = "cel.count";
constexpr StringLiteral objectiveAttrName = "cel.objective";

template <typename ConcreteType>
class Pointwise : public OpTrait::TraitBase<ConcreteType, Pointwise> {};

/// Relatives of a field's type. The parser calls these before any verifier, so
/// each returns a type that is no field unchanged.
Type getRealType(Type field);
Type getComplexType(Type field);
Type getMaskType(Type field);
Type getRealScalarType(Type field);

inline RankedTensorType getFieldType(Value field) {
  return cast<RankedTensorType>(field.getType());
}
inline bool isComplex(Value field) {
  return isa<ComplexType>(getFieldType(field).getElementType());
}

Value createConstant(OpBuilder &builder, Location loc, Type type,
                     std::complex<double> value);

} // namespace mlir::cel

#include "cel/Dialect/Cel/IR/CelDialect.h.inc"
#include "cel/Dialect/Cel/IR/CelEnums.h.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Cel/IR/CelOps.h.inc"

#endif // CEL_DIALECT_CEL_IR_CEL_H
