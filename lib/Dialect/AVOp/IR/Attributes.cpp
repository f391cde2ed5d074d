//===- Attributes.cpp - The dialect's discardable attributes --------------===//

#include "cel/Support/Attributes.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"

using namespace mlir;
using namespace mlir::avop;
using mlir::cel::AttributeSpec;
using mlir::cel::Carrier;

static const AttributeSpec specs[] = {
    {explanationAttrName, Carrier::Module, AttributeSpec::string},
    {rankAttrName, Carrier::Module, AttributeSpec::count},
    {ranksAttrName, Carrier::Module, AttributeSpec::positive},
    {blocksAttrName, Carrier::Function, AttributeSpec::positive},
    {threadsAttrName, Carrier::Function, AttributeSpec::positive},
};

LogicalResult AVOpDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute);
}

LogicalResult AVOpDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned,
                                                    NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Argument);
}

LogicalResult
AVOpDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                         NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Result);
}
