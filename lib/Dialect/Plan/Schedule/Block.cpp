//===- Block.cpp - Stages that share a GPU's block ------------------------===//

#include "Block.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "cel/Dialect/Plan/Analysis/Layout.h"

using namespace mlir;
using namespace mlir::plan;

/// Fewer blocks leave multiprocessors idle, and more let each hold several.
static constexpr int64_t leastBlocks = 64, wantedBlocks = 512;
/// A stage of so few points takes less time than its launch.
static constexpr int64_t fewPoints = 1 << 14;
/// The points in a tile: a butterfly for each of 32 to 256 threads.
static constexpr int64_t leastPoints = 512, mostPoints = 4096;
/// Complex numbers in a sector of memory.
static constexpr int64_t sectorPoints = 4;

std::optional<BlockPlan> BlockPlan::of(ArrayRef<StageOp> stages,
                                       const AccessTable &table) {
  BlockPlan plan;
  plan.stages.assign(stages);
  if (!plan.findAxes() || !plan.findLocals(table))
    return std::nullopt;
  for (int64_t number : llvm::seq(std::ssize(stages)))
    plan.chooseWork(number, table);
  return plan;
}

bool BlockPlan::findAxes() {
  ArrayRef<int64_t> shape = stages.front().getShape();
  uses.assign(shape.size(), Use::Blocks);
  tiles.assign(shape.size(), 1);
  for (StageOp stage : stages) {
    if (stage.getShape().size() != shape.size() ||
        (loopsInStep(stage) && stage.getKind() != StageKind::sweep))
      return false;
    if (int64_t axis = getSweepAxis(stage); axis != noAxis)
      uses[axis] = Use::Whole;
  }
  for (StageOp stage : stages) {
    for (int64_t axis : getSummedAxes(stage))
      if (std::exchange(uses[axis], Use::Serial) == Use::Whole)
        return false;
    for (auto [use, own, extent] : llvm::zip(uses, stage.getShape(), shape))
      if (use != Use::Whole && own != extent)
        return false;
  }
  for (auto [use, extent] : llvm::zip(uses, shape))
    use = extent == 1 ? Use::Whole : use;
  return stages.size() == 1 ||
         llvm::any_of(uses, [](Use use) { return use != Use::Whole; });
}

/// Fails if a stage reads what another block, or a later iteration, writes.
bool BlockPlan::findLocals(const AccessTable &table) {
  for (auto [number, stage] : llvm::enumerate(stages))
    for (const Access &write : getAccesses(stage)) {
      if (write.isRead())
        continue;
      auto first = static_cast<int64_t>(number), last = first;
      bool isLocal = write.buffer.getDefiningOp<AllocOp>();
      for (const Access &read : table.find(write.buffer)->second) {
        auto *reader = llvm::find(stages, read.getStage());
        isLocal &= reader != stages.end();
        if (!read.isRead() || reader == stages.end())
          continue;
        if (!isa<WriteOp>(write.op))
          return false;
        for (auto [axis, use] : llvm::enumerate(uses))
          if (use != Use::Whole && !read.map[axis].is(axis))
            return false;
        last = std::max(last, reader - stages.begin());
      }
      if (isLocal && last > first)
        locals.push_back({{write.buffer},
                          cast<MemRefType>(write.buffer.getType()),
                          first,
                          last});
    }
  return true;
}

BlockPlan::Local *BlockPlan::findLocal(Value buffer) {
  Local *found = llvm::find_if(locals, [&](const Local &local) {
    return llvm::is_contained(local.buffers, buffer);
  });
  return found == locals.end() ? nullptr : found;
}

/// Decimation in frequency starts in place and decimation in time ends in
/// place, so it takes an even number of transforms to have both.
void BlockPlan::chooseWork(int64_t number, const AccessTable &table) {
  StageOp stage = stages[number];
  SmallVector<Transform> transforms = getTransforms(stage);
  if (transforms.empty())
    return;
  auto type = MemRefType::get(stage.getShape(),
                              getElementType(transforms.front().getResult()));
  Local *input = nullptr, *output = nullptr;
  for (const Access &access : getAccesses(stage)) {
    Local *local = findLocal(access.buffer);
    if (!local || local->type != type || !access.isIdentity())
      continue;
    if (!access.isRead() && access.segment == transforms.size())
      output = local;
    if (access.isRead() && access.segment == 0 &&
        table.find(access.buffer)->second.size() == 2)
      input = local;
  }
  bool isOdd = transforms.size() % 2 == 1;
  if (output && isOdd)
    reversed.push_back(stage);
  if (Local *work = output ? output : input)
    work->workers.push_back(stage);
  else if (stage.getRadices()->size() > 1)
    locals.push_back({{}, type, number, number, {stage}});
  if (input && output && !isOdd) {
    input->buffers.append(output->buffers);
    input->workers.append(output->workers);
    input->last = output->last;
    locals.erase(output);
  }
}

