//===- ChooseLanes.cpp - A SIMD axis for each stage and buffer ------------===//

#include "Lanes.h"
#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_CHOOSELANESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// A parameter is transposed once, so it costs only memory.
static constexpr double preparedCopyCost = 0.5;
/// Dot products are slower by this factor, if each element comes so often from
/// beyond the first-level cache.
static constexpr double streamedRowsFactor = 1.7;
static constexpr int64_t minRereads = 24;

SmallVector<int64_t> plan::makeOrder(size_t rank, ArrayRef<int64_t> inner) {
  auto order = llvm::to_vector(llvm::seq(static_cast<int64_t>(rank)));
  for (int64_t axis : inner)
    if (axis != noAxis) {
      llvm::erase(order, axis);
      order.push_back(axis);
    }
  return order;
}

void plan::setLanes(StageOp stage, int64_t lanes, int64_t innermost) {
  stage.setLanes(lanes == noAxis ? std::optional<uint64_t>() : lanes);
  stage.setOrder(makeOrder(stage.getShape().size(), {lanes, innermost}));
}

int64_t plan::getLaneAxis(const Access &access) {
  StageOp stage = access.getStage();
  return access.getAxisMovingWith(
      axisOrNone(stage.getAcross() && !access.isRead() ? stage.getAcross()
                                                       : stage.getLanes()));
}

/// Whether a stage only sums the long rows of a matrix that it reads once.
static bool sumsLongRows(StageOp stage, int64_t lanes) {
  auto sums = stage.getOps<AccumulateOp>();
  return stage.getKind() != StageKind::scatter && lanes != noAxis &&
         lanes == getContiguousAxis(stage.getShape()) &&
         stage.getShape()[lanes] >= Thresholds::of(stage).longRow &&
         !sums.empty() &&
         llvm::all_of(sums,
                      [&](AccumulateOp sum) {
                        return llvm::is_contained(sum.getAxes(), lanes);
                      }) &&
         llvm::any_of(getAccesses(stage), std::mem_fn(&Access::isIdentity));
}

/// Whether a contraction's lanes would be added only at the end of long rows,
/// or of many shorter ones.
static bool isDotProducts(StageOp stage, int64_t lanes) {
  constexpr int64_t manyRows = 16, leastVectors = 6;
  if (stage.getKind() != StageKind::contraction)
    return false;
  int64_t row = stage.getShape()[lanes],
          longRow = Thresholds::of(stage).longRow;
  int64_t terms = llvm::product_of(stage.getShape()) /
                  getSize(getLoneSum(stage).getBuffer());
  return row >= longRow ||
         (row >= leastVectors * getWidth(stage) && terms >= manyRows * longRow);
}

/// Whether dot products would go through two large matrices again and again.
/// They load whole vectors of both, where an outer product broadcasts one.
static bool streamsRows(StageOp stage, ArrayRef<Access> accesses,
                        int64_t lanes) {
  if (stage.getKind() != StageKind::contraction ||
      !llvm::is_contained(getLoneSum(stage).getAxes(), lanes))
    return false;
  return llvm::count_if(accesses, [&](const Access &access) {
           return access.isRead() &&
                  access.getAxisMovingWith(lanes) != noAxis &&
                  4 * getBytes(access.buffer) >
                      Thresholds::of(stage).cacheBytes &&
                  getSize(access.buffer) * minRereads <=
                      llvm::product_of(stage.getShape());
         }) > 1;
}

namespace {
class LaneChooser {
public:
  explicit LaneChooser(func::FuncOp function)
      : function(function), width(getWidth(function)),
        costs(getCosts(function)), byBuffer(getAccessesByBuffer(function)) {}

  void run();

private:
  double getCost(StageOp stage, ArrayRef<Access> accesses, int64_t lanes);
  double getCopyCost(const Access &access, int64_t axis);
  int64_t findInnermost(ArrayRef<Access> accesses);
  bool liesBetweenRows(ArrayRef<Access> accesses);
  void choose(StageOp stage, int64_t given);
  void followSource(StageOp copy);

