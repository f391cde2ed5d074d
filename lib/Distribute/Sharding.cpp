//===- Sharding.cpp - The axis that ranks divide, for each field ----------===//
//
// Axes that follow one another through the ops form a class. The costliest
// field that is still open picks one of its classes, and that settles every
// other field which has it.
//
//===----------------------------------------------------------------------===//

#include "Sharding.h"

#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "llvm/ADT/IntEqClasses.h"

#include <cmath>

using namespace mlir;
using namespace mlir::cel;

/// Costs for each real number, where a pass through memory costs 1.
static constexpr double transferCost = 8, fourierCost = 8;
/// Ranks are often there for their memory, so data that each holds weighs more
/// than a pass through it.
static constexpr double holdingCost = 8;
/// Work that is done once counts for little, apart from the memory it holds.
static constexpr double onceCost = 0.1;
/// An earlier axis has longer runs of bytes, so it wins a tie.
static constexpr double axisBias = 1e-3;
/// Each row costs as much as this many more elements, for its partial vectors
/// and cache lines. So does each row's piece of a halo.
static constexpr double rowOverhead = 16;
/// Every rank may compute all of a field this small.
static constexpr int64_t maxCopiedElements = 64;
/// Bounds the recursion through ops that have no choice.
static constexpr unsigned maxDepth = 32;

namespace {
/// How a node reads a parameter or another node's field.
struct Edge {
  Value source;
  /// For each of the node's axes: the source's, and by how many planes views
  /// displace it.
  Indices axes, shifts;
  double size;
};

/// An op with a choice, all variables and results of one shape, or a field that
/// enters or leaves a loop.
struct Node {
  int64_t getResultAxis(int64_t axis) const {
    return rule ? rule->getResultAxis(axis) : axis;
  }
  bool needsWhole(int64_t axis) const {
    return rule && axis != whole && rule->kinds[axis] == AxisKind::Whole;
  }

  std::optional<AxisRule> rule;
  Operation *op;
  Indices shape;
  double work;
  /// Where its axes start in the numbering of the classes.
  unsigned firstAxis;
  SmallVector<Edge, 2> edges = {};
  SmallVector<unsigned> users = {};
  std::optional<int64_t> axis = {};
};

class Chooser {
public:
  Chooser(func::FuncOp function, int64_t ranks);
  Sharding run(ArrayRef<int64_t> fixed);

private:
  unsigned addNode(Operation *op, Value field, double factor);
  void addLoop(IterateOp loop);
  unsigned getShapeNode(Value field);
  void addOp(Operation *op);
  void addEdges(unsigned node, Edge edge,
                std::set<std::pair<void *, Indices>> &seen);
  double getShare(ArrayRef<int64_t> shape, int64_t axis) const;
  double getCost(const Edge &edge, int64_t axis) const;
  std::pair<double, int64_t> getCost(const Node &node, int64_t axis) const;
  double getLeastCost(const Node &node) const;
  Indices getCandidates(const Node &node) const;
  SmallVector<unsigned> assign(unsigned seed, int64_t axis);
  void settle(unsigned seed);

  func::FuncOp function;
  int64_t ranks;
  Sharding sharding;
  std::vector<Node> nodes;
  DenseMap<Value, unsigned> nodeOf, depths;
  DenseMap<ArrayRef<int64_t>, unsigned> shapeNodes;
  /// The fields and axes of which settled nodes read shares.
  DenseSet<std::pair<Value, int64_t>> cuts;
  llvm::IntEqClasses classes;
  unsigned numAxes = 0;
  std::vector<std::vector<std::pair<unsigned, int64_t>>> members;
};
} // namespace

static double getSize(Value field) {
  return static_cast<double>(getFieldType(field).getNumElements()) *
         (isComplex(field) ? 2 : 1);
}

static Edge startEdge(Value source, size_t rank) {
  return {source, getOtherAxes({}, rank), Indices(rank, 0), getSize(source)};
}

