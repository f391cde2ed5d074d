//===- Loop.cpp - Loops and their accesses --------------------------------===//

#include "cel/Dialect/Jit/Analysis/Loop.h"

#include "cel/Dialect/AVOp/IR/AVOp.h"

using namespace mlir;
using namespace mlir::jit;

Loop::Loop(Operation *op)
    : op(isa_and_present<affine::AffineForOp, scf::ForOp>(op) ? op : nullptr) {}

Loop Loop::counting(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getArgNumber() == 0
             ? argument.getOwner()->getParentOp()
             : nullptr;
}

Form Loop::getLower() const {
  auto loop = dyn_cast<affine::AffineForOp>(op);
  if (!loop)
    return Form::of(op->getOperand(0));
  AffineMap map = loop.getLowerBoundMap();
  return Form::of(map.getResult(0), map, loop.getLowerBoundOperands());
}

Form Loop::getUpper() const {
  auto loop = dyn_cast<affine::AffineForOp>(op);
  if (!loop)
    return Form::of(op->getOperand(1));
  AffineMap map = loop.getUpperBoundMap();
  return Form::of(map.getResult(0), map, loop.getUpperBoundOperands());
}

bool Loop::hasBoundsFixedIn(Operation *scope) const {
  return llvm::none_of(op->getOperands().drop_back(op->getNumResults()),
                       [&](Value bound) { return isInside(bound, scope); });
}

Loop Loop::getOnlyChild() const {
  Loop child;
  for (Operation &inner : getBody().without_terminator())
    if (!isRepeatable(&inner, op)) {
      if (child || !Loop(&inner))
        return {};
      child = &inner;
    }
  return child;
}

Loop Loop::recreate(OpBuilder &b, ValueRange inits) const {
  Operation *copy;
  if (auto loop = dyn_cast<affine::AffineForOp>(op))
    copy = affine::AffineForOp::create(
        b, op->getLoc(), loop.getLowerBoundOperands(), loop.getLowerBoundMap(),
        loop.getUpperBoundOperands(), loop.getUpperBoundMap(), 1, inits);
  else
    copy = scf::ForOp::create(b, op->getLoc(), op->getOperand(0),
                              op->getOperand(1), op->getOperand(2), inits);
  copy->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  Loop(copy).getBody().clear();
  return copy;
}

int64_t Loop::getMark(StringRef name) const {
  auto mark = op->getAttrOfType<IntegerAttr>(name);
  return mark ? mark.getInt() : 0;
}

std::optional<Access> Access::get(Operation *op) {
  if (!isa<affine::AffineLoadOp, affine::AffineStoreOp, memref::LoadOp,
           memref::StoreOp>(op))
    return std::nullopt;
  bool writes = op->getNumResults() == 0;
  Access access{op, op->getOperand(writes), {}, writes};
  OperandRange operands = op->getOperands().drop_front(1 + writes);
  if (auto attr = op->getAttrOfType<AffineMapAttr>("map"))
    for (AffineExpr expr : attr.getValue().getResults())
      access.indices.push_back(Form::of(expr, attr.getValue(), operands));
  else
    for (Value index : operands)
      access.indices.push_back(Form::of(index));
  return access;
}

SmallVector<Access, 0> Access::getAll(Operation *scope) {
  SmallVector<Access, 0> accesses;
  scope->walk([&](Operation *op) {
    if (std::optional<Access> access = get(op))
      accesses.push_back(*access);
  });
  return accesses;
}

bool Access::isCheckedIn(Operation *scope) const {
  SetVector<Value> sources(llvm::from_range,
                           op->getOperands().drop_front(1 + writes));
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *source = sources[i].getDefiningOp();
    if (!source || !scope->isAncestor(source))
      continue;
    if (isa<IndexOp>(source))
      return true;
    sources.insert_range(source->getOperands());
  }
  return false;
}

bool jit::isInside(Value value, Operation *scope) {
  return scope->isAncestor(value.getParentBlock()->getParentOp());
}

