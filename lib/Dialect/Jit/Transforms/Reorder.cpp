//===- Reorder.cpp - Distribution and interchange -------------------------===//
//
// Distribution follows Allen and Kennedy: each strongly connected component of
// the dependence graph can become a loop of its own, in topological order.
//
//===----------------------------------------------------------------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/SCCIterator.h"

namespace mlir::jit {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#define GEN_PASS_DEF_INTERCHANGEPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using llvm::BitVector;

/// Every pair of statements and of accesses is tested, so their numbers bound
/// the compile time.
static constexpr size_t maxStatements = 100, maxAccesses = 200;
/// A shorter loop gains too little from vectors or threads to be distributed.
static constexpr double minDistributedTrips = 8;
/// A shorter inner loop counts as a plain statement, and not as a nest.
static constexpr double minNestedTrips = 16;
/// In elements. A stride that is not constant is assumed to be long.
static constexpr int64_t unknownStride = 4096;

//===----------------------------------------------------------------------===//
// Distribution
//===----------------------------------------------------------------------===//

namespace {
struct Node {
  SmallVector<Node *> children;
};
} // namespace

// NOLINTBEGIN(custom-value-naming)
template <> struct llvm::GraphTraits<Node *> {
  using NodeRef = Node *;
  using ChildIteratorType = Node **;
  static Node *getEntryNode(Node *root) { return root; }
  static Node **child_begin(Node *node) { return node->children.begin(); }
  static Node **child_end(Node *node) { return node->children.end(); }
};
// NOLINTEND(custom-value-naming)

/// The strongly connected components in topological order. Ties go to the one
/// with the earliest statement, to stay close to the source.
static SmallVector<BitVector> sortComponents(ArrayRef<BitVector> successors) {
  // The root reaches every statement, so its own component comes last.
  std::vector<Node> nodes(successors.size());
  Node root;
  for (auto [node, targets] : llvm::zip(nodes, successors)) {
    root.children.push_back(&node);
    for (unsigned target : targets.set_bits())
      node.children.push_back(&nodes[target]);
  }
  SmallVector<BitVector> componentOf(nodes.size());
  for (auto scc = llvm::scc_begin(&root); scc->front() != &root; ++scc) {
    BitVector component(nodes.size());
    for (Node *node : *scc)
      component.set(node - nodes.data());
    for (unsigned member : component.set_bits())
      componentOf[member] = component;
  }

  SmallVector<BitVector> sorted;
  for (BitVector left(nodes.size(), true); left.any();
       left.reset(sorted.back())) {
    auto isReady = [&](unsigned node) {
      const BitVector &component = componentOf[node];
      return llvm::all_of(left.set_bits(), [&](unsigned other) {
        return component[other] || !successors[other].anyCommon(component);
      });
    };
    sorted.push_back(componentOf[*llvm::find_if(left.set_bits(), isReady)]);
  }
  return sorted;
}

namespace {
/// The dependence graph of a loop. Its statements are the carried values, and
/// then each op that cannot be recomputed wherever it is needed.
class Graph {
public:
  explicit Graph(Loop loop);
  /// Sets of statements, in an order in which each can be a loop of its own.
  SmallVector<BitVector> partition();
  void buildLoop(OpBuilder &b, const BitVector &piece) const;
  size_t size() const { return ops.size(); }

private:
  void addOperand(unsigned node, Value value);
  void addDependences();
  bool isSerial(const BitVector &piece) const;
  bool hasNest(const BitVector &piece, bool deep) const;
  bool shouldFuse(const BitVector &first, const BitVector &second) const;

