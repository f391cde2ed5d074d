//===- FormStages.cpp - From a graph of fields to stages and buffers ------===//

#include "Storage.h"

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::plan {
#define GEN_PASS_DEF_FORMSTAGESPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Code between two transforms is emitted once for each leg of a butterfly.
static constexpr double maxSegmentCost = 96;
static constexpr double maxStageCost = 2000;
static constexpr size_t maxTransforms = 4;

namespace {
/// A field that some stage has to produce.
struct Root {
  Value value;
  /// Where it goes, if that is settled already.
  Value buffer;
  /// What is evaluated at each position: for a sum, its term.
  Value term;
  bool accumulated = false;
  /// It moves a field that is stored elsewhere into a result.
  bool copy = false;
  /// The stored fields that it reads, and whether only at its own position.
  llvm::MapVector<Value, bool> leaves;
};

struct Group {
  SmallVector<Root> roots;
  SmallVector<unsigned> predecessors;
  /// One entry for each segment.
  SmallVector<double> costs{0};

  bool isSweep() const { return costs.size() > 1; }
};

class StageFormer {
public:
  StageFormer(func::FuncOp function, bool merge)
      : function(function), merge(merge), fields(chooseStoredFields(function)) {
  }
  void run();

private:
  Root makeRoot(Value value, Value buffer, bool copy) const;
  std::optional<unsigned> findSegment(const Root &root, unsigned group) const;
  bool wouldCycle(const Root &root, unsigned group) const;
  void place(Root root);
  Value getBuffer(Value value);
  void emit(const Group &group, OpBuilder &builder);

  func::FuncOp function;
  bool merge;
  DenseMap<Value, FieldInfo> fields;
  SmallVector<Group> groups;
  /// The group and segment that produce each stored field.
  DenseMap<Value, std::pair<unsigned, unsigned>> homes;
  /// The last group that read each stored field.
  DenseMap<Value, unsigned> readers;
  DenseSet<Value> readElsewhere;
  DenseMap<Value, Value> buffers;
};
} // namespace

static MemRefType getBufferType(Value field) {
  return MemRefType::get(getShape(field), getElementType(field));
}

Root StageFormer::makeRoot(Value value, Value buffer, bool copy) const {
  Root root{value, buffer, value, false, copy, {}};
  root.accumulated = !copy && isAccumulated(value.getDefiningOp(), fields);
  if (root.accumulated)
    root.term = value.getDefiningOp()->getOperand(0);
  walkUses(root.term, [&](Value leaf, const AxisMap &map) {
    if ((leaf == value && !copy) || !fields.at(leaf).stored)
      return true;
    root.leaves.try_emplace(leaf, true).first->second &=
        isIdentity(map, getShape(leaf), getShape(root.term));
    return false;
  });
  return root;
}

/// A sum that reads each element of its factors many times. Alone in its stage,
/// it can have a register tile.
static bool isContraction(const Root &root, const FieldInfo &info) {
  constexpr int64_t minReuse = 12, maxCost = 16;
  int64_t limit = getSize(root.term) / minReuse;
  return root.accumulated && info.cost <= maxCost && getSize(root.value) > 1 &&
         getSize(root.value) <= limit &&
         llvm::all_of(llvm::make_first_range(root.leaves),
                      [&](Value leaf) { return getSize(leaf) <= limit; });
}

/// The segment of `group` in which `root` could be computed.
std::optional<unsigned> StageFormer::findSegment(const Root &root,
                                                 unsigned index) const {
  const Group &group = groups[index];
  const Root &first = group.roots.front();
  const FieldInfo &info = fields.at(root.value);
  if (first.copy || getShape(first.term) != getShape(root.term) ||
      fields.at(first.value).arguments != info.arguments ||
      fields.at(first.value).phase != info.phase || isContraction(root, info) ||
      isContraction(first, fields.at(first.value)))
    return std::nullopt;

  std::optional<unsigned> segment;
  for (auto [leaf, atOwnPosition] : root.leaves) {
    auto home = homes.find(leaf);
    if (home == homes.end() || home->second.first != index)
      continue;
    if (!atOwnPosition || isAccumulated(leaf.getDefiningOp(), fields) ||
        segment.value_or(home->second.second) != home->second.second)
      return std::nullopt;
    segment = home->second.second;
  }

  Operation *op = root.value.getDefiningOp();
  auto transform = Transform::match(op);
  if (!group.isSweep()) {
    bool alike =
        fields.at(first.value).isNearTransform() == info.isNearTransform();
    if (transform || (!segment && !alike) ||
        group.costs[0] + info.cost > maxStageCost)
      return std::nullopt;
    return 0;
  }

  Transform sweep = *Transform::match(first.value.getDefiningOp());
  if (!segment || group.costs[*segment] + info.cost > maxSegmentCost)
    return std::nullopt;
  if (transform &&
      (*segment + 1 != group.costs.size() || *segment == maxTransforms ||
       transform->axes != sweep.axes || transform->centered != sweep.centered))
    return std::nullopt;
  // A sweep visits its axis out of order, so no term is known to be the first.
  if (root.accumulated && getSize(root.value) > 1 &&
      llvm::is_contained(cast<cel::ReduceOp>(op).getAxes(), sweep.getAxis()))
    return std::nullopt;
  return segment;
}

bool StageFormer::wouldCycle(const Root &root, unsigned group) const {
  llvm::SetVector<unsigned> ancestors;
  for (Value leaf : llvm::make_first_range(root.leaves))
    if (homes.contains(leaf) && homes.at(leaf).first != group)
      ancestors.insert(homes.at(leaf).first);
  for (size_t i = 0; i < ancestors.size() && !ancestors.contains(group); ++i)
    ancestors.insert_range(groups[ancestors[i]].predecessors);
  return ancestors.contains(group);
}

void StageFormer::place(Root root) {
  // Joining a producer saves a store; joining a fellow reader saves a load.
  llvm::SetVector<unsigned> candidates;
  if (merge && !root.copy) {
    for (Value leaf : llvm::make_first_range(root.leaves))
      if (homes.contains(leaf))
        candidates.insert(homes.at(leaf).first);
    for (Value leaf : llvm::make_first_range(root.leaves))
      if (readers.contains(leaf) && getSize(leaf) > 1)
        candidates.insert(readers.at(leaf));
  }
  unsigned index = groups.size(), segment = 0;
  for (unsigned candidate : candidates)
    if (auto found = findSegment(root, candidate);
        found && !wouldCycle(root, candidate)) {
      std::tie(index, segment) = std::pair(candidate, *found);
      break;
    }
  if (index == groups.size())
    groups.emplace_back();

  Group &group = groups[index];
  for (Value leaf : llvm::make_first_range(root.leaves)) {
    readers[leaf] = index;
    if (homes.contains(leaf) && homes.at(leaf).first != index) {
      group.predecessors.push_back(homes.at(leaf).first);
      readElsewhere.insert(leaf);
    }
  }
  if (!root.copy) {
    group.costs[segment] += fields.at(root.value).cost;
    if (Transform::match(root.value.getDefiningOp())) {
      group.costs.push_back(0);
      ++segment;
    }
    homes[root.value] = {index, segment};
  }
  group.roots.push_back(std::move(root));
}

Value StageFormer::getBuffer(Value value) {
  Value &buffer = buffers[value];
  if (buffer)
    return buffer;
  auto builder = OpBuilder::atBlockBegin(&function.front());
  Type element = getElementType(value);
  Operation *op = value.getDefiningOp();
  bool longSum = isAccumulated(op, fields) &&
                 getSize(op->getOperand(0)) >
                     Thresholds::of(op).maxNarrowTerms * getSize(value);
  if (!element.isInteger() && (getSize(value) == 1 || longSum))
    element = getParts(value) == 2 ? ComplexType::get(builder.getF64Type())
                                   : Type(builder.getF64Type());
  return buffer = AllocOp::create(builder, value.getLoc(),
                                  getBufferType(value).clone(element),
                                  ValueRange(), ArrayRef<NamedAttribute>());
}

void StageFormer::emit(const Group &group, OpBuilder &builder) {
  const Root &first = group.roots.front();
  StageOp stage =
      createStage(builder, first.value.getLoc(), getShape(first.term));
  auto b = OpBuilder::atBlockBegin(stage.getBody());
  IRMapping mapping;
  auto build = [&](auto &self, Value value, Value own) -> Value {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    if (value != own && fields.at(value).stored) {
      mapping.map(value, ReadOp::create(b, value.getLoc(), value.getType(),
                                        getBuffer(value), Value()));
    } else {
      for (Value operand : value.getDefiningOp()->getOperands())
        self(self, operand, own);
      b.clone(*value.getDefiningOp(), mapping);
    }
    return mapping.lookup(value);
  };
  for (const Root &root : group.roots) {
    Value term = build(build, root.term, root.copy ? Value() : root.value);
    Location loc = root.value.getLoc();
    if (root.accumulated)
      AccumulateOp::create(b, loc, term, getBuffer(root.value),
                           root.value.getDefiningOp<cel::ReduceOp>().getAxes());
    else if (root.buffer || readElsewhere.contains(root.value))
      WriteOp::create(b, loc, term,
                      root.buffer ? root.buffer : getBuffer(root.value),
                      Value());
  }
}

void StageFormer::run() {
  Block &body = function.front();
  Operation *terminator = body.getTerminator();
  SmallVector<Operation *> ops(llvm::make_pointer_range(body));
  SmallVector<BlockArgument> arguments(body.getArguments());
  for (BlockArgument argument : arguments)
    buffers[argument] =
        body.addArgument(getBufferType(argument), argument.getLoc());

  // A result is written where it is computed, unless that happens in `prepare`
  // or term by term.
  SmallVector<std::pair<Value, Value>> copies;
  for (auto [index, value] : llvm::enumerate(terminator->getOperands())) {
    Value result = body.addArgument(getBufferType(value), value.getLoc());
    if (function.getResultAttr(index, cel::emptyAttrName))
      continue;
    FieldInfo &info = fields.at(value);
    if (info.variable && !buffers.contains(value) &&
        !isAccumulated(value.getDefiningOp(), fields)) {
      info.stored = true;
      buffers[value] = result;
    } else {
      copies.emplace_back(value, result);
    }
  }
  for (Operation &op : body.without_terminator())
    if (Value value = op.getResult(0); fields.at(value).stored)
      place(makeRoot(value, buffers.lookup(value), false));
  for (auto [value, result] : copies)
    place(makeRoot(value, result, true));

  auto builder = OpBuilder::atBlockEnd(&body);
  for (unsigned index : sortTopologically(llvm::map_to_vector(
           groups, [](const Group &group) { return group.predecessors; })))
    emit(groups[index], builder);
  func::ReturnOp::create(builder, terminator->getLoc());

  SmallVector<DictionaryAttr> attrs;
  function.getAllArgAttrs(attrs);
  for (unsigned index : llvm::seq(terminator->getNumOperands())) {
    NamedAttrList own(function.getResultAttrDict(index));
    own.set(resultAttrName, builder.getUnitAttr());
    attrs.push_back(own.getDictionary(builder.getContext()));
  }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  body.eraseArguments(0, arguments.size());
  function.setType(builder.getFunctionType(body.getArgumentTypes(), {}));
  function.setAllArgAttrs(attrs);
  function.removeResAttrsAttr();
}

/// Leaves `cel.reduce` as the only sum.
static void expandDot(cel::DotOp dot) {
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  Value lhs = dot.getLhs();
  if (cel::isComplex(lhs))
    lhs = cel::ConjOp::create(b, lhs);
  Value term = cel::MulOp::create(b, lhs, dot.getRhs());
  if (cel::isComplex(term))
    term = cel::RealOp::create(b, cel::getRealType(term.getType()), term);
  auto axes = llvm::to_vector(llvm::seq<int64_t>(std::ssize(getShape(term))));
  dot.replaceAllUsesWith(
      cel::ReduceOp::create(b, dot.getType(), term, axes).getResult());
  dot.erase();
}

/// The reshape that is all there is of `field`, if it only splits `axis`.
static cel::ReshapeOp findSplit(Value field, int64_t axis) {
  auto split = field.hasOneUse() ? dyn_cast<cel::ReshapeOp>(*field.user_begin())
                                 : nullptr;
  if (!split)
    return nullptr;
  ArrayRef<int64_t> from = getShape(field), to = getShape(split);
  size_t after = from.size() - axis - 1;
  return to.size() > from.size() &&
                 from.take_front(axis) == to.take_front(axis) &&
                 from.take_back(after) == to.take_back(after)
             ? split
             : nullptr;
}

/// Positions keep the axes of the stage that reads them, so that the planner
/// sees how they are read.
static void expandGather(cel::GatherOp gather) {
  ImplicitLocOpBuilder b(gather.getLoc(), gather);
  Value table = gather.getSources(), replaced = gather;
  int64_t axis = gather.getAxisAttr().getInt(), terms = getShape(table)[0];
  if (cel::ReshapeOp split = findSplit(gather, axis))
    replaced = split;
  SmallVector<int64_t> shape(getShape(replaced));
  if (terms > 1)
    shape.insert(shape.begin() + axis, terms);
  ArrayRef<int64_t> taken =
      ArrayRef(shape).slice(axis, shape.size() - getShape(gather).size() + 1);
  Value result = TakeOp::create(
      b, gather.getType().clone(shape), gather.getInput(),
      cel::ReshapeOp::create(b, cel::getFieldType(table).clone(taken), table),
      axis);
  result.getDefiningOp()->setAttr(scatteredAttrName, b.getUnitAttr());
  if (terms > 1)
    result =
        cel::ReduceOp::create(b, replaced.getType(), result, ArrayRef(axis));
  replaced.replaceAllUsesWith(result);
}

/// A large sum to a few elements keeps its first axis for a second step, so
/// that there is something to share among cores.
static void splitSum(cel::ReduceOp sum) {
  ArrayRef<int64_t> axes = sum.getAxes();
  int64_t maxNarrowTerms = Thresholds::of(sum.getResult()).maxNarrowTerms;
  if (axes.size() < 2 || getSize(sum) == 1 || getSize(sum) >= maxNarrowTerms ||
      getSize(sum.getInput()) < maxNarrowTerms * maxNarrowTerms)
    return;
  SmallVector<int64_t> shape(getShape(sum));
  shape.insert(shape.begin() + axes[0], getShape(sum.getInput())[axes[0]]);
  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  sum.getInputMutable().assign(cel::ReduceOp::create(
      b, sum.getType().clone(shape), sum.getInput(), axes.drop_front()));
  sum.setAxes(axes.take_front());
}

namespace {
struct FormStages : plan::impl::FormStagesPassBase<FormStages> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkSplit(function)))
      return signalPassFailure();
    function.walk(expandDot);
    function.walk(splitSum);
    function.walk(expandGather);
    for (Operation &op : llvm::make_early_inc_range(
             llvm::drop_begin(llvm::reverse(function.front()))))
      if (op.use_empty())
        op.erase();
    StageFormer(function, merge).run();
  }
};
} // namespace