/// Follows an edge from the domain of `rule` to one of its operands.
static Edge extend(Edge edge, const AxisRule &rule, unsigned operand,
                   Value source) {
  edge.source = source;
  for (auto [axis, shift] : llvm::zip(edge.axes, edge.shifts)) {
    shift += rule.getHalo(operand, axis);
    axis = rule.getOperandAxis(operand, axis);
  }
  return edge;
}

unsigned Chooser::addNode(Operation *op, Value field, double factor) {
  std::optional<AxisRule> rule =
      op ? std::optional(getAxisRule(op)) : std::nullopt;
  Indices shape(rule ? ArrayRef(rule->shape) : getShape(field));
  double reals =
      static_cast<double>(llvm::product_of(shape)) * (isComplex(field) ? 2 : 1);
  nodes.push_back({rule, op, shape, factor * reals, numAxes});
  classes.grow(numAxes += shape.size());
  return nodes.size() - 1;
}

unsigned Chooser::getShapeNode(Value field) {
  auto [entry, added] = shapeNodes.try_emplace(getShape(field), nodes.size());
  if (added)
    addNode(nullptr, field, 1);
  return entry->second;
}

void Chooser::addEdges(unsigned index, Edge edge,
                       std::set<std::pair<void *, Indices>> &seen) {
  if (!seen.emplace(edge.source.getAsOpaquePointer(), edge.axes).second)
    return;
  edge.size = std::min(edge.size, getSize(edge.source));
  auto producer = nodeOf.find(edge.source);
  if (Operation *op = edge.source.getDefiningOp();
      op && producer == nodeOf.end()) {
    AxisRule rule = getAxisRule(op);
    for (auto [number, operand] : llvm::enumerate(op->getOperands()))
      addEdges(index, extend(edge, rule, number, operand), seen);
    return;
  }
  Node &node = nodes[index];
  if (producer != nodeOf.end()) {
    Node &source = nodes[producer->second];
    source.users.push_back(index);
    for (auto [own, read] : llvm::enumerate(edge.axes))
      for (int64_t axis : llvm::seq<int64_t>(std::ssize(source.shape)))
        if (read != whole && read == source.getResultAxis(axis) &&
            !node.needsWhole(own))
          classes.join(node.firstAxis + own, source.firstAxis + axis);
  }
  node.edges.push_back(std::move(edge));
}

void Chooser::addOp(Operation *op) {
  Value result = op->getResult(0);
  bool constant = sharding.constants.contains(result);
  unsigned depth = 1;
  for (Value operand : op->getOperands())
    depth = std::max(depth, depths.lookup(operand) + 1);
  // Positions are never exchanged, as halos are added up.
  if ((isDiscrete(result) && !isMask(result)) ||
      (depth <= maxDepth && (isView(op) || isa<ConstantOp>(op) ||
                             (constant && op->hasTrait<Pointwise>() &&
                              !getShape(result).empty())))) {
    depths[result] = depth;
    return;
  }
  AxisRule rule = getAxisRule(op);
  bool sums = rule.has(AxisKind::Reduction);
  unsigned index = addNode(op, sums ? op->getOperand(0) : result,
                           (constant ? onceCost : 1) *
                               (rule.has(AxisKind::Whole) ? fourierCost : 1));
  std::set<std::pair<void *, Indices>> seen;
  for (auto [number, operand] : llvm::enumerate(op->getOperands()))
    addEdges(index,
             extend(startEdge(operand, rule.getRank()), rule, number, operand),
             seen);
  nodeOf[result] = index;
}

/// A loop has few choices, so it settles the fields around it.
void Chooser::addLoop(IterateOp loop) {
  LoopBatch batch = LoopBatch::find(loop, ranks, [&](Value field) {
    return field.getDefiningOp<IterateOp>() ? *nodes[nodeOf.at(field)].axis
                                            : whole;
  });
  auto addSettled = [&](Value field, int64_t axis) {
    unsigned index = addNode(nullptr, field, 0);
    nodes[index].axis = axis;
    return index;
  };
  for (OpOperand &operand : loop->getOpOperands()) {
    std::set<std::pair<void *, Indices>> seen;
    addEdges(addSettled(operand.get(), batch.getAxis(operand)),
             startEdge(operand.get(), getShape(operand.get()).size()), seen);
  }
  for (Value result : loop.getResults())
    nodeOf[result] = addSettled(result, batch.getAxis(result));
  sharding.loops[loop] = std::move(batch);
}

