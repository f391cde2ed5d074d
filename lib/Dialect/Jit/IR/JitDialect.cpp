//===- JitDialect.cpp - The jit dialect -----------------------------------===//

#include "cel/Dialect/Jit/IR/Jit.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::jit;

#include "cel/Dialect/Jit/IR/JitDialect.cpp.inc"
#include "cel/Dialect/Jit/IR/JitEnums.cpp.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Jit/IR/JitOps.cpp.inc"

void JitDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "cel/Dialect/Jit/IR/JitOps.cpp.inc"
      >();
}

Operation *JitDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

OpFoldResult IndexOp::fold(FoldAdaptor) {
  auto value = getConstantIntValue(getValue());
  auto size = getConstantIntValue(getSize());
  if (!value || !size || *size < 0 || *value < -*size || *value >= *size)
    return {};
  return IntegerAttr::get(getType(), *value < 0 ? *value + *size : *value);
}

OpFoldResult CheckOp::fold(FoldAdaptor) {
  return matchPattern(getCondition(), m_One()) ? getValue() : OpFoldResult();
}

OpFoldResult ExactOp::fold(FoldAdaptor) {
  auto x = getConstantIntValue(getLhs()), y = getConstantIntValue(getRhs());
  int64_t neutral = getKind() == Arithmetic::mul;
  if (y == neutral)
    return getLhs();
  if (x == neutral && getKind() != Arithmetic::sub)
    return getRhs();
  if (!x || !y)
    return {};
  auto result = getKind() == Arithmetic::add   ? llvm::checkedAdd(*x, *y)
                : getKind() == Arithmetic::sub ? llvm::checkedSub(*x, *y)
                                               : llvm::checkedMul(*x, *y);
  return result ? IntegerAttr::get(getType(), *result) : OpFoldResult();
}

OpFoldResult ModOp::fold(FoldAdaptor) {
  auto x = getConstantIntValue(getLhs()), y = getConstantIntValue(getRhs());
  if (!x || !y || *y <= 0)
    return {};
  return IntegerAttr::get(getType(), llvm::mod(*x, *y));
}

LogicalResult OffsetOp::verify() {
  if (!getElementTypeOrSelf(getType()).isIndex() ||
      llvm::any_of(getIndices().getTypes(),
                   [&](Type type) { return type != getType(); }))
    return emitOpError("needs indices of its own type, which holds `index`");
  if (getIndices().size() != getSizes().size() ||
      getOperands().size() != 3 * getSizes().size() ||
      (getSteps() && getSteps()->size() != getSizes().size()))
    return emitOpError("needs one size, stride and step for each index");
  return success();
}

LogicalResult ChunksOp::verify() {
  if (getBody()->getNumArguments() != 1 ||
      !getBody()->getArgument(0).getType().isIndex())
    return emitOpError("needs a body with one index argument");
  return success();
}
