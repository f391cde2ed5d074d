//===- OutlineExchanges.cpp - A segment for each round of transfers -------===//

#include "Exchange.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Distribute/Passes.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"
#include <map>

namespace mlir::cel {
#define GEN_PASS_DEF_OUTLINEEXCHANGESPASS
#include "cel/Distribute/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

namespace {
/// The numbers of the results that are sent, and of the arguments received.
struct Round {
  SmallVector<unsigned> sent, received;
};

class Outliner {
public:
  Outliner(ModuleOp module, func::FuncOp function)
      : module(module), symbols(module), function(function),
        terminator(function.front().getTerminator()),
        varying(findDependents(function.front(), getVariables(function))) {}

  void run(const std::map<int64_t, Round> &rounds);

private:
  void outline(const Round &round);
  StringAttr createProgram(const Round &round, ArrayRef<Operation *> ops,
                           ArrayRef<Value> arguments, ArrayRef<Value> results);

  ModuleOp module;
  SymbolTable symbols;
  func::FuncOp function;
  Operation *terminator;
  DenseSet<Value> varying;
  /// The calls so far, each after all that it needs.
  llvm::SetVector<Operation *> order;
};
} // namespace

/// The ops that `roots` are computed from and that `enters` allows, each after
/// its operands.
static SmallVector<Operation *>
findSlice(ValueRange roots, function_ref<bool(Operation *)> enters) {
  llvm::SetVector<Operation *> ops;
  auto add = [&](Value field) {
    if (Operation *op = field.getDefiningOp(); op && enters(op))
      ops.insert(op);
  };
  llvm::for_each(roots, add);
  for (size_t i = 0; i < ops.size(); ++i)
    llvm::for_each(ops[i]->getOperands(), add);
  SmallVector<Operation *> sorted = ops.takeVector();
  computeTopologicalSorting(sorted);
  return sorted;
}

StringAttr Outliner::createProgram(const Round &round,
                                   ArrayRef<Operation *> ops,
                                   ArrayRef<Value> arguments,
                                   ArrayRef<Value> results) {
  Location loc = function.getLoc();
  auto program = ModuleOp::create(loc, "exchange");
  for (StringRef name : {avop::rankAttrName, avop::ranksAttrName})
    if (Attribute number = module->getAttr(name))
      program->setAttr(name, number);
  SmallVector<Value> taken(arguments), given(results);
  for (unsigned index : round.received)
    taken.push_back(function.getArgument(index));
  for (unsigned index : round.sent)
    given.push_back(terminator->getOperand(index));

  auto builder = OpBuilder::atBlockBegin(program.getBody());
  auto model = func::FuncOp::create(
      builder, loc, "model",
      builder.getFunctionType(ValueRange(taken), ValueRange(given)));
  builder.setInsertionPointToStart(model.addEntryBlock());
  IRMapping mapping;
  mapping.map(taken, model.getArguments());
  for (auto [index, field] : llvm::enumerate(taken))
    model.setArgAttr(
        index, varying.contains(field) ? variableAttrName : parameterAttrName,
        builder.getStringAttr("field" + Twine(index)));
  for (auto [index, number] : llvm::enumerate(round.received))
    model.setArgAttr(arguments.size() + index, receivesAttrName,
                     function.getArgAttr(number, receivesAttrName));
  for (auto [index, number] : llvm::enumerate(round.sent))
    model.setResultAttr(results.size() + index, sendsAttrName,
                        function.getResultAttr(number, sendsAttrName));
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, loc,
                         llvm::map_to_vector(given, [&](Value field) {
                           return mapping.lookup(field);
                         }));
  return symbols.insert(program);
}

