//===- Distribute.cpp - One rank's share of a model, as a function --------===//

#include "Batches.h"
#include "Partition.h"

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Distribute/Passes.h"
#include "cel/Runtime/Transfers.h"

namespace mlir::cel {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "cel/Distribute/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// `roots` and all that they are computed from, back to the fields in `cuts`.
static DenseSet<Value> findSources(SmallVector<Value> roots,
                                   const DenseSet<Value> &cuts = {}) {
  DenseSet<Value> found;
  while (!roots.empty())
    if (Value value = roots.pop_back_val();
        value && found.insert(value).second && !cuts.contains(value) &&
        value.getDefiningOp())
      llvm::append_range(roots, value.getDefiningOp()->getOperands());
  return found;
}

namespace {
/// Copies the ops of either function out of a partition.
class Assembler {
public:
  Assembler(func::FuncOp model, Partition &partition, const Sharding &sharding);

  void buildMain();
  void buildSetup();
  /// Adds the function to the module.
  void finish();

private:
  SmallVector<Value> getSent(bool constant) const;
  Value addArgument(Type type, Location loc, ArrayRef<NamedAttribute> attrs);
  NamedAttribute name(StringRef role, const Twine &text) {
    return builder.getNamedAttr(role, builder.getStringAttr(text));
  }
  std::pair<Type, NamedAttribute> describeEmpty(Value field);
  void addParameters(const DenseSet<Value> &used, StringRef role);
  void addOps(const DenseSet<Value> &used, bool constant);
  void addSent(bool constant);

  func::FuncOp model;
  Partition &partition;
  const Sharding &sharding;
  OpBuilder builder;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  IRMapping mapping;
  SmallVector<DictionaryAttr> argumentAttrs, resultAttrs;
  SmallVector<Value> results;
  DenseSet<Value> usedByMain;
  /// What the setup function hands to the main one, in the order of its
  /// results.
  llvm::SetVector<Value> handed;
};
} // namespace

Assembler::Assembler(func::FuncOp model, Partition &partition,
                     const Sharding &sharding)
    : model(model), partition(partition), sharding(sharding),
      builder(model.getContext()) {
  builder.setInsertionPointToEnd(body.get());
  SmallVector<Value> cuts;
  for (const Message &message : partition.router.received)
    if (message.constant)
      cuts.push_back(message.value);
  // A sum over data that setup reads anyway need not keep them in memory.
  if (partition.router.needsSetup)
    cuts.append(partition.constantSums);
  SmallVector<Value> roots = getSent(false);
  roots.append(partition.results);
  usedByMain = findSources(roots, {cuts.begin(), cuts.end()});
  for (Value cut : cuts)
    if (usedByMain.contains(cut))
      handed.insert(cut);
}

SmallVector<Value> Assembler::getSent(bool constant) const {
  SmallVector<Value> fields;
  for (const Message &message : partition.router.sent)
    if (message.constant == constant)
      fields.push_back(message.value);
  return fields;
}

Value Assembler::addArgument(Type type, Location loc,
                             ArrayRef<NamedAttribute> attrs) {
  argumentAttrs.push_back(builder.getDictionaryAttr(attrs));
  return body->addArgument(type, loc);
}

std::pair<Type, NamedAttribute> Assembler::describeEmpty(Value field) {
  Indices shape(getShape(field));
  shape[sharding.axes.at(getShape(field))] = 0;
  return {
      getFieldType(field).clone(ArrayRef<int64_t>()),
      builder.getNamedAttr(emptyAttrName, builder.getDenseI64ArrayAttr(shape))};
}

/// Shares that overlap, as a stencil's do, become one argument.
void Assembler::addParameters(const DenseSet<Value> &used, StringRef role) {
  auto shares =
      llvm::filter_to_vector(partition.parameters, [&](const auto &share) {
        return used.contains(share.value);
      });
  llvm::sort(shares, [](const auto &a, const auto &b) {
    return std::tuple(a.source.getArgNumber(), a.axis, a.range) <
           std::tuple(b.source.getArgNumber(), b.axis, b.range);
  });
  for (ArrayRef<Partition::Share> rest = shares; !rest.empty();) {
    Partition::Share first = rest.front();
    Span hull = first.range;
    size_t count = 1;
    for (; count < rest.size() && rest[count].source == first.source; ++count) {
      if (first.axis == whole)
        continue;
      if (rest[count].axis != first.axis || rest[count].range.begin > hull.end)
        break;
      hull = hull.join(rest[count].range);
    }
    unsigned number = first.source.getArgNumber();
    if (first.axis == whole)
      hull = {};
    std::string cuts =
        llvm::formatv("{0}:{1}:{2}", first.axis, hull.begin, hull.end);
    if (auto batch =
            model.getArgAttrOfType<DenseI64ArrayAttr>(number, batchAttrName))
      cuts += llvm::formatv(",{0}:{1}:{2}", batch[0], batch[1], batch[2]);
    SmallVector<NamedAttribute> attrs{name(
        role, cuts + ":" +
                  model.getArgAttrOfType<StringAttr>(number, parameterAttrName)
                      .getValue())};
    if (Attribute promise = model.getArgAttr(number, countAttrName);
        promise && first.axis == whole)
      attrs.push_back(builder.getNamedAttr(countAttrName, promise));
    Indices shape =
        Spread{first.axis, {hull}}.getShape(getShape(first.source), 0);
    Location loc = first.source.getLoc();
    Term argument(
        builder, loc,
        addArgument(getFieldType(first.source).clone(shape), loc, attrs));
    for (const Partition::Share &share : rest.take_front(count))
      mapping.map(share.value, Value(takePlanes(argument, share.axis,
                                                share.range - hull.begin)));
    rest = rest.drop_front(count);
  }
}

void Assembler::addOps(const DenseSet<Value> &used, bool constant) {
  for (const Message &message : partition.router.received) {
    if (message.constant != constant)
      continue;
    SmallVector<NamedAttribute> attrs{
        name(variableAttrName,
             "cel.received." + Twine(body->getNumArguments())),
        builder.getNamedAttr(receivesAttrName,
                             message.exchange.getAttr(builder.getContext()))};
    if (handed.contains(message.value))
      attrs.push_back(
          builder.getNamedAttr(keptAttrName, builder.getUnitAttr()));
    mapping.map(message.value, addArgument(message.value.getType(),
                                           message.value.getLoc(), attrs));
  }
  for (Operation &op : partition.block)
    if (llvm::any_of(op.getResults(),
                     [&](Value x) { return used.contains(x); }) &&
        !mapping.contains(op.getResult(0)))
      builder.clone(op, mapping);
}

void Assembler::addSent(bool constant) {
  for (const Message &message : partition.router.sent)
    if (message.constant == constant) {
      results.push_back(mapping.lookup(message.value));
      resultAttrs.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
          sendsAttrName, message.exchange.getAttr(builder.getContext()))));
    }
}

