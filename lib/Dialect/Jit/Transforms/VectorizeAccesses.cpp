//===- VectorizeAccesses.cpp - Loads and stores of lanes ------------------===//

#include "Vectorizer.h"

using namespace mlir;
using namespace mlir::jit;
using Values = Vectorizer::Values;

static constexpr unsigned cacheLineBits = 512;
/// A smaller array is likely to be in the shared cache.
static constexpr double minPrefetchedShare = 0.25;
/// The prefetch distance in cache lines, to cover the latency of memory.
static constexpr int64_t prefetchLines = 16;

/// Only large arrays, and only the first access to each row.
bool Vectorizer::shouldPrefetch(Operation *access) {
  auto getOffset = [](Operation *op) {
    return op->getOperands().back().getDefiningOp<OffsetOp>();
  };
  OffsetOp offset = getOffset(access);
  if (!offset)
    return false;
  Access own = *Access::get(access);
  double bytes = double(getBits(own.getType().getElementType())) / 8;
  for (Value size : offset.getSizes())
    bytes *= double(getConstantIntValue(size).value_or(INT32_MAX));
  if (bytes < minPrefetchedShare *
                  double(target::getMachine(loop).getSharedCacheBytes()))
    return false;
  auto isInRow = [&](const Access &other) {
    OffsetOp near = getOffset(other.op);
    return other.memref == own.memref && near &&
           llvm::equal(
               near.getIndices(), offset.getIndices(), [&](Value x, Value y) {
                 Form gap = Form::of(x) - Form::of(y);
                 return gap.isConstant() &&
                        (!gap.constant || (varying.contains(x) &&
                                           std::abs(gap.constant) < lanes));
               });
  };
  SmallVector<Access, 0> all = Access::getAll(loop);
  return llvm::find_if(all, isInRow)->op == access;
}

Values Vectorizer::emitAccess(Operation *op, Value mask) {
  std::optional<Ramp> ramp = getRamp(op->getOperands().back());
  auto even = [&] { return emitAccess(op, mask, &*ramp); };
  auto uneven = [&] { return emitAccess(op, mask, nullptr); };
  return !ramp         ? uneven()
         : ramp->valid ? branch(ramp->valid, even, uneven)
                       : even();
}

Values Vectorizer::emitAccess(Operation *op, Value mask, const Ramp *ramp) {
  bool writes = op->getNumResults() == 0;
  Value memref = op->getOperand(writes);
  Type element = cast<MemRefType>(memref.getType()).getElementType();
  Value data = writes ? getVector(op->getOperand(0)) : nullptr;
  int64_t step = ramp ? ramp->step : 0;
  bool dense = step == -1 || (step >= 1 && step <= maxMaskedStride);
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

  // Prefetch, as an unaligned access stalls until both its lines have arrived.
  if (int64_t line = cacheLineBits / getBits(element);
      isStream && !mask && step == 1 && shouldPrefetch(op))
    for (int64_t lane = 0; lane < lanes; lane += line)
      memref::PrefetchOp::create(
          b, memref,
          Value(arith::AddIOp::create(
              b, first, makeIndex(b, prefetchLines * line + lane))),
          /*isWrite=*/false, /*localityHint=*/3,
          /*isDataCache=*/true);

  // A short stride becomes a wider access that masks out the gaps.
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
