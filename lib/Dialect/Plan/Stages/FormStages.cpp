//===- FormStages.cpp - From a graph of fields to stages and buffers ------===//

#include "Storage.h"

#include "Sums.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"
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
/// A stage that reads under this fraction of a field, as for a halo, leaves
/// little to share with the next reader.
static constexpr int64_t thinShare = 8;

namespace {
/// A field that some stage has to produce.
struct Root {
  Value value;
  /// Where it goes, if that is settled already.
  Value buffer;
  /// What is evaluated at each position: for a sum, its term.
  Value term;
  bool accumulated = false;
  /// For a scatter: where each term goes.
  Value positions = nullptr;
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
  DenseMap<Value, std::pair<unsigned, unsigned>> producers;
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
  Root root{value, buffer, value, false, {}, copy, {}};
  root.accumulated = !copy && isAccumulated(value.getDefiningOp(), fields);
  if (root.accumulated)
    root.term = value.getDefiningOp()->getOperand(0);
  if (auto scatter = value.getDefiningOp<cel::ScatterAddOp>(); scatter && !copy)
    root.positions = scatter.getPositions();
  auto addLeaves = [&](Value leaf, const AxisMap &map) {
    if ((leaf == value && !copy) || !fields.at(leaf).stored)
      return true;
    root.leaves.try_emplace(leaf, true).first->second &=
        isIdentity(map, getShape(leaf), getShape(root.term));
    return false;
  };
  walkUses(root.term, addLeaves);
  if (root.positions)
    walkUses(root.positions, addLeaves);
  return root;
}

/// A scatter, a spread or a sort has a stage of its own. So has a contraction
/// that gains from a register tile: one of several products, of very long sums,
/// or that reads each element of its factors many times.
static bool staysAlone(const Root &root, const FieldInfo &info) {
  if (isa_and_present<cel::SpreadOp, SortOp>(root.value.getDefiningOp()))
    return true;
  int64_t points = getSize(root.term), sums = getSize(root.value);
  if (root.positions || !root.accumulated ||
      !isContraction(root.term, info.cost, sums))
    return bool(root.positions);
  int64_t longRow = Thresholds::of(root.term).longRow;
  size_t products = getProducts(root.term).size();
  return products > 1 ||
         (products == 1 && sums >= minContractionTerms &&
          points / sums >= minContractionTerms * longRow) ||
         llvm::all_of(llvm::make_first_range(root.leaves), [&](Value leaf) {
           return getSize(leaf) <= points / minContractionTerms;
         });
}

static StageKind findKind(StageOp stage) {
  if (!getTransforms(stage).empty())
    return StageKind::sweep;
  if (std::optional<StageKind> kind = findWholeKind(stage))
    return *kind;
  AccumulateOp sum = getLoneSum(stage);
  if (!sum)
    return StageKind::map;
  if (sum.getPositions())
    return StageKind::scatter;
  auto points = static_cast<double>(getSize(sum.getValue()));
  return isContraction(sum.getValue(), getWork(stage) / points,
                       getSize(sum.getBuffer()))
             ? StageKind::contraction
             : StageKind::map;
}

static bool sumsToField(const Root &root) {
  return root.accumulated && getSize(root.value) > 1;
}

/// The segment of `group` in which `root` could be computed.
std::optional<unsigned> StageFormer::findSegment(const Root &root,
                                                 unsigned index) const {
  const Group &group = groups[index];
  const Root &first = group.roots.front();
  const FieldInfo &info = fields.at(root.value);
  if (first.copy || getShape(first.term) != getShape(root.term) ||
      fields.at(first.value).arguments != info.arguments ||
      fields.at(first.value).phase != info.phase || staysAlone(root, info) ||
      staysAlone(first, fields.at(first.value)))
    return std::nullopt;

  // On a GPU, no axis that a stage sums over can go to threads.
  if (sumsToField(root) && target::isForDevice(function) &&
      llvm::any_of(group.roots, [&](const Root &other) {
        return sumsToField(other) &&
               other.value.getDefiningOp<cel::ReduceOp>().getAxes() !=
                   root.value.getDefiningOp<cel::ReduceOp>().getAxes();
      }))
    return std::nullopt;

  std::optional<unsigned> segment;
  for (auto [leaf, atOwnPosition] : root.leaves) {
    auto producer = producers.find(leaf);
    if (producer == producers.end() || producer->second.first != index)
      continue;
    if (!atOwnPosition || isAccumulated(leaf.getDefiningOp(), fields) ||
        segment.value_or(producer->second.second) != producer->second.second)
      return std::nullopt;
    segment = producer->second.second;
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
  if (!segment || group.costs[*segment] + info.cost > maxSegmentCost ||
      (root.accumulated && target::isForDevice(function) &&
       starvesSweep(getSize(root.term), getSize(root.value))))
    return std::nullopt;
  if (transform &&
      (*segment + 1 != group.costs.size() || *segment == maxTransforms ||
       transform->axes != sweep.axes || transform->centered != sweep.centered))
    return std::nullopt;
  // A sweep visits its axis out of order, so no term is known to be the first.
  if (sumsToField(root) &&
      llvm::is_contained(cast<cel::ReduceOp>(op).getAxes(), sweep.getAxis()))
    return std::nullopt;
  return segment;
}

bool StageFormer::wouldCycle(const Root &root, unsigned group) const {
  llvm::SetVector<unsigned> ancestors;
  for (Value leaf : llvm::make_first_range(root.leaves))
    if (producers.contains(leaf) && producers.at(leaf).first != group)
      ancestors.insert(producers.at(leaf).first);
  for (size_t i = 0; i < ancestors.size() && !ancestors.contains(group); ++i)
    ancestors.insert_range(groups[ancestors[i]].predecessors);
  return ancestors.contains(group);
}

void StageFormer::place(Root root) {
  // Joining a producer saves a store; joining another reader saves a load.
  llvm::SetVector<unsigned> candidates;
  if (merge && !root.copy) {
    for (Value leaf : llvm::make_first_range(root.leaves))
      if (producers.contains(leaf))
        candidates.insert(producers.at(leaf).first);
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
    if (!readers.contains(leaf) ||
        thinShare * getSize(root.term) > getSize(leaf))
      readers[leaf] = index;
    if (producers.contains(leaf) && producers.at(leaf).first != index) {
      group.predecessors.push_back(producers.at(leaf).first);
      readElsewhere.insert(leaf);
    }
  }
  if (!root.copy) {
    group.costs[segment] += fields.at(root.value).cost;
    if (Transform::match(root.value.getDefiningOp())) {
      group.costs.push_back(0);
      ++segment;
    }
    producers[root.value] = {index, segment};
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
  if (!element.isInteger() &&
      (getSize(value) == 1 || longSum || isa<cel::ScatterAddOp>(op)))
    element = getParts(value) == 2 ? ComplexType::get(builder.getF64Type())
                                   : Type(builder.getF64Type());
  return buffer = createAlloc(builder, value.getLoc(),
                              getBufferType(value).clone(element));
}

void StageFormer::emit(const Group &group, OpBuilder &builder) {
  const Root &first = group.roots.front();
  StageOp stage = createStage(builder, first.value.getLoc(), StageKind::map,
                              getShape(first.term));
  auto b = OpBuilder::atBlockBegin(stage.getBody());
  IRMapping mapping;
  auto build = [&](auto &self, Value value, Value own) -> Value {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    if (value != own && fields.at(value).stored) {
      mapping.map(value, ReadOp::create(b, value.getLoc(), value.getType(),
                                        getBuffer(value), Value(), nullptr));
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
    if (root.accumulated) {
      cel::AxisRule rule = cel::getAxisRule(root.value.getDefiningOp());
      Value positions;
      if (root.positions)
        positions = cel::Term(b, loc, build(build, root.positions, root.value))
                        .view(rule.operands[1].indices, rule.shape);
      AccumulateOp::create(b, loc, term, getBuffer(root.value), positions,
                           rule.getAxes(cel::AxisKind::Reduction), nullptr,
                           nullptr);
    } else if (root.buffer || readElsewhere.contains(root.value)) {
      WriteOp::create(b, loc, term,
                      root.buffer ? root.buffer : getBuffer(root.value),
                      Value(), nullptr, nullptr);
    }
  }
  stage.setKind(findKind(stage));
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

namespace {
struct FormStages : plan::impl::FormStagesPassBase<FormStages> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkSplit(function)))
      return signalPassFailure();
    prepareSums(function);
    eraseDeadOps(function);
    StageFormer(function, merge).run();
  }
};
} // namespace
