//===- Cost.cpp - The planner's cost model --------------------------------===//

#include "cel/Dialect/Plan/Analysis/Cost.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::cel;
using namespace mlir::plan;

Thresholds Thresholds::of(Operation *op) {
  IntegerAttr given;
  for (; op && !given; op = op->getParentOp())
    given = op->getAttrOfType<IntegerAttr>(scaleAttrName);
  int64_t scale = given ? std::max<int64_t>(given.getInt(), 1) : 1;
  auto size = [&](int64_t n) { return std::max<int64_t>(n / scale, 1); };
  auto length = [&](int64_t n, int64_t least = 2) {
    return std::max(n / std::lround(std::sqrt(scale)), least);
  };
  constexpr int64_t mebibyte = 1 << 20;
  return {.cacheBytes = size(mebibyte),
          .streamingBytes = size(32 * mebibyte),
          .hugeBytes = size(256 * mebibyte),
          .minChunkWork = static_cast<double>(size(16'000)),
          .minPartialTerms = length(48),
          .longRow = length(256),
          // A length that is folded must not be a prime.
          .minFoldedLength = length(512, largestPrimeRadix + 1),
          .maxNarrowTerms = length(256),
          .maxBlockTerms = length(4096)};
}

bool plan::isView(Operation *op) {
  return isa<BroadcastOp, TransposeOp, ReshapeOp, SliceOp, PadOp, RollOp>(op);
}

double plan::getCost(Operation *op) {
  if (op->getNumResults() == 0)
    return static_cast<double>(getParts(op->getOperand(0)));
  auto parts = static_cast<double>(getParts(op->getResult(0)));
  if (auto transform = Transform::match(op))
    return 3.5 * std::log2(getShape(op->getResult(0))[transform->getAxis()]);
  if (op->hasAttr(scatteredAttrName))
    return 32 * parts;
  if (isa<PadOp, RollOp>(op))
    return parts;
  if (isView(op) ||
      isa<ConstantOp, ConvertOp, RealOp, ImagOp, ComplexOp, ConjOp, NegOp>(op))
    return 0;
  if (isa<MulOp, StrongMulOp>(op))
    return parts * parts;
  if (isa<AbsOp>(op))
    return getParts(op->getOperand(0)) == 2 ? 20 : 1;
  if (isa<DivOp, SqrtOp>(op))
    return 12 * parts;
  if (isa<AddOp, SubOp, MaximumOp, MinimumOp, AndOp, OrOp, NotOp, SignOp,
          CompareOp, WhereOp, ProjectOp>(op) ||
      !op->hasTrait<Pointwise>())
    return parts;
  return 40 * parts;
}

double plan::getWork(StageOp stage) {
  double cost = 0;
  for (Operation &op : *stage.getBody())
    cost += getCost(&op);
  return cost * static_cast<double>(llvm::product_of(stage.getShape()));
}

double plan::getLaneUse(int64_t extent, int64_t width) {
  return static_cast<double>(extent) /
         static_cast<double>(llvm::alignTo(extent, width));
}

int64_t plan::getLargestPrimeFactor(int64_t n) {
  for (int64_t p = 2; p * p <= n; ++p)
    while (n % p == 0 && n > p)
      n /= p;
  return n;
}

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

SmallVector<int64_t> plan::chooseRadices(int64_t n, int64_t vectorRegisters) {
  int64_t limit = std::clamp<int64_t>(vectorRegisters / 2, 8, 16);
  for (int passes = 1; passes < 64; ++passes)
    if (auto radices = factor(n, 2, limit, passes); !radices.empty())
      return radices;
  return {n};
}
