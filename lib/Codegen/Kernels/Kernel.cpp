//===- Kernel.cpp - One function for a loop's chunks ----------------------===//

#include "cel/Codegen/Kernels/Kernel.h"

#include "Remainders.h"
#include "Stage.h"
#include "Sweep.h"
#include "Threads.h"

#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

namespace {
/// A buffer in the kernel's local memory, live from one stage to another.
struct Local {
  /// A `plan.alloc`, or the sweep that owns this strip.
  Operation *owner;
  Layout layout;
  int64_t first, last, offset = 0;
};
} // namespace

static std::vector<Local> findLocals(Operation *root) {
  // Each op covers a range of stages, numbered in program order.
  DenseMap<Operation *, std::pair<int64_t, int64_t>> ranges;
  std::vector<Local> locals;
  int64_t number = 0;
  root->walk([&](StageOp stage) {
    ++number;
    for (Operation *op = stage; root->isAncestor(op); op = op->getParentOp())
      ranges.try_emplace(op, number, number).first->second.second = number;
    if (needsStrip(stage))
      locals.push_back(
          {stage,
           Layout::ofStrip(stage.getShape()[getSweepAxis(stage)],
                           stage.getLanes() ? getWidth(stage) : 1,
                           getScalarType(getTransforms(stage)[0].getResult())),
           number, number});
  });
  root->walk([&](AllocOp alloc) {
    Local local{alloc, Layout::of(alloc), number, 0};
    for (Operation *user : alloc->getUsers()) {
      auto [first, last] =
          ranges.lookup(alloc->getBlock()->findAncestorOpInBlock(*user));
      local.first = std::min(local.first, first);
      local.last = std::max(local.last, last);
    }
    // A ring lasts from one iteration to the next.
    if (auto loop = cast<LoopOp>(alloc->getParentOp());
        loop.getSliding() && alloc.getHalo())
      std::tie(local.first, local.last) = ranges.lookup(loop);
    locals.push_back(local);
  });
  return locals;
}

static int64_t placeLocals(MutableArrayRef<Local> locals) {
  auto lifetimes = llvm::map_to_vector(locals, [](const Local &local) {
    return Lifetime{local.layout.getBytes(), local.first, local.last};
  });
  int64_t bytes = placeLifetimes(lifetimes);
  for (auto [local, lifetime] : llvm::zip(locals, lifetimes))
    local.offset = lifetime.offset;
  return bytes;
}

Layout plan::getPartialsLayout(const Kernel &kernel, Value sum) {
  auto op = cast<AccumulateOp>(
      *llvm::find_if(sum.getUsers(), llvm::IsaPred<AccumulateOp>));
  return Layout::ofArray({kernel.calls, Layout::of(sum).getScalars()},
                         *op.getPartial());
}

static void forEachVector(KernelContext &context, const Layout &partials,
                          function_ref<void(Index)> body) {
  int64_t width = context.b.width;
  context.indices.loop(llvm::divideCeilSigned(partials.shape[1], width),
                       [&](const Index &counter) {
                         body(counter * width +
                              (width > 1 ? Index::lane() : 0));
                       });
}

static func::FuncOp createFunction(Operation *root, const Twine &name,
                                   TypeRange arguments, Globals &globals) {
  auto function = func::FuncOp::create(
      root->getLoc(), name.str(),
      FunctionType::get(root->getContext(), arguments, {}));
  globals.insert(function);
  return function;
}

static StringRef chooseName(Operation *root) {
  bool transforms = false, computes = false;
  root->walk([&](StageOp stage) {
    transforms |= getSweepAxis(stage) != noAxis;
    computes |= !isCopy(stage);
  });
  return transforms ? "transform" : computes ? "map" : "copy";
}

void plan::setOrigins(KernelContext &context, AllocOp alloc) {
  Storage &storage = context.storage.at(alloc);
  storage.origins.assign(storage.layout.shape.size(), std::nullopt);
  for (auto [tile, axis] : llvm::zip(alloc.getTiles(), alloc.getAxes()))
    if (auto size = static_cast<int64_t>(getLoop(tile).getTile());
        size == storage.layout.window[axis] || storage.layout.banked)
      storage.origins[axis] =
          context.tiles.at(tile) * size - getHalo(alloc, axis);
}

