//===- Attributes.cpp - The dialect's discardable attributes --------------===//

#include "cel/Support/Attributes.h"
#include "cel/Dialect/Plan/IR/Plan.h"

using namespace mlir;
using namespace mlir::plan;
using mlir::cel::AttributeSpec;
using mlir::cel::Carrier;

static const AttributeSpec specs[] = {
    {widthAttrName, Carrier::Function, AttributeSpec::positive},
    {prunedAttrName, Carrier::Function, AttributeSpec::count},
    {noteAttrName, Carrier::Function, AttributeSpec::string},
    {assumedAttrName, Carrier::Argument, AttributeSpec::unit},
    {resultAttrName, Carrier::Argument, AttributeSpec::unit},
    {temporaryAttrName, Carrier::Argument, AttributeSpec::unit},
    {withinAttrName, Carrier::Argument, AttributeSpec::integers},
    {readyAttrName, Carrier::Argument, AttributeSpec::count},
    {dueAttrName, Carrier::Argument, AttributeSpec::count},
    {dueAttrName, Carrier::Result, AttributeSpec::count},
    {deferredAttrName, Carrier::Argument, AttributeSpec::unit},
    {deferredAttrName, Carrier::Result, AttributeSpec::unit},
    {lanesAttrName, Carrier::Op, AttributeSpec::count},
    {storedAttrName, Carrier::Op, AttributeSpec::unit},
    {orderedAttrName, Carrier::Op, AttributeSpec::unit},
};

LogicalResult PlanDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute);
}

LogicalResult PlanDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned,
                                                    NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Argument);
}

LogicalResult
PlanDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                         NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Result);
}
