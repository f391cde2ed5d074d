//===- VectorizeOps.cpp - Values, lane by lane ----------------------------===//

#include "Vectorizer.h"

#include "cel/Dialect/Jit/Analysis/Cost.h"

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;
using Values = Vectorizer::Values;

/// The offsets of a ramp's `maxLanes` lanes must fit in a gather's i32.
static constexpr int64_t maxRampStep = 1 << 23;
/// If the first lanes of both operands fit in this many bits, no lane of a
/// product or of a sum can overflow 64.
static constexpr unsigned safeFactorBits = 31, safeTermBits = 62;

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Value Vectorizer::getSteps(Type type, int64_t step) {
  SmallVector<APInt> steps;
  for (int64_t lane : llvm::seq(lanes))
    steps.push_back(APInt(64, lane * step, true).trunc(getBits(type)));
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
  // A ramp becomes a vector at each use, as most uses are on cold paths.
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

std::optional<Ramp> Vectorizer::emitRamp(OffsetOp op) {
  SmallVector<Value> firsts;
  SmallVector<int64_t> steps;
  Value valid;
  __int128 step = 0;
  for (auto [index, stride] : llvm::zip(op.getIndices(), op.getStrides())) {
    std::optional<Ramp> ramp = getRamp(index);
    std::optional<int64_t> distance = getConstantIntValue(stride);
    if (!ramp || (ramp->step && !distance))
      return std::nullopt;
    firsts.push_back(ramp->first);
    steps.push_back(ramp->step);
    valid = both(valid, ramp->valid);
    step += __int128(ramp->step) * distance.value_or(0);
  }
  if (step > maxRampStep || step < -maxRampStep)
    return std::nullopt;
  auto first = cast<OffsetOp>(b.cloneWithoutRegions(op));
  first->setOperands(llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return values.lookupOrDefault(x); }));
  first.getIndicesMutable().assign(firsts);
  first.setSteps(steps);
  return Ramp{first, int64_t(step), valid};
}

std::optional<Ramp> Vectorizer::emitRamp(Operation *op) {
  if (auto offset = dyn_cast<OffsetOp>(op))
    return emitRamp(offset);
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
    unsigned bits = getBits(x->first.getType());
    if (bits < getBits(type) && (bits < 32 || getBits(type) < 64))
      return std::nullopt;
    Operation *cast = b.clone(*op);
    cast->setOperand(0, x->first);
    if (bits < getBits(type))
      valid = both(valid, fits(getLast(cast->getResult(0)), bits));
    return Ramp{cast->getResult(0), x->step, valid};
  }
  if (isa<IndexOp, ModOp>(op)) {
    if (y->step || getBits(type) != 64)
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
  if (step > maxRampStep || step < -maxRampStep)
    return std::nullopt;
  if (exact)
    for (Value first : {x->first, y->first})
      valid = both(valid, fits(first, kind == Arithmetic::mul ? safeFactorBits
                                                              : safeTermBits));
  return Ramp{buildArithmetic(b, kind, x->first, y->first).first, int64_t(step),
              valid};
}

/// From f64 to i64, by way of i32 when all lanes fit.
Value Vectorizer::emitTruncation(Value x, bool fits) {
  auto through = [&](Type type) {
    return Values{b.createOrFold<arith::FPToSIOp>(widen(type), x)};
  };
  auto quickly = [&] {
    return Values{arith::ExtSIOp::create(b, widen(b.getI64Type()),
                                         through(b.getI32Type())[0])};
  };
  if (fits)
    return quickly()[0];
  Value limit = arith::ConstantOp::create(
      b,
      DenseElementsAttr::get(cast<VectorType>(x.getType()), smallFloatLimit));
  Value isLarge = arith::CmpFOp::create(b, arith::CmpFPredicate::UGE,
                                        math::AbsFOp::create(b, x), limit);
  return branch(
      any(isLarge), [&] { return through(b.getI64Type()); }, quickly)[0];
}

/// Computes in 32 bits what fits in them. Before AVX-512, lanes of 64 have no
/// product, minimum or conversion. LLVM drops the casts between two such ops.
Value Vectorizer::emitNarrow(Operation *op, ArrayRef<Value> operands) {
  auto isWide = [](Value x) {
    return x.getType().isIntOrIndex() && getBits(x.getType()) == 64;
  };
  Value result = op->getResult(0);
  if (isa<arith::FPToSIOp>(op) && isWide(result) &&
      op->getOperand(0).getType().isF64() &&
      target::getMachine(op).getVectorBits() < 512)
    return emitTruncation(operands[0],
                          getInterval(result).fitsIn(b.getI32Type()));
  // Arithmetic on positions stays as it is, for the verifier.
  if (!isa<arith::SIToFPOp, arith::MulIOp>(op) &&
      !(isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp,
            arith::CmpIOp, arith::SelectOp, arith::DivUIOp, arith::FloorDivSIOp,
            ModOp>(op) &&
        data.contains(result)))
    return nullptr;
  if (isa<arith::MulIOp>(op) && !data.contains(result) &&
      llvm::any_of(op->getOperands(),
                   [](Value x) { return Form::of(x).isConstant(); }))
    return nullptr;
  if (!isWide(op->getOperands().back()) ||
      (!isPure(op) && getConstantIntValue(op->getOperand(1)) <= 0))
    return nullptr;
  Type narrow = b.getI32Type();
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (isWide(value) &&
        (!getInterval(value).fitsIn(narrow) ||
         (isa<arith::DivUIOp>(op) && getInterval(value).low < 0)))
      return nullptr;
  auto resize = [&](Value x, Type type) -> Value {
    if (type.isIndex() || getElementTypeOrSelf(x).isIndex())
      return b.createOrFold<arith::IndexCastOp>(widen(type), x);
    return type == narrow ? b.createOrFold<arith::TruncIOp>(widen(type), x)
                          : b.createOrFold<arith::ExtSIOp>(widen(type), x);
  };
  SmallVector<Value> narrowed(operands);
  for (auto [x, original] : llvm::zip(narrowed, op->getOperands()))
    if (isWide(original))
      x = resize(x, narrow);
  Operation *copy = b.clone(*op);
  copy->setOperands(narrowed);
  copy->getResult(0).setType(widen(isWide(result) ? narrow : result.getType()));
  return isWide(result) ? resize(copy->getResult(0), result.getType())
                        : copy->getResult(0);
}

Value Vectorizer::emitVector(Operation *op, Value mask, bool checked) {
  Values operands;
  if (auto offset = dyn_cast<OffsetOp>(op)) {
    operands = getVectors(offset.getIndices());
    for (Value scalar : op->getOperands().drop_front(operands.size()))
      operands.push_back(values.lookupOrDefault(scalar));
  } else {
    operands = getVectors(op->getOperands());
  }
  if (Value condition = op->getOperand(0);
      isa<arith::SelectOp>(op) && !varying.contains(condition))
    operands[0] = values.lookupOrDefault(condition);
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
  if (Value narrow = emitNarrow(op, operands))
    return narrow;
  // An inactive lane divides by 1, as its own divisor could trap.
  if (mask && !isPure(op) && !getConstantIntValue(op->getOperand(1)))
    operands[1] = arith::SelectOp::create(
        b, mask, operands[1], makeInteger(b, operands[1].getType(), 1));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (Value value : copy->getResults())
    value.setType(widen(value.getType()));
  return copy->getResult(0);
}