  Loop loop;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, unsigned> nodes;
  SmallVector<DenseSet<Operation *>> repeated;
  /// From each statement to those that must follow it, and to those that must
  /// do so in a later iteration.
  SmallVector<BitVector> successors, carries;
};
} // namespace

Graph::Graph(Loop loop) : loop(loop), ops(loop->getNumResults()) {
  for (Operation &op : loop.getBody().without_terminator())
    if (!isRepeatable(&op, loop) || (op.use_empty() && !isPure(&op))) {
      nodes[&op] = ops.size();
      ops.push_back(&op);
    }
  repeated.resize(size());
  successors.assign(size(), BitVector(size()));
  carries = successors;
}

/// An SSA value cannot pass between two loops, so its definition and its use
/// get edges in both directions.
void Graph::addOperand(unsigned node, Value value) {
  if (value.getParentBlock() != &loop.getBody() || value == loop.getIndex())
    return;
  Operation *op = value.getDefiningOp();
  if (!op || nodes.contains(op)) {
    unsigned source =
        op ? nodes[op] : cast<BlockArgument>(value).getArgNumber() - 1;
    successors[node].set(source);
    successors[source].set(node);
  } else if (repeated[node].insert(op).second) {
    for (Value operand : op->getOperands())
      addOperand(node, operand);
  }
}

void Graph::addDependences() {
  SmallVector<SmallVector<Access, 0>> accesses(size());
  for (auto [node, op] : llvm::enumerate(ops)) {
    if (!op) {
      addOperand(node, loop.getYield()->getOperand(node));
      carries[node][node] = !Reduction::match(loop, node).kind;
      continue;
    }
    accesses[node] = Access::getAll(op);
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        addOperand(node, operand);
    });
  }
  for (unsigned from : llvm::seq(size()))
    for (unsigned to : llvm::seq(size()))
      for (const Access &first : accesses[from])
        for (const Access &second : accesses[to]) {
          if (!carries[from][to] &&
              mayConflict(first, second, loop, {{loop, 1, std::nullopt}}))
            carries[from].set(to);
          if (carries[from][to] ||
              (from < to && !successors[from][to] &&
               mayConflict(first, second, loop, {{loop, 0, 0}})))
            successors[from].set(to);
        }
}

bool Graph::isSerial(const BitVector &piece) const {
  return llvm::any_of(piece.set_bits(), [&](unsigned node) {
    return carries[node].anyCommon(piece);
  });
}

bool Graph::hasNest(const BitVector &piece, bool deep) const {
  return llvm::any_of(piece.set_bits(), [&](unsigned node) {
    return Loop(ops[node]) && guessTrips(ops[node]) >= minNestedTrips &&
           (!deep || !getChildren(ops[node]).empty());
  });
}

/// Neighbours stay in one loop, unless that would make a parallel one serial,
/// or keep a deep nest from being a perfect one that can be interchanged.
bool Graph::shouldFuse(const BitVector &first, const BitVector &second) const {
  BitVector both = first;
  both |= second;
  if (isSerial(both))
    return isSerial(first) && isSerial(second);
  return !(hasNest(both, /*deep=*/true) && hasNest(first, /*deep=*/false) &&
           hasNest(second, /*deep=*/false));
}

SmallVector<BitVector> Graph::partition() {
  addDependences();
  SmallVector<BitVector> pieces;
  for (const BitVector &component : sortComponents(successors))
    if (!pieces.empty() && shouldFuse(pieces.back(), component))
      pieces.back() |= component;
    else
      pieces.push_back(component);
  return pieces;
}

void Graph::buildLoop(OpBuilder &b, const BitVector &piece) const {
  OpBuilder::InsertionGuard guard(b);
  DenseSet<Operation *> kept;
  SmallVector<unsigned> positions;
  SmallVector<Value> inits, yields;
  for (unsigned node : piece.set_bits()) {
    kept.insert_range(repeated[node]);
    if (ops[node]) {
      kept.insert(ops[node]);
    } else {
      positions.push_back(node);
      inits.push_back(loop.getInits()[node]);
    }
  }
  Loop copy = loop.recreate(b, inits);
  IRMapping map;
  map.map(loop.getIndex(), copy.getIndex());
  for (auto [i, position] : llvm::enumerate(positions)) {
    map.map(loop.getCarried()[position], copy.getCarried()[i]);
    loop->getResult(position).replaceAllUsesWith(copy->getResult(i));
  }
  b.setInsertionPointToStart(&copy.getBody());
  for (Operation &op : loop.getBody())
    if (kept.contains(&op))
      b.clone(op, map);
  for (unsigned position : positions)
    yields.push_back(
        map.lookupOrDefault(loop.getYield()->getOperand(position)));
  buildYield(b, copy, yields);
}

