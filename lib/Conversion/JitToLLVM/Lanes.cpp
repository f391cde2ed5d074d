//===- Lanes.cpp - Offsets and masks as plain arithmetic ------------------===//

#include "Lanes.h"

#include "cel/Dialect/Jit/Analysis/Loop.h"
#include "cel/Target/Machine.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::jit;

/// Whether every element's offset is known to fit in 32 bits.
static bool isShort(OffsetOp op) {
  double reach = 0;
  for (auto [size, stride] : llvm::zip(op.getSizes(), op.getStrides()))
    reach += double(getConstantIntValue(size).value_or(INT64_MAX)) *
             std::abs(double(getConstantIntValue(stride).value_or(INT64_MAX)));
  return reach < INT32_MAX;
}

/// Sums as scalars the terms that all lanes share. A product of vectors is
/// taken in 32 bits if it can be.
static void expandOffset(OffsetOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type type = op.getType();
  auto convert = [&](Value x, Type to) {
    if (isa<VectorType>(to) && !isa<VectorType>(x.getType()))
      x = b.createOrFold<vector::BroadcastOp>(type, x);
    return x.getType() == to ? x : b.createOrFold<arith::IndexCastOp>(to, x);
  };
  Value shared = makeIndex(b, 0), sum = makeInteger(b, type, 0);
  std::function<void(Value, Value)> add = [&](Value index, Value stride) {
    if (auto spread = index.getDefiningOp<vector::BroadcastOp>())
      return add(spread.getSource(), stride);
    if (index.getType().isIndex()) {
      shared = b.createOrFold<arith::AddIOp>(
          shared, b.createOrFold<arith::MulIOp>(index, stride));
      return;
    }
    if (auto ramp = index.getDefiningOp<arith::AddIOp>();
        ramp && ramp.getLhs().getDefiningOp<vector::BroadcastOp>() &&
        matchPattern(ramp.getRhs(), m_Constant())) {
      add(ramp.getLhs(), stride);
      index = ramp.getRhs();
    }
    Type own = type;
    if (isShort(op) && !matchPattern(stride, m_One()) &&
        !matchPattern(index, m_Constant()))
      own = cast<VectorType>(type).clone(b.getI32Type());
    Value term = b.createOrFold<arith::MulIOp>(convert(index, own),
                                               convert(stride, own));
    sum = b.createOrFold<arith::AddIOp>(sum, convert(term, type));
  };
  for (auto [index, stride] : llvm::zip(op.getIndices(), op.getStrides()))
    add(index, stride);
  op.replaceAllUsesWith(
      b.createOrFold<arith::AddIOp>(sum, convert(shared, type)));
  op.erase();
}

static void expandMask(vector::CreateMaskOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto type = op.getVectorType().clone(b.getI32Type());
  auto lanes = int32_t(type.getNumElements());
  Value count = b.createOrFold<arith::MinSIOp>(
      b.createOrFold<arith::MaxSIOp>(op->getOperand(0), makeIndex(b, 0)),
      makeIndex(b, lanes));
  count = b.createOrFold<arith::IndexCastOp>(b.getI32Type(), count);
  Value steps = arith::ConstantOp::create(
      b, b.getI32VectorAttr(llvm::to_vector(llvm::seq(lanes))));
  op.replaceAllUsesWith(b.createOrFold<arith::CmpIOp>(
      arith::CmpIPredicate::slt, steps,
      b.createOrFold<vector::BroadcastOp>(type, count)));
  op.erase();
}

/// If a mask only skips the gaps of a short stride, loads them too. They lie
/// between elements, and so can be read.
static bool loadGaps(vector::MaskedLoadOp op) {
  auto spread = op.getMask().getDefiningOp<vector::ShuffleOp>();
  if (!spread || !matchPattern(spread.getV1(), m_One()))
    return false;
  int64_t lanes = spread.getV1VectorType().getNumElements();
  ArrayRef<int64_t> sources = spread.getMask();
  if (sources.front() >= lanes)
    return false;
  int64_t span = llvm::find(sources, lanes - 1) - sources.begin() + 1;
  if (span > std::ssize(sources))
    return false;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto type = VectorType::get(span, op.getVectorType().getElementType());
  Value all = vector::LoadOp::create(b, type, op.getBase(), op.getIndices());
  all = vector::ShuffleOp::create(
      b, all, all,
      llvm::map_to_vector(llvm::seq(std::ssize(sources)),
                          [&](int64_t i) { return std::min(i, span - 1); }));
  op.replaceAllUsesWith(
      Value(arith::SelectOp::create(b, op.getMask(), all, op.getPassThru())));
  op.erase();
  return true;
}

