//===- Scalars.cpp - Load forwarding and scalar promotion -----------------===//

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"
#include "cel/Dialect/Jit/Analysis/Facts.h"

namespace mlir::jit {
#define GEN_PASS_DEF_FORWARDPASS
#define GEN_PASS_DEF_PROMOTEPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

/// Up to this many cheap ops cost less than a branch around them.
static constexpr size_t maxSpeculatedOps = 8;
/// Bound the compile time, which is quadratic in the available loads and
/// checks, and in a loop's accesses.
static constexpr size_t maxAvailable = 500, maxPromotedAccesses = 400;

static std::optional<Form> findSize(const Access &access, unsigned axis) {
  if (!access.getType().isDynamicDim(axis))
    return access.getType().getDimSize(axis);
  if (auto alloc = access.memref.getDefiningOp<memref::AllocOp>())
    return Form::of(
        alloc->getOperand(alloc.getType().getDynamicDimIndex(axis)));
  for (Operation *user : access.memref.getUsers())
    if (auto dim = dyn_cast<memref::DimOp>(user);
        dim && dim.getConstantIndex() == axis)
      return Form::atom(dim);
  return std::nullopt;
}

/// Whether the element is invariant in `scope` and provably in range, so that
/// it may be accessed even if `scope` would not.
static bool existsBefore(const Access &access, Operation *scope) {
  for (auto [axis, index] : llvm::enumerate(access.indices)) {
    if (!isOutside(index, scope))
      return false;
    std::optional<Form> size = findSize(access, axis);
    if (!size || !proveNonnegative(index, scope, /*level=*/2) ||
        !proveNonnegative(*size - index - 1, scope, /*level=*/2))
      return false;
  }
  return true;
}

//===----------------------------------------------------------------------===//
// Forwarding
//===----------------------------------------------------------------------===//

namespace {
/// A load or a check whose result is available, with its operands as forms.
struct Known {
  Operation *op;
  Value memref;
  SmallVector<Form, 2> operands;
};
} // namespace

static bool isSameWork(const Known &x, const Known &y) {
  if (x.op->getName() != y.op->getName() || x.memref != y.memref ||
      x.operands != y.operands)
    return false;
  if (auto exact = dyn_cast<ExactOp>(x.op))
    return exact.getKind() == cast<ExactOp>(y.op).getKind();
  return !isa<CheckOp>(x.op) || x.op->getOperands() == y.op->getOperands();
}

/// Whether `condition` compares data. The processor then cannot predict it, and
/// it tells the dependence test nothing about loop indices.
static bool comparesData(Value condition) {
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare)
    return condition.getDefiningOp<arith::CmpFOp>();
  return llvm::any_of(compare->getOperands(), [](Value x) {
    return x.getDefiningOp() && Access::get(x.getDefiningOp());
  });
}

/// The stores that end both sides of `branch`, if they are to one element.
static SmallVector<Access, 2> findCommonStore(scf::IfOp branch) {
  SmallVector<Access, 2> stores;
  for (Region &region : branch->getRegions())
    if (Operation *last =
            region.empty() ? nullptr : region.front().back().getPrevNode())
      if (std::optional<Access> access = Access::get(last);
          access && access->writes)
        stores.push_back(*access);
  if (stores.size() != 2 || !stores[0].isSameElement(stores[1]))
    stores.clear();
  return stores;
}

/// Hoists the ops of a cheap branch, which the canonicalizer then turns into
/// selects.
static void speculate(scf::IfOp branch) {
  SmallVector<Access, 2> stores = findCommonStore(branch);
  SmallVector<Operation *> ops;
  for (Region &region : branch->getRegions())
    for (Block &block : region)
      llvm::append_range(ops,
                         llvm::make_pointer_range(block.without_terminator()));
  for (const Access &store : stores)
    llvm::erase(ops, store.op);
  auto isCheap = [&](Operation *op) {
    if (std::optional<Access> access = Access::get(op))
      return !access->writes && !stores.empty() &&
             comparesData(branch.getCondition()) &&
             existsBefore(*access, branch);
    return op->getNumRegions() == 0 && isPure(op) &&
           !isa<MathOp, arith::DivFOp, arith::RemFOp, math::SqrtOp>(op);
  };
  if (ops.size() > maxSpeculatedOps * (stores.empty() ? 1 : 2) ||
      !llvm::all_of(ops, isCheap))
    return;
  for (Operation *op : ops)
    op->moveBefore(branch);
  if (stores.empty())
    return;
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  stores[0].op->setOperand(
      0, arith::SelectOp::create(b, branch.getCondition(),
                                 stores[0].op->getOperand(0),
                                 stores[1].op->getOperand(0)));
  stores[0].op->moveBefore(branch);
  stores[1].op->erase();
}

