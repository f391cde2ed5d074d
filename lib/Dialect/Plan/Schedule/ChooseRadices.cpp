//===- ChooseRadices.cpp - The passes of each transform -------------------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/KnownLines.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_CHOOSERADICESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// The fewest passes win, as each one loads and stores the whole strip; among
/// those, the most even radices, which spill least.
static SmallVector<int64_t> factor(int64_t n, int64_t smallest, int64_t limit,
                                   int passes) {
  if (passes == 1) {
    bool fits = n <= limit || getLargestPrimeFactor(n) == n;
    return n >= smallest && fits ? SmallVector<int64_t>{n}
                                 : SmallVector<int64_t>();
  }
  for (int64_t radix = largestPrimeRadix; radix >= smallest; --radix) {
    if (n % radix != 0 || factor(radix, 2, limit, 1).empty())
      continue;
    SmallVector<int64_t> rest = factor(n / radix, radix, limit, passes - 1);
    if (!rest.empty()) {
      rest.insert(rest.begin(), radix);
      return rest;
    }
  }
  return {};
}

static SmallVector<int64_t> factor(int64_t n, int64_t vectorRegisters) {
  // A leg takes two registers. Even with few, 8 legs beat one more pass.
  constexpr int64_t fewestLegs = 8, mostLegs = 16;
  int64_t limit = std::clamp(vectorRegisters / 2, fewestLegs, mostLegs);
  for (int passes = 1; n >> passes > 0; ++passes)
    if (auto radices = factor(n, 2, limit, passes); !radices.empty())
      return radices;
  return {n};
}

/// Whether known lines save work in the pass of a sweep that runs `segment`.
static bool prunesPass(StageOp sweep, size_t segment) {
  if (sweep->getParentOfType<PrepareOp>() || target::isForDevice(sweep))
    return false;
  int64_t axis = getSweepAxis(sweep);
  if (auto transforms = getTransforms(sweep); segment < transforms.size())
    return selectsKnownLines(transforms[segment].getInput(), axis);
  return llvm::none_of(getSinksBySegment(sweep).back(), [&](Operation *sink) {
    return findWantedLines(sink, axis).empty();
  });
}

static LogicalResult chooseRadices(StageOp sweep) {
  int64_t length = sweep.getShape()[getSweepAxis(sweep)];
  if (getLargestPrimeFactor(length) > largestPrimeRadix)
    return sweep.emitOpError("needs --plan-expand-primes first");
  auto pruned = llvm::filter_to_vector(
      llvm::seq_inclusive<int64_t>(0, std::ssize(getTransforms(sweep))),
      [&](int64_t segment) { return prunesPass(sweep, segment); });
  if (!sweep.getUnrolled() && !pruned.empty())
    sweep.setUnrolled(pruned);
  if (sweep.getRadices())
    return success();

  // The larger a butterfly, the more of it that known lines prune. Segments
  // alternate between the first level and the last.
  auto radices = factor(length, target::getMachine(sweep).getVectorRegisters());
  if (!pruned.empty() && llvm::all_of(pruned, [&](int64_t segment) {
        return (segment % 2 == 1) == sweep.getReversed();
      }))
    std::ranges::reverse(radices);
  sweep.setRadices(radices);
  return success();
}

namespace {
struct ChooseRadices : mlir::plan::impl::ChooseRadicesPassBase<ChooseRadices> {
  void runOnOperation() override {
    getOperation().walk([&](StageOp stage) {
      if (stage.getKind() == StageKind::sweep && failed(chooseRadices(stage)))
        signalPassFailure();
    });
  }
};
} // namespace
