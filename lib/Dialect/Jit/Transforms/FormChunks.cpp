//===- FormChunks.cpp - Splits loops into chunks for threads --------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"
#include "cel/Dialect/Jit/Analysis/Verifier.h"

namespace mlir::jit {
#define GEN_PASS_DEF_FORMCHUNKSPASS
#define GEN_PASS_DEF_MARKTRUSTEDPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;

/// In elements, for the copies of a sum.
static constexpr int64_t copyLanes = 8, minCopyDistance = 64;

namespace {
struct FormChunks : LoopPass<jit::impl::FormChunksPassBase<FormChunks>> {
  using LoopPass::LoopPass;
  void run(func::FuncOp function) override;
  void cut(scf::ForOp loop, StringRef name);
  void addStream(ChunksOp chunks, bool inRuns);
};

struct MarkTrusted : LoopPass<jit::impl::MarkTrustedPassBase<MarkTrusted>> {
  void run(func::FuncOp function) override { markTrustedAxes(function); }
};
} // namespace

/// Builds the run-time test that `scope` has `threadedCycles` of work. It
/// scales the static estimate by the actual trip counts of the costliest loops.
static Value buildIsWorthThreads(ImplicitLocOpBuilder &b, Loop scope) {
  double factor = guessCycles(scope) / threadedCycles;
  auto number = [&](double x) -> Value {
    return arith::ConstantOp::create(b, b.getF64FloatAttr(x));
  };
  Value work = number(1);
  for (Loop loop = scope; loop;) {
    if (loop.hasBoundsFixedIn(scope) && !loop.getTrips().isConstant()) {
      factor /= guessTrips(loop);
      Value trips = arith::IndexCastOp::create(b, b.getI64Type(),
                                               loop.getTrips().build(b));
      work = b.createOrFold<arith::MulFOp>(
          arith::SIToFPOp::create(b, b.getF64Type(), trips), work);
    }
    SmallVector<Loop> children = getChildren(loop);
    loop = children.empty()
               ? Loop()
               : *std::ranges::max_element(children, {}, guessCycles);
  }
  return b.createOrFold<arith::CmpFOp>(arith::CmpFPredicate::OGE, work,
                                       number(1 / factor));
}

/// Whether the iterations of `loop` take about the same time.
static bool isEven(Loop loop) {
  DenseSet<Value> varying = getVarying(loop);
  return !loop.getBody()
              .walk([&](Operation *op) {
                return WalkResult(failure(
                    isa<scf::WhileOp>(op) ||
                    (Loop(op) && varying.contains(Loop(op).getIndex())) ||
                    (isa<scf::IfOp>(op) &&
                     varying.contains(op->getOperand(0)))));
              })
              .wasInterrupted();
}

/// With `inRuns`, each core gets one run of neighbouring chunks, which keeps
/// their data in its cache. Otherwise chunks are dealt back and forth, which
/// evens out a trend in their costs.
void FormChunks::addStream(ChunksOp chunks, bool inRuns) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(chunks.getLoc(),
                                            getOperation().getBody());
  b.setInsertionPointToEnd(ModuleOp::create(b, chunks.getStream()).getBody());
  auto kernel =
      func::FuncOp::create(b, "chunk", b.getFunctionType(b.getIndexType(), {}));
  kernel.setPrivate();
  auto count = int64_t(chunks.getCount());
  int64_t used = std::clamp<int64_t>(cores, 1, count);
  // The chunks are independent, so the ring is deep enough that none waits.
  b.createBlock(&avop::StreamOp::create(b, b.getStringAttr("chunks"), nullptr,
                                        b.getI64IntegerAttr(used),
                                        b.getI64IntegerAttr(count))
                     .getRegion());
  for (int64_t chunk : llvm::seq(count)) {
    int64_t turn = chunk % (2 * used);
    int64_t core =
        inRuns ? chunk * used / count : std::min(turn, 2 * used - 1 - turn);
    avop::RunOp::create(b, FlatSymbolRefAttr::get(kernel),
                        b.getDenseI64ArrayAttr(chunk), b.getArrayAttr({}),
                        b.getI64IntegerAttr(core));
  }
}

