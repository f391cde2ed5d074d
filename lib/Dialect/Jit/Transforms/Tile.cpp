//===- Tile.cpp - Tiles for caches and registers --------------------------===//
//
// A loop that will be vectorised, and the loop of rows around it if there is
// one, are blocked as in a matrix multiplication:
//
//   for each block of columns
//     for each strip of the accumulation
//       pack the block's panels
//       for each group of rows
//         for each tile of the block
//           for each lane: the body, once for each row of the group
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "Jam.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {
#define GEN_PASS_DEF_TILEPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;

/// A block's panels take this share of a core's own cache, up to
/// `maxPanelBytes`, which leaves room for the rows and results that stream past
/// them.
static constexpr double panelCacheShare = 0.5, maxPanelBytes = 256 << 10;
/// The iterations in a strip, with panels and without. The latter is about as
/// many streams as a prefetcher follows.
static constexpr int64_t packedStrip = 512, streamedStrip = 8;
/// An accumulation is strip-mined only if it has this many strips and this many
/// iterations, as each strip loads and stores the accumulators again.
static constexpr double minStrips = 1.5, minStripMinedTrips = 32;
/// In vectors. With this stride or more, an accumulation runs down a column and
/// uses only a small part of each row.
static constexpr int64_t minColumnStride = 4;
/// The columns in a block without panels, so that its accumulators stay in the
/// cache between strips.
static constexpr int64_t streamedBlockColumns = 8192;
/// A smaller tile counts as this large, which bounds the tiles in a block.
static constexpr double minTileBytes = 256;

namespace {
struct Packed {
  Access access;
  Panel panel;
  Value buffer;
};

class Tiler {
public:
  explicit Tiler(scf::ForOp loop)
      : b(loop.getLoc(), loop), loop(loop),
        lanes(Loop(loop).getMark(lanesAttrName)),
        scope(loop->hasAttr(rowsAttrName) ? loop->getParentOp() : loop) {}
  void run();

private:
  scf::ForOp findAccumulation();
  int64_t countTilesPerBlock(ArrayRef<Packed> panels, int64_t strip);
  void enterStrip(int64_t length);
  /// Leaves `b` in a loop over tiles; gives its index, first column and width.
  std::tuple<Value, Form, Value> enterTile();
  void pack(const Packed &packed, bool contiguous);

  ImplicitLocOpBuilder b;
  scf::ForOp loop, accumulation;
  int64_t lanes;
  Operation *scope;
  /// The current block.
  Form start, upper;
  Value tiles;
  bool wholeTiles = false;
};
} // namespace

/// The only inner loop, if it can be strip-mined: each of its results is stored
/// directly to an element that can hold the partial result between strips.
scf::ForOp Tiler::findAccumulation() {
  SmallVector<Loop> children = getChildren(loop);
  if (children.size() != 1 || children[0]->getParentOp() != loop ||
      !children[0].hasBoundsFixedIn(scope))
    return nullptr;
  Loop inner = children[0];
  DenseSet<Operation *> own{inner};
  SmallVector<Access, 0> stores;
  for (auto [init, result] : llvm::zip(inner.getInits(), inner->getResults())) {
    auto store = result.hasOneUse()
                     ? dyn_cast<memref::StoreOp>(*result.user_begin())
                     : nullptr;
    if (!store || store.getValue() != result || store->getParentOp() != loop)
      return nullptr;
    Access access = *Access::get(store);
    if (access.isCheckedIn(loop))
      return nullptr;
    for (const Form &index : access.indices)
      for (auto [atom, factor] : index.terms)
        if (isInside(atom, loop) && atom != loop.getInductionVar())
          return nullptr;
    own.insert(store);
    stores.push_back(access);
    if (auto load = init.getDefiningOp<memref::LoadOp>();
        load && load->hasOneUse() && Access::get(load)->isSameElement(access))
      own.insert(load);
  }
  for (const Access &store : stores)
    for (const Access &other : Access::getAll(loop))
      if (other.op != store.op && !(own.contains(other.op) && !other.writes) &&
          mayConflict(store, other, loop, {{Loop(loop), 0, 0}}))
        return nullptr;
  for (Operation &op : loop.getBody()->without_terminator())
    if (!own.contains(&op) && !isRepeatable(&op, scope))
      return nullptr;
  return cast<scf::ForOp>(*inner);
}