static void emitOp(KernelContext &context, Operation *op, Chunk chunk = {}) {
  if (auto alloc = dyn_cast<AllocOp>(op))
    return setOrigins(context, alloc);
  if (auto stage = dyn_cast<StageOp>(op))
    return emitStage(context, stage);
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop)
    return;
  auto body = [&](const Index &tile) {
    context.tiles[loop.getBody()->getArgument(0)] = tile;
    for (Operation &inner : *loop.getBody())
      emitOp(context, &inner);
  };
  IndexBuilder &indices = context.indices;
  if (Value parent = loop.getWithin()) {
    auto tiles =
        static_cast<int64_t>(getLoop(parent).getTile() / loop.getTile());
    Index first = context.tiles.at(parent) * tiles;
    chunk = {indices.toAffine(first), indices.toAffine(first + tiles)};
  }
  auto stages = loop.getOps<StageOp>();
  if (loop.getOps<LoopOp>().empty() && llvm::none_of(stages, hasOwnLoops))
    return emitInnermostLoop(context, loop, loop.getTrips(), chunk, body);
  if (stages.empty() || !(*stages.begin()).getBand())
    return indices.loop({0, loop.getTrips()}, chunk, body);

  StageOp stage = *stages.begin();
  int64_t extent = stage.getShape()[getLoopAxes(stage).front()];
  auto rows =
      static_cast<int64_t>(std::min<uint64_t>(*stage.getBand(), extent));
  indices.loop(llvm::divideCeilSigned(extent, rows), [&](const Index &band) {
    context.band = {indices.toAffine(band * rows),
                    indices.toAffine((band + 1) * rows)};
    indices.loop({0, loop.getTrips()}, chunk, body);
  });
}

static Kernel describe(Operation *root) {
  Kernel kernel{root,
                {},
                getOuterLoops(root),
                getAccessesByBuffer(root),
                {},
                countCalls(root)};
  root->walk([&](AccumulateOp sum) {
    if (sum.getPartial())
      kernel.sums.push_back(sum.getBuffer());
  });
  if (target::isForDevice(root)) {
    avop::Launch launch = chooseLaunch(root);
    std::tie(kernel.calls, kernel.threads) =
        std::pair(launch.blocks, launch.threads);
    root->walk([&](StageOp stage) {
      if (stage.getWork())
        kernel.buffers.try_emplace(stage.getWork());
    });
  }
  kernel.buffers.remove_if([&](auto &entry) {
    return llvm::is_contained(kernel.sums, entry.first) ||
           root->isAncestor(entry.first.getParentBlock()->getParentOp());
  });
  return kernel;
}

static void setLaunch(KernelContext &context, func::FuncOp function,
                      avop::Launch launch) {
  function->setAttr(avop::blocksAttrName,
                    context.b.getI64IntegerAttr(launch.blocks));
  function->setAttr(avop::threadsAttrName,
                    context.b.getI64IntegerAttr(launch.threads));
  context.threads = launch.threads;
}

/// Each thread has its own total of each sum, and each block its own partial.
static void emitDeviceBody(KernelContext &context, const Kernel &kernel,
                           ValueRange partials, Value local) {
  Memory &memory = context.memory;
  for (Value sum : kernel.sums)
    context.storage[sum] =
        memory.createTotal(context.b.getF64Type(), getParts(sum));
  emitOnThreads(context, kernel.root);
  if (kernel.sums.empty())
    return;
  emitForall(context, avop::Level::blocks, kernel.calls, [&](auto block) {
    for (auto [sum, rows] : llvm::zip(kernel.sums, partials))
      for (int64_t part : llvm::seq(getParts(sum)))
        addOverThreads(
            context, local,
            [&] { return memory.loadTotal(context.storage.at(sum))[part]; },
            [&](Value total) {
              memory.store({rows, getPartialsLayout(kernel, sum)},
                           {block[0], part}, {total});
            });
  });
}