/// Leaves `b` in a nest over all indices of `type`, with lanes on the last.
static SmallVector<Value> enterElements(ImplicitLocOpBuilder &b,
                                        MemRefType type) {
  SmallVector<Value> indices;
  scf::ForOp loop;
  for (int64_t size : type.getShape()) {
    loop = enterLoop(b, makeIndex(b, 0), makeIndex(b, size));
    indices.push_back(loop.getInductionVar());
  }
  if (type.getShape().back() >= copyLanes)
    loop->setAttr(lanesAttrName, b.getI64IntegerAttr(copyLanes));
  return indices;
}

/// Gives each chunk a copy of `sum` to add to, and returns all the copies.
static Value privatize(Value sum, ChunksOp chunks) {
  auto type = cast<MemRefType>(sum.getType());
  ImplicitLocOpBuilder b(chunks.getLoc(), chunks);
  SmallVector<int64_t> shape{int64_t(chunks.getCount()), 1};
  llvm::append_range(shape, type.getShape());
  // A spare copy keeps small ones out of each other's cache lines.
  shape[1] += minCopyDistance / type.getNumElements();
  Value copies =
      memref::AllocOp::create(b, MemRefType::get(shape, type.getElementType()));
  SmallVector<Value> place{chunks.getBody()->getArgument(0), makeIndex(b, 0)};
  for (const Access &access : Access::getAll(chunks)) {
    if (access.memref != sum)
      continue;
    access.op->setOperand(access.writes, copies);
    access.op->insertOperands(access.writes + 1, place);
    if (auto old = access.op->getAttrOfType<DenseI64ArrayAttr>(trustedAttrName))
      access.op->setAttr(
          trustedAttrName,
          b.getDenseI64ArrayAttr(llvm::map_to_vector(
              old.asArrayRef(), [](int64_t axis) { return axis + 2; })));
  }
  b.setInsertionPointToStart(chunks.getBody());
  Value isActive =
      b.createOrFold<arith::CmpIOp>(Test::slt, place[0], chunks.getActive());
  b.setInsertionPointToStart(scf::IfOp::create(b, isActive).thenBlock());
  Value zero = Reduction{Reduction::Add}.buildStart(
      b, arith::ConstantOp::create(b, b.getZeroAttr(type.getElementType())));
  place.append(enterElements(b, type));
  memref::StoreOp::create(b, zero, copies, place);
  return copies;
}

/// Adds the chunks' copies to `sum`, in their order.
static void addCopies(ImplicitLocOpBuilder b, Value sum, Value copies,
                      Value active) {
  Value zero = makeIndex(b, 0);
  SmallVector<Value> place{enterLoop(b, zero, active).getInductionVar(), zero};
  SmallVector<Value> indices =
      enterElements(b, cast<MemRefType>(sum.getType()));
  place.append(indices);
  Value sofar = memref::LoadOp::create(b, sum, indices);
  Value part = memref::LoadOp::create(b, copies, place);
  memref::StoreOp::create(b, Reduction{Reduction::Add}.combine(b, sofar, part),
                          sum, indices);
}

