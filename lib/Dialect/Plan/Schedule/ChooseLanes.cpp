//===- ChooseLanes.cpp - A SIMD axis for each stage and buffer ------------===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/IR/RegisterTile.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_CHOOSELANESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Costs for each real element, in the units of Cost.h. A transposition usually
/// ends a shared loop, and so costs a trip through memory.
static constexpr double transposeCost = 32;
static constexpr double gatherCost = 24;
/// Parting the channels of a short last axis needs no loop of its own.
static constexpr double shuffleCost = 4;

/// Ascending, but for `inner`, which goes last in the order given.
static SmallVector<int64_t> makeOrder(size_t rank, ArrayRef<int64_t> inner) {
  auto order = llvm::to_vector(llvm::seq(static_cast<int64_t>(rank)));
  for (int64_t axis : inner)
    if (axis != noAxis) {
      llvm::erase(order, axis);
      order.push_back(axis);
    }
  return order;
}

static void setLanes(StageOp stage, int64_t lanes, int64_t innermost) {
  stage.setLanes(lanes == noAxis ? std::optional<uint64_t>() : lanes);
  stage.setOrder(makeOrder(stage.getShape().size(), {lanes, innermost}));
}

static void setAcross(StageOp copy, int64_t across) {
  int64_t lanes = axisOrNone(copy.getLanes());
  copy.setAcross(across);
  // The later axis is the contiguous one in the user's array, if there is one.
  copy.setOrder(makeOrder(copy.getShape().size(),
                          {std::min(lanes, across), std::max(lanes, across)}));
}

/// Keeps a block of a contraction's sums in registers, so that each operand is
/// loaded once for a row or a column of the block.
static void tileRegisters(StageOp stage, int64_t width) {
  // Twelve sums and their operands fit in sixteen registers.
  constexpr int64_t rows = 6, minTerms = 12, maxCost = 24;
  AccumulateOp sum = getLoneSum(stage);
  if (!sum)
    return;
  ArrayRef<int64_t> shape = stage.getShape();
  int64_t lanes = axisOrNone(stage.getLanes()),
          points = llvm::product_of(shape);
  int64_t terms = points / getSize(sum.getBuffer());
  if (terms < minTerms ||
      getWork(stage) > static_cast<double>(maxCost * points))
    return;
  auto isShared = [accesses = getAccesses(stage), lanes](int64_t axis) {
    return llvm::any_of(accesses, [&](const Access &access) {
      return access.getAxisMovingWith(lanes) != noAxis &&
             access.getAxisMovingWith(axis) == noAxis;
    });
  };
  int64_t across = noAxis;
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(shape)))
    if (shape[axis] >= 4 && !llvm::is_contained(sum.getAxes(), axis) &&
        isShared(axis))
      across = axis;
  if (across == noAxis)
    return;

  SmallVector<int64_t> tile(shape.size(), 1), inner{lanes, across};
  tile[lanes] =
      shape[lanes] > width ? 2 / getParts(sum.getValue()) * width : width;
  tile[across] = llvm::divideCeilSigned(
      shape[across], llvm::divideCeilSigned(shape[across], rows));
  for (int64_t axis : sum.getAxes()) {
    tile[axis] = shape[axis];
    inner.push_back(axis);
  }
  stage.setOrder(makeOrder(shape.size(), inner));
  stage->setAttr(registerTileAttrName,
                 DenseI64ArrayAttr::get(stage.getContext(), tile));
}

static int64_t getLaneAxis(const Access &access) {
  return access.getAxisMovingWith(axisOrNone(access.getStage().getLanes()));
}

/// Whether a stage only sums the long rows of a matrix that it reads once.
static bool sumsLongRows(StageOp stage, int64_t lanes) {
  auto sums = stage.getOps<AccumulateOp>();
  return lanes != noAxis && lanes == getContiguousAxis(stage.getShape()) &&
         stage.getShape()[lanes] >= Thresholds::of(stage).longRow &&
         !sums.empty() &&
         llvm::all_of(sums,
                      [&](AccumulateOp sum) {
                        return llvm::is_contained(sum.getAxes(), lanes);
                      }) &&
         llvm::any_of(getAccesses(stage), std::mem_fn(&Access::isIdentity));
}

namespace {
class LaneChooser {
public:
  explicit LaneChooser(func::FuncOp function)
      : function(function), width(getWidth(function)),
        byBuffer(getAccessesByBuffer(function)) {
    for (const auto &[buffer, parameters] : findConstantBuffers(function))
      if (buffer.getDefiningOp())
        runOnce.insert(byBuffer[buffer].front().getStage());
  }

