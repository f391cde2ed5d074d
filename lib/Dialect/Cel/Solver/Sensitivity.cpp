//===- Sensitivity.cpp - The implicit derivative of a minimiser -----------===//
//
// By the implicit function theorem: the gradient g(x, p) stays 0 at a minimum
// as the parameters p change. So a cotangent c of x pulls back to -(dg/dp)' u,
// where u solves the adjoint system H u = c, and H is the Hessian.
//
//===----------------------------------------------------------------------===//

#include "Structure.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Solver/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXTRACTADJOINTPASS
#define GEN_PASS_DEF_EXTRACTSENSITIVITYPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static FailureOr<SmallVector<Value>>
buildGradient(OpBuilder &builder, Structure &structure, ValueRange variables) {
  if (!structure.lengths.empty())
    return structure.function.emitError(
        "the objective has an exact absolute value or length, so its minimiser "
        "has no implicit derivative; smooth that term with epsilon");
  return structure.buildWeights(builder, variables);
}

static FailureOr<SmallVector<Value>> buildAdjointSystem(OpBuilder &builder,
                                                        Structure &structure) {
  func::FuncOp function = structure.function;
  SmallVector<Value> points = getVariables(function), directions, cotangents;
  auto gradient = buildGradient(builder, structure, points);
  if (failed(gradient))
    return failure();
  Term sum(builder, function.getLoc(), {});
  for (Value point : points) {
    StringRef name = getName(function, point);
    Value u = addArgument(function, "", point.getType());
    auto setRole = [&](Value argument, StringRef role, const Twine &label) {
      function.setArgAttrs(
          cast<BlockArgument>(argument).getArgNumber(),
          builder.getNamedAttr(role, builder.getStringAttr(label)));
    };
    setRole(u, variableAttrName, name);
    setRole(point, parameterAttrName, "cel.point." + name);
    cotangents.push_back(addArgument(function, "cotangent." + name,
                                     point.getType(), parameterAttrName));
    directions.push_back(sum.with(u).project(
        addArgument(function, "free." + name, getMaskType(point.getType()),
                    parameterAttrName)));
  }
  auto products = buildJvp(builder, *gradient, points, directions);
  if (failed(products))
    return failure();
  for (auto [u, product, c] : llvm::zip(directions, *products, cotangents))
    sum = sum + (sum.with(product) * 0.5 - c)
                    .apply<DotOp>(u)
                    .convert(getRealElementType(structure.objective));
  return SmallVector<Value>{sum};
}

static FailureOr<SmallVector<Value>>
buildSensitivity(OpBuilder &builder, Structure &structure,
                 ArrayRef<unsigned> positions) {
  func::FuncOp function = structure.function;
  SmallVector<Value> variables = getVariables(function), parameters, adjoints;
  for (unsigned position : positions) {
    if (position >= function.getNumArguments() ||
        !function.getArgAttr(position, parameterAttrName) ||
        isDiscrete(function.getArgument(position)) ||
        llvm::count(positions, position) > 1)
      return function.emitError()
             << "argument " << position
             << " is not a real or complex parameter that is chosen once";
    parameters.push_back(function.getArgument(position));
  }
  if (parameters.empty())
    return function.emitError("no parameter is chosen");
  auto gradient = buildGradient(builder, structure, variables);
  if (failed(gradient))
    return failure();
  function->removeAttr(objectiveAttrName);
  for (Value variable : variables)
    adjoints.push_back(
        -Term(builder, function.getLoc(),
              addArgument(function, "adjoint." + getName(function, variable),
                          variable.getType())));
  return buildVjp(builder, *gradient, parameters, adjoints);
}

namespace {
struct ExtractAdjoint : cel::impl::ExtractAdjointPassBase<ExtractAdjoint> {
  void runOnOperation() override {
    if (failed(extractPart(getOperation(), buildAdjointSystem)))
      signalPassFailure();
  }
};

struct ExtractSensitivity
    : cel::impl::ExtractSensitivityPassBase<ExtractSensitivity> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(extractPart(
            getOperation(), [&](OpBuilder &builder, Structure &structure) {
              return buildSensitivity(builder, structure, parameters);
            })))
      signalPassFailure();
  }
};
} // namespace