void Outliner::outline(const Round &round) {
  auto sent = llvm::map_to_vector(round.sent, [&](unsigned index) {
    return terminator->getOperand(index);
  });
  SmallVector<Operation *> ops = findSlice(
      sent, [](Operation *op) { return !isa<IterateOp, SegmentOp>(op); });
  DenseSet<Operation *> inside(ops.begin(), ops.end());
  llvm::SetVector<Value> arguments;
  auto need = [&](Value field) {
    if (!inside.contains(field.getDefiningOp()))
      arguments.insert(field);
  };
  llvm::for_each(sent, need);
  for (Operation *op : ops)
    llvm::for_each(op->getOperands(), need);
  order.insert_range(findSlice(arguments.getArrayRef(), [&](Operation *op) {
    return !order.contains(op);
  }));
  auto isLater = [&](OpOperand &use) {
    return !order.contains(use.getOwner());
  };
  auto isOutside = [&](OpOperand &use) {
    return use.getOwner() == terminator
               ? !llvm::is_contained(round.sent, use.getOperandNumber())
               : !inside.contains(use.getOwner()) && isLater(use);
  };
  // What others need too is computed once, unless it costs no memory to repeat.
  SmallVector<Value> results;
  for (Operation *op : ops)
    if (Value field = op->getResult(0);
        varying.contains(field) && !isView(op) &&
        llvm::any_of(field.getUses(), isOutside))
      results.push_back(field);
  for (unsigned index : round.received)
    results.push_back(function.getArgument(index));

  OpBuilder builder(terminator);
  auto call = SegmentOp::create(
      builder, function.getLoc(), ValueRange(results).getTypes(),
      FlatSymbolRefAttr::get(
          createProgram(round, ops, arguments.getArrayRef(), results)),
      arguments.getArrayRef());
  order.insert(call);
  for (auto [field, result] : llvm::zip(results, call.getResults())) {
    varying.insert(result);
    field.replaceUsesWithIf(result, isLater);
  }
}

void Outliner::run(const std::map<int64_t, Round> &rounds) {
  llvm::BitVector sent(function.getNumResults()),
      received(function.getNumArguments());
  for (const Round &round : llvm::make_second_range(rounds)) {
    for (unsigned index : round.received)
      received.set(index);
    for (unsigned index : round.sent)
      sent.set(index);
  }
  // A field that the caller keeps comes before the other results.
  SmallVector<unsigned> kept;
  for (unsigned index : received.set_bits())
    if (function.getArgAttr(index, keptAttrName)) {
      kept.push_back(terminator->getNumOperands());
      terminator->insertOperands(kept.back(), function.getArgument(index));
    }
  for (const Round &round : llvm::make_second_range(rounds))
    outline(round);

  auto results = llvm::map_to_vector(
      kept, [&](unsigned index) { return terminator->getOperand(index); });
  SmallVector<DictionaryAttr> attrs(results.size());
  for (unsigned index : llvm::seq(sent.size()))
    if (!sent[index]) {
      results.push_back(terminator->getOperand(index));
      attrs.push_back(function.getResultAttrDict(index));
    }
  terminator->setOperands(results);
  order.insert_range(
      findSlice(results, [&](Operation *op) { return !order.contains(op); }));
  for (Operation *op : order)
    op->moveBefore(terminator);
  Block &body = function.front();
  // What is still needed has moved to the end.
  while (&body.front() != terminator && !order.contains(&body.front())) {
    body.front().dropAllUses();
    body.front().erase();
  }
  (void)function.eraseArguments(received);
  function.setFunctionType(FunctionType::get(module.getContext(),
                                             body.getArgumentTypes(),
                                             ValueRange(results).getTypes()));
  function.setAllResultAttrs(attrs);
}

namespace {
struct OutlineExchanges
    : mlir::cel::impl::OutlineExchangesPassBase<OutlineExchanges> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (!function.getBody().hasOneBlock() ||
          function.getOps<IterateOp>().empty())
        continue;
      std::map<int64_t, Round> rounds;
      for (unsigned index : llvm::seq(function.getNumArguments()))
        if (auto exchange =
                Exchange::match(function.getArgAttr(index, receivesAttrName)))
          rounds[exchange->round].received.push_back(index);
      for (unsigned index : llvm::seq(function.getNumResults()))
        if (auto exchange =
                Exchange::match(function.getResultAttr(index, sendsAttrName)))
          rounds[exchange->round].sent.push_back(index);
      if (!rounds.empty())
        Outliner(module, function).run(rounds);
    }
  }
};
} // namespace