bool BlockPlan::fits() const {
  SmallVector<Lifetime> lifetimes;
  for (const Local &local : locals) {
    Type element = local.type.getElementType();
    int64_t points = 1, bytes = 1;
    if (auto complex = dyn_cast<ComplexType>(element))
      std::tie(bytes, element) = std::pair(2, complex.getElementType());
    bytes *= llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
    for (int64_t axis : llvm::reverse(llvm::seq(local.type.getRank()))) {
      int64_t held =
          uses[axis] == Use::Whole ? local.type.getDimSize(axis) : tiles[axis];
      points *= points == 1 ? Layout::getBankedPitch(held) : held;
    }
    lifetimes.push_back({points * bytes, local.first, local.last});
  }
  return placeLifetimes(lifetimes) <=
         target::getMachine(stages.front()).getBlockBytes();
}

bool BlockPlan::isWorthwhile() const {
  int64_t blocks = 1, points = 0;
  for (auto [use, extent] : llvm::zip(uses, stages.front().getShape()))
    blocks *= use == Use::Blocks ? extent : 1;
  for (StageOp stage : stages) {
    points = std::max(points, llvm::product_of(stage.getShape()));
    for (AccumulateOp sum : stage.getOps<AccumulateOp>())
      if (starvesSweep(getSize(sum.getValue()), getSize(sum.getBuffer())))
        return false;
  }
  int64_t scale = target::getMachine(stages.front()).getScale();
  return fits() && (blocks >= leastBlocks || points <= fewPoints / scale);
}

/// Tiles grow from the last axis, whose neighbours share sectors of memory.
void BlockPlan::chooseTiles() {
  ArrayRef<int64_t> shape = stages.front().getShape();
  int64_t held = 1, all = 1;
  for (auto [use, extent] : llvm::zip(uses, shape)) {
    held *= use == Use::Whole ? extent : 1;
    all *= use == Use::Serial ? 1 : extent;
  }
  int64_t wanted = std::clamp(all / wantedBlocks, leastPoints, mostPoints) /
                   target::getMachine(stages.front()).getScale();
  for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(shape)))) {
    if (uses[axis] != Use::Blocks)
      continue;
    int64_t least = axis == getContiguousAxis(shape) ? sectorPoints : 1;
    int64_t &tile = tiles[axis];
    tile = std::max(wanted / held, least);
    tile = tile >= shape[axis] ? shape[axis] : llvm::bit_floor<uint64_t>(tile);
    while (tile > 1 && !fits())
      tile = llvm::bit_floor<uint64_t>(tile - 1);
    held *= tile;
  }
}

/// Blocks that read the same elements are neighbours, and so run together.
SmallVector<int64_t> BlockPlan::orderLoops() const {
  SmallVector<int64_t> axes, shared(uses.size());
  for (auto [axis, use] : llvm::enumerate(uses)) {
    if (use != Use::Whole)
      axes.push_back(static_cast<int64_t>(axis));
    for (StageOp stage : stages)
      for (const Access &access : getAccesses(stage))
        if (access.getAxisMovingWith(static_cast<int64_t>(axis)) == noAxis)
          shared[axis] += getBytes(access.buffer);
  }
  llvm::sort(axes, [&](int64_t a, int64_t b) {
    return std::tuple(uses[a], shared[a], a) <
           std::tuple(uses[b], shared[b], b);
  });
  return axes;
}

void BlockPlan::apply(OpBuilder &builder) {
  OpBuilder::InsertionGuard guard(builder);
  Location loc = stages.front().getLoc();
  auto function = stages.front()->getParentOfType<func::FuncOp>();
  chooseTiles();
  SmallVector<int64_t> axes = orderLoops();
  SmallVector<Value> counters;
  for (int64_t axis : axes) {
    auto loop = LoopOp::create(builder, loc, stages.front().getShape()[axis],
                               tiles[axis], Value(), nullptr, nullptr);
    loop.setMapping(uses[axis] == Use::Blocks ? Mapping::blocks
                    : counters.empty()        ? Mapping::chunks
                                              : Mapping::serial);
    if (loop.getMapping() == Mapping::chunks)
      loop.setChunks(1);
    counters.push_back(
        builder.createBlock(&loop.getRegion(), {}, builder.getIndexType(), loc)
            ->getArgument(0));
  }

  // A lone line, or one that is too long, is worked on in global memory.
  bool inBlock = !axes.empty() && fits();
  auto outside = OpBuilder::atBlockBegin(&function.front());
  for (const Local &local : locals) {
    AllocOp alloc = createAlloc(inBlock ? builder : outside, loc, local.type);
    if (inBlock) {
      alloc.getTilesMutable().assign(counters);
      alloc.setAxes(axes);
    }
    for (Value buffer : local.buffers) {
      buffer.replaceAllUsesWith(alloc);
      buffer.getDefiningOp()->erase();
    }
    for (StageOp sweep : local.workers)
      sweep.getWorkMutable().assign(alloc);
  }
  for (StageOp stage : stages) {
    stage.getTilesMutable().assign(counters);
    stage.setAxes(axes);
    stage.setReversed(llvm::is_contained(reversed, stage));
    stage->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
  }
}