  void chooseForStages();
  void reconcileBuffers();

private:
  double getCost(StageOp stage, ArrayRef<Access> accesses, int64_t lanes);
  int64_t findInnermost(ArrayRef<Access> accesses);
  bool liesBetweenRows(ArrayRef<Access> accesses);
  void choose(StageOp stage);
  bool fillsTiles(Value buffer, int64_t from, int64_t to) const;
  int64_t findDetour(Value argument, int64_t lanes) const;
  bool isWorthTransposing(Value buffer, int64_t own, int64_t other) const;
  Value createBuffer(Value like, int64_t lanes);
  void createCopy(Value from, int64_t fromLanes, Value to, int64_t toLanes,
                  Operation *after);
  void reconcile(Value buffer, ArrayRef<Access> accesses);

  func::FuncOp function;
  int64_t width;
  llvm::MapVector<Value, SmallVector<Access>> byBuffer;
  /// The stages that will go to `prepare`.
  DenseSet<StageOp> runOnce;
};
} // namespace

double LaneChooser::getCost(StageOp stage, ArrayRef<Access> accesses,
                            int64_t lanes) {
  auto points = static_cast<double>(llvm::product_of(stage.getShape()));
  double cost = getWork(stage) / getLaneUse(stage.getShape()[lanes], width);
  DenseSet<Value> charged;
  for (const Access &access : accesses) {
    Value buffer = access.buffer;
    int64_t axis = access.getAxisMovingWith(lanes);
    if (axis == noAxis) {
      bool sumsAcross = !access.isRead() && getSize(buffer) > 1;
      if (sumsAcross ? !sumsLongRows(stage, lanes) : access.jumpsWith(lanes))
        cost += gatherCost * points;
      continue;
    }
    if (access.map[axis].kind == AxisUse::Scattered)
      cost += gatherCost * points;

    bool conflict = isa<BlockArgument>(buffer) &&
                    axis != getContiguousAxis(getShape(buffer));
    if (!isa<BlockArgument>(buffer))
      for (const Access &other : byBuffer[buffer])
        conflict |= other.isRead() != access.isRead() &&
                    getLaneAxis(other) != noAxis && getLaneAxis(other) != axis;
    // A parameter is transposed once, so it costs only memory.
    double each = hasRole(buffer, cel::parameterAttrName) ? 0.5
                  : axis == getPixelAxis(buffer, width)   ? shuffleCost
                                                          : transposeCost;
    if (conflict && charged.insert(buffer).second)
      cost += each * static_cast<double>(getSize(buffer) * getParts(buffer));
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
      if (getLaneAxis(other) != lanes)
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

void LaneChooser::choose(StageOp stage) {
  SmallVector<Access> accesses = getAccesses(stage);
  if (liesBetweenRows(accesses))
    return setLanes(stage, noAxis, noAxis);
  int64_t best = noAxis;
  double bestCost = INFINITY;
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(stage.getShape())))
    if (stage.getShape()[axis] > 1)
      if (double cost = getCost(stage, accesses, axis); cost <= bestCost)
        std::tie(best, bestCost) = std::pair(axis, cost);
  setLanes(stage, best, noAxis);
  setLanes(stage, best, findInnermost(accesses));
}

void LaneChooser::chooseForStages() {
  // Sweeps are the most constrained, so choices spread outwards from them.
  llvm::SetVector<StageOp> queue;
  for (StageOp stage : function.getOps<StageOp>())
    if (SmallVector<Transform> all = getTransforms(stage); !all.empty()) {
      setLanes(stage, all.front().getLanes(), getSweepAxis(stage));
      queue.insert(stage);
    }
  size_t sweeps = queue.size();
  DenseSet<Value> followed;
  for (size_t i = 0; i < queue.size(); ++i)
    for (const Access &access : getAccesses(queue[i]))
      if (followed.insert(access.buffer).second)
        for (const Access &other : byBuffer[access.buffer])
          queue.insert(other.getStage());
  queue.insert_range(function.getOps<StageOp>());

  // The second round sees the neighbours that the first had not reached.
  for (int round = 0; round < 2; ++round)
    for (StageOp stage : queue.getArrayRef().drop_front(sweeps))
      choose(stage);
  for (StageOp stage : queue)
    tileRegisters(stage, width);
}

/// Mostly empty tiles cost more than gathering and scattering.
bool LaneChooser::fillsTiles(Value buffer, int64_t from, int64_t to) const {
  return 4 * std::min(getShape(buffer)[from], getShape(buffer)[to]) > width;
}

/// The lanes through which an argument's short last axis must go to `lanes`.
int64_t LaneChooser::findDetour(Value argument, int64_t lanes) const {
  int64_t pixels = getPixelAxis(argument, width);
  return pixels != noAxis && pixels != lanes &&
                 !fillsTiles(argument, getContiguousAxis(getShape(argument)),
                             lanes) &&
                 fillsTiles(argument, pixels, lanes)
             ? pixels
             : noAxis;
}