bool jit::isOutside(const Form &form, Operation *scope) {
  return llvm::none_of(form.terms,
                       [&](auto term) { return isInside(term.first, scope); });
}

bool jit::isWrittenIn(Value memref, Operation *scope) {
  return llvm::any_of(memref.getUsers(), [&](Operation *user) {
    return isa<affine::AffineStoreOp, memref::StoreOp>(user) &&
           scope->isAncestor(user);
  });
}

bool jit::isRepeatable(Operation *op, Operation *scope) {
  if (isa<affine::AffineLoadOp, memref::LoadOp>(op))
    return !isWrittenIn(op->getOperand(0), scope);
  return isa<IndexOp, CheckOp, ExactOp>(op) ||
         (op->getNumRegions() == 0 && isMemoryEffectFree(op));
}

bool jit::isFixedIn(Value value, Operation *scope) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!isInside(sources[i], scope))
      continue;
    Operation *op = sources[i].getDefiningOp();
    if (!op || !isRepeatable(op, scope))
      return false;
    sources.insert_range(op->getOperands());
  }
  return true;
}

SmallVector<Loop> jit::getChildren(Operation *parent) {
  SmallVector<Loop> children;
  parent->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op == parent || !Loop(op))
      return WalkResult::advance();
    children.push_back(op);
    return WalkResult::skip();
  });
  return children;
}

DenseSet<Value> jit::getVarying(Loop loop) {
  DenseSet<Value> varying;
  varying.insert_range(loop.getBody().getArguments());
  auto any = [&](ValueRange values) {
    return llvm::any_of(values, [&](Value x) { return varying.contains(x); });
  };
  auto flow = [&](ValueRange from, ValueRange to, bool always) {
    for (auto [source, target] : llvm::zip(from, to))
      if (always || varying.contains(source))
        varying.insert(target);
  };
  auto visit = [&](Operation *op) {
    if (op == loop)
      return;
    if (Loop inner = op) {
      bool uneven = any(op->getOperands().drop_back(op->getNumResults()));
      if (uneven)
        varying.insert(inner.getIndex());
      flow(inner.getInits(), inner.getCarried(), uneven);
      flow(inner.getYield()->getOperands(), inner.getCarried(), false);
      flow(inner.getCarried(), op->getResults(), false);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          flow(block.getTerminator()->getOperands(), op->getResults(),
               any(op->getOperands()));
    } else if (auto inner = dyn_cast<scf::WhileOp>(op)) {
      scf::ConditionOp test = inner.getConditionOp();
      bool uneven = varying.contains(test.getCondition());
      flow(inner.getInits(), inner.getBeforeArguments(), uneven);
      flow(inner.getYieldOp().getOperands(), inner.getBeforeArguments(), false);
      flow(test.getArgs(), inner.getAfterArguments(), uneven);
      flow(test.getArgs(), op->getResults(), uneven);
    } else if (any(op->getOperands()) || isa<memref::AllocOp>(op)) {
      varying.insert_range(op->getResults());
    }
  };
  for (size_t known = 0; std::exchange(known, varying.size()) != known;)
    loop->walk<WalkOrder::PreOrder>(visit);
  return varying;
}

bool jit::usesAny(Operation *root, const DenseSet<Value> &values) {
  return root
      ->walk([&](Operation *op) {
        return WalkResult(success(llvm::none_of(
            op->getOperands(), [&](Value x) { return values.contains(x); })));
      })
      .wasInterrupted();
}

Value jit::recompute(OpBuilder &b, Value value, Operation *scope,
                     IRMapping &map) {
  if (!map.contains(value) && isInside(value, scope)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      recompute(b, operand, scope, map);
    b.clone(*value.getDefiningOp(), map);
  }
  return map.lookupOrDefault(value);
}

scf::ForOp jit::enterLoop(ImplicitLocOpBuilder &b, Value lower, Value upper) {
  auto loop = scf::ForOp::create(b, lower, upper, makeIndex(b, 1));
  b.setInsertionPointToStart(loop.getBody());
  return loop;
}

