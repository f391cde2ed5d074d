//===- Cel.h - The cel dialect ----------------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_IR_CEL_H
#define CEL_DIALECT_CEL_IR_CEL_H

#include "cel/Dialect/Cel/IR/Axes.h"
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

/// On a function: what `--cel-find-structure` found.
constexpr StringLiteral structureAttrName = "cel.structure";
/// On an addition: it is done in place, to the few elements of a pad.
constexpr StringLiteral patchAttrName = "cel.patch";

/// On a loop: once its last state, an f64 scalar, is 0, more steps change
/// nothing and may be left out.
constexpr StringLiteral convergesAttrName = "cel.converges";

// One rank's share of a model is an ordinary function. What it sends are extra
// results, and what it receives are extra variables.

/// On a result and on an argument: the round, the tag, the axis, and each part.
constexpr StringLiteral sendsAttrName = "cel.sends";
constexpr StringLiteral receivesAttrName = "cel.receives";
/// On an argument that is received: the caller keeps it, as a result.
constexpr StringLiteral keptAttrName = "cel.kept";
/// On a stand-in for an argument or a result of which this rank has no share:
/// the shape, with no elements, that the caller passes.
constexpr StringLiteral emptyAttrName = "cel.empty";
/// On a parameter that is a batch of one: the axis, its first and end plane.
constexpr StringLiteral batchAttrName = "cel.batch";
/// On a module: the axis that ranks divide of each variable, or -1.
constexpr StringLiteral axesAttrName = "cel.axes";
/// On a module: some rank needs a setup function.
constexpr StringLiteral setupAttrName = "cel.setup";

// CelBase.td says what these traits mean.
template <typename ConcreteType>
class Pointwise : public OpTrait::TraitBase<ConcreteType, Pointwise> {};
template <typename ConcreteType>
class View : public OpTrait::TraitBase<ConcreteType, View> {};
template <typename ConcreteType>
class SumOfTaps : public OpTrait::TraitBase<ConcreteType, SumOfTaps> {};
template <typename ConcreteType>
class Product : public OpTrait::TraitBase<ConcreteType, Product> {};

inline bool isView(Operation *op) { return op && op->hasTrait<View>(); }
inline bool isProduct(Operation *op) { return op && op->hasTrait<Product>(); }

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

/// Whether it is a mask or holds positions, and so has no derivative.
inline bool isDiscrete(Value field) {
  return getFieldType(field).getElementType().isInteger();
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