/// If rows reuse the panels, a block takes as many tiles as fit in the cache.
/// `strip` is 0 if the accumulation is not strip-mined.
int64_t Tiler::countTilesPerBlock(ArrayRef<Packed> panels, int64_t strip) {
  if (panels.empty())
    return streamedBlockColumns / lanes;
  if (scope == loop)
    return 1;
  double tileBytes = 0;
  for (const Packed &packed : panels) {
    Type type = packed.access.getType().getElementType();
    double bytes = double(lanes) * getBits(type) / 8;
    for (Loop axis : packed.panel.axes)
      bytes *= strip && axis == accumulation ? double(strip) : guessTrips(axis);
    tileBytes += bytes;
  }
  double cacheBytes = double(target::getMachine(loop).getCacheBytes());
  double panelBytes = std::min(maxPanelBytes, panelCacheShare * cacheBytes);
  return int64_t(std::max(1.0, panelBytes / std::max(tileBytes, minTileBytes)));
}

void Tiler::enterStrip(int64_t length) {
  Loop inner(accumulation);
  Value count = buildBlockCount(b, inner.getTrips(), length);
  // An empty accumulation still stores its initial values.
  Value strip =
      enterLoop(b, makeIndex(b, 0),
                b.createOrFold<arith::MaxSIOp>(count, makeIndex(b, 1)))
          .getInductionVar();
  Form first = inner.getLower() + Form::atom(strip) * length;
  Form trips = inner.getTrips();
  Value end = (first + length).build(b);
  if (!trips.isConstant() || trips.constant % length)
    end = arith::MinSIOp::create(b, end, accumulation.getUpperBound());
  accumulation.setLowerBound(first.build(b));
  accumulation.setUpperBound(end);
  Value isFirst = buildTest(b, Test::eq, strip, 0);

  ImplicitLocOpBuilder at(b.getLoc(), accumulation);
  for (auto [init, result] :
       llvm::zip(accumulation.getInitArgsMutable(), inner->getResults())) {
    Access store = *Access::get(*result.user_begin());
    if (auto load = init.get().getDefiningOp<memref::LoadOp>();
        load && Access::get(load)->isSameElement(store))
      continue;
    auto sofar = memref::LoadOp::create(
        at, store.memref,
        llvm::map_to_vector(store.indices,
                            [&](const Form &x) { return x.build(at); }));
    sofar->setDiscardableAttrs(store.op->getDiscardableAttrDictionary());
    init.set(arith::SelectOp::create(at, isFirst, init.get(), sofar));
  }
}

std::tuple<Value, Form, Value> Tiler::enterTile() {
  Value tile = enterLoop(b, makeIndex(b, 0), tiles).getInductionVar();
  Form first = start + Form::atom(tile) * lanes;
  Value width = makeIndex(b, lanes);
  if (!wholeTiles)
    width = arith::MinSIOp::create(b, (upper - first).build(b), width);
  return {tile, first, width};
}

void Tiler::pack(const Packed &packed, bool contiguous) {
  OpBuilder::InsertionGuard guard(b);
  // The load is known to be in range only if it would have run.
  Value runs = makeInteger(b, b.getI1Type(), -1);
  for (Loop repeat : packed.panel.repeats)
    runs = b.createOrFold<arith::AndIOp>(
        buildTest(b, Test::sgt, repeat.getTrips().build(b), 0), runs);
  b.setInsertionPointToStart(scf::IfOp::create(b, runs).thenBlock());

  SmallVector<Form, 2> source = packed.access.indices;
  SmallVector<Value> target(1);
  auto substitute = [&](Value index, const Form &by) {
    for (Form &form : source)
      form = form.replace(index, by);
  };
  // The loops are ordered to read the source in memory order.
  Form first;
  Value width;
  if (!contiguous)
    std::tie(target[0], first, width) = enterTile();
  for (Loop axis : packed.panel.axes) {
    target.push_back(enterLoop(b, makeIndex(b, 0), axis.getTrips().build(b))
                         .getInductionVar());
    substitute(axis.getIndex(), axis.getLower() + Form::atom(target.back()));
  }
  if (contiguous)
    std::tie(target[0], first, width) = enterTile();
  scf::ForOp copy = enterLoop(b, makeIndex(b, 0), width);
  copy->setAttr(lanesAttrName, b.getI64IntegerAttr(lanes));
  target.push_back(copy.getInductionVar());
  substitute(loop.getInductionVar(), first + Form::atom(target.back()));
  auto element = memref::LoadOp::create(
      b, packed.access.memref,
      llvm::map_to_vector(source, [&](const Form &x) { return x.build(b); }));
  element->setDiscardableAttrs(
      packed.access.op->getDiscardableAttrDictionary());
  memref::StoreOp::create(b, element, packed.buffer, target);
}