/// Before AVX-512, elements of 8 and 16 bits have no masked accesses, and LLVM
/// emits a branch for each lane. This loops over the active lanes instead.
static void copyActiveLanes(Operation *op) {
  Value memref = op->getOperand(0), first = op->getOperand(1);
  Value mask = op->getOperand(2), data = op->getOperand(3);
  auto type = cast<VectorType>(data.getType());
  auto spread = mask.getDefiningOp<vector::ShuffleOp>();
  if (getBits(type) >= 32 || target::getMachine(op).getVectorBits() >= 512 ||
      matchPattern(spread ? spread.getV1() : mask, m_Constant()))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  bool writes = !op->getNumResults();
  Value zero = makeIndex(b, 0);
  Value slots = memref::AllocOp::create(b, cast<MemRefType>(memref.getType()),
                                        makeIndex(b, type.getNumElements()));
  vector::StoreOp::create(b, data, slots, zero);
  Type word = b.getIntegerType(type.getNumElements());
  Value bits = LLVM::BitcastOp::create(b, word, mask);
  auto loop = scf::WhileOp::create(b, word, bits, nullptr, nullptr);
  if (!writes)
    op->replaceAllUsesWith(vector::LoadOp::create(b, type, slots, zero));
  op->erase();

  b.setInsertionPointToEnd(loop.getBeforeBody());
  bits = loop.getBeforeArguments()[0];
  scf::ConditionOp::create(b,
                           arith::CmpIOp::create(b, arith::CmpIPredicate::ne,
                                                 bits, makeInteger(b, word, 0)),
                           bits);
  b.setInsertionPointToEnd(loop.getAfterBody());
  bits = loop.getAfterArguments()[0];
  Value lane = arith::IndexCastUIOp::create(
      b, b.getIndexType(), math::CountTrailingZerosOp::create(b, bits));
  Value place = arith::AddIOp::create(b, first, lane);
  if (writes)
    memref::StoreOp::create(b, memref::LoadOp::create(b, slots, lane), memref,
                            place);
  else
    memref::StoreOp::create(b, memref::LoadOp::create(b, memref, place), slots,
                            lane);
  Value below = arith::SubIOp::create(b, bits, makeInteger(b, word, 1));
  scf::YieldOp::create(b, Value(arith::AndIOp::create(b, bits, below)));
}

/// The vectoriser builds a ramp anew for each use.
static bool isSameVector(Value x, Value y) {
  Operation *first = x.getDefiningOp(), *second = y.getDefiningOp();
  return x == y || (isa_and_present<arith::AddIOp, arith::ConstantOp,
                                    vector::BroadcastOp>(first) &&
                    second && first->getName() == second->getName() &&
                    first->getAttrDictionary() == second->getAttrDictionary() &&
                    llvm::equal(first->getOperands(), second->getOperands(),
                                isSameVector));
}

/// Whether each lane of `second` reads the element after that of `first`.
static bool areNeighbours(vector::GatherOp first, vector::GatherOp second) {
  auto x = first.getIndices().getDefiningOp<OffsetOp>();
  auto y = second.getIndices().getDefiningOp<OffsetOp>();
  if (!x || !y || x.getIndices().empty() ||
      first.getBase() != second.getBase() ||
      !isSameVector(first.getMask(), second.getMask()) ||
      !matchPattern(first.getOffsets()[0], m_Zero()) ||
      !matchPattern(second.getOffsets()[0], m_Zero()))
    return false;
  auto next = y.getIndices().back().getDefiningOp<arith::AddIOp>();
  // Inactive lanes will read elements 0 and 1, so those must exist.
  return next && next.getLhs() == x.getIndices().back() &&
         matchPattern(next.getRhs(), m_One()) &&
         llvm::equal(x.getIndices().drop_back(), y.getIndices().drop_back(),
                     isSameVector) &&
         matchPattern(x.getStrides().back(), m_One()) &&
         getConstantIntValue(x.getSizes().back()) > 1 &&
         llvm::all_of(x.getSizes(),
                      [](Value size) { return getConstantIntValue(size) > 0; });
}

/// Loads neighbours in pairs, as an interpolation reads them.
static void gatherPairs(vector::GatherOp first, vector::GatherOp second) {
  ImplicitLocOpBuilder b(first.getLoc(), first);
  Value offsets = first.getIndices();
  offsets = arith::SelectOp::create(b, first.getMask(), offsets,
                                    makeInteger(b, offsets.getType(), 0));
  VectorType type = first.getVectorType();
  SmallVector<Value> pieces;
  for (int64_t lane : llvm::seq(type.getNumElements()))
    pieces.push_back(vector::LoadOp::create(
        b, VectorType::get(2, type.getElementType()), first.getBase(),
        Value(vector::ExtractOp::create(b, offsets, lane))));
  for (int64_t width = 4; pieces.size() > 1; width *= 2) {
    for (size_t i : llvm::seq(pieces.size() / 2))
      pieces[i] = vector::ShuffleOp::create(b, pieces[2 * i], pieces[2 * i + 1],
                                            llvm::to_vector(llvm::seq(width)));
    pieces.truncate(pieces.size() / 2);
  }
  for (vector::GatherOp op : {first, second}) {
    b.setInsertionPoint(op);
    auto sources = llvm::map_to_vector(
        llvm::seq(type.getNumElements()),
        [&](int64_t lane) { return 2 * lane + (op == second); });
    op.replaceAllUsesWith(Value(arith::SelectOp::create(
        b, op.getMask(),
        vector::ShuffleOp::create(b, pieces[0], pieces[0], sources),
        op.getPassThru())));
  }
}

void jit::expandOffsets(func::FuncOp function) {
  SetVector<Operation *> paired;
  function.walk([&](vector::GatherOp first) {
    if (paired.contains(first) ||
        !llvm::isPowerOf2_64(first.getVectorType().getNumElements()))
      return;
    // No check or store may come between them.
    for (Operation *op = first->getNextNode(); op; op = op->getNextNode()) {
      auto second = dyn_cast<vector::GatherOp>(op);
      if (second && !paired.contains(op) && areNeighbours(first, second)) {
        gatherPairs(first, second);
        return paired.insert_range(ArrayRef<Operation *>({first, second}));
      }
      if (!second && !isMemoryEffectFree(op))
        return;
    }
  });
  for (Operation *op : paired)
    op->erase();
  function.walk(expandOffset);
}

void jit::expandMasks(func::FuncOp function) {
  function.walk(expandMask);
  function.walk([](vector::MaskedLoadOp op) {
    if (!loadGaps(op))
      copyActiveLanes(op);
  });
  function.walk([](vector::MaskedStoreOp op) { copyActiveLanes(op); });
}
