//===- SortSamples.cpp - Samples in the order of the grid -----------------===//
//
// A sum over all samples does not depend on their order, and pointwise ops
// commute with it. So between an interpolation and its adjoint the samples stay
// sorted, and the permutation moves onto the data.
//
//===----------------------------------------------------------------------===//

#include "Privatize.h"
#include "Sorted.h"
#include "Storage.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_SORTSAMPLESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;
using mlir::cel::Indices;
using mlir::cel::Term;

/// With fewer taps, a sample costs no more than moving it would.
static constexpr int64_t minSortedTaps = 16;

namespace {
/// The order of one set of samples, for fields with one shape.
class Order {
public:
  explicit Order(const Sampling &first);

  bool serves(const Sampling &sampling) const {
    return llvm::equal(sampling.positions, positions) &&
           sampling.sampled == ArrayRef(shape) && sampling.batch == batch &&
           getBinLimits(sampling) == limits;
  }
  void sort(const Sampling &sampling);
  /// Lets `op` use sorted fields, if it can.
  void follow(Operation *op);

private:
  Term term(Value field) { return {builder, field.getLoc(), field}; }
  Term flatten(Value field, int64_t leading);
  Value permute(Value flat, ArrayRef<int64_t> axes, Value row);
  Value getSorted(Value field);

  OpBuilder builder;
  SmallVector<Value> positions;
  Indices shape, limits;
  ArrayRef<int64_t> batch;
  int64_t leading, samples;
  Sorted tables;
  /// The fields that are computed in sorted order, and those permuted into it.
  DenseMap<Value, Value> computed, permuted;
};
} // namespace

Order::Order(const Sampling &first)
    : builder(first.op), positions(first.positions), shape(first.sampled),
      limits(getBinLimits(first)), batch(first.batch),
      leading(first.getLeading()),
      samples(llvm::product_of(first.getSamples())),
      tables(buildSort(builder, first)) {}

Term Order::flatten(Value field, int64_t leading) {
  Indices flat(getShape(field).take_front(leading));
  flat.push_back(getSize(field) / llvm::product_of(flat));
  return term(field).reshape(flat);
}

/// `axes` are those of `flat` that belong to the batch.
Value Order::permute(Value flat, ArrayRef<int64_t> axes, Value row) {
  int64_t last = std::ssize(getShape(flat)) - 1;
  int64_t first = axes.empty() ? last : axes.front();
  auto places =
      llvm::map_to_vector(axes, [&](int64_t axis) { return axis - first; });
  places.push_back(last - first);
  return cel::TakeOp::create(
      builder, flat.getLoc(), flat.getType(), flat,
      term(row).broadcast(getShape(flat).drop_front(first), places), last,
      last - first);
}

Value Order::getSorted(Value field) {
  if (Value known = computed.lookup(field))
    return known;
  if (Value known = permuted.lookup(field))
    return known;
  // A broadcast is permuted before it grows.
  uint64_t uniform = cel::getUniformAxes(field);
  bool varies = llvm::any_of(llvm::seq<size_t>(leading, shape.size()),
                             [&](size_t axis) { return ~uniform >> axis & 1; });
  Indices small(shape), whole(ArrayRef(shape).take_front(leading));
  whole.push_back(samples);
  if (auto constant = cel::matchConstant(field))
    return cel::createConstant(builder, field.getLoc(),
                               cel::getFieldType(field).clone(whole),
                               *constant);
  for (auto [axis, extent] : llvm::enumerate(small))
    if (std::cmp_less(axis, leading)
            ? (uniform >> axis & 1) && !llvm::is_contained(batch, axis)
            : !varies)
      extent = 1;
  Value flat =
      flatten(term(field).slice(small, Indices(small.size(), 0)), leading);
  return permuted[field] =
             term(varies ? permute(flat, batch, tables.order) : flat)
                 .broadcast(whole, cel::getOtherAxes({}, leading + 1));
}