static void forward(Block &block, SmallVector<Known> known) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (op.getNumRegions()) {
      SmallVector<Known> before = known;
      llvm::erase_if(known, [&](const Known &item) {
        return item.memref && isWrittenIn(item.memref, &op);
      });
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          forward(inner, isa<scf::IfOp>(op) ? before : known);
      if (auto branch = dyn_cast<scf::IfOp>(op))
        speculate(branch);
      continue;
    }
    Known item{&op, nullptr, {}};
    if (std::optional<Access> access = Access::get(&op)) {
      item = {&op, access->memref, access->indices};
      if (access->writes) {
        llvm::erase_if(known, [&](const Known &old) {
          return old.memref == item.memref &&
                 llvm::equal(old.operands, item.operands,
                             [](const Form &x, const Form &y) {
                               return x == y || !(x - y).isConstant();
                             });
        });
        continue;
      }
    } else if (isa<IndexOp, ExactOp>(op)) {
      item.operands = {Form::of(op.getOperand(0)), Form::of(op.getOperand(1))};
    } else if (!isa<CheckOp>(op)) {
      continue;
    }
    auto *same = llvm::find_if(
        known, [&](const Known &old) { return isSameWork(old, item); });
    if (same != known.end()) {
      op.replaceAllUsesWith(same->op);
      op.erase();
    } else if (known.size() < maxAvailable) {
      known.push_back(item);
    }
  }
}

//===----------------------------------------------------------------------===//
// Promotion
//===----------------------------------------------------------------------===//

/// Replaces the accesses in `block`, and makes it yield the element as well.
static void carryThroughBlock(Block &block, Value current,
                              const DenseSet<Operation *> &accesses) {
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator()))
    current = carryThrough(&op, current, accesses);
  Operation *yield = block.getTerminator();
  yield->insertOperands(yield->getNumOperands(), current);
}

Value jit::carryThrough(Operation *op, Value current,
                        const DenseSet<Operation *> &accesses) {
  if (accesses.contains(op)) {
    if (op->getNumResults())
      op->getResult(0).replaceAllUsesWith(current);
    else
      current = op->getOperand(0);
    op->erase();
    return current;
  }
  if (!op->walk([&](Operation *inner) {
           return WalkResult(failure(accesses.contains(inner)));
         }).wasInterrupted())
    return current;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Operation *wider;
  if (Loop loop = op) {
    SmallVector<Value> inits(loop.getInits());
    inits.push_back(current);
    wider = loop.recreate(b, inits);
    current = loop.getBody().addArgument(current.getType(), current.getLoc());
  } else {
    SmallVector<Type> types(op->getResultTypes());
    types.push_back(current.getType());
    wider = scf::IfOp::create(b, types, op->getOperand(0),
                              /*addThenBlock=*/false, /*addElseBlock=*/false);
  }
  for (auto [from, to] : llvm::zip(op->getRegions(), wider->getRegions())) {
    to.takeBody(from);
    if (to.empty()) {
      b.createBlock(&to);
      scf::YieldOp::create(b);
    }
    carryThroughBlock(to.front(), current, accesses);
  }
  op->replaceAllUsesWith(wider->getResults().drop_back());
  op->erase();
  return wider->getResults().back();
}

/// Removes a store to the element just before the loop, and returns its value.
static Value takeStored(const Access &element, Loop loop) {
  for (Operation *op = loop; (op = op->getPrevNode());) {
    if (std::optional<Access> access = Access::get(op);
        access && access->writes && access->isSameElement(element)) {
      Value value = op->getOperand(0);
      op->erase();
      return value;
    }
    if (op->getNumRegions() ||
        llvm::is_contained(op->getOperands(), element.memref))
      break;
  }
  return nullptr;
}

/// Returns the loop that takes the place of `loop`, or null.
static Loop promoteOne(Loop loop) {
  SmallVector<Access, 0> all = Access::getAll(loop);
  if (all.size() > maxPromotedAccesses || hasOrderedExit(loop))
    return {};
  for (const Access &store : all) {
    if (!store.writes || isInside(store.memref, loop) ||
        !existsBefore(store, loop))
      continue;
    DenseSet<Operation *> accesses;
    // Promotion makes a conditional store unconditional, so it is applied only
    // to an element that the loop both reads and writes.
    bool updated = false;
    if (llvm::any_of(all,
                     [&](const Access &other) {
                       if (!other.isSameElement(store))
                         return mayConflict(store, other, loop, {}) ||
                                (other.memref == store.memref &&
                                 store.op->getBlock() != &loop.getBody());
                       accesses.insert(other.op);
                       updated |= !other.writes;
                       auto around = other.op->getParentOfType<scf::WhileOp>();
                       return around && loop->isAncestor(around);
                     }) ||
        !updated)
      continue;
    Value memref = store.memref;
    ImplicitLocOpBuilder b(store.op->getLoc(), loop);
    auto indices = llvm::map_to_vector(
        store.indices, [&](const Form &index) { return index.build(b); });
    Value first = takeStored(store, loop);
    if (!first)
      first = memref::LoadOp::create(b, memref, indices);
    Value last = carryThrough(loop, first, accesses);
    b.setInsertionPointAfterValue(last);
    memref::StoreOp::create(b, last, memref, indices);
    return last.getDefiningOp();
  }
  return {};
}

namespace {
struct Forward : LoopPass<jit::impl::ForwardPassBase<Forward>> {
  void run(func::FuncOp function) override { forward(function.front(), {}); }
};

struct Promote : LoopPass<jit::impl::PromotePassBase<Promote>> {
  void run(func::FuncOp function) override {
    for (Loop loop : getLoops(function))
      while (loop)
        loop = promoteOne(loop);
  }
};
} // namespace
