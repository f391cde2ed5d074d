//===- Scalarize.cpp - Small arrays as variables --------------------------===//
//
// The function is copied, with the loops that index the array unrolled and
// constants folded on the way. If every index is then a constant, the copy
// takes its place, and each element becomes a value that loops and branches
// carry.
//
//===----------------------------------------------------------------------===//

#include "Detail.h"

namespace mlir::jit {
#define GEN_PASS_DEF_SCALARIZEPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// A 3 x 3 matrix or window. A larger array may fill vectors of its own.
static constexpr int64_t maxElements = 9;
/// Bound the compile time: what unrolling may add to a function, how often that
/// is tried, and the iterations of a `while` that are peeled.
static constexpr int64_t maxAddedOps = 1000, maxAttempts = 16, maxPeeled = 16;

namespace {
class Unroller {
public:
  Unroller(memref::AllocOp array, int64_t &budget)
      : b(array.getLoc(), array.getContext()), array(array), budget(budget) {}
  /// Whether the indices come only from constants and the counters of loops.
  bool findLoops();
  /// Null unless all indices of the array become constants.
  OwningOpRef<func::FuncOp> copy(func::FuncOp function);

  SetVector<Operation *> loops;
  /// In the copy.
  Value getArray() const { return map.lookup(Value(array)); }

private:
  using Values = std::optional<SmallVector<Value>>;
  /// Returns the operands of the block's terminator.
  Values emit(Block &block, ValueRange arguments);
  Values emit(Operation &op);
  Values emitFor(scf::ForOp loop);
  Values emitWhile(scf::WhileOp loop, ValueRange inits, int64_t peeled);
  bool sink(memref::StoreOp store, Value original);
  bool sink(memref::StoreOp store, Value index, Operation *before);
  SmallVector<Value> lookUp(ValueRange values) const {
    return llvm::map_to_vector(values, [&](Value x) { return map.lookup(x); });
  }

  ImplicitLocOpBuilder b;
  TypedValue<MemRefType> array;
  int64_t &budget;
  IRMapping map;
};
} // namespace

bool Unroller::findLoops() {
  SetVector<Value> sources;
  bool isInLoop = false;
  for (Operation *user : array.getUsers()) {
    if (!isa<memref::LoadOp, memref::StoreOp>(user))
      return false;
    sources.insert_range(
        user->getOperands().take_back(array.getType().getRank()));
    isInLoop |= bool(user->getParentOfType<LoopLikeOpInterface>());
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    Value value = sources[i];
    Operation *op = value.getDefiningOp();
    if (!op)
      op = value.getParentBlock()->getParentOp();
    if (isa<func::FuncOp, memref::LoadOp, memref::DimOp>(op))
      return false;
    if (isa<LoopLikeOpInterface>(op))
      loops.insert(op);
    if (Loop::counting(value))
      sources.insert_range(op->getOperands().take_front(2));
    sources.insert_range(getSources(value));
  }
  return isInLoop && llvm::none_of(loops, [&](Operation *op) {
           return isInside(array, op);
         });
}

Unroller::Values Unroller::emit(Block &block, ValueRange arguments) {
  map.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator()) {
    Values results = emit(op);
    if (!results)
      return std::nullopt;
    map.map(op.getResults(), *results);
  }
  return lookUp(block.getTerminator()->getOperands());
}

Unroller::Values Unroller::emitFor(scf::ForOp loop) {
  auto lower = getConstantIntValue(map.lookup(loop.getLowerBound()));
  auto upper = getConstantIntValue(map.lookup(loop.getUpperBound()));
  if (!lower || !upper)
    return std::nullopt;
  Values carried = lookUp(loop.getInitArgs());
  for (int64_t i = *lower; i < *upper && carried; ++i) {
    if (--budget < 0)
      return std::nullopt;
    carried->insert(carried->begin(), makeIndex(b, i));
    carried = emit(*loop.getBody(), *carried);
  }
  return carried;
}

/// Each iteration becomes a branch inside that of the one before.
Unroller::Values Unroller::emitWhile(scf::WhileOp loop, ValueRange inits,
                                     int64_t peeled) {
  Values passed = emit(*loop.getBeforeBody(), inits);
  if (!passed || peeled > maxPeeled)
    return std::nullopt;
  Value condition = passed->front();
  passed->erase(passed->begin());
  auto goOn = [&]() -> Values {
    Values next = emit(*loop.getAfterBody(), *passed);
    return next ? emitWhile(loop, *next, peeled + 1) : std::nullopt;
  };
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? goOn() : passed;
  auto branch = scf::IfOp::create(b, loop.getResultTypes(), condition,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, *passed);
  b.setInsertionPointToEnd(branch.thenBlock());
  Values results = goOn();
  if (!results)
    return std::nullopt;
  scf::YieldOp::create(b, *results);
  return SmallVector<Value>(branch.getResults());
}

bool Unroller::sink(memref::StoreOp store, Value index, Operation *before) {
  if (std::optional<int64_t> known = getConstantIntValue(index)) {
    ImplicitLocOpBuilder at(store.getLoc(), before);
    memref::StoreOp::create(at, store.getValue(), getArray(), index);
    return true;
  }
  auto branch = index.getDefiningOp<scf::IfOp>();
  if (!branch || branch->getBlock() != before->getBlock())
    return false;
  for (Operation *op = branch; op != before; op = op->getNextNode())
    if (store.getValue().getDefiningOp() == op || (op != branch && !isPure(op)))
      return false;
  return llvm::all_of(branch->getRegions(), [&](Region &region) {
    Operation *yield = region.front().getTerminator();
    return sink(store,
                yield->getOperand(cast<OpResult>(index).getResultNumber()),
                yield);
  });
}