void Order::sort(const Sampling &sampling) {
  Operation *op = sampling.op;
  builder.setInsertionPoint(op);
  int64_t items = std::ssize(batch);
  ArrayRef<Value> places = tables.positions;
  auto fractions = llvm::map_to_vector(sampling.fractions, [&](Value field) {
    return permute(flatten(field, items), cel::getOtherAxes({}, items),
                   tables.order);
  });
  Value result = op->getResult(0);
  if (sampling.spreads()) {
    Value input = getSorted(sampling.getInput());
    return result.replaceAllUsesWith(cel::SpreadOp::create(
        builder, op->getLoc(), result.getType(), input, places, fractions,
        tables.starts, sampling.kernels, batch, sampling.periodic));
  }
  Indices flat(ArrayRef(shape).take_front(leading));
  flat.push_back(samples);
  Value sorted = cel::InterpolateOp::create(
      builder, op->getLoc(), cel::getFieldType(result).clone(flat),
      sampling.getInput(), places, fractions, sampling.kernels, batch,
      sampling.periodic);
  Value unsorted = term(permute(sorted, batch, tables.ranks)).reshape(shape);
  computed[unsorted] = sorted;
  result.replaceAllUsesWith(unsorted);
}

void Order::follow(Operation *op) {
  if (llvm::none_of(op->getOperands(),
                    [&](Value field) { return computed.contains(field); }) ||
      llvm::any_of(op->getOperands(), [](Value field) {
        return cel::isDiscrete(field) && !cel::isMask(field);
      }))
    return;
  builder.setInsertionPoint(op);
  auto sortOperands = [&](Operation *user) {
    for (OpOperand &operand : user->getOpOperands())
      operand.set(getSorted(operand.get()));
  };
  if (op->hasTrait<cel::Pointwise>()) {
    Operation *copy = op->clone();
    sortOperands(copy);
    Value sorted = builder.insert(copy)->getResult(0);
    sorted.setType(
        cel::getFieldType(sorted).clone(getShape(copy->getOperand(0))));
    computed[op->getResult(0)] = sorted;
  } else if (isa<cel::DotOp>(op)) {
    sortOperands(op);
  } else if (auto sum = dyn_cast<cel::ReduceOp>(op)) {
    Indices axes = llvm::filter_to_vector(
        sum.getAxes(), [&](int64_t axis) { return axis <= leading; });
    if (sum.getAxes().size() - axes.size() == shape.size() - leading - 1 &&
        llvm::is_contained(axes, leading)) {
      sortOperands(op);
      sum.setAxes(axes);
    }
  }
}

/// Positions that vary are sorted on each call, which only a spread repays.
static bool isWorthSorting(const Sampling &sampling,
                           const DenseMap<Value, FieldInfo> &fields) {
  int64_t samples = llvm::product_of(sampling.getSamples());
  auto isFixed = [&](Value field) { return !fields.lookup(field).variable; };
  return sampling.getRank() > 1 && countTaps(sampling) >= minSortedTaps &&
         samples >= Thresholds::of(sampling.op).maxBlockTerms &&
         (llvm::all_of(sampling.positions, isFixed) ||
          llvm::any_of(sampling.positions.front().getUsers(),
                       llvm::IsaPred<cel::SpreadOp>));
}

