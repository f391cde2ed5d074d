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
/// Every rank may compute all of a field this small.
static constexpr int64_t maxCopiedElements = 64;
/// Bounds the recursion through ops that have no choice.
static constexpr unsigned maxDepth = 32;

ArrayRef<int64_t> cel::getFourierAxes(Operation *op) {
  return llvm::TypeSwitch<Operation *, ArrayRef<int64_t>>(op)
      .Case<FtOp, IftOp>([](auto transform) { return transform.getAxes(); })
      .Default(ArrayRef<int64_t>());
}

/// An axis survives a reshape if it is only split or merged with later ones.
static int64_t followReshape(ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                             int64_t axis) {
  for (auto [index, extent] : llvm::enumerate(from))
    if (extent > 1 && to[axis] > 1 &&
        llvm::product_of(from.take_front(index)) ==
            llvm::product_of(to.take_front(axis)) &&
        std::max(extent, to[axis]) % std::min(extent, to[axis]) == 0)
      return static_cast<int64_t>(index);
  return whole;
}

int64_t cel::getOperandAxis(Operation *op, int64_t axis, unsigned operand) {
  if (axis == whole)
    return whole;
  ArrayRef<int64_t> from = getShape(op->getOperand(0));
  if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    int64_t index =
        llvm::find(broadcast.getAxes(), axis) - broadcast.getAxes().begin();
    return index < std::ssize(from) && from[index] > 1 ? index : whole;
  }
  if (auto lookup = dyn_cast<GatherOp>(op)) {
    bool along = axis == lookup.getAxisAttr().getInt();
    return operand == 0 ? (along ? whole : axis) : along ? 1 : whole;
  }
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return transpose.getAxes()[axis];
  if (isa<ReshapeOp>(op))
    return followReshape(from, getShape(op->getResult(0)), axis);
  return axis;
}

int64_t cel::getResultAxis(Operation *op, int64_t axis) {
  auto sum = dyn_cast<ReduceOp>(op);
  if (isa<DotOp>(op) || (sum && llvm::is_contained(sum.getAxes(), axis)))
    return whole;
  return sum ? axis - llvm::count_if(sum.getAxes(),
                                     [&](int64_t a) { return a < axis; })
             : axis;
}

namespace {
/// How a node reads a parameter or another node's field.
struct Edge {
  Value source;
  /// For each of the node's axes: the source's, and by how many planes views
  /// displace it.
  Indices axes, shifts;
  double size;
};

/// An op with a choice, or all variables and results of one shape.
struct Node {
  Operation *op;
  ArrayRef<int64_t> shape;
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
  unsigned addNode(Operation *op, Value domain, double factor);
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

static Edge startEdge(Value source, Operation *user, size_t rank,
                      unsigned operand = 0) {
  Edge edge{source, {}, Indices(rank, 0), getSize(source)};
  for (int64_t axis : llvm::seq(static_cast<int64_t>(rank)))
    edge.axes.push_back(user ? getOperandAxis(user, axis, operand) : axis);
  return edge;
}

static int64_t getShift(Operation *op, int64_t axis) {
  int64_t extent = getShape(op->getResult(0))[axis];
  return llvm::TypeSwitch<Operation *, int64_t>(op)
      .Case<SliceOp, PadOp>([&](auto view) {
        int64_t other = getShape(view.getInput())[axis];
        int64_t stride = view.getStrides()[axis];
        int64_t unused =
            std::max(extent, other) - std::min(extent, other) * stride;
        return std::abs(unused);
      })
      .Case([&](RollOp roll) {
        int64_t shift = wrap(roll.getShifts()[axis], extent);
        return std::min(shift, extent - shift);
      })
      .Default(int64_t{0});
}

unsigned Chooser::addNode(Operation *op, Value domain, double factor) {
  nodes.push_back({op, getShape(domain), factor * getSize(domain), numAxes});
  classes.grow(numAxes += getShape(domain).size());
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
    for (Value operand : op->getOperands()) {
      Edge next = edge;
      next.source = operand;
      for (auto [axis, shift] : llvm::zip(next.axes, next.shifts)) {
        shift += axis == whole ? 0 : getShift(op, axis);
        axis = getOperandAxis(op, axis);
      }
      addEdges(index, std::move(next), seen);
    }
    return;
  }
  Node &node = nodes[index];
  if (producer != nodeOf.end()) {
    Node &source = nodes[producer->second];
    source.users.push_back(index);
    for (auto [own, read] : llvm::enumerate(edge.axes))
      for (int64_t axis : llvm::seq<int64_t>(std::ssize(source.shape)))
        if (read != whole &&
            read == (source.op ? getResultAxis(source.op, axis) : axis) &&
            !(node.op && llvm::is_contained(getFourierAxes(node.op), own)))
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
  if (depth <= maxDepth &&
      (isa<BroadcastOp, TransposeOp, ReshapeOp, SliceOp, PadOp, RollOp,
           ConstantOp>(op) ||
       (constant && op->hasTrait<Pointwise>() && !getShape(result).empty()))) {
    depths[result] = depth;
    return;
  }
  Value domain = isa<ReduceOp, DotOp>(op) ? op->getOperand(0) : result;
  unsigned index = addNode(op, domain,
                           (constant ? onceCost : 1) *
                               (isa<FtOp, IftOp>(op) ? fourierCost : 1));
  std::set<std::pair<void *, Indices>> seen;
  for (auto [number, operand] :
       llvm::enumerate(op->getOperands().drop_back(isa<GatherOp>(op))))
    addEdges(index, startEdge(operand, op, getShape(domain).size(), number),
             seen);
  nodeOf[result] = index;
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
      sharding.constants.insert(op.getResult(0));
    addOp(&op);
  }
  for (Value result : body.getTerminator()->getOperands()) {
    std::set<std::pair<void *, Indices>> seen;
    addEdges(getShapeNode(result),
             startEdge(result, nullptr, getShape(result).size()), seen);
  }
  classes.compress();
  members.resize(classes.getNumClasses());
  for (auto [index, node] : llvm::enumerate(nodes))
    for (int64_t axis : llvm::seq<int64_t>(std::ssize(node.shape)))
      members[classes[node.firstAxis + axis]].emplace_back(index, axis);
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
  else if (source.axis && source.op)
    held = getResultAxis(source.op, held);
  if (moved != 0 && read != whole && held == read)
    moved = std::min(share, static_cast<double>(edge.shifts[axis]) /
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
  auto getDirectCost = [&](int64_t axis) {
    double cost = node.work * getShare(node.shape, axis) *
                  (1 + axisBias * static_cast<double>(axis));
    for (const Edge &edge : node.edges)
      cost += getCost(edge, axis);
    return cost;
  };
  if (!node.op || !llvm::is_contained(getFourierAxes(node.op), axis))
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
  if (node.shape.empty() ||
      (node.op && node.shape.size() == 1 && !getFourierAxes(node.op).empty()))
    return {whole};
  Indices candidates = getOtherAxes({}, std::ssize(node.shape));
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
    else
      sharding.axes[node.shape] = *node.axis;
  return std::move(sharding);
}

Sharding cel::chooseSharding(func::FuncOp function, int64_t ranks,
                             ArrayRef<int64_t> fixed) {
  return Chooser(function, ranks).run(fixed);
}