void FormChunks::cut(scf::ForOp original, StringRef name) {
  Loop whole(original);
  int64_t block = whole.getMark(blockAttrName);
  original->removeAttr(blockAttrName);
  // If the columns of a tiled nest are split, each chunk runs all of the rows.
  Loop scope =
      whole->hasAttr(rowsAttrName) ? Loop(whole->getParentOp()) : whole;
  ImplicitLocOpBuilder b(original.getLoc(), scope);
  Form lower = whole.getLower(), trips = whole.getTrips();
  Value blocks = buildBlockCount(b, trips, block);
  int64_t count = std::clamp<int64_t>(
      getConstantIntValue(blocks).value_or(maxChunks), 1, maxChunks);
  Value active = b.createOrFold<arith::MinSIOp>(blocks, makeIndex(b, count));
  Value threaded = b.createOrFold<arith::AndIOp>(
      buildTest(b, Test::sgt, blocks, 1), buildIsWorthThreads(b, scope));

  SmallVector<Reduction> reductions;
  SmallVector<Value> partials, starts;
  for (auto [position, init] : llvm::enumerate(whole.getInits())) {
    reductions.push_back(Reduction::match(whole, position));
    starts.push_back(reductions.back().buildStart(b, init));
    partials.push_back(
        memref::AllocOp::create(b, MemRefType::get(count, init.getType())));
  }
  auto chunks = ChunksOp::create(b, name, active, count, threaded);
  Value chunk =
      b.createBlock(&chunks.getRegion(), {}, b.getIndexType(), b.getLoc())
          ->getArgument(0);
  Form position = Form::atom(chunk);
  scf::ForOp round;
  if (getConstantIntValue(blocks) != count) {
    Value rounds = buildBlockCount(b, Form::of(blocks) - position, count);
    round =
        scf::ForOp::create(b, makeIndex(b, 0), rounds, makeIndex(b, 1), starts);
    round->setAttr(roundsAttrName, b.getUnitAttr());
    round.getBody()->clear();
    b.setInsertionPointToStart(round.getBody());
    position = position + Form::atom(round.getInductionVar()) * count;
    starts.assign(round.getRegionIterArgs().begin(),
                  round.getRegionIterArgs().end());
  }
  Form first = lower + position * block;
  Value begin = first.build(b), end = (first + block).build(b);
  if (!trips.isConstant() || trips.constant % block)
    end = arith::MinSIOp::create(b, end, original.getUpperBound());
  IRMapping map;
  b.clone(*scope, map);
  auto loop = cast<scf::ForOp>(map.lookup(original.getOperation()));
  loop.setLowerBound(begin);
  loop.setUpperBound(end);
  loop.getInitArgsMutable().assign(starts);
  if (round)
    buildYield(b, Loop(round), loop.getResults());
  b.setInsertionPointToEnd(chunks.getBody());
  for (auto [result, partial] :
       llvm::zip((round ? round : loop).getResults(), partials))
    memref::StoreOp::create(b, result, partial, chunk);

  SetVector<Value> sums;
  if (whole->hasAttr(sumsAttrName))
    sums = findSharedSums(whole);
  auto copies = llvm::map_to_vector(
      sums, [&](Value sum) { return privatize(sum, chunks); });
  if (!areIndependent(chunks)) {
    explain(original,
            "on one core, as the verifier cannot keep its chunks apart");
    return chunks.erase();
  }
  addStream(chunks, !round && isEven(whole));
  explain(original,
          (round ? "threaded when large, in blocks of "
                 : "threaded in " + std::to_string(count) + " chunks of ") +
              Twine(block));
  b.setInsertionPointAfter(chunks);
  for (auto [sum, own] : llvm::zip(sums, copies))
    addCopies(b, sum, own, active);
  for (auto [i, reduction] : llvm::enumerate(reductions)) {
    auto add = [&](OpBuilder &inner, Location loc, Value index,
                   ValueRange sofar) {
      ImplicitLocOpBuilder at(loc, inner);
      Value part = memref::LoadOp::create(at, partials[i], index);
      scf::YieldOp::create(at, reduction.combine(at, sofar[0], part));
    };
    whole->getResult(i).replaceAllUsesWith(
        scf::ForOp::create(b, makeIndex(b, 0), active, makeIndex(b, 1),
                           whole.getInits()[i], add)
            .getResult(0));
  }
  scope->erase();
}

void FormChunks::run(func::FuncOp function) {
  SmallVector<scf::ForOp> loops;
  function.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    if (Loop(loop).getMark(blockAttrName) <= 0 ||
        !findRecurrence(Loop(loop)).empty())
      return WalkResult::advance();
    loops.push_back(loop);
    return WalkResult::skip();
  });
  for (auto [i, loop] : llvm::enumerate(loops))
    cut(loop, (function.getName() + ".nest" + Twine(i)).str());
}