std::string jit::getName(Value value) {
  // The result of a loop or a branch is named where it is computed.
  while (Operation *op = value.getDefiningOp()) {
    if (op->getNumRegions() == 0 || isa<scf::WhileOp>(op))
      break;
    unsigned position = cast<OpResult>(value).getResultNumber();
    for (Region &region : op->getRegions())
      if (Value x = region.front().getTerminator()->getOperand(position);
          !isInside(value, op))
        value = x;
  }
  auto name = value.getLoc()->findInstanceOf<NameLoc>();
  if (!name || name.getName().strref().starts_with("#"))
    return "a value";
  return ("`" + name.getName().strref() + "`").str();
}

void jit::explain(Operation *loop, const Twine &text) {
  auto name = loop->getLoc()->findInstanceOf<NameLoc>();
  auto module = loop->getParentOfType<ModuleOp>();
  auto before = module->getAttrOfType<StringAttr>(avop::explanationAttrName);
  module->setAttr(
      avop::explanationAttrName,
      StringAttr::get(module.getContext(),
                      (before ? before.strref() : "") +
                          (name ? name.getName().strref() : "loop") + ": " +
                          text + "\n"));
}

static bool isLinear(AffineMap map) {
  bool linear = true;
  map.walkExprs([&](AffineExpr expr) {
    if (auto binary = dyn_cast<AffineBinaryOpExpr>(expr))
      linear &= expr.getKind() == AffineExprKind::Add ||
                (expr.getKind() == AffineExprKind::Mul &&
                 isa<AffineConstantExpr>(binary.getRHS()));
  });
  return linear;
}

static bool isSupported(Operation *op) {
  auto isMemRef = llvm::IsaPred<BaseMemRefType>;
  if (auto loop = dyn_cast<affine::AffineForOp>(op))
    for (AffineMap map : {loop.getLowerBoundMap(), loop.getUpperBoundMap()})
      if (map.getNumResults() != 1 || !isLinear(map) || loop.getStep() != 1)
        return false;
  if (auto loop = dyn_cast<scf::ForOp>(op))
    if (getConstantIntValue(loop.getStep()) != 1 ||
        !loop.getStep().getType().isIndex())
      return false;
  if (isa<affine::AffineLoadOp, affine::AffineStoreOp>(op))
    return isLinear(op->getAttrOfType<AffineMapAttr>("map").getValue());
  // The canonicalizer leaves these where it finds the size of a result.
  if (isa<memref::CastOp>(op))
    return llvm::all_of(op->getUsers(),
                        llvm::IsaPred<memref::ExtractAlignedPointerAsIndexOp>);
  if (isa<memref::LoadOp, memref::StoreOp, memref::DimOp, memref::AllocOp,
          memref::ExtractAlignedPointerAsIndexOp, func::FuncOp>(op))
    return true;
  return llvm::none_of(op->getOperandTypes(), isMemRef) &&
         llvm::none_of(op->getResultTypes(), isMemRef) &&
         (op->getNumRegions() == 0
              ? isMemoryEffectFree(op) || isa<JitDialect>(op->getDialect())
              : Loop(op) || isa<scf::IfOp, scf::WhileOp, ChunksOp>(op));
}

LogicalResult jit::verifyLoops(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (function
            .walk([](Operation *op) -> WalkResult {
              if (isSupported(op))
                return success();
              return op->emitOpError(
                  "is not supported in jitted loops; expected loops of step 1, "
                  "linear maps, and memrefs that are only loaded and stored");
            })
            .wasInterrupted())
      return failure();
  return success();
}

Value jit::makeInteger(ImplicitLocOpBuilder &b, Type type, int64_t value) {
  TypedAttr attr = b.getIntegerAttr(getElementTypeOrSelf(type), value);
  if (auto vector = dyn_cast<VectorType>(type))
    attr = DenseElementsAttr::get(vector, Attribute(attr));
  return arith::ConstantOp::create(b, attr);
}