/// From the lanes that `buffer` has, or to them.
bool LaneChooser::isWorthTransposing(Value buffer, int64_t own,
                                     int64_t other) const {
  return own != noAxis && other != noAxis && own != other &&
         (fillsTiles(buffer, own, other) ||
          getPixelAxis(buffer, width) == other ||
          findDetour(buffer, other) != noAxis);
}

Value LaneChooser::createBuffer(Value like, int64_t lanes) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  auto alloc = AllocOp::create(builder, like.getLoc(), like.getType(),
                               ValueRange(), ArrayRef<NamedAttribute>());
  alloc.setLanes(lanes);
  return alloc;
}

void LaneChooser::createCopy(Value from, int64_t fromLanes, Value to,
                             int64_t toLanes, Operation *after) {
  bool toResult = isa<BlockArgument>(to);
  bool transposes = toResult ? isWorthTransposing(to, toLanes, fromLanes)
                             : isWorthTransposing(from, fromLanes, toLanes);
  if (int64_t detour = !transposes ? noAxis
                       : toResult  ? findDetour(to, fromLanes)
                                   : findDetour(from, toLanes);
      detour != noAxis) {
    Value middle = createBuffer(from, detour);
    createCopy(middle, detour, to, toLanes, after);
    return createCopy(from, fromLanes, middle, detour, after);
  }
  ImplicitLocOpBuilder b(from.getLoc(), from.getContext());
  b.setInsertionPointAfter(after);
  StageOp copy = createStage(b, from.getLoc(), getShape(from));
  setLanes(copy, transposes || toResult ? fromLanes : toLanes, noAxis);
  if (transposes)
    setAcross(copy, toLanes);
  b.setInsertionPointToStart(copy.getBody());
  auto type = RankedTensorType::get(getShape(from), getElementType(from));
  WriteOp::create(b, ReadOp::create(b, type, from, Value()), to, Value());
}

/// Gives a buffer the lanes of its writer, and other lanes their own copies.
void LaneChooser::reconcile(Value buffer, ArrayRef<Access> accesses) {
  const Access *writer =
      llvm::find_if(accesses, [](const Access &a) { return !a.isRead(); });
  int64_t lanes = getContiguousAxis(getShape(buffer));
  DenseMap<int64_t, Value> copies;
  if (writer != accesses.end() && getLaneAxis(*writer) != noAxis) {
    StageOp stage = writer->getStage();
    int64_t written = getLaneAxis(*writer);
    if (auto alloc = buffer.getDefiningOp<AllocOp>()) {
      alloc.setLanes(lanes = written);
    } else if (isWorthTransposing(buffer, lanes, written)) {
      if (isCopy(stage) && findDetour(buffer, written) == noAxis) {
        setAcross(stage, lanes);
      } else {
        Value staged = copies[written] = createBuffer(buffer, written);
        writer->op->setOperand(1, staged);
        createCopy(staged, written, buffer, lanes, stage);
        std::tie(buffer, lanes) = std::pair(staged, written);
      }
    }
  }

  DenseSet<Operation *> redirected;
  for (const Access &access : accesses) {
    if (!access.isRead() || !redirected.insert(access.op).second)
      continue;
    int64_t wanted = getLaneAxis(access);
    // A sweep reads a parameter best in strips with split parts.
    bool once = runOnce.contains(access.getStage());
    bool repack = wanted != noAxis && !once &&
                  hasRole(buffer, cel::parameterAttrName) &&
                  getSweepAxis(access.getStage()) != noAxis;
    // A register tile reads the same panel again for each block of rows.
    repack |=
        wanted != noAxis && isa<BlockArgument>(buffer) &&
        !getRegisterTile(access.getStage()).empty() &&
        getSize(buffer) * 48 <= llvm::product_of(access.getStage().getShape());
    Value source = buffer;
    if (repack || isWorthTransposing(buffer, lanes, wanted)) {
      // A copy with one reader fuses with it and is never whole.
      Value own;
      Value &copy = once ? own : copies[wanted];
      if (!copy) {
        copy = createBuffer(buffer, wanted);
        createCopy(buffer, lanes, copy, wanted,
                   access.getStage()->getPrevNode());
      }
      source = copy;
    }
    access.op->setOperand(0, source);
  }
}

void LaneChooser::reconcileBuffers() {
  // A plain copy into a result can do the transposing itself.
  for (StageOp stage : function.getOps<StageOp>())
    if (isCopy(stage)) {
      const Access &source =
          byBuffer[getAccesses(stage).front().buffer].front();
      if (!source.isRead() && getLaneAxis(source) != noAxis)
        setLanes(stage, getLaneAxis(source), noAxis);
    }
  for (auto &[buffer, accesses] : byBuffer)
    reconcile(buffer, accesses);
}

namespace {
struct ChooseLanes : plan::impl::ChooseLanesPassBase<ChooseLanes> {
  void runOnOperation() override {
    LaneChooser chooser(getOperation());
    chooser.chooseForStages();
    chooser.reconcileBuffers();
  }
};
} // namespace