Chooser::Chooser(func::FuncOp function, int64_t ranks)
    : function(function), ranks(ranks) {
  Block &body = function.front();
  SmallVector<Value> variables = getVariables(function);
  DenseSet<Value> varying = findDependents(body, variables);
  for (Value argument : body.getArguments())
    if (!varying.contains(argument))
      sharding.constants.insert(argument);
  for (Value variable : variables)
    nodeOf[variable] = getShapeNode(variable);
  for (Operation &op : body.without_terminator()) {
    if (!varying.contains(op.getResult(0)))
      sharding.constants.insert_range(op.getResults());
    if (auto loop = dyn_cast<IterateOp>(op))
      addLoop(loop);
    else
      addOp(&op);
  }
  for (Value result : body.getTerminator()->getOperands()) {
    std::set<std::pair<void *, Indices>> seen;
    addEdges(getShapeNode(result), startEdge(result, getShape(result).size()),
             seen);
  }
  classes.compress();
  members.resize(classes.getNumClasses());
  for (auto [index, node] : llvm::enumerate(nodes))
    for (int64_t axis : llvm::seq<int64_t>(std::ssize(node.shape)))
      members[classes[node.firstAxis + axis]].emplace_back(index, axis);
}

static bool isContiguous(ArrayRef<int64_t> shape, int64_t axis) {
  return axis != whole && llvm::product_of(shape.drop_front(axis + 1)) == 1 &&
         llvm::product_of(shape.take_front(axis)) > 1;
}

/// The fraction of a field that the busiest rank has.
double Chooser::getShare(ArrayRef<int64_t> shape, int64_t axis) const {
  if (axis == whole)
    return 1;
  return static_cast<double>(llvm::divideCeilSigned(shape[axis], ranks)) /
         static_cast<double>(shape[axis]);
}

double Chooser::getCost(const Edge &edge, int64_t axis) const {
  ArrayRef<int64_t> shape = getShape(edge.source);
  int64_t read = axis == whole ? whole : edge.axes[axis];
  double share = getShare(shape, read), moved = share;
  bool constant = sharding.constants.contains(edge.source);
  auto producer = nodeOf.find(edge.source);
  if (producer == nodeOf.end())
    return edge.size * share *
           (cuts.contains({edge.source, read}) ? 1 : holdingCost);

  // A source that is still open is taken to suit this reader.
  const Node &source = nodes[producer->second];
  int64_t held = source.axis.value_or(read);
  if (source.axis == whole)
    moved = 0;
  else if (source.axis)
    held = source.getResultAxis(held);
  if (moved != 0 && read != whole && held == read)
    moved = std::min(share, static_cast<double>(edge.shifts[axis]) *
                                (isContiguous(shape, read) ? rowOverhead : 1) /
                                static_cast<double>(shape[read]));
  else if (moved != 0)
    moved = std::max(share, getShare(shape, held));
  return edge.size *
         (constant ? holdingCost * share + onceCost * transferCost * moved
                   : transferCost * moved);
}

/// Also gives the middle axis, if a transform needs one.
std::pair<double, int64_t> Chooser::getCost(const Node &node,
                                            int64_t axis) const {
  bool transforms = node.rule && node.rule->has(AxisKind::Whole);
  auto getDirectCost = [&](int64_t axis) {
    double share = getShare(node.shape, axis);
    double cost =
        node.work * share * (1 + axisBias * static_cast<double>(axis));
    // Dividing the contiguous axis leaves each rank all the rows.
    if (isContiguous(node.shape, axis))
      cost +=
          node.work / (transforms ? fourierCost : 1) * (1 - share) *
          std::min(1.0, rowOverhead / static_cast<double>(node.shape[axis]));
    for (const Edge &edge : node.edges)
      cost += getCost(edge, axis);
    return cost;
  };
  if (!node.needsWhole(axis))
    return {getDirectCost(axis), whole};
  std::pair<double, int64_t> best{INFINITY, whole};
  for (int64_t middle : getOtherAxes(axis, std::ssize(node.shape))) {
    double moved =
        std::max(getShare(node.shape, axis), getShare(node.shape, middle));
    best = std::min(best, {getDirectCost(middle) +
                               node.work / fourierCost * transferCost * moved,
                           middle});
  }
  return best;
}