void Tiler::run() {
  DenseSet<Value> varying = getVarying(Loop(loop));
  SmallVector<Packed, 0> panels;
  SmallVector<bool> contiguous;
  bool walksColumns = false;
  accumulation = findAccumulation();
  for (const Access &access : Access::getAll(loop)) {
    bool unit = getStride(access, Loop(loop), varying) == 1;
    if (auto panel = Panel::get(access, Loop(loop), scope, varying)) {
      panels.push_back({access, *panel, nullptr});
      contiguous.push_back(unit);
    } else if (accumulation && accumulation->isAncestor(access.op)) {
      Loop inner(accumulation);
      walksColumns |=
          unit && std::abs(getStride(access, inner, getVarying(inner))
                               .value_or(INT32_MAX)) >= minColumnStride * lanes;
    }
  }
  walksColumns &= guessTrips(Loop(loop)) > double(lanes);
  bool hasRows = scope != loop;
  int64_t strip = hasRows && !panels.empty()       ? packedStrip
                  : walksColumns && panels.empty() ? streamedStrip
                                                   : 0;
  if (!accumulation ||
      guessTrips(Loop(accumulation)) <
          std::max(minStrips * double(strip), minStripMinedTrips))
    strip = 0;
  if (!hasRows && !strip && panels.empty())
    return;

  Form trips = Loop(loop).getTrips();
  int64_t perBlock = countTilesPerBlock(panels, strip);
  if (trips.isConstant())
    perBlock = std::clamp<int64_t>(
        llvm::divideCeilSigned(trips.constant, lanes), 1, perBlock);
  wholeTiles = trips.isConstant() && trips.constant % lanes == 0;

  b.setInsertionPoint(scope);
  for (Packed &packed : panels) {
    SmallVector<Value> sizes{makeIndex(b, perBlock)};
    for (Loop axis : packed.panel.axes)
      sizes.push_back(strip && axis == accumulation
                          ? makeIndex(b, strip)
                          : buildAtLeastZero(b, axis.getTrips().build(b)));
    sizes.push_back(makeIndex(b, lanes));
    packed.buffer = memref::AllocOp::create(
        b, getAsOpFoldResult(sizes), packed.access.getType().getElementType());
    explain(loop, "packs " + getName(packed.access.memref) + " into panels");
  }
  upper = Loop(loop).getUpper();
  Value blocks = buildBlockCount(b, trips, perBlock * lanes);
  start = Loop(loop).getLower() +
          Form::atom(enterLoop(b, makeIndex(b, 0), blocks).getInductionVar()) *
              (perBlock * lanes);
  tiles = b.createOrFold<arith::MinSIOp>(
      buildBlockCount(b, upper - start, lanes), makeIndex(b, perBlock));
  if (strip) {
    enterStrip(strip);
    explain(accumulation, "tiled by " + Twine(strip) + " for the cache");
  }
  for (auto [packed, unit] : llvm::zip(panels, contiguous))
    pack(packed, unit);
  scope->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());

  b.setInsertionPoint(loop);
  auto [tile, first, width] = enterTile();
  loop.setLowerBound(makeIndex(b, 0));
  loop.setUpperBound(width);
  loop->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  Value lane = loop.getInductionVar();
  auto uses = llvm::to_vector(llvm::make_pointer_range(lane.getUses()));
  b.setInsertionPointToStart(loop.getBody());
  Value column = (first + Form::atom(lane)).build(b);
  for (OpOperand *use : uses)
    use->set(column);
  for (const Packed &packed : panels) {
    b.setInsertionPoint(packed.access.op);
    SmallVector<Value> place{tile};
    for (Loop axis : packed.panel.axes)
      place.push_back((Form::atom(axis.getIndex()) - axis.getLower()).build(b));
    place.push_back(lane);
    packed.access.op->replaceAllUsesWith(
        memref::LoadOp::create(b, packed.buffer, place));
    packed.access.op->erase();
  }

  int64_t rows = Loop(loop).getMark(rowsAttrName);
  loop->removeAttr(rowsAttrName);
  if (rows > 1) {
    explain(scope, "tiled by " + Twine(rows) + " for registers");
    unrollAndJam(cast<scf::ForOp>(scope), rows);
  }
}

namespace {
struct Tile : LoopPass<jit::impl::TilePassBase<Tile>> {
  void run(func::FuncOp function) override {
    function.walk(jamColumns);
    SmallVector<scf::ForOp> loops;
    function.walk([&](scf::ForOp loop) {
      if (Loop(loop).getMark(lanesAttrName) > 0 &&
          loop->hasAttr(parallelAttrName))
        loops.push_back(loop);
    });
    for (scf::ForOp loop : loops)
      if (loop.getNumResults())
        jamReductions(loop);
      else
        Tiler(loop).run();
  }
};
} // namespace
