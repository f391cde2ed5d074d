//===- AVOpDialect.cpp - The avop dialect ---------------------------------===//

#include "cel/Dialect/AVOp/IR/AVOp.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::avop;

#include "cel/Dialect/AVOp/IR/AVOpDialect.cpp.inc"
#include "cel/Dialect/AVOp/IR/AVOpEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "cel/Dialect/AVOp/IR/AVOpAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/AVOp/IR/AVOpOps.cpp.inc"

void AVOpDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "cel/Dialect/AVOp/IR/AVOpAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "cel/Dialect/AVOp/IR/AVOpOps.cpp.inc"
      >();
}
