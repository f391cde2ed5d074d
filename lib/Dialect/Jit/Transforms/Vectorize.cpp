//===- Vectorize.cpp - Iterations as SIMD lanes ---------------------------===//
//
// A value is the same in every lane, or steps evenly from lane to lane, or is a
// vector. An even step may hold only on a condition, such as that no lane's
// index wraps; an access then branches between a plain load and a gather.
//
// A scalar op that can fail or trap runs only if some lane is active.
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_VECTORIZEPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;
using Values = SmallVector<Value>;

namespace {
/// Lane k is `first + k * step`, if `valid` is true or null.
struct Ramp {
  Value first;
  int64_t step;
  Value valid;
};

/// A null mask has every lane active.
class Vectorizer {
public:
  explicit Vectorizer(scf::ForOp loop)
      : b(loop.getLoc(), loop), loop(loop),
        lanes(Loop(loop).getMark(lanesAttrName)),
        varying(getVarying(Loop(loop))),
        isStream(getChildren(loop).empty() && guessTrips(Loop(loop)) >= 512 &&
                 Access::getAll(loop).size() <= 8) {}
  LogicalResult run();

private:
  VectorType widen(Type type) const { return VectorType::get(lanes, type); }
  Value getSteps(Type type, int64_t step);
  Value getVector(Value value);
  Values getVectors(ValueRange values);
  /// Each value as a vector if its partner in `like` is one.
  Values getLike(ValueRange values, ValueRange like);
  std::optional<Ramp> getRamp(Value value);
  Value both(Value x, Value y);
  Value negate(Value x);
  Value any(Value mask);
  Value shuffle(Value x, int64_t count, function_ref<int64_t(int64_t)> source);
  Values branch(Value condition, function_ref<Values()> yes,
                function_ref<Values()> no);
  void failIf(Value bad, Value mask, int64_t site, ValueRange details);

  Values emitIterations(Value first, ValueRange carried, Value mask);
  void emit(Block &block, Value mask);
  std::optional<Ramp> emitRamp(Operation *op);
  Value emitVector(Operation *op, Value mask, bool checked);
  Values emitAccess(Operation *op, Value mask, const Ramp *ramp);
  Values emitSide(Region &region, Value mask);
  Values emitIf(scf::IfOp op, Value mask);
  Values emitFor(scf::ForOp op, Value mask);
  Values emitWhile(scf::WhileOp op, Value mask);
  Value reduce(const Reduction &reduction, Value x);

  ImplicitLocOpBuilder b;
  scf::ForOp loop;
  int64_t lanes;
  DenseSet<Value> varying;
  /// Whether the loop does little but pass over long rows.
  bool isStream;
  IRMapping values;
  DenseMap<Value, Ramp> ramps;
};
} // namespace

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

Value Vectorizer::getSteps(Type type, int64_t step) {
  SmallVector<APInt> steps;
  for (int64_t lane : llvm::seq(lanes))
    steps.push_back(APInt(64, lane * step, true).trunc(getWidth(type)));
  return arith::ConstantOp::create(b,
                                   DenseElementsAttr::get(widen(type), steps));
}

Value Vectorizer::getVector(Value value) {
  auto broadcast = [&](Value x) {
    return b.createOrFold<vector::BroadcastOp>(widen(x.getType()), x);
  };
  if (!varying.contains(value))
    return broadcast(values.lookupOrDefault(value));
  auto found = ramps.find(value);
  if (found == ramps.end())
    return values.lookup(value);
  // Built where it is used, which is mostly a branch that is seldom taken.
  Ramp ramp = found->second;
  if (ramp.valid)
    return emitVector(value.getDefiningOp(), nullptr, /*checked=*/false);
  Value first = broadcast(ramp.first);
  return arith::AddIOp::create(b, first, getSteps(value.getType(), ramp.step));
}

Values Vectorizer::getVectors(ValueRange list) {
  return llvm::map_to_vector(list, [&](Value x) { return getVector(x); });
}

Values Vectorizer::getLike(ValueRange list, ValueRange like) {
  Values result;
  for (auto [value, partner] : llvm::zip(list, like))
    result.push_back(varying.contains(partner) ? getVector(value)
                                               : values.lookupOrDefault(value));
  return result;
}

std::optional<Ramp> Vectorizer::getRamp(Value value) {
  if (!varying.contains(value))
    return Ramp{values.lookupOrDefault(value), 0, nullptr};
  auto found = ramps.find(value);
  return found == ramps.end() ? std::nullopt : std::optional(found->second);
}

Value Vectorizer::both(Value x, Value y) {
  return x && y ? b.createOrFold<arith::AndIOp>(x, y) : x ? x : y;
}

Value Vectorizer::negate(Value x) {
  return arith::XOrIOp::create(b, x, makeInteger(b, x.getType(), -1));
}