  func::FuncOp function;
  int64_t width;
  target::CostsAttr costs;
  AccessTable byBuffer;
};
} // namespace

/// Of the copy that an access needs if its lanes run along `axis` of the
/// buffer.
double LaneChooser::getCopyCost(const Access &access, int64_t axis) {
  Value buffer = access.buffer;
  bool conflicts =
      isa<BlockArgument>(buffer)
          ? axis != getContiguousAxis(getShape(buffer))
          : llvm::any_of(byBuffer[buffer], [&](const Access &other) {
              return other.isRead() != access.isRead() &&
                     getLaneAxis(other) != noAxis && getLaneAxis(other) != axis;
            });
  if (!conflicts)
    return 0;
  auto each = static_cast<double>(axis == getPixelAxis(buffer, width)
                                      ? costs.getShuffle()
                                      : costs.getTranspose());
  return (hasRole(buffer, cel::parameterAttrName) ? preparedCopyCost : each) *
         static_cast<double>(getSize(buffer) * getParts(buffer));
}

/// Whether lanes along an axis that a scatter keeps would go to unrelated
/// places.
static bool scattersLanes(StageOp stage, int64_t lanes) {
  AccumulateOp sum = getLoneSum(stage);
  return stage.getKind() == StageKind::scatter &&
         !llvm::is_contained(sum.getAxes(), lanes) &&
         !(cel::getUniformAxes(sum.getPositions()) >> lanes & 1);
}

double LaneChooser::getCost(StageOp stage, ArrayRef<Access> accesses,
                            int64_t lanes) {
  auto gathering = static_cast<double>(costs.getGather() *
                                       llvm::product_of(stage.getShape()));
  double cost = getWork(stage) / getLaneUse(stage.getShape()[lanes], width);
  // That takes a gather and a scatter.
  if (scattersLanes(stage, lanes))
    cost += 2 * gathering;
  if (streamsRows(stage, accesses, lanes))
    cost *= streamedRowsFactor;
  DenseSet<Value> charged;
  for (const Access &access : accesses) {
    int64_t axis = access.getAxisMovingWith(lanes);
    if (axis == noAxis) {
      bool sumsAcross = !access.isRead() && getSize(access.buffer) > 1;
      if (sumsAcross
              ? !sumsLongRows(stage, lanes) && !isDotProducts(stage, lanes)
              : access.jumpsWith(lanes))
        cost += gathering;
      continue;
    }
    if (access.map[axis].kind == AxisUse::Scattered)
      cost += gathering;
    if (double copy = getCopyCost(access, axis);
        copy > 0 && charged.insert(access.buffer).second)
      cost += copy;
  }
  return cost;
}

/// Next to a sweep, a stage goes strip by strip too, unless it has to follow
/// the rows of a user's array or of a stencil.
int64_t LaneChooser::findInnermost(ArrayRef<Access> accesses) {
  int64_t innermost = noAxis;
  for (const Access &access : accesses) {
    int64_t lanes = getLaneAxis(access);
    if (lanes == noAxis)
      continue;
    if (access.map[lanes].kind != AxisUse::Same)
      return noAxis;
    if (isa<BlockArgument>(access.buffer)) {
      if (lanes == getContiguousAxis(getShape(access.buffer)))
        return noAxis;
      continue;
    }
    for (const Access &other : byBuffer[access.buffer]) {
      if (getLaneAxis(other) != lanes || !other.getStage().getOrder())
        continue;
      int64_t axis = other.getAxisSameAs(other.getStage().getOrder()->back());
      if (axis != noAxis && axis != lanes)
        innermost = access.map[axis].axis;
    }
  }
  return innermost;
}

