//===- PackSamples.cpp - Store only the samples that a mask keeps ---------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::plan {
#define GEN_PASS_DEF_PACKSAMPLESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// The mask outside of which `field` has no effect, if there is one.
static Value findMask(Value field) {
  Value mask;
  llvm::SetVector<Value> reached;
  reached.insert(field);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i].getUsers()) {
      auto project = dyn_cast<cel::ProjectOp>(user);
      if (!user->hasTrait<cel::Pointwise>() ||
          (project && mask && project.getMask() != mask))
        return nullptr;
      if (project)
        mask = project.getMask();
      else
        reached.insert(user->getResult(0));
    }
  return reached.contains(mask) ? nullptr : mask;
}

static void pack(ReadOp read, const DenseMap<Value, Parameters> &constants) {
  Value mask = findMask(read);
  if (!mask)
    return;
  llvm::SetVector<Operation *> maskOps;
  BackwardSliceOptions options;
  options.inclusive = options.omitBlockArguments = true;
  options.filter = [](Operation *op) { return !isa<AllocOp>(op); };
  if (failed(getBackwardSlice(mask, &maskOps, options)) ||
      llvm::any_of(maskOps, [&](Operation *op) {
        auto source = dyn_cast<ReadOp>(op);
        return Transform::match(op) ||
               (source && !constants.contains(source.getBuffer()));
      }))
    return;

  auto sweep = cast<StageOp>(read->getParentOp());
  auto whole = read.getBuffer().getDefiningOp<AllocOp>();
  ImplicitLocOpBuilder b(read.getLoc(), whole);
  auto packed = cast<AllocOp>(b.clone(*whole));
  packed.setPacked(true);

  b.setInsertionPoint(sweep);
  StageOp packer =
      createStage(b, read.getLoc(), StageKind::pack, sweep.getShape());
  packer.setLanes(sweep.getLanes());
  packer.setOrder(sweep.getOrder());
  b.setInsertionPointToStart(packer.getBody());
  IRMapping mapping;
  for (Operation *op : maskOps)
    b.clone(*op, mapping);
  WriteOp::create(b, b.clone(*read)->getResult(0), packed, mapping.lookup(mask),
                  nullptr, nullptr);

  for (Operation *op : maskOps)
    if (read->isBeforeInBlock(op))
      op->moveBefore(read);
  read.getBufferMutable().assign(packed);
  read.getMaskMutable().assign(mask);
}

namespace {
struct PackSamples : plan::impl::PackSamplesPassBase<PackSamples> {
  void runOnOperation() override {
    // Narrower vectors come with no variable shuffle. On AVX2 it slows a sweep
    // by a twentieth, so it is for when memory matters more.
    int64_t bits = target::getMachine(getOperation()).getVectorBits();
    if (bits < 256)
      return;
    Thresholds limits = Thresholds::of(getOperation());
    int64_t minBytes = bits < 512 ? limits.hugeBytes : limits.largeBytes;
    DenseMap<Value, Parameters> constants = findConstantBuffers(getOperation());
    for (auto &[buffer, accesses] : getAccessesByBuffer(getOperation())) {
      const Access &read = accesses.back();
      auto alloc = buffer.getDefiningOp<AllocOp>();
      StageOp sweep = read.getStage();
      // Only between two transforms is a strip visited in a simple order.
      if (alloc && constants.contains(buffer) && accesses.size() == 2 &&
          getBytes(buffer) > minBytes && !alloc.getPacked() &&
          sweep.getTiles().empty() && read.isIdentity() && read.segment > 0 &&
          read.segment < getTransforms(sweep).size() && alloc.getLanes() &&
          alloc.getLanes() == sweep.getLanes() && sweep.getOrder() &&
          sweep.getOrder()->back() == getSweepAxis(sweep) &&
          !constants.contains(getAccesses(sweep).back().buffer))
        pack(cast<ReadOp>(read.op), constants);
    }
  }
};
} // namespace