/// The same sums, as a spread with one tap.
static Sampling convertToSpread(cel::ScatterAddOp scatter) {
  OpBuilder builder(scatter);
  Location loc = scatter.getLoc();
  auto axis = static_cast<int64_t>(scatter.getAxis()),
       batch = static_cast<int64_t>(scatter.getBatch());
  int64_t after = std::ssize(plan::getShape(scatter)) - axis - 1;
  auto rotate = [&](Value field, int64_t shift) {
    Indices axes = cel::getOtherAxes({}, std::ssize(getShape(field)));
    std::ranges::rotate(axes, axes.end() - shift);
    return Term(builder, loc, field).transpose(axes);
  };
  Indices grid(plan::getShape(scatter));
  std::ranges::rotate(grid, grid.end() - after);
  Value positions = scatter.getPositions();
  Value fractions = cel::createConstant(
      builder, loc, cel::getFieldType(positions).clone(getScalarType(scatter)),
      0);
  auto tap = DenseElementsAttr::get(
      RankedTensorType::get({1, 1}, builder.getF64Type()), 1.0);
  auto spread = cel::SpreadOp::create(
      builder, loc, scatter.getType().clone(grid),
      rotate(scatter.getInput(), after), positions, fractions, Value(),
      builder.getArrayAttr(tap),
      llvm::to_vector(llvm::seq(after + axis - batch, after + axis)), false);
  scatter.replaceAllUsesWith(Value(rotate(spread, axis + 1)));
  scatter.erase();
  return *Sampling::match(spread);
}

/// The spreads that a GPU's threads can share only if they are sorted. Those
/// with many implicit positions are left out, as the tables would be the
/// matrix.
static DenseSet<Operation *> findCrowdedSpreads(func::FuncOp function) {
  DenseSet<Operation *> crowded;
  if (!target::isForDevice(function))
    return crowded;
  constexpr int64_t maxSamplesInCell = 16;
  DenseSet<Value> implicit = findImplicitFields(function);
  function.walk([&](cel::SpreadOp spread) {
    Value positions = spread.getPositions().front();
    bool isMatrix = implicit.contains(positions) &&
                    getSize(positions) > maxSamplesInCell * getSize(spread);
    if (!isMatrix && lacksThreads(spread))
      crowded.insert(spread);
  });
  function.walk([&](cel::ScatterAddOp scatter) {
    if (getElementType(scatter.getPositions()).isInteger(32) &&
        llvm::isUInt<30>(plan::getShape(scatter)[scatter.getAxis()]) &&
        lacksThreads(scatter))
      crowded.insert(convertToSpread(scatter).op);
  });
  return crowded;
}

/// The transforms beside a sampling op share its lanes, so that the grid is
/// never transposed.
static void shareLanes(const Sampling &sampling) {
  int64_t lanes = findSharedLanes(sampling);
  auto next = [&](Operation *op) -> Operation * {
    if (!sampling.spreads())
      return op->getOperand(0).getDefiningOp();
    return op->hasOneUse() ? *op->user_begin() : nullptr;
  };
  for (Operation *op = next(sampling.op); lanes != noAxis; op = next(op)) {
    std::optional<Transform> transform = Transform::match(op);
    if (!transform || llvm::is_contained(transform->axes, lanes))
      return;
    op->setAttr(lanesAttrName, Builder(op).getI64IntegerAttr(lanes));
  }
}

namespace {
struct SortSamples : plan::impl::SortSamplesPassBase<SortSamples> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkLowerable(function)))
      return signalPassFailure();
    DenseSet<Operation *> crowded = findCrowdedSpreads(function);
    DenseMap<Value, FieldInfo> fields = findDependences(function);
    std::vector<Order> orders;
    for (Operation *op : llvm::to_vector(
             llvm::make_pointer_range(function.front().without_terminator()))) {
      std::optional<Sampling> sampling = Sampling::match(op);
      if (!sampling) {
        for (Order &order : orders)
          order.follow(op);
        continue;
      }
      shareLanes(*sampling);
      if (sampling->starts || !canSort(*sampling) ||
          !(crowded.contains(op) || isWorthSorting(*sampling, fields)))
        continue;
      auto order = llvm::find_if(
          orders, [&](const Order &known) { return known.serves(*sampling); });
      (order == orders.end() ? orders.emplace_back(*sampling) : *order)
          .sort(*sampling);
    }
    if (!orders.empty())
      eraseDeadOps(function);
  }
};
} // namespace