Kernel plan::emitKernel(Operation *root, Globals &globals) {
  Kernel kernel = describe(root);
  std::vector<Local> locals = findLocals(root);
  kernel.localBytes = placeLocals(locals);

  bool onDevice = kernel.threads > 0;
  if (onDevice && !kernel.sums.empty())
    kernel.localBytes = std::max(kernel.localBytes, getBlockSumBytes());

  Builder types(root->getContext());
  SmallVector<Type> signature(onDevice ? 0 : kernel.outerLoops.size() + 3,
                              types.getIndexType());
  for (Value buffer : kernel.buffers.keys())
    signature.push_back(Layout::of(buffer).getFlatType());
  for (Value sum : kernel.sums)
    signature.push_back(getPartialsLayout(kernel, sum).getFlatType());
  if (kernel.localBytes > 0)
    signature.push_back(MemRefType::get(kernel.localBytes, types.getI8Type()));
  func::FuncOp function =
      createFunction(root, chooseName(root), signature, globals);
  kernel.name = function.getSymNameAttr();

  int64_t width = getWidth(root);
  KernelContext context(function, globals, width);
  KernelBuilder &b = context.b;
  auto next = [argument = function.args_begin()]() mutable -> Value {
    return *argument++;
  };
  for (LoopOp loop : kernel.outerLoops)
    context.tiles[loop.getBody()->getArgument(0)] =
        context.indices.wrap(next(), 0, loop.getTrips() - 1, true);
  Index slot;
  if (!onDevice) {
    context.chunk = {next(), next()};
    slot = context.indices.wrap(next(), 0, kernel.calls - 1, true);
  }
  for (Value buffer : kernel.buffers.keys()) {
    Storage &storage = context.storage[buffer] = {next(), Layout::of(buffer)};
    storage.base = storage.layout.getStart();
    storage.streamed = llvm::any_of(kernel.buffers[buffer], [](auto &access) {
      auto write = dyn_cast<WriteOp>(access.op);
      return write && write.getStreaming().value_or(false);
    });
    if (storage.layout.packedAxis != noAxis)
      storage.cursor =
          memref::AllocaOp::create(b, MemRefType::get({}, b.getIndexType()));
  }
  for (const Local &local : locals) {
    Storage storage{memref::ViewOp::create(b, local.layout.getFlatType(),
                                           function.getArguments().back(),
                                           b.index(local.offset), ValueRange()),
                    local.layout};
    if (auto alloc = dyn_cast<AllocOp>(local.owner))
      context.storage[alloc] = storage;
    else
      context.strips[local.owner] = storage;
  }

  if (onDevice) {
    setLaunch(context, function, {kernel.calls, kernel.threads});
    emitDeviceBody(context, kernel,
                   function.getArguments().slice(kernel.buffers.size(),
                                                 kernel.sums.size()),
                   function.getArguments().back());
    return kernel;
  }
  b.width = width;
  SmallVector<std::pair<Value, Value>> scalars;
  for (Value sum : kernel.sums) {
    Storage partials{next(), getPartialsLayout(kernel, sum)};
    if (getSize(sum) == 1) {
      context.storage[sum] =
          context.memory.createTotal(b.getF64Type(), getParts(sum));
      scalars.emplace_back(sum, partials.memref);
      continue;
    }
    forEachVector(context, partials.layout, [&](const Index &lanes) {
      context.memory.store(partials, {slot, lanes}, {});
    });
    Storage &own = context.storage[sum] = {partials.memref, Layout::of(sum)};
    own.layout.scalar = partials.layout.scalar;
    own.base = slot * partials.layout.shape[1];
  }
  emitOp(context, root, context.chunk);
  b.width = width;
  for (auto [sum, partials] : scalars) {
    Lanes total = context.memory.loadTotal(context.storage[sum]);
    for (int64_t part : llvm::seq(getParts(sum)))
      memref::StoreOp::create(
          b,
          vector::ReductionOp::create(b, vector::CombiningKind::ADD,
                                      total[part]),
          partials, context.indices.toScalar(slot * getParts(sum) + part));
  }
  return kernel;
}

/// One block adds the partial sums of all.
static void emitDeviceTotals(KernelContext &context, const Kernel &kernel,
                             func::FuncOp function) {
  constexpr int64_t threads = 256;
  setLaunch(context, function, {1, threads});
  Memory &memory = context.memory;
  Type wide = context.b.getF64Type();
  emitForall(context, avop::Level::blocks, {}, [&](auto) {
    for (auto [index, sum] : llvm::enumerate(kernel.sums))
      for (int64_t part : llvm::seq(getParts(sum))) {
        Storage partials{function.getArgument(2 * index),
                         getPartialsLayout(kernel, sum)};
        Storage total{function.getArgument(2 * index + 1),
                      Layout::ofArray({getParts(sum)}, wide)};
        Storage own = memory.createTotal(wide, 1);
        emitForall(context, avop::Level::threads, kernel.calls, [&](auto slot) {
          memory.addToTotal(own, memory.load(partials, {slot[0], part}));
        });
        addOverThreads(
            context, function.getArguments().back(),
            [&] { return memory.loadTotal(own).re; },
            [&](Value value) { memory.store(total, {part}, {value}); });
      }
  });
}

StringAttr plan::emitTotals(const Kernel &kernel, Globals &globals) {
  SmallVector<Type> signature;
  for (Value sum : kernel.sums)
    signature.append({getPartialsLayout(kernel, sum).getFlatType(),
                      Layout::of(sum).getFlatType()});
  if (kernel.threads > 0)
    signature.push_back(MemRefType::get(
        getBlockSumBytes(), IntegerType::get(kernel.root->getContext(), 8)));
  func::FuncOp function =
      createFunction(kernel.root, "total", signature, globals);
  int64_t width = getWidth(kernel.root);
  KernelContext context(function, globals, width);
  if (kernel.threads > 0) {
    emitDeviceTotals(context, kernel, function);
    return function.getSymNameAttr();
  }
  Memory &memory = context.memory;
  for (auto [index, sum] : llvm::enumerate(kernel.sums)) {
    Storage partials{function.getArgument(2 * index),
                     getPartialsLayout(kernel, sum)};
    Storage total{
        function.getArgument(2 * index + 1),
        Layout::ofArray({1, partials.layout.shape[1]}, getScalarType(sum))};
    context.b.width = getSize(sum) == 1 ? 1 : width;
    forEachVector(context, total.layout, [&](const Index &lanes) {
      Storage running = memory.createTotal(total.layout.scalar, 1);
      context.indices.loop(kernel.calls, [&](const Index &slot) {
        memory.addToTotal(running, memory.load(partials, {slot, lanes}));
      });
      memory.store(total, {0, lanes}, memory.loadTotal(running));
    });
  }
  return function.getSymNameAttr();
}
