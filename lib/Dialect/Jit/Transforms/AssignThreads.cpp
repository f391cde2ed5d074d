//===- AssignThreads.cpp - The loops that get threads ---------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

using namespace mlir;
using namespace mlir::jit;

/// A loop that looks cheap is still threaded, behind a test at run time, if one
/// of its trip counts may exceed this.
static constexpr int64_t maxSmallTrips = 4096;
/// A loop with fewer iterations balances badly, so an inner loop gets the
/// threads if it has enough iterations, and the work to repay a launch for each
/// run.
static constexpr double minBalancedTrips = 8, minInnerTrips = 16,
                        minInnerCycles = 4 * threadedCycles;
/// The work that one chunk should have, to repay its dispatch.
static constexpr double chunkCycles = threadedCycles / 4;
/// A coarser granule is chosen only if the loop has this many of the finer one.
static constexpr int64_t minGranules = 8;
/// The granule of a tiled nest, in register tiles. A chunk of rows packs every
/// panel again, so it takes more of them, and more still from `manyRows` on.
static constexpr int64_t columnTiles = 2, rowTiles = 4, manyRowTiles = 16;
static constexpr double manyRows = 1024;
/// A chunk with its own copy of a sum needs this much work for each element, to
/// repay clearing and adding it. The limit bounds the memory of the copies.
static constexpr double cyclesPerCopiedElement = 32,
                        maxCopiedElements = 1 << 16;
/// A page of f32.
static constexpr int64_t pageElements = 1024;

static bool hasWorkForThreads(Loop loop) {
  if (guessTrips(loop) < 2)
    return false;
  // A trip count that varies is guessed at the middle of its range.
  if (guessCycles(loop) * (loop.getTrips().isConstant() ? 1 : 2) >=
      threadedCycles)
    return true;
  // If a trip count is an argument, a test at run time decides.
  return llvm::any_of(getLoops(loop), [&](Loop inner) {
    Form trips = inner.getTrips();
    return trips.getInterval().high > maxSmallTrips && !trips.isConstant() &&
           llvm::all_of(trips.terms, [](auto term) {
             return isa<func::FuncOp>(
                 term.first.getParentBlock()->getParentOp());
           });
  });
}

static bool deservesThreads(Loop loop) {
  return loop->hasAttr(parallelAttrName) && hasWorkForThreads(loop);
}

static bool repaysManyLaunches(Loop loop) {
  return deservesThreads(loop) && guessTrips(loop) >= minInnerTrips &&
         guessCycles(loop) >= minInnerCycles;
}

static bool prefersInnerThreads(Loop loop, ArrayRef<Loop> children) {
  return guessTrips(loop) < minBalancedTrips &&
         llvm::any_of(children, repaysManyLaunches);
}

/// Threads a loop that is ordered only by sums into small arrays.
static bool markSums(Loop loop) {
  if (loop->hasAttr(parallelAttrName) || !hasWorkForThreads(loop) ||
      llvm::any_of(getLoops(loop), repaysManyLaunches) ||
      !findRecurrence(loop).empty())
    return false;
  double elements = 0;
  for (Value sum : findSharedSums(loop)) {
    auto type = cast<MemRefType>(sum.getType());
    elements += type.hasStaticShape() && type.getRank()
                    ? double(type.getNumElements())
                    : INFINITY;
  }
  if (!elements || elements > maxCopiedElements)
    return false;
  double trips = guessTrips(loop);
  double chunks = guessCycles(loop) /
                  std::max(threadedCycles, cyclesPerCopiedElement * elements);
  if (loop.getTrips().isConstant()) {
    if (chunks < 2)
      return false;
    chunks =
        double(llvm::bit_floor(uint64_t(std::min<double>(chunks, maxChunks))));
  }
  mark(loop, blockAttrName,
       llvm::alignTo(int64_t(std::ceil(trips / chunks)),
                     std::max<int64_t>(loop.getMark(lanesAttrName), 1)));
  loop->setAttr(sumsAttrName, UnitAttr::get(loop->getContext()));
  return true;
}

/// The loop of the nest to split among threads, and its granule: the number of
/// iterations that each block is a multiple of.
static std::pair<Loop, int64_t> chooseSplit(Loop loop,
                                            ArrayRef<Loop> children) {
  double trips = guessTrips(loop);
  if (children.size() == 1 && children[0].getMark(rowsAttrName)) {
    // Columns are better to split, as each panel is then packed once.
    Loop columns = children[0];
    int64_t width = columnTiles * columns.getMark(lanesAttrName);
    if (guessTrips(columns) >= double(minGranules * width))
      return {columns, width};
    return {loop, columns.getMark(rowsAttrName) *
                      (trips >= manyRows ? manyRowTiles : rowTiles)};
  }
  int64_t granule = std::max<int64_t>(loop.getMark(lanesAttrName), 1);
  // Inner loops run down columns, so a block should span a page of each row.
  if (granule > 1 && !getChildren(loop).empty())
    while (granule < pageElements && trips >= double(minGranules * granule))
      granule *= 2;
  return {loop, granule};
}

/// The iterations in each block of `loop`, whose nest takes `cycles`. 0 if one
/// block would hold them all.
static int64_t chooseBlock(Loop loop, int64_t granule, double cycles) {
  Form trips = loop.getTrips();
  double chunks = cycles / chunkCycles;
  if (trips.isConstant())
    chunks = double(
        llvm::bit_floor(uint64_t(std::clamp(chunks, 2.0, double(maxChunks)))));
  int64_t block =
      llvm::alignTo(int64_t(std::ceil(guessTrips(loop) / chunks)), granule);
  return !trips.isConstant() || block < trips.constant ? block : 0;
}

void jit::markThreads(Loop loop) {
  SmallVector<Loop> children;
  if (!loop.getMark(lanesAttrName))
    children = getChildren(loop);
  if (deservesThreads(loop) && !prefersInnerThreads(loop, children)) {
    auto [split, granule] = chooseSplit(loop, children);
    mark(split, blockAttrName, chooseBlock(split, granule, guessCycles(loop)));
    return;
  }
  if (loop->hasAttr(coldAttrName) || markSums(loop))
    return;
  for (Loop child : children)
    if (!child.getMark(rowsAttrName))
      markThreads(child);
}
