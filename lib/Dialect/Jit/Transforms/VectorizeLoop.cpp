//===- VectorizeLoop.cpp - A loop's vectors, and its ends -----------------===//

#include "Vectorizer.h"

namespace mlir::jit {
#define GEN_PASS_DEF_VECTORIZEPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;
using Values = Vectorizer::Values;

/// Aligning the stores takes one more vector, and one more copy of the body. It
/// pays where accesses take most of the time.
static constexpr double minAlignedVectors = 10;
static constexpr int64_t maxAlignedOps = 60;

/// Reduces the lanes pairwise, so that the order of a sum depends only on their
/// number.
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

/// Runs, under a mask, the part of a vector that `done` iterations leave.
Values Vectorizer::emitRest(const Form &done, Values carried) {
  Value rest = (Loop(loop).getTrips() - done).build(b);
  if (getConstantIntValue(rest).value_or(1) <= 0)
    return carried;
  auto finish = [&] {
    Value mask = vector::CreateMaskOp::create(b, widen(b.getI1Type()), rest);
    return emitIterations((Loop(loop).getLower() + done).build(b), carried,
                          mask);
  };
  return branch(buildTest(b, Test::sgt, rest, 0), finish,
                [&] { return carried; });
}

Values Vectorizer::emitWhole(Values carried) {
  Value whole = buildQuotient(b, Loop(loop).getTrips(), lanes);
  auto main =
      scf::ForOp::create(b, makeIndex(b, 0), whole, makeIndex(b, 1), carried);
  main.getBody()->clear();
  b.setInsertionPointToStart(main.getBody());
  Form first =
      Loop(loop).getLower() + Form::atom(main.getInductionVar()) * lanes;
  buildYield(b, Loop(main),
             emitIterations(first.build(b), main.getRegionIterArgs(), nullptr));
  b.setInsertionPoint(loop);
  return emitRest(Form::of(buildAtLeastZero(b, whole)) * lanes,
                  Values(main.getResults()));
}

static bool readsWhatItWrites(scf::ForOp loop) {
  return llvm::any_of(Access::getAll(loop), [&](const Access &access) {
    return !access.writes && isWrittenIn(access.memref, loop);
  });
}

/// Whether an iteration can run twice, if need be with its stores held back.
bool Vectorizer::mayOverlap() const {
  if (!loop->hasAttr(parallelAttrName) || loop->getNumResults())
    return false;
  DenseSet<Value> written;
  return !readsWhatItWrites(loop) ||
         llvm::all_of(Access::getAll(loop), [&](const Access &access) {
           if (!access.writes)
             return !written.contains(access.memref);
           written.insert(access.memref);
           return access.op->getParentOp() == loop &&
                  usesAny(access.op, varying);
         });
}

/// The store that is worth aligning, if any.
Operation *Vectorizer::findAnchor() const {
  if (!getChildren(loop).empty() || countOps(loop) > maxAlignedOps ||
      guessTrips(Loop(loop)) < minAlignedVectors * double(lanes))
    return nullptr;
  auto stores = loop->getRegion(0).getOps<memref::StoreOp>();
  return stores.empty() ? nullptr : *stores.begin();
}

/// For at least one vector of iterations. The vectors at the two ends overlap
/// the others, so they need no mask, and the others can be aligned. If the loop
/// updates an array, the ends load before all the others and store after them.
void Vectorizer::emitOverlapping() {
  struct End {
    SmallVector<Operation *> stores;
    IRMapping values;
    DenseMap<Value, Ramp> ramps;
  };
  SmallVector<End, 2> ends;
  bool updates = readsWhatItWrites(loop);
  auto emitEnd = [&](const Form &first) {
    End &end = ends.emplace_back();
    deferred = updates ? &end.stores : nullptr;
    emitIterations(first.build(b), {}, nullptr);
    deferred = nullptr;
    end.values = values;
    end.ramps = ramps;
  };
  Form first = Loop(loop).getLower(), last = Loop(loop).getUpper() - lanes;
  if (auto store = cast_if_present<memref::StoreOp>(findAnchor())) {
    emitEnd(first);
    first = first + lanes;
    if (auto ramp = getRamp(store.getIndices()[0]); ramp && ramp->step == 1) {
      int64_t bytes = llvm::divideCeil(getBits(store.getValue().getType()), 8);
      int64_t native = target::getMachine(loop).getVectorBits() / 8 / bytes;
      Value base =
          memref::ExtractAlignedPointerAsIndexOp::create(b, store.getMemref());
      Value element = arith::AddIOp::create(
          b, buildQuotient(b, Form::atom(base), bytes), ramp->first);
      first =
          first - Form::atom(arith::AndIOp::create(
                      b, element, makeIndex(b, std::min(native, lanes) - 1)));
    }
  }
  if (updates)
    emitEnd(last);
  scf::ForOp main =
      enterLoop(b, makeIndex(b, 0), buildBlockCount(b, last - first, lanes));
  emitIterations((first + Form::atom(main.getInductionVar()) * lanes).build(b),
                 {}, nullptr);
  b.setInsertionPointAfter(main);
  if (!updates)
    emitEnd(last);
  for (End &end : ends) {
    values = end.values;
    ramps = end.ramps;
    for (Operation *store : end.stores)
      emitAccess(store, nullptr);
  }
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
  Form trips = Loop(loop).getTrips();
  Interval range = trips.getInterval();
  bool isExact = trips.isConstant() && trips.constant % lanes == 0;
  if (range.high < lanes)
    carried = emitRest(0, carried);
  else if (range.high == lanes && !isExact)
    carried = branch(
        buildTest(b, Test::sge, trips.build(b), lanes),
        [&] { return emitIterations(loop.getLowerBound(), carried, nullptr); },
        [&] { return emitRest(0, carried); });
  else if (!mayOverlap() || (isExact && !findAnchor()))
    carried = emitWhole(carried);
  else if (range.low >= lanes)
    emitOverlapping();
  else
    branch(
        buildTest(b, Test::sge, trips.build(b), lanes),
        [&] { return emitOverlapping(), Values(); },
        [&] { return emitRest(0, {}); });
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