/// Moves a store into the branches that choose its index, as after a search.
/// The index needs no check then, as `replaceByValues` checks the constants.
bool Unroller::sink(memref::StoreOp store, Value original) {
  if (store.getIndices().size() != 1)
    return false;
  Value index = store.getIndices().front();
  if (auto check = index.getDefiningOp<IndexOp>();
      check && check->hasOneUse() && check->getNextNode() == store &&
      getConstantIntValue(check.getSize()) == array.getType().getDimSize(0)) {
    index = check.getValue();
    map.map(original, index);
    check.replaceAllUsesWith(index);
    check.erase();
  }
  if (!sink(store, index, store))
    return false;
  store.erase();
  return true;
}

Unroller::Values Unroller::emit(Operation &op) {
  if (--budget < 0)
    return std::nullopt;
  if (loops.contains(&op))
    return Loop(&op)
               ? emitFor(cast<scf::ForOp>(op))
               : emitWhile(cast<scf::WhileOp>(op), lookUp(op.getOperands()), 0);
  if (isa<scf::IfOp>(op))
    if (auto known = getConstantIntValue(map.lookup(op.getOperand(0)))) {
      Region &side = op.getRegion(*known == 0);
      return side.empty() ? SmallVector<Value>() : emit(side.front(), {});
    }
  Operation *copy = b.cloneWithoutRegions(op, map);
  SmallVector<Value> results(copy->getResults());
  for (auto [from, to] : llvm::zip(op.getRegions(), copy->getRegions()))
    for (Block &block : from) {
      OpBuilder::InsertionGuard guard(b);
      Block *inner =
          b.createBlock(&to, {}, block.getArgumentTypes(),
                        llvm::map_to_vector(block.getArguments(), [](Value x) {
                          return x.getLoc();
                        }));
      if (!emit(block, inner->getArguments()))
        return std::nullopt;
      b.clone(*block.getTerminator(), map);
    }
  if (auto store = dyn_cast<memref::StoreOp>(op);
      store && store.getMemref() == array &&
      !getConstantIntValues(getAsOpFoldResult(lookUp(store.getIndices()))))
    return sink(cast<memref::StoreOp>(copy), op.getOperands().back())
               ? Values(results)
               : std::nullopt;
  if (SmallVector<Value> folded; !op.getNumRegions() &&
                                 succeeded(b.tryFold(copy, folded)) &&
                                 !folded.empty()) {
    copy->erase();
    return folded;
  }
  return results;
}

OwningOpRef<func::FuncOp> Unroller::copy(func::FuncOp function) {
  OwningOpRef<func::FuncOp> result = function.cloneWithoutRegions();
  Block *entry = result->addEntryBlock();
  for (auto [from, to] :
       llvm::zip(function.getArguments(), entry->getArguments()))
    to.setLoc(from.getLoc());
  b.setInsertionPointToEnd(entry);
  if (!emit(function.front(), entry->getArguments()) ||
      !map.contains(Value(array)))
    return nullptr;
  b.clone(*function.front().getTerminator(), map);
  return result;
}

/// Fails, and changes nothing, unless each access has an element that exists.
static bool replaceByValues(memref::AllocOp array) {
  std::map<SmallVector<int64_t>, DenseSet<Operation *>> elements;
  for (Operation *user : array->getUsers()) {
    auto indices = getConstantIntValues(getAsOpFoldResult(
        ValueRange(user->getOperands().take_back(array.getType().getRank()))));
    auto around = user->getParentOfType<scf::WhileOp>();
    if (!indices || (around && !isInside(array, around)))
      return false;
    for (auto [index, size] : llvm::zip(*indices, array.getType().getShape()))
      if (index < 0 || index >= size)
        return false;
    elements[*indices].insert(user);
  }
  ImplicitLocOpBuilder b(array.getLoc(), array);
  Value zero = arith::ConstantOp::create(
      b, b.getZeroAttr(array.getType().getElementType()));
  for (const auto &accesses : llvm::make_second_range(elements)) {
    Value current = zero;
    for (Operation &op : llvm::make_early_inc_range(
             llvm::make_range(array->getIterator(), array->getBlock()->end())))
      current = carryThrough(&op, current, accesses);
  }
  array.erase();
  return true;
}

static bool scalarize(func::FuncOp function, memref::AllocOp array,
                      int64_t &budget) {
  int64_t left = budget + countOps(function);
  Unroller unroller(array, left);
  OwningOpRef<func::FuncOp> copy =
      unroller.findLoops() ? unroller.copy(function) : nullptr;
  if (!copy ||
      !replaceByValues(unroller.getArray().getDefiningOp<memref::AllocOp>()))
    return false;
  for (Operation *loop : unroller.loops)
    explain(loop, "unrolled, to keep " + getName(array) + " in registers");
  budget = std::min(budget, left);
  function.getBody().takeBody(copy->getBody());
  return true;
}

namespace {
struct Scalarize : LoopPass<jit::impl::ScalarizePassBase<Scalarize>> {
  void run(func::FuncOp function) override {
    int64_t budget = maxAddedOps;
    for (size_t attempt = 0, refused = 0; attempt < maxAttempts; ++attempt) {
      SmallVector<memref::AllocOp> arrays;
      function.walk([&](memref::AllocOp array) {
        if (array.getType().hasStaticShape() &&
            array.getType().getNumElements() <= maxElements)
          arrays.push_back(array);
      });
      if (refused >= arrays.size())
        return;
      refused += !scalarize(function, arrays[refused], budget);
    }
  }
};
} // namespace
