//===- Attributes.cpp - The dialect's discardable attributes --------------===//

#include "cel/Support/Attributes.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Dialect/Cel/IR/Sampling.h"
#include "cel/Dialect/Cel/IR/SolverInfo.h"

using namespace mlir;
using namespace mlir::cel;

static const AttributeSpec specs[] = {
    {variableAttrName, Carrier::Argument, AttributeSpec::string},
    {parameterAttrName, Carrier::Argument, AttributeSpec::string},
    {countAttrName, Carrier::Argument, AttributeSpec::count},
    {positionsAttrName, Carrier::Argument, AttributeSpec::integers},
    {objectiveAttrName, Carrier::Function, AttributeSpec::unit},
    {rulesAttrName, Carrier::Module, AttributeSpec::strings},
    {structureAttrName, Carrier::Function, AttributeSpec::strings},
    {solverAttrName, Carrier::Module, AttributeSpec::dictionary},
    {patchAttrName, Carrier::Op, AttributeSpec::unit},
    {fourierAttrName, Carrier::Op, AttributeSpec::list},
    {convergesAttrName, Carrier::Op, AttributeSpec::unit},
    {spareAttrName, Carrier::Argument, AttributeSpec::integers},
    {updatesAttrName, Carrier::Module, AttributeSpec::integers},
    {scheduleAttrName, Carrier::Module, AttributeSpec::unit},
    {sendsAttrName, Carrier::Result, AttributeSpec::integers},
    {sendsAttrName, Carrier::Argument, AttributeSpec::integers},
    {receivesAttrName, Carrier::Argument, AttributeSpec::integers},
    {keptAttrName, Carrier::Argument, AttributeSpec::unit},
    {emptyAttrName, Carrier::Argument, AttributeSpec::integers},
    {emptyAttrName, Carrier::Result, AttributeSpec::integers},
    {batchAttrName, Carrier::Argument, AttributeSpec::integers},
    {axesAttrName, Carrier::Module, AttributeSpec::list},
    {setupAttrName, Carrier::Module, AttributeSpec::unit},
};

LogicalResult CelDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute);
}

LogicalResult CelDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Argument);
}

LogicalResult
CelDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                        NamedAttribute attribute) {
  return verifyAttribute(specs, op, attribute, Carrier::Result);
}
