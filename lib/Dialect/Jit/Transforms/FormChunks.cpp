//===- FormChunks.cpp - Splits loops into chunks for threads --------------===//

#include "Detail.h"
#include "Stream.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_FORMCHUNKSPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;

namespace {
struct FormChunks : LoopPass<jit::impl::FormChunksPassBase<FormChunks>> {
  using LoopPass::LoopPass;
  void run(func::FuncOp function) override;
  void cut(scf::ForOp loop, StringRef name);
  bool isVerified(ModuleOp stream);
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

/// Whether the stream verifies without no-ops. The scheduler resolves a hazard
/// with no-ops, which would serialise the chunks.
bool FormChunks::isVerified(ModuleOp stream) {
  ScopedDiagnosticHandler quiet(&getContext(), [](Diagnostic &) {});
  PassManager pm(&getContext());
  pm.addPass(avop::createMapMemoryPass());
  pm.addPass(avop::createSchedulePass({.cores = cores}));
  pm.addPass(avop::createVerifyPass());
  return succeeded(pm.run(stream)) &&
         !stream.walk([](avop::NopOp) { return WalkResult::interrupt(); })
              .wasInterrupted();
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
  Value blocks = buildBlockCount(b, trips.build(b), block);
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
  auto chunks = ChunksOp::create(b, name, active, threaded);
  Value chunk =
      b.createBlock(&chunks.getRegion(), {}, b.getIndexType(), b.getLoc())
          ->getArgument(0);
  Form position = Form::atom(chunk);
  scf::ForOp round;
  if (getConstantIntValue(blocks) != count) {
    Value rounds =
        buildBlockCount(b, (Form::of(blocks) - position).build(b), count);
    round =
        scf::ForOp::create(b, makeIndex(b, 0), rounds, makeIndex(b, 1), starts);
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

  OwningOpRef<ModuleOp> stream = buildStream(
      {chunks, Loop(round), Loop(loop), lower, block, count, trips.constant});
  if (!isVerified(*stream)) {
    explain(original, "on one core, as its chunks have no separate boxes");
    return chunks.erase();
  }
  getOperation().push_back(stream.release());
  explain(original,
          (round ? "threaded when large, in blocks of "
                 : "threaded in " + std::to_string(count) + " chunks of ") +
              Twine(block));
  b.setInsertionPointAfter(chunks);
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