static void distribute(Loop loop) {
  Graph graph(loop);
  if (graph.size() < 2 || graph.size() > maxStatements ||
      guessTrips(loop) < minDistributedTrips ||
      Access::getAll(loop).size() > maxAccesses || hasOrderedExit(loop))
    return;
  SmallVector<BitVector> pieces = graph.partition();
  if (pieces.size() < 2)
    return;
  explain(loop, "distributed into " + Twine(pieces.size()) + " loops");
  OpBuilder b(loop);
  for (const BitVector &piece : pieces)
    graph.buildLoop(b, piece);
  loop->erase();
}

//===----------------------------------------------------------------------===//
// Interchange
//===----------------------------------------------------------------------===//

/// The sum of the log strides along `loop`, with stores counted twice. The loop
/// with the least has the best locality, and should be innermost.
static double getSpread(Loop loop, ArrayRef<Access> accesses) {
  DenseSet<Value> varying = getVarying(loop);
  double spread = 0;
  for (const Access &access : accesses)
    spread +=
        std::log2(
            1 + std::abs(
                    getStride(access, loop, varying).value_or(unknownStride))) *
        (1 + access.writes);
  return spread;
}

/// Returns the new outermost loop.
static Loop permute(ArrayRef<Loop> band, ArrayRef<Loop> order) {
  OpBuilder b(band.front());
  SmallVector<Loop> copies;
  for (Loop loop : order) {
    Loop copy = copies.emplace_back(loop.recreate(b, {}));
    buildYield(b, copy, {});
    b.setInsertionPoint(copy.getYield());
  }
  for (auto [loop, copy] : llvm::zip(order, copies))
    loop.getIndex().replaceAllUsesWith(copy.getIndex());
  for (Loop loop : band)
    for (Operation &op :
         llvm::make_early_inc_range(loop.getBody().without_terminator()))
      if (!llvm::is_contained(band, &op))
        op.moveBefore(copies.back().getYield());
  band.front()->erase();
  return copies.front();
}

static void interchange(Loop root) {
  SmallVector<Loop> band;
  for (Loop loop = root;
       loop && !loop->getNumResults() && loop.hasBoundsFixedIn(root);
       loop = loop.getOnlyChild())
    band.push_back(loop);
  SmallVector<Access, 0> accesses = Access::getAll(root);
  if (band.size() > 1 && accesses.size() <= maxAccesses &&
      !hasOrderedExit(root)) {
    // A loop in which every dependence has distance 0 can move to any depth.
    std::multimap<double, Loop> free;
    SmallVector<Loop> order;
    for (Loop loop : band) {
      bool crossed = llvm::any_of(accesses, [&](const Access &first) {
        return llvm::any_of(accesses, [&](const Access &second) {
          return mayConflict(first, second, root, {{loop, 1, std::nullopt}});
        });
      });
      if (crossed)
        order.push_back(loop);
      else
        free.emplace(-getSpread(loop, accesses), loop);
    }

    for (auto [spread, loop] : llvm::reverse(free))
      order.insert(order.begin(), loop);
    for (auto [before, loop] : llvm::enumerate(band))
      if (size_t now = llvm::find(order, loop) - order.begin(); now != before)
        explain(loop, Twine("interchanged ") +
                          (now < before ? "outwards" : "inwards"));
    if (order != band)
      root = permute(band, order);
  }
  llvm::for_each(getChildren(root), interchange);
}

namespace {
struct Distribute : LoopPass<jit::impl::DistributePassBase<Distribute>> {
  void run(func::FuncOp function) override {
    llvm::for_each(getLoops(function), distribute);
  }
};

struct Interchange : LoopPass<jit::impl::InterchangePassBase<Interchange>> {
  void run(func::FuncOp function) override {
    llvm::for_each(getChildren(function), interchange);
  }
};
} // namespace