/// As the residual of `A @ x` does. Without lanes it can go row by row with
/// both products, which then read each row of A once.
bool LaneChooser::liesBetweenRows(ArrayRef<Access> accesses) {
  bool before = false, after = false;
  for (const Access &access : accesses)
    for (const Access &other : byBuffer[access.buffer]) {
      StageOp large = other.getStage();
      int64_t lanes = axisOrNone(large.getLanes());
      if (other.isRead() == access.isRead() || !access.isIdentity() ||
          getSize(access.buffer) == 1)
        continue;
      if (lanes == noAxis || getLaneAxis(other) != noAxis ||
          large.getShape()[lanes] < Thresholds::of(large).longRow)
        return false;
      before |= access.isRead() && sumsLongRows(large, lanes);
      after |= !access.isRead();
    }
  return before && after;
}

/// `given` has the lanes, if they were set before this pass.
void LaneChooser::choose(StageOp stage, int64_t given) {
  SmallVector<Access> accesses = getAccesses(stage);
  if (given == noAxis && liesBetweenRows(accesses))
    return setLanes(stage, noAxis, noAxis);
  int64_t best = given;
  double bestCost = INFINITY;
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(stage.getShape())))
    if (given == noAxis && stage.getShape()[axis] > 1 &&
        fitsTiles(stage, axis, width))
      if (double cost = getCost(stage, accesses, axis); cost <= bestCost)
        std::tie(best, bestCost) = std::pair(axis, cost);
  setLanes(stage, best, noAxis);
  setLanes(stage, best, findInnermost(accesses));
}

/// A plain copy into a result can do the transposing itself.
void LaneChooser::followSource(StageOp copy) {
  const Access &source = byBuffer[getAccesses(copy).front().buffer].front();
  if (int64_t lanes = getLaneAxis(source);
      !source.isRead() && lanes != noAxis && fitsTiles(copy, lanes, width))
    setLanes(copy, lanes, noAxis);
}

void LaneChooser::run() {
  // The stages that have no order yet, and any lanes that they have.
  llvm::MapVector<StageOp, int64_t> open;
  // Sweeps are the most constrained, so choices spread outwards from them.
  llvm::SetVector<StageOp> queue;
  function.walk([&](StageOp stage) {
    bool sweeps = stage.getKind() == StageKind::sweep;
    if (sweeps)
      queue.insert(stage);
    if (stage.getOrder())
      return;
    int64_t lanes = axisOrNone(stage.getLanes());
    if (stage.getKind() == StageKind::sort)
      return setLanes(stage, noAxis, noAxis);
    if (!sweeps) {
      open[stage] = lanes == noAxis ? findSamplingLanes(stage) : lanes;
      return;
    }
    if (lanes == noAxis)
      lanes = getTransforms(stage).front().getLanes();
    bool fits = lanes != getSweepAxis(stage) && fitsTiles(stage, lanes, width);
    setLanes(stage, fits ? lanes : noAxis, getSweepAxis(stage));
  });
  DenseSet<Value> followed;
  for (size_t i = 0; i < queue.size(); ++i)
    for (const Access &access : getAccesses(queue[i]))
      if (followed.insert(access.buffer).second)
        for (const Access &other : byBuffer[access.buffer])
          queue.insert(other.getStage());
  queue.insert_range(open.keys());

  // The second round sees the neighbours that the first had not reached.
  for (int round = 0; round < 2; ++round)
    for (StageOp stage : queue)
      if (open.contains(stage))
        choose(stage, open[stage]);
  for (auto [stage, given] : open) {
    chooseRegisters(stage);
    if (isCopy(stage) && given == noAxis)
      followSource(stage);
  }
  insertCopies(function, byBuffer);
}

namespace {
struct ChooseLanes : plan::impl::ChooseLanesPassBase<ChooseLanes> {
  void runOnOperation() override {
    if (!getOperation().isExternal())
      LaneChooser(getOperation()).run();
  }
};
} // namespace
