//===- Cost.cpp - The planner's cost model --------------------------------===//

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::cel;
using namespace mlir::plan;

Thresholds Thresholds::of(Operation *op) {
  target::MachineAttr machine = target::getMachine(op);
  int64_t scale = machine.getScale();
  auto size = [&](int64_t n) { return std::max<int64_t>(n / scale, 1); };
  auto length = [&](int64_t n, int64_t least = 2) {
    return std::max(n / std::lround(std::sqrt(scale)), least);
  };
  constexpr int64_t mebibyte = 1 << 20;
  return {.cacheBytes = size(machine.getCacheBytes()),
          .largeBytes = 4 * size(machine.getCacheBytes()),
          .streamingBytes = size(machine.getSharedCacheBytes()),
          .hugeBytes = size(256 * mebibyte),
          .minChunkWork = static_cast<double>(size(16'000)),
          .minPartialTerms = length(48),
          .longRow = length(256),
          // A length that is folded must not be a prime.
          .minFoldedLength = length(512, largestPrimeRadix + 1),
          .maxNarrowTerms = length(256),
          .maxBlockTerms = length(4096)};
}

int64_t plan::countProducts(Value term) {
  return std::max<int64_t>(std::ssize(getProducts(term)), 1);
}

bool plan::isContraction(Value term, double cost, int64_t sums) {
  constexpr double maxCost = 24;
  int64_t products = countProducts(term);
  return sums > 1 && getSize(term) / sums * products >= minContractionTerms &&
         cost <= maxCost * static_cast<double>(products);
}

bool plan::hasTaps(Operation *op) {
  auto axes = dyn_cast<cel::AxisOpInterface>(op);
  return op->hasTrait<cel::SumOfTaps>() ||
         (axes && op->getNumOperands() > 0 &&
          axes.getAxisRule().countTaps(0) > 1);
}

double plan::getCost(Operation *op) {
  // For each complex element and each factor of 2 in the length.
  constexpr double butterflyCost = 3.5;
  if (op->getNumResults() == 0)
    return static_cast<double>(getParts(op->getOperand(0)));
  auto parts = static_cast<double>(getParts(op->getResult(0)));
  auto price = [&](int64_t each) { return static_cast<double>(each) * parts; };
  if (auto transform = Transform::match(op))
    return butterflyCost *
           std::log2(getShape(op->getResult(0))[transform->getAxis()]);
  if (auto sampling = Sampling::match(op))
    return getSamplingCost(*sampling);
  if (isa<TakeOp>(op) && !op->hasAttr(orderedAttrName))
    return price(getCosts(op).getGather());
  if (isa<SearchOp>(op))
    return price(getCosts(op).getGather()) *
           std::log2(getShape(op->getOperand(0)).back() + 1);
  if (isView(op))
    return getAxisRule(op).hasEdges() ? parts : 0;
  if (hasTaps(op))
    return parts * getAxisRule(op).countTaps(0);
  if (isa<ConstantOp, ConvertOp, RealOp, ImagOp, ComplexOp, ConjOp, NegOp>(op))
    return 0;
  if (isa<MulOp, StrongMulOp>(op))
    return parts * parts;
  if (isa<AbsOp>(op))
    return isComplex(op->getOperand(0)) ? price(getCosts(op).getMagnitude())
                                        : 1;
  if (isa<DivOp, SqrtOp>(op))
    return price(getCosts(op).getDivide());
  if (isa<AddOp, SubOp, MaximumOp, MinimumOp, AndOp, OrOp, NotOp, SignOp,
          CompareOp, WhereOp, ProjectOp, ToPositionOp>(op) ||
      !op->hasTrait<Pointwise>())
    return parts;
  return price(getCosts(op).getFunction());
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
