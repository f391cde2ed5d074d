//===- TuneKernels.cpp - How kernels sum, store and fetch -----------------===//

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "cel/Dialect/Plan/Analysis/KnownLines.h"
#include "cel/Dialect/Plan/Analysis/Layout.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_TUNEKERNELSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// A stencil needs each plane of its input for about this many iterations.
static constexpr int64_t planesInUse = 3;
/// Planes may take a half of the cache. If they need more, a band of them takes
/// an eighth, which leaves room for the streams.
static constexpr int64_t planeShare = 2, bandShare = 8;
/// Each band reads its halo again.
static constexpr int64_t minBandRows = 16;

static void choosePartial(AccumulateOp sum) {
  if (sum.getPartial() || !canBePartial(sum))
    return;
  int64_t sums = getSize(sum.getBuffer()),
          terms = getSize(sum.getValue()) / sums;
  bool isShort =
      sums > 1 && !sum.getPositions() &&
      terms <= Thresholds::of(sum).maxBlockTerms * countCalls(findKernel(sum));
  sum.setPartial(
      getScalarType(isShort ? Value(sum.getValue()) : sum.getBuffer()));
}

/// A plain store first reads its line, which is a waste if no cache keeps it.
static void chooseStreaming(WriteOp write) {
  // The streams of a block would take turns within each line.
  if (!write.getStreaming() &&
      !cast<StageOp>(write->getParentOp()).getRegisters() &&
      Layout::of(write.getBuffer()).getBytes() >
          Thresholds::of(write).streamingBytes &&
      canStream(write))
    write.setStreaming(true);
}

/// A shared buffer that is larger than the cache is not there when a kernel
/// starts.
template <typename Op> static void choosePrefetch(Op access) {
  Value buffer = access.getBuffer();
  if (!access.getPrefetch() &&
      !(buffer.getDefiningOp() && findKernel(buffer.getDefiningOp())) &&
      Layout::of(buffer).getBytes() > Thresholds::of(buffer).cacheBytes)
    access.setPrefetch(true);
}

/// Cuts a stencil's planes into bands of rows, if its neighbouring planes would
/// not stay in the cache.
static void chooseBand(StageOp stage) {
  if (stage.getBand() || !canBeBanded(stage))
    return;
  DenseSet<Value> revisited;
  int64_t bytes = 0;
  for (const Access &access : getAccesses(stage)) {
    int64_t axis = access.getAxisMovingWith(stage.getAxes().back());
    if (axis != noAxis && access.map[axis].kind == AxisUse::Shifted &&
        revisited.insert(access.buffer).second)
      bytes +=
          planesInUse * getBytes(access.buffer) / getShape(access.buffer)[axis];
  }
  int64_t cacheBytes = Thresholds::of(stage).cacheBytes;
  if (bytes <= cacheBytes / planeShare)
    return;
  int64_t extent = stage.getShape()[getLoopAxes(stage).front()];
  if (int64_t rows =
          std::max(extent * (cacheBytes / bandShare) / bytes, minBandRows);
      rows < extent)
    stage.setBand(rows);
}

/// Whether the last vector of each row masks all the others. The planner pads
/// its own buffers, and only AVX-512 stores under a mask at full speed.
static bool hasCostlyTail(StageOp stage) {
  constexpr int64_t minVectors = 3;
  if (target::getMachine(stage).getVectorBits() >= 512)
    return false;
  return llvm::any_of(getAccesses(stage), [&](const Access &access) {
    int64_t axis =
        axisOrNone(stage.getAcross() && !access.isRead() ? stage.getAcross()
                                                         : stage.getLanes());
    return isa<BlockArgument>(access.buffer) &&
           (!access.isRead() || stage.getKind() == StageKind::map) &&
           access.getAxisMovingWith(axis) != noAxis &&
           stage.getShape()[axis] % getWidth(stage) != 0 &&
           stage.getShape()[axis] > minVectors * getWidth(stage);
  });
}

static bool needsPeeling(StageOp stage) {
  bool hasEdges =
      llvm::any_of(stage.getOps<mlir::cel::AxisOpInterface>(),
                   [](auto op) { return op.getAxisRule().hasEdges(); });
  if (hasRegisterTile(stage)) {
    int64_t lanes = axisOrNone(stage.getLanes());
    return hasEdges || stage.getShape()[lanes] % getStep(stage, lanes) != 0;
  }
  if (stage.getKind() == StageKind::sweep)
    return hasCostlyTail(stage);
  return !loopsInStep(stage) && (hasEdges || hasCostlyTail(stage));
}

static void choosePeeling(StageOp stage) {
  if (!stage.getPeel() && !stage->getParentOfType<PrepareOp>() &&
      needsPeeling(stage))
    stage.setPeel(true);
}

/// A copy of known lines needs no table once it is unrolled.
static void chooseUnrolling(StageOp stage) {
  SmallVector<int64_t> axes = getLoopAxes(stage);
  Block &body = *stage.getBody();
  if (!stage.getUnrolled() && stage.getKind() == StageKind::map &&
      !axes.empty() && !body.empty() &&
      axes.back() == stage.getOrder()->back() &&
      getStep(stage, axes.back()) == 1 && isa<WriteOp>(body.back()) &&
      llvm::all_of(
          body, llvm::IsaPred<ReadOp, TableOp, mlir::cel::TakeOp, WriteOp>) &&
      selectsKnownLines(body.back().getOperand(0), axes.back()))
    stage.setUnrolled(ArrayRef<int64_t>{0});
}

static void tune(StageOp stage) {
  for (ReadOp read : stage.getOps<ReadOp>())
    choosePrefetch(read);
  for (WriteOp write : stage.getOps<WriteOp>()) {
    chooseStreaming(write);
    if (!write.getStreaming().value_or(false))
      choosePrefetch(write);
  }
  for (AccumulateOp sum : stage.getOps<AccumulateOp>()) {
    choosePartial(sum);
    if (!sum.getPartial())
      choosePrefetch(sum);
  }
  chooseBand(stage);
  choosePeeling(stage);
  chooseUnrolling(stage);
}

namespace {
struct TuneKernels : mlir::plan::impl::TuneKernelsPassBase<TuneKernels> {
  void runOnOperation() override {
    getOperation().walk([&](StageOp stage) {
      if (stage.getOrder())
        return tune(stage);
      stage.emitOpError("needs --plan-choose-lanes first");
      signalPassFailure();
    });
  }
};
} // namespace
