//===- Kernels.cpp - What becomes one function ----------------------------===//

#include "cel/Dialect/Plan/Analysis/Kernels.h"

#include "cel/Dialect/Plan/Analysis/Layout.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"

using namespace mlir;
using namespace mlir::plan;

Operation *plan::findKernel(Operation *op) {
  Operation *kernel = nullptr;
  for (; op; op = op->getParentOp())
    if (auto loop = dyn_cast<LoopOp>(op);
        loop ? loop.getChunks() || loop.getMapping() == Mapping::blocks
             : isa<StageOp>(op))
      kernel = op;
  return kernel;
}

bool plan::isKernel(Operation *op) { return findKernel(op) == op; }

SmallVector<LoopOp> plan::getOuterLoops(Operation *kernel) {
  SmallVector<LoopOp> loops;
  for (auto loop = kernel->getParentOfType<LoopOp>(); loop;
       loop = loop->getParentOfType<LoopOp>())
    loops.insert(loops.begin(), loop);
  return loops;
}

int64_t plan::countCalls(Operation *kernel) {
  auto own = dyn_cast<LoopOp>(kernel);
  uint64_t calls = own ? own.getChunks().value_or(1) : 1;
  for (LoopOp loop : getOuterLoops(kernel))
    calls = llvm::SaturatingMultiply<uint64_t>(calls, loop.getTrips());
  return std::min<uint64_t>(calls, INT64_MAX);
}

SmallVector<int64_t> plan::getLoopAxes(StageOp stage) {
  return llvm::filter_to_vector(*stage.getOrder(), [&](int64_t axis) {
    LoopOp loop = getLoopAlong(stage, axis);
    int64_t extent =
        loop ? static_cast<int64_t>(loop.getTile()) + getHalo(stage, axis)
             : stage.getShape()[axis];
    return axis != getWholeAxis(stage) && !sumsInStep(stage, axis) &&
           extent > getStep(stage, axis);
  });
}

bool plan::loopsInStep(StageOp stage) {
  return getWholeAxis(stage) != noAxis || hasRegisterTile(stage) ||
         stage.getKind() == StageKind::scatter || getWholeOp(stage);
}

static bool isOnlyUseInKernel(Operation *access, Value buffer) {
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    return user == access || findKernel(user) != findKernel(access);
  });
}

bool plan::canBePartial(AccumulateOp sum) {
  if (getSize(sum.getBuffer()) == 1)
    return !sum.getPositions();
  auto loop = dyn_cast<LoopOp>(findKernel(sum));
  return loop && getOuterLoops(loop).empty() && countCalls(loop) > 1 &&
         llvm::is_contained(
             sum.getAxes(),
             getTiledAxis(cast<StageOp>(sum->getParentOp()), loop)) &&
         isOnlyUseInKernel(sum, sum.getBuffer());
}

bool plan::canStream(WriteOp write) {
  auto stage = cast<StageOp>(write->getParentOp());
  Value buffer = write.getBuffer();
  int64_t lanes = axisOrNone(stage.getLanes());
  if (stage.getKind() != StageKind::map || lanes == noAxis ||
      lanes != stage.getOrder()->back() || !isOnlyUseInKernel(write, buffer) ||
      (buffer.getDefiningOp() && findKernel(buffer.getDefiningOp())))
    return false;
  Layout layout = Layout::of(buffer);
  int64_t rowBytes =
      layout.shape[lanes] * layout.parts * layout.getScalarBytes();
  return layout.isInnermost(lanes) &&
         layout.shape[lanes] % getWidth(stage) == 0 &&
         rowBytes % target::getMachine(stage).getLineBytes() == 0;
}

bool plan::canBeBanded(StageOp stage) {
  auto loop = dyn_cast<LoopOp>(stage->getParentOp());
  if (!loop || !isKernel(loop) || !llvm::hasSingleElement(*loop.getBody()) ||
      loopsInStep(stage))
    return false;
  SmallVector<int64_t> axes = getLoopAxes(stage);
  return axes.size() > 1 && getStep(stage, axes.front()) == 1 &&
         !getLoopAlong(stage, axes.front()) &&
         llvm::all_of(stage.getOps<AccumulateOp>(), [](AccumulateOp sum) {
           return getSize(sum.getBuffer()) == 1;
         });
}

bool plan::canBeChained(AllocOp packed) {
  ArrayRef<int64_t> order = packed.getOrder().value_or(ArrayRef<int64_t>());
  if (order.size() < 2 || order.end()[-2] != axisOrNone(packed.getLanes()))
    return false;
  return llvm::all_of(packed->getUsers(), [](Operation *user) {
    auto stage = cast<StageOp>(user->getParentOp());
    LoopOp loop = getLoopAlong(stage, axisOrNone(stage.getLanes()));
    // With another loop inside, the lanes would not be next to last in order.
    return !loop ||
           (!loop.getWithin() &&
            cast<LoopOp>(stage->getParentOp()).getMapping() == Mapping::serial);
  });
}

/// First fit, largest first; reuse keeps the same lines in the cache.
int64_t plan::placeLifetimes(MutableArrayRef<Lifetime> lifetimes) {
  constexpr int64_t widestVector = 64;
  auto getEnd = [](const Lifetime *local) -> int64_t {
    return local->offset + llvm::alignTo(local->bytes, widestVector);
  };
  auto sorted = llvm::to_vector(llvm::make_pointer_range(lifetimes));
  llvm::sort(sorted, [](const Lifetime *a, const Lifetime *b) {
    return std::tuple(-a->bytes, a->first, a->last, a) <
           std::tuple(-b->bytes, b->first, b->last, b);
  });
  int64_t bytes = 0;
  for (auto [index, local] : llvm::enumerate(sorted)) {
    for (bool moved = true; std::exchange(moved, false);)
      for (const Lifetime *other : ArrayRef(sorted).take_front(index))
        if (local->first <= other->last && other->first <= local->last &&
            local->offset < getEnd(other) && other->offset < getEnd(local)) {
          local->offset = getEnd(other);
          moved = true;
        }
    bytes = std::max(bytes, getEnd(local));
  }
  return bytes;
}

SmallVector<int64_t> plan::getSummedAxes(StageOp stage) {
  return llvm::filter_to_vector(
      llvm::seq<int64_t>(std::ssize(stage.getShape())), [&](int64_t axis) {
        return stage.getShape()[axis] > 1 &&
               llvm::any_of(stage.getOps<AccumulateOp>(),
                            [&](AccumulateOp sum) {
                              return (getSize(sum.getBuffer()) > 1 ||
                                      sum.getPositions()) &&
                                     llvm::is_contained(sum.getAxes(), axis);
                            });
      });
}

Space plan::findSpace(AllocOp alloc) {
  if (findKernel(alloc))
    return Space::local;
  bool outlivesStream = llvm::any_of(alloc->getUsers(), [&](Operation *user) {
    return user->getParentOfType<PrepareOp>() !=
           alloc->getParentOfType<PrepareOp>();
  });
  return outlivesStream ? Space::prepared : Space::shared;
}

int64_t plan::getWarpAxis(StageOp stage) {
  SmallVector<int64_t> summed = getSummedAxes(stage);
  for (int64_t axis : llvm::reverse(*stage.getOrder()))
    if (stage.getShape()[axis] > 1 && !llvm::is_contained(summed, axis))
      return axis;
  return noAxis;
}