Indices Chooser::getCandidates(const Node &node) const {
  // A Fourier transform is separable, so it can turn to another axis midway.
  bool separable =
      node.shape.size() > 1 && isa_and_present<FtOp, IftOp>(node.op);
  auto candidates = llvm::filter_to_vector<6>(
      llvm::seq<int64_t>(std::ssize(node.shape)),
      [&](int64_t axis) { return separable || !node.needsWhole(axis); });
  if (candidates.empty())
    return {whole};
  if (node.op && llvm::product_of(node.shape) <= maxCopiedElements)
    candidates.push_back(whole);
  return candidates;
}

double Chooser::getLeastCost(const Node &node) const {
  double least = INFINITY;
  for (int64_t axis : node.axis ? Indices{*node.axis} : getCandidates(node))
    least = std::min(least, getCost(node, axis).first);
  return least;
}

/// Gives the class of this axis to each open node that has it, and lists them.
SmallVector<unsigned> Chooser::assign(unsigned seed, int64_t axis) {
  nodes[seed].axis = axis;
  SmallVector<unsigned> assigned{seed};
  if (axis != whole)
    for (auto [index, own] : members[classes[nodes[seed].firstAxis + axis]])
      if (Node &node = nodes[index];
          !node.axis && llvm::is_contained(getCandidates(node), own)) {
        node.axis = own;
        assigned.push_back(index);
      }
  return assigned;
}

void Chooser::settle(unsigned seed) {
  Indices candidates = getCandidates(nodes[seed]);
  std::pair<double, int64_t> best{INFINITY, candidates.front()};
  for (int64_t axis : candidates) {
    SmallVector<unsigned> assigned = assign(seed, axis);
    llvm::SetVector<unsigned> affected(assigned.begin(), assigned.end());
    for (unsigned index : assigned)
      affected.insert_range(nodes[index].users);
    double rise = 0;
    for (unsigned index : affected)
      rise += getLeastCost(nodes[index]);
    for (unsigned index : assigned)
      nodes[index].axis.reset();
    for (unsigned index : affected)
      rise -= getLeastCost(nodes[index]);
    best = std::min(best, {rise, axis});
  }
  for (unsigned index : assign(seed, best.second))
    if (int64_t axis = *nodes[index].axis; axis != whole)
      for (const Edge &edge : nodes[index].edges)
        cuts.insert({edge.source, edge.axes[axis]});
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(nodes[seed].shape)))
    llvm::erase_if(
        members[classes[nodes[seed].firstAxis + axis]],
        [&](auto member) { return nodes[member.first].axis.has_value(); });
}

Sharding Chooser::run(ArrayRef<int64_t> fixed) {
  for (auto [variable, axis] : llvm::zip(getVariables(function), fixed))
    nodes[nodeOf.at(variable)].axis = axis;
  auto seeds = llvm::to_vector(llvm::seq<unsigned>(nodes.size()));
  llvm::sort(seeds, [&](unsigned a, unsigned b) {
    return std::pair(nodes[b].work, a) < std::pair(nodes[a].work, b);
  });
  for (unsigned seed : seeds)
    if (!nodes[seed].axis)
      settle(seed);
  for (const Node &node : nodes)
    if (node.op)
      sharding.choices[node.op] = {*node.axis,
                                   getCost(node, *node.axis).second};
  for (auto [shape, index] : shapeNodes)
    sharding.axes[shape] = *nodes[index].axis;
  return std::move(sharding);
}

Sharding cel::chooseSharding(func::FuncOp function, int64_t ranks,
                             ArrayRef<int64_t> fixed) {
  return Chooser(function, ranks).run(fixed);
}