Value Vectorizer::any(Value mask) {
  return vector::ReductionOp::create(b, vector::CombiningKind::OR, mask);
}

/// A source past the end of `x` gives zero.
Value Vectorizer::shuffle(Value x, int64_t count,
                          function_ref<int64_t(int64_t)> source) {
  return vector::ShuffleOp::create(
      b, x, arith::ConstantOp::create(b, b.getZeroAttr(x.getType())),
      llvm::map_to_vector(llvm::seq(count), source));
}

Values Vectorizer::branch(Value condition, function_ref<Values()> yes,
                          function_ref<Values()> no) {
  auto side = [&](function_ref<Values()> build) {
    return [this, build](OpBuilder &inner, Location) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToEnd(inner.getBlock());
      scf::YieldOp::create(b, build ? build() : Values());
    };
  };
  // The builder is shared with the callbacks, so the op gets a copy of it.
  OpBuilder outer = b;
  return Values(
      scf::IfOp::create(outer, b.getLoc(), condition, side(yes), side(no))
          .getResults());
}

void Vectorizer::failIf(Value bad, Value mask, int64_t site,
                        ValueRange details) {
  bad = both(bad, mask);
  auto fail = [&] {
    Value lane = vector::ReductionOp::create(
        b, vector::CombiningKind::MINUI,
        arith::SelectOp::create(
            b, bad, getSteps(b.getI32Type(), 1),
            makeInteger(b, widen(b.getI32Type()), lanes - 1)));
    lane = arith::IndexCastOp::create(b, b.getIndexType(), lane);
    FailOp::create(b,
                   llvm::map_to_vector(details,
                                       [&](Value x) -> Value {
                                         return vector::ExtractOp::create(
                                             b, x, OpFoldResult(lane));
                                       }),
                   site);
    return Values();
  };
  branch(any(bad), fail, nullptr);
}

//===----------------------------------------------------------------------===//
// Operations
//===----------------------------------------------------------------------===//

std::optional<Ramp> Vectorizer::emitRamp(Operation *op) {
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::IndexCastOp,
           arith::ExtSIOp, arith::TruncIOp, ExactOp, IndexOp, ModOp>(op))
    return std::nullopt;
  auto x = getRamp(op->getOperand(0)), y = getRamp(op->getOperands().back());
  if (!x || !y)
    return std::nullopt;
  Value valid = both(x->valid, y->valid);
  Type type = op->getResult(0).getType();
  auto getLast = [&](Value first) -> Value {
    return arith::AddIOp::create(
        b, first, makeInteger(b, first.getType(), x->step * (lanes - 1)));
  };
  auto isBelow = [&](Value value, Value limit) -> Value {
    return arith::CmpIOp::create(b, Test::ult, value, limit);
  };
  // Whether -2^(bits-1) <= value < 2^(bits-1).
  auto fits = [&](Value value, unsigned bits) {
    Type own = value.getType();
    Value half = makeInteger(b, own, int64_t(1) << (bits - 1));
    return buildTest(b, Test::ult, arith::AddIOp::create(b, value, half),
                     int64_t(1) << bits);
  };

  if (op->getNumOperands() == 1) {
    unsigned bits = getWidth(x->first.getType());
    if (bits < getWidth(type) && (bits < 32 || getWidth(type) < 64))
      return std::nullopt;
    Operation *cast = b.clone(*op);
    cast->setOperand(0, x->first);
    if (bits < getWidth(type))
      valid = both(valid, fits(getLast(cast->getResult(0)), bits));
    return Ramp{cast->getResult(0), x->step, valid};
  }
  if (isa<IndexOp, ModOp>(op)) {
    if (y->step || getWidth(type) != 64)
      return std::nullopt;
    if (auto index = dyn_cast<IndexOp>(op); index && index.getNonnegative())
      return x;
    Value limit = y->first;
    if (isa<ModOp>(op))
      limit = arith::MaxSIOp::create(b, limit, makeInteger(b, type, 0));
    valid = both(valid, isBelow(x->first, limit));
    return Ramp{x->first, x->step,
                both(valid, isBelow(getLast(x->first), limit))};
  }

  auto exact = dyn_cast<ExactOp>(op);
  Arithmetic kind = exact                    ? exact.getKind()
                    : isa<arith::AddIOp>(op) ? Arithmetic::add
                    : isa<arith::SubIOp>(op) ? Arithmetic::sub
                                             : Arithmetic::mul;
  __int128 step =
      kind == Arithmetic::add ? x->step + y->step : x->step - y->step;
  if (kind == Arithmetic::mul) {
    auto factor = getConstantIntValue(op->getOperand(y->step == 0));
    if (!factor)
      return std::nullopt;
    step = __int128(x->step + y->step) * *factor;
  }
  if (step > (1 << 23) || step < -(1 << 23))
    return std::nullopt;
  if (exact)
    for (Value first : {x->first, y->first})
      valid = both(valid, fits(first, kind == Arithmetic::mul ? 31 : 62));
  return Ramp{buildArithmetic(b, kind, x->first, y->first).first, int64_t(step),
              valid};
}

