//===- Vectorize.cpp - Loops and branches under masks ---------------------===//

#include "Vectorizer.h"

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;
using Values = Vectorizer::Values;

/// Emits one side of a divergent branch under `mask`. If it is costly or could
/// trap, it is skipped when no lane is active.
Values Vectorizer::emitSide(Region &region, Value mask) {
  if (region.empty())
    return {};
  Operation *yield = region.front().getTerminator();
  auto run = [&] {
    emit(region.front(), mask);
    return getVectors(yield->getOperands());
  };
  WalkResult scan = region.walk([&](Operation *op) {
    return WalkResult(failure(
        isa<LoopLikeOpInterface, MathOp>(op) ||
        (!op->getNumRegions() && !isPure(op) &&
         (isa<ModOp, arith::FloorDivSIOp>(op) || !usesAny(op, varying)))));
  });
  if (!scan.wasInterrupted() && !region.getParentOp()->hasAttr(coldAttrName))
    return run();
  return branch(any(mask), run, [&] {
    Values zeros;
    for (Type type : yield->getOperandTypes())
      zeros.push_back(arith::ConstantOp::create(b, b.getZeroAttr(widen(type))));
    return zeros;
  });
}

Values Vectorizer::emitIf(scf::IfOp op, Value mask) {
  if (!varying.contains(op.getCondition())) {
    auto side = [&](Region &region) {
      if (region.empty())
        return Values();
      emit(region.front(), mask);
      return getLike(region.front().getTerminator()->getOperands(),
                     op.getResults());
    };
    return branch(
        values.lookupOrDefault(op.getCondition()),
        [&] { return side(op.getThenRegion()); },
        [&] { return side(op.getElseRegion()); });
  }
  Value condition = getVector(op.getCondition());
  Values yes = emitSide(op.getThenRegion(), both(mask, condition));
  Values no = emitSide(op.getElseRegion(), both(mask, negate(condition)));
  for (auto [x, y] : llvm::zip(yes, no))
    x = arith::SelectOp::create(b, condition, x, y);
  return yes;
}

Values Vectorizer::emitFor(scf::ForOp op, Value mask) {
  OpBuilder::InsertionGuard guard(b);
  Loop copy = Loop(op).recreate(b, getLike(op.getInitArgs(), op.getResults()));
  for (OpOperand &bound : copy->getOpOperands().take_front(3))
    bound.set(values.lookupOrDefault(bound.get()));
  values.map(op.getBody()->getArguments(), copy.getBody().getArguments());
  b.setInsertionPointToStart(&copy.getBody());
  emit(*op.getBody(), mask);
  buildYield(b, copy, getLike(op.getYieldedValues(), op.getResults()));
  return Values(copy->getResults());
}

/// If the condition is divergent, the loop also carries the mask of active
/// lanes and the results of those that have left.
Values Vectorizer::emitWhile(scf::WhileOp op, Value mask) {
  OpBuilder::InsertionGuard guard(b);
  scf::ConditionOp test = op.getConditionOp();
  bool uneven = varying.contains(test.getCondition());
  Values inits = getLike(op.getInits(), op.getBeforeArguments());
  SmallVector<Type> types;
  for (Value result : op.getResults()) {
    Type type = result.getType();
    types.push_back(varying.contains(result) ? widen(type) : type);
    if (uneven)
      inits.push_back(arith::ConstantOp::create(b, b.getZeroAttr(widen(type))));
  }
  if (uneven) {
    types.push_back(widen(b.getI1Type()));
    inits.push_back(mask ? mask : makeInteger(b, types.back(), -1));
  }
  auto copy = scf::WhileOp::create(b, types, inits, nullptr, nullptr);

  b.setInsertionPointToStart(copy.getBeforeBody());
  ValueRange arguments = copy.getBeforeArguments();
  values.map(op.getBeforeArguments(), arguments);
  emit(*op.getBeforeBody(), uneven ? arguments.back() : mask);
  Values passed = getLike(test.getArgs(), op.getResults());
  if (uneven) {
    for (auto [x, old] : llvm::zip(passed, arguments.take_back(types.size())))
      x = arith::SelectOp::create(b, arguments.back(), x, old);
    passed.push_back(both(arguments.back(), getVector(test.getCondition())));
  }
  scf::ConditionOp::create(b,
                           uneven ? any(passed.back())
                                  : values.lookupOrDefault(test.getCondition()),
                           passed);

  b.setInsertionPointToStart(copy.getAfterBody());
  arguments = copy.getAfterArguments();
  values.map(op.getAfterArguments(), arguments);
  emit(*op.getAfterBody(), uneven ? arguments.back() : mask);
  Values next = getLike(op.getYieldOp().getOperands(), op.getBeforeArguments());
  if (uneven)
    llvm::append_range(next, arguments);
  scf::YieldOp::create(b, next);
  return Values(copy.getResults());
}

void Vectorizer::emit(Block &block, Value mask) {
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    Values results;
    if (isa<memref::LoadOp>(op) ? usesAny(&op, varying) : usesAny(&op, data))
      data.insert_range(op.getResults());
    if (!usesAny(&op, varying)) {
      b.clone(op, values);
    } else if (auto inner = dyn_cast<scf::IfOp>(op)) {
      results = emitIf(inner, mask);
    } else if (auto inner = dyn_cast<scf::ForOp>(op)) {
      results = emitFor(inner, mask);
    } else if (auto inner = dyn_cast<scf::WhileOp>(op)) {
      results = emitWhile(inner, mask);
    } else if (deferred && isa<memref::StoreOp>(op)) {
      deferred->push_back(&op);
    } else if (isa<memref::LoadOp, memref::StoreOp>(op)) {
      results = emitAccess(&op, mask);
    } else if (std::optional<Ramp> ramp = emitRamp(&op)) {
      ramps[op.getResult(0)] = *ramp;
      Value passes = ramp->valid;
      if (auto index = dyn_cast<IndexOp>(op); index && index.getNonnegative()) {
        Value size = values.lookupOrDefault(index.getSize());
        for (int64_t lane : {int64_t(0), lanes - 1})
          passes = both(
              passes, arith::CmpIOp::create(
                          b, Test::ult,
                          arith::AddIOp::create(
                              b, ramp->first, makeIndex(b, lane * ramp->step)),
                          size));
      }
      auto check = [&] {
        return emitVector(&op, mask, /*checked=*/true), Values();
      };
      if (isa<IndexOp, ExactOp>(op))
        branch(passes, nullptr, check);
    } else {
      results = {emitVector(&op, mask, /*checked=*/true)};
    }
    values.map(op.getResults(), results);
  }
}

Values Vectorizer::emitIterations(Value first, ValueRange carried, Value mask) {
  ramps.clear();
  values.clear();
  ramps[loop.getInductionVar()] = {first, 1, nullptr};
  values.map(loop.getRegionIterArgs(), carried);
  emit(*loop.getBody(), mask);
  Values next = getVectors(loop.getYieldedValues());
  if (mask)
    for (auto [x, old] : llvm::zip(next, carried))
      x = arith::SelectOp::create(b, mask, x, old);
  return next;
}
