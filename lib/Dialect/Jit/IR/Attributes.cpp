//===- Attributes.cpp - The dialect's discardable attributes --------------===//

#include "cel/Support/Attributes.h"
#include "cel/Dialect/Jit/IR/Jit.h"

using namespace mlir;
using namespace mlir::jit;
using mlir::cel::AttributeSpec;
using mlir::cel::Carrier;

static const AttributeSpec specs[] = {
    {assumeAttrName, Carrier::Module, AttributeSpec::count},
    {journalAttrName, Carrier::Module, AttributeSpec::unit},
    {smallAttrName, Carrier::Argument, AttributeSpec::unit},
    {smallAttrName, Carrier::Op, AttributeSpec::unit},
    {lanesAttrName, Carrier::Op, AttributeSpec::positive},
    {rowsAttrName, Carrier::Op, AttributeSpec::positive},
    {blockAttrName, Carrier::Op, AttributeSpec::positive},
    {parallelAttrName, Carrier::Op, AttributeSpec::unit},
    {coldAttrName, Carrier::Op, AttributeSpec::unit},
    {sumsAttrName, Carrier::Op, AttributeSpec::unit},
    {roundsAttrName, Carrier::Op, AttributeSpec::unit},
    {trustedAttrName, Carrier::Op, AttributeSpec::integers},
};

LogicalResult JitDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute);
}

LogicalResult JitDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Argument);
}

LogicalResult
JitDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                        NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Result);
}