/// A sum is handed over in f64, which the planner keeps it in.
static Type getHandedType(Value field) {
  Type wide = Float64Type::get(field.getContext());
  if (isa<BlockArgument>(field))
    return field.getType();
  return getFieldType(field).clone(isComplex(field) ? ComplexType::get(wide)
                                                    : wide);
}

void Assembler::buildMain() {
  for (const Partition::Share &variable : partition.variables) {
    Location loc = variable.source.getLoc();
    SmallVector<NamedAttribute> attrs(
        model.getArgAttrDict(variable.source.getArgNumber()).getValue());
    if (variable.value) {
      mapping.map(variable.value,
                  addArgument(variable.value.getType(), loc, attrs));
      continue;
    }
    auto [type, empty] = describeEmpty(variable.source);
    attrs.push_back(empty);
    addArgument(type, loc, attrs);
  }
  addParameters(usedByMain, parameterAttrName);
  for (auto [index, field] : llvm::enumerate(handed)) {
    Term argument(
        builder, field.getLoc(),
        addArgument(getHandedType(field), field.getLoc(),
                    name(parameterAttrName, "setup:" + Twine(index))));
    mapping.map(field,
                Value(argument.convert(getFieldType(field).getElementType())));
  }
  addOps(usedByMain, false);
  for (auto [own, field] : llvm::zip(
           partition.results, model.front().getTerminator()->getOperands())) {
    if (own) {
      results.push_back(mapping.lookup(own));
      resultAttrs.push_back(builder.getDictionaryAttr({}));
      continue;
    }
    auto [type, empty] = describeEmpty(field);
    results.push_back(createConstant(builder, field.getLoc(), type, 0));
    resultAttrs.push_back(builder.getDictionaryAttr(empty));
  }
  addSent(false);
}

/// It runs once, so it takes variables: parameters would be prepared and kept.
void Assembler::buildSetup() {
  SmallVector<Value> roots = getSent(true);
  llvm::append_range(roots, handed);
  DenseSet<Value> used = findSources(roots);
  addParameters(used, variableAttrName);
  addOps(used, true);
  for (Value field : handed)
    if (!isa<BlockArgument>(field)) {
      Type element = cast<ShapedType>(getHandedType(field)).getElementType();
      results.push_back(Term(builder, field.getLoc(), mapping.lookup(field))
                            .convert(element));
      resultAttrs.push_back(builder.getDictionaryAttr({}));
    }
  addSent(true);
}

