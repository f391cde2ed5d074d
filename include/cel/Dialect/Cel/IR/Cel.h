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

namespace mlir {
class FrozenRewritePatternSet;
} // namespace mlir

namespace mlir::cel {

constexpr int64_t maxRank = 32;
/// Also bounds offsets and strides, so that index arithmetic cannot overflow.
constexpr int64_t maxElements = int64_t{1} << 48;
constexpr int64_t maxOps = 100'000;

/// Checks that `type` is a field that is neither empty nor beyond the limits.
LogicalResult verifyField(Type type,
                          function_ref<InFlightDiagnostic()> emitError);
LogicalResult verifyFields(Operation *op);

template <typename ConcreteType>
struct WithinLimits : OpTrait::TraitBase<ConcreteType, WithinLimits> {
  static LogicalResult verifyTrait(Operation *op) { return verifyFields(op); }
};

constexpr StringLiteral variableAttrName = "cel.variable";
constexpr StringLiteral parameterAttrName = "cel.parameter";
constexpr StringLiteral countAttrName = "cel.count";
constexpr StringLiteral positionsAttrName = "cel.positions";
constexpr StringLiteral objectiveAttrName = "cel.objective";
/// On a module: the text of PDL modules that join its canonicalization.
constexpr StringLiteral rulesAttrName = "cel.rules";
/// On an argument of a segment: the results that may take its memory.
constexpr StringLiteral spareAttrName = "cel.spare";
/// On a segment: for each result, the argument that it updates in place, or -1.
constexpr StringLiteral updatesAttrName = "cel.updates";
/// On a module that is a schedule and its segments, and not one program.
constexpr StringLiteral scheduleAttrName = "cel.schedule";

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
inline bool isMask(Value field) {
  return getFieldType(field).getElementType().isInteger(1);
}

Value createConstant(OpBuilder &builder, Location loc, Type type,
                     std::complex<double> value);
std::optional<std::complex<double>> matchConstant(Value field);

/// Has bit `i` set if `field` is built to be constant along axis `i`.
uint64_t getUniformAxes(Value field);
/// Has bit `i` set if `axes` holds `i`.
uint64_t getAxisBits(ArrayRef<int64_t> axes);

} // namespace mlir::cel

#include "cel/Dialect/Cel/IR/CelDialect.h.inc"
#include "cel/Dialect/Cel/IR/CelEnums.h.inc"
#include "cel/Dialect/Cel/IR/CelInterfaces.h.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Cel/IR/CelOps.h.inc"

#endif // CEL_DIALECT_CEL_IR_CEL_H
