//===- CelDialect.cpp - The cel dialect and its field types ---------------===//

#include "cel/Dialect/Cel/IR/Cel.h"

#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"

using namespace mlir;
using namespace mlir::cel;

#include "cel/Dialect/Cel/IR/CelDialect.cpp.inc"
#include "cel/Dialect/Cel/IR/CelEnums.cpp.inc"
#include "cel/Dialect/Cel/IR/CelInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Cel/IR/CelOps.cpp.inc"

void CelDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "cel/Dialect/Cel/IR/CelOps.cpp.inc"
      >();
}

Type cel::getRealType(Type field) {
  if (auto tensor = dyn_cast<RankedTensorType>(field))
    if (auto complex = dyn_cast<ComplexType>(tensor.getElementType()))
      return tensor.clone(complex.getElementType());
  return field;
}

Type cel::getComplexType(Type field) {
  auto tensor = dyn_cast<RankedTensorType>(field);
  if (!tensor || !isa<FloatType>(tensor.getElementType()))
    return field;
  return tensor.clone(ComplexType::get(tensor.getElementType()));
}

Type cel::getMaskType(Type field) {
  auto tensor = dyn_cast<RankedTensorType>(field);
  return tensor ? tensor.clone(IntegerType::get(field.getContext(), 1)) : field;
}

Type cel::getRealScalarType(Type field) {
  auto tensor = dyn_cast<RankedTensorType>(getRealType(field));
  return tensor ? RankedTensorType::get({}, tensor.getElementType()) : field;
}

Value cel::createConstant(OpBuilder &builder, Location loc, Type type,
                          std::complex<double> value) {
  if (!isa<ComplexType>(cast<RankedTensorType>(type).getElementType()))
    value.imag(0);
  return ConstantOp::create(builder, loc, type,
                            builder.getF64FloatAttr(value.real()),
                            builder.getF64FloatAttr(value.imag()));
}

std::optional<std::complex<double>> cel::matchConstant(Value field) {
  auto op = field.getDefiningOp<ConstantOp>();
  if (!op)
    return std::nullopt;
  double re = op.getRe().convertToDouble();
  if (isMask(field))
    return re != 0 ? 1.0 : 0.0;
  return std::complex(re, op.getIm().convertToDouble());
}

uint64_t cel::getUniformAxes(Value field) {
  uint64_t uniform = ~uint64_t{0};
  if (matchConstant(field))
    return uniform;
  auto broadcast = field.getDefiningOp<BroadcastOp>();
  Value source = broadcast ? broadcast.getInput() : field;
  for (auto [axis, extent] : llvm::enumerate(getFieldType(source).getShape()))
    if (extent > 1)
      uniform &=
          ~(uint64_t{1} << (broadcast ? broadcast.getAxes()[axis] : axis));
  return uniform;
}

uint64_t cel::getAxisBits(ArrayRef<int64_t> axes) {
  uint64_t bits = 0;
  for (int64_t axis : axes)
    bits |= uint64_t{1} << axis;
  return bits;
}