void Assembler::finish() {
  func::ReturnOp::create(builder, model.getLoc(), results);
  builder.setInsertionPoint(model);
  auto function = func::FuncOp::create(
      builder, model.getLoc(), model.getName(),
      builder.getFunctionType(body->getArgumentTypes(),
                              ValueRange(results).getTypes()));
  function.getBody().push_back(body.release());
  function.setAllArgAttrs(argumentAttrs);
  function.setAllResultAttrs(resultAttrs);
}

static LogicalResult checkModel(func::FuncOp function, ArrayRef<int64_t> axes) {
  if (function->hasAttr(objectiveAttrName) || !function.getBody().hasOneBlock())
    return function.emitError("needs --cel-gradient-pipeline first");
  for (BlockArgument argument : function.getArguments())
    if (unsigned number = argument.getArgNumber();
        !isField(argument.getType()) ||
        !(function.getArgAttrOfType<StringAttr>(number, variableAttrName) ||
          function.getArgAttrOfType<StringAttr>(number, parameterAttrName)))
      return emitError(argument.getLoc(), "expected a variable or a parameter");
  WalkResult unknown = function.walk([&](Operation *op) -> WalkResult {
    if (op == function || (hasAxisRule(op) && !isa<ReduceMaxOp>(op)) ||
        isa<IterateOp, YieldOp, func::ReturnOp>(op))
      return success();
    return op->emitOpError("needs --cel-gradient-pipeline first");
  });
  if (unknown.wasInterrupted())
    return failure();
  for (auto [variable, axis] : llvm::zip(getVariables(function), axes))
    if (int64_t rank = std::ssize(getShape(variable));
        rank == 0 ? axis != whole : axis < 0 || axis >= rank)
      return emitError(variable.getLoc())
             << "cannot divide axis " << axis << " of " << variable.getType();
  return success();
}

/// Every rank runs all of a loop that has no batch, which gains nothing unless
/// another loop is divided.
static LogicalResult checkLoops(func::FuncOp function,
                                const Sharding &sharding) {
  auto loops =
      llvm::filter_to_vector(function.getOps<IterateOp>(), [&](IterateOp loop) {
        return !sharding.constants.contains(loop.getResult(0));
      });
  if (loops.empty() || llvm::any_of(loops, [&](IterateOp loop) {
        return sharding.loops.at(loop).extent > 0;
      }))
    return success();
  return emitError(
      loops.front().getLoc(),
      "a time loop cannot be distributed unless its states have a batch axis, "
      "such as "
      "shots, whose items never meet; run this model in one process");
}

namespace {
struct Distribute : mlir::cel::impl::DistributePassBase<Distribute> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (rank < 0 || rank >= ranks || ranks > ::cel::runtime::maxRanks) {
      module.emitError() << "expected 0 <= rank < ranks <= "
                         << ::cel::runtime::maxRanks;
      return signalPassFailure();
    }
    auto functions = module.getOps<func::FuncOp>();
    if (!llvm::hasSingleElement(functions) ||
        module->hasAttr(avop::ranksAttrName)) {
      module.emitError("expected one function that is not distributed yet");
      return signalPassFailure();
    }
    func::FuncOp model = *functions.begin();
    if (failed(checkModel(model, axes)))
      return signalPassFailure();

    Sharding sharding = chooseSharding(model, ranks, axes);
    if (ranks > 1) {
      if (failed(checkLoops(model, sharding)))
        return signalPassFailure();
      std::vector<Traffic> traffic =
          Partition(model, sharding, ranks, rank).router.traffic;
      formBatches(model, sharding, ranks, traffic, batchBytes);
    }
    Partition partition(model, sharding, ranks, rank);
    Assembler assembler(model, partition, sharding);
    if (setup)
      assembler.buildSetup();
    else
      assembler.buildMain();
    assembler.finish();

    Builder builder(module);
    module->setAttr(avop::rankAttrName, builder.getI64IntegerAttr(rank));
    module->setAttr(avop::ranksAttrName, builder.getI64IntegerAttr(ranks));
    module->setAttr(axesAttrName,
                    builder.getI64ArrayAttr(llvm::map_to_vector(
                        partition.variables,
                        [](const auto &share) { return share.axis; })));
    if (partition.router.needsSetup)
      module->setAttr(setupAttrName, builder.getUnitAttr());
    model.erase();
  }
};
} // namespace
