//===- CheckModel.cpp - Refuses what is not a model -----------------------===//

#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::cel {
#define GEN_PASS_DEF_CHECKMODELPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static LogicalResult checkArgument(func::FuncOp function, BlockArgument field,
                                   llvm::StringSet<> &names) {
  unsigned index = field.getArgNumber();
  auto error = [&] {
    return emitError(field.getLoc(), "argument ") << index << " ";
  };
  if (failed(verifyField(field.getType(), error)))
    return failure();

  Attribute variable = function.getArgAttr(index, variableAttrName);
  Attribute parameter = function.getArgAttr(index, parameterAttrName);
  if (bool(variable) == bool(parameter))
    return error() << "has " << (variable ? "two roles" : "no role")
                   << "; expected either cel.variable or cel.parameter";
  Attribute role = variable ? variable : parameter;
  auto name = dyn_cast<StringAttr>(role);
  if (!name || name.empty() || name.getValue().contains('\0'))
    return error() << "is named " << role
                   << "; expected a string that is not empty and has no NUL";
  if (!names.insert(name.getValue()).second)
    return error() << "reuses the name " << name << "; expected distinct names";
  if (variable && isDiscrete(field))
    return error() << "is the " << (isMask(field) ? "boolean" : "integer")
                   << " variable " << name
                   << "; expected a real or complex one";

  Attribute promise = function.getArgAttr(index, countAttrName);
  Attribute listed = function.getArgAttr(index, positionsAttrName);
  if (!promise && !listed)
    return success();
  if (!promise)
    return error() << "has cel.positions; expected cel.count as well";
  auto count = dyn_cast<IntegerAttr>(promise);
  uint64_t elements = getFieldType(field).getNumElements();
  if (!isMask(field) || !count || !count.getType().isSignlessInteger(64) ||
      count.getValue().ugt(elements))
    return error() << "has cel.count " << promise
                   << "; expected an i64 from 0 to " << elements
                   << ", on a boolean parameter";
  auto positions = dyn_cast_or_null<DenseI64ArrayAttr>(listed);
  auto isInside = [&](uint64_t position) { return position < elements; };
  if (listed &&
      (!positions || positions.size() != count.getInt() ||
       !llvm::all_of(positions.asArrayRef(), isInside) ||
       llvm::adjacent_find(positions.asArrayRef(), std::greater_equal()) !=
           positions.asArrayRef().end()))
    return error() << "has cel.positions " << listed
                   << "; expected an array of " << count.getInt()
                   << " increasing i64 below " << elements;
  return success();
}

static LogicalResult checkOps(func::FuncOp function, Block &block,
                              int64_t &count) {
  for (Operation &op : block.without_terminator()) {
    if (!isa_and_present<CelDialect>(op.getDialect()))
      return op.emitOpError("is in a model; expected only cel ops");
    if (isa<DifferentialOp>(op))
      return op.emitOpError("is in a model; only --cel-differentiate adds it");
    if (isa<SegmentOp>(op))
      return op.emitOpError(
          "is in a model; only --cel-outline-segments adds it");
    if (auto loop = dyn_cast<IterateOp>(op);
        loop && failed(checkOps(function, loop.getStep(), count)))
      return failure();
    auto stencil = dyn_cast<StencilZipOp>(op);
    count += stencil ? stencil.getInputs().size() +
                           stencil.getBody().front().getOperations().size()
                     : 1;
    if (count > maxOps)
      return function.emitError()
             << "model is too large; the limit is " << maxOps << " ops";
  }
  return success();
}

static LogicalResult checkResults(func::FuncOp function) {
  auto terminator = dyn_cast<func::ReturnOp>(function.front().back());
  if (!terminator || terminator.getNumOperands() == 0)
    return function.emitError("model returns nothing; expected a field");
  Type type = terminator.getOperand(0).getType();
  if (function->hasAttr(objectiveAttrName) &&
      (terminator.getNumOperands() != 1 || type != getRealScalarType(type) ||
       isDiscrete(terminator.getOperand(0))))
    return terminator.emitError()
           << "objective returns (" << terminator.getOperandTypes()
           << "); expected one real scalar";
  return success();
}

static LogicalResult checkModel(ModuleOp module) {
  Block &ops = *module.getBody();
  if (!llvm::hasSingleElement(ops))
    return module.emitError() << "module holds " << ops.getOperations().size()
                              << " ops; expected one func.func";
  auto function = dyn_cast<func::FuncOp>(ops.front());
  if (!function)
    return ops.front().emitOpError("is no model; expected a func.func");
  if (!function.getBody().hasOneBlock())
    return function.emitError() << "model has " << function.getBlocks().size()
                                << " blocks; expected 1";
  llvm::StringSet<> names;
  for (BlockArgument argument : function.getArguments())
    if (failed(checkArgument(function, argument, names)))
      return failure();
  int64_t count = 0;
  return failed(checkOps(function, function.front(), count))
             ? failure()
             : checkResults(function);
}

namespace {
struct CheckModel : cel::impl::CheckModelPassBase<CheckModel> {
  void runOnOperation() override {
    if (failed(checkModel(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
