//===- CelDialect.cpp - The cel dialect and its field types ---------------===//

#include "cel/Dialect/Cel/IR/Cel.h"

using namespace mlir;
using namespace mlir::cel;

#include "cel/Dialect/Cel/IR/CelDialect.cpp.inc"
#include "cel/Dialect/Cel/IR/CelEnums.cpp.inc"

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
  return ConstantOp::create(builder, loc, type,
                            builder.getF64FloatAttr(value.real()),
                            builder.getF64FloatAttr(value.imag()));
}