Value Vectorizer::emitVector(Operation *op, Value mask, bool checked) {
  Values operands = getVectors(op->getOperands());
  Value result, bad;
  ValueRange details;
  if (auto exact = dyn_cast<ExactOp>(op)) {
    std::tie(result, bad) =
        buildArithmetic(b, exact.getKind(), operands[0], operands[1]);
  } else if (auto index = dyn_cast<IndexOp>(op)) {
    std::tie(result, bad) =
        buildIndex(b, operands[0], operands[1], index.getNonnegative());
    details = operands;
  } else if (isa<CheckOp>(op)) {
    result = operands[1];
    bad = negate(operands[0]);
    details =
        ValueRange(operands).take_back(op->getResult(0).getType().isIndex());
  }
  if (result) {
    if (checked)
      failIf(bad, mask, op->getAttrOfType<IntegerAttr>("site").getInt(),
             details);
    return result;
  }
  // An idle lane holds anything, and must not trap.
  if (mask && !isPure(op) && !getConstantIntValue(op->getOperand(1)))
    operands[1] = arith::SelectOp::create(
        b, mask, operands[1], makeInteger(b, operands[1].getType(), 1));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (Value value : copy->getResults())
    value.setType(widen(value.getType()));
  return copy->getResult(0);
}

Values Vectorizer::emitAccess(Operation *op, Value mask, const Ramp *ramp) {
  bool writes = op->getNumResults() == 0;
  Value memref = op->getOperand(writes);
  Type element = cast<MemRefType>(memref.getType()).getElementType();
  Value data = writes ? getVector(op->getOperand(0)) : nullptr;
  int64_t step = ramp ? ramp->step : 0;
  bool dense = step == -1 || (step >= 1 && step <= 4);
  if (!mask && step != 1 && step != -1)
    mask = makeInteger(b, widen(b.getI1Type()), -1);
  auto type = VectorType::get(dense ? lanes * std::abs(step) : lanes, element);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value first = ramp ? ramp->first : makeIndex(b, 0);
  if (!dense) {
    Value offsets = ramp ? getSteps(b.getI32Type(), step)
                         : getVector(op->getOperands().back());
    if (!writes)
      return {vector::GatherOp::create(b, type, memref, first, offsets, mask,
                                       zero)};
    vector::ScatterOp::create(b, Type(), memref, first, offsets, mask, data);
    return {};
  }

  // An access that straddles two cache lines stalls unless both have arrived.
  if (int64_t line = 512 / getWidth(element); isStream && !mask && step == 1)
    for (int64_t lane = 0; lane < lanes; lane += line)
      memref::PrefetchOp::create(b, memref,
                                 Value(arith::AddIOp::create(
                                     b, first, makeIndex(b, 16 * line + lane))),
                                 /*isWrite=*/false, /*localityHint=*/3,
                                 /*isDataCache=*/true);

  // A short stride is a longer access with holes in its mask.
  auto spread = [&](Value x) {
    if (!x || step == 1)
      return x;
    return shuffle(x, type.getNumElements(), [&](int64_t i) {
      return step < 0 ? lanes - 1 - i : i % step ? lanes : i / step;
    });
  };
  if (step < 0)
    first = arith::SubIOp::create(b, first, makeIndex(b, lanes - 1));
  mask = spread(mask);
  if (writes) {
    if (mask)
      vector::MaskedStoreOp::create(b, memref, first, mask, spread(data));
    else
      vector::StoreOp::create(b, spread(data), memref, first);
    return {};
  }
  data = mask ? Value(vector::MaskedLoadOp::create(b, type, memref, first, mask,
                                                   zero))
              : vector::LoadOp::create(b, type, memref, first);
  if (step == 1)
    return {data};
  return {shuffle(data, lanes, [&](int64_t i) {
    return step < 0 ? lanes - 1 - i : i * step;
  })};
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

/// One side of a branch that lanes take or not one by one.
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
  if (!scan.wasInterrupted())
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

/// If lanes leave one by one, the loop also carries those that are still in it,
/// and the results of those that are not.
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
    if (!usesAny(&op, varying)) {
      b.clone(op, values);
    } else if (auto inner = dyn_cast<scf::IfOp>(op)) {
      results = emitIf(inner, mask);
    } else if (auto inner = dyn_cast<scf::ForOp>(op)) {
      results = emitFor(inner, mask);
    } else if (auto inner = dyn_cast<scf::WhileOp>(op)) {
      results = emitWhile(inner, mask);
    } else if (isa<memref::LoadOp, memref::StoreOp>(op)) {
      std::optional<Ramp> ramp = getRamp(op.getOperands().back());
      auto even = [&] { return emitAccess(&op, mask, &*ramp); };
      auto uneven = [&] { return emitAccess(&op, mask, nullptr); };
      results = !ramp         ? uneven()
                : ramp->valid ? branch(ramp->valid, even, uneven)
                              : even();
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

/// A tree, so the order of a sum depends only on the number of lanes.
Value Vectorizer::reduce(const Reduction &reduction, Value x) {
  for (int64_t half = lanes / 2; half; half /= 2) {
    Value low = shuffle(x, half, [](int64_t i) { return i; });
    Value high = shuffle(x, half, [&](int64_t i) { return i + half; });
    if (reduction.kind != Reduction::ExactAdd) {
      x = reduction.combine(b, low, high);
      continue;
    }
    Value wrapped;
    std::tie(x, wrapped) = buildArithmetic(b, Arithmetic::add, low, high);
    failIf(shuffle(wrapped, lanes, [&](int64_t i) { return i % half; }),
           nullptr, reduction.site, {});
  }
  return vector::ExtractOp::create(b, x, 0);
}

LogicalResult Vectorizer::run() {
  SmallVector<Reduction> reductions;
  for (unsigned position : llvm::seq(loop.getNumResults()))
    reductions.push_back(Reduction::match(Loop(loop), position));
  WalkResult scan = loop.getRegion().walk([&](Operation *op) {
    std::optional<Access> access = Access::get(op);
    return WalkResult(
        failure(isa<memref::AllocOp, FailOp, ChunksOp>(op) ||
                isa<affine::AffineDialect>(op->getDialect()) ||
                (access && access->indices.size() != 1) ||
                (Loop(op) && varying.contains(Loop(op).getIndex()))));
  });
  if (lanes < 2 || lanes > maxLanes || !llvm::isPowerOf2_64(lanes) ||
      scan.wasInterrupted() || !findRecurrence(Loop(loop)).empty())
    return loop.emitOpError("cannot have these lanes; expected a power of two, "
                            "flat memrefs, reductions and even inner loops");

  Values carried;
  for (auto [reduction, init] : llvm::zip(reductions, loop.getInitArgs()))
    carried.push_back(vector::BroadcastOp::create(
        b, widen(init.getType()), reduction.buildStart(b, init)));
  Form lower = Loop(loop).getLower(), trips = Loop(loop).getTrips();
  Value count = b.createOrFold<arith::MaxSIOp>(trips.build(b), makeIndex(b, 0));
  Value whole = b.createOrFold<arith::DivUIOp>(count, makeIndex(b, lanes));
  Value rest = b.createOrFold<arith::RemUIOp>(count, makeIndex(b, lanes));
  if (trips.getInterval().high >= lanes) {
    auto main =
        scf::ForOp::create(b, makeIndex(b, 0), whole, makeIndex(b, 1), carried);
    main.getBody()->clear();
    b.setInsertionPointToStart(main.getBody());
    Value first = (lower + Form::atom(main.getInductionVar()) * lanes).build(b);
    buildYield(b, Loop(main),
               emitIterations(first, main.getRegionIterArgs(), nullptr));
    b.setInsertionPoint(loop);
    carried = main.getResults();
  }
  auto finish = [&] {
    Value left = b.createOrFold<arith::IndexCastOp>(b.getI32Type(), rest);
    left = b.createOrFold<vector::BroadcastOp>(widen(left.getType()), left);
    Value mask = b.createOrFold<arith::CmpIOp>(
        Test::slt, getSteps(b.getI32Type(), 1), left);
    return emitIterations((lower + Form::of(whole) * lanes).build(b), carried,
                          mask);
  };
  if (getConstantIntValue(rest) != 0)
    carried = branch(buildTest(b, Test::ne, rest, 0), finish,
                     [&] { return carried; });
  for (auto [i, reduction] : llvm::enumerate(reductions))
    loop.getResult(i).replaceAllUsesWith(reduction.combine(
        b, loop.getInitArgs()[i], reduce(reduction, carried[i])));
  loop.erase();
  return success();
}

namespace {
struct Vectorize : LoopPass<jit::impl::VectorizePassBase<Vectorize>> {
  void run(func::FuncOp function) override {
    SmallVector<scf::ForOp> loops;
    function.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
      if (!loop->hasAttr(lanesAttrName))
        return WalkResult::advance();
      loops.push_back(loop);
      return WalkResult::skip();
    });
    for (scf::ForOp loop : loops)
      if (failed(Vectorizer(loop).run()))
        return signalPassFailure();
  }
};
} // namespace
