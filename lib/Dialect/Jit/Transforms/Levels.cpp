//===- Levels.cpp - Raising to affine, lowering and flattening ------------===//

#include "Detail.h"

namespace mlir::jit {
#define GEN_PASS_DEF_RAISEAFFINEPASS
#define GEN_PASS_DEF_LOWERAFFINEPASS
#define GEN_PASS_DEF_FLATTENPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;

namespace {
struct Application {
  AffineMap map;
  SmallVector<Value> operands;
};
} // namespace

static std::optional<Application> makeAffine(ArrayRef<Form> forms,
                                             MLIRContext *context) {
  SmallVector<Value> dims, symbols;
  SmallVector<AffineExpr> results;
  for (const Form &form : forms) {
    AffineExpr sum = getAffineConstantExpr(form.constant, context);
    for (auto [atom, factor] : form.terms) {
      Value value = atom;
      if (isa<func::FuncOp>(value.getParentBlock()->getParentOp())) {
        OpBuilder b(context);
        b.setInsertionPointAfterValue(value);
        if (!value.getType().isIndex())
          value = arith::IndexCastOp::create(b, value.getLoc(),
                                             b.getIndexType(), value);
        sum = sum + getAffineSymbolExpr(symbols.size(), context) * factor;
        symbols.push_back(value);
      } else if (affine::isAffineForInductionVar(value)) {
        sum = sum + getAffineDimExpr(dims.size(), context) * factor;
        dims.push_back(value);
      } else {
        return std::nullopt;
      }
    }
    results.push_back(sum);
  }
  auto map = AffineMap::get(dims.size(), symbols.size(), results, context);
  dims.append(symbols);
  return Application{map, dims};
}

static void replace(Operation *old, Operation *fresh) {
  old->replaceAllUsesWith(fresh);
  old->erase();
}

static void replaceLoop(Loop old, Loop fresh) {
  fresh->setDiscardableAttrs(old->getDiscardableAttrDictionary());
  fresh->getRegion(0).takeBody(old->getRegion(0));
  Operation *yield = fresh.getYield();
  OpBuilder b(yield);
  buildYield(b, fresh, yield->getOperands());
  yield->erase();
  replace(old, fresh);
}

static void raise(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  SmallVector<Loop> loops = getLoops(function);
  for (Loop loop : llvm::reverse(loops)) {
    auto lower = makeAffine(loop.getLower(), context);
    auto upper = makeAffine(loop.getUpper(), context);
    ImplicitLocOpBuilder b(loop->getLoc(), loop);
    if (lower && upper)
      replaceLoop(loop, affine::AffineForOp::create(
                            b, lower->operands, lower->map, upper->operands,
                            upper->map, 1, loop.getInits())
                            .getOperation());
  }
  function.walk([&](Operation *op) {
    std::optional<Access> access = Access::get(op);
    auto place = access ? makeAffine(access->indices, context) : std::nullopt;
    // An affine map would cut the access loose from its check.
    if (!place || access->isCheckedIn(function))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (access->writes)
      replace(op, affine::AffineStoreOp::create(b, op->getOperand(0),
                                                access->memref, place->map,
                                                place->operands));
    else
      replace(op, affine::AffineLoadOp::create(b, access->memref, place->map,
                                               place->operands));
  });
}

static void replaceAccess(ImplicitLocOpBuilder &b, Operation *op, Value memref,
                          ValueRange indices) {
  if (op->getNumResults())
    replace(op, memref::LoadOp::create(b, memref, indices));
  else
    replace(op, memref::StoreOp::create(b, op->getOperand(0), memref, indices));
}

static void lower(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (isa<affine::AffineForOp>(op)) {
    Loop loop = op;
    Value lower = loop.getLower().build(b), upper = loop.getUpper().build(b);
    replaceLoop(loop, scf::ForOp::create(b, lower, upper, makeIndex(b, 1),
                                         loop.getInits())
                          .getOperation());
  } else if (isa<affine::AffineLoadOp, affine::AffineStoreOp>(op)) {
    Access access = *Access::get(op);
    replaceAccess(b, op, access.memref,
                  llvm::map_to_vector(access.indices, [&](const Form &index) {
                    return index.build(b);
                  }));
  }
}

//===----------------------------------------------------------------------===//
// Flattening
//===----------------------------------------------------------------------===//

static void flattenUses(Value memref, ArrayRef<Value> sizes,
                        ArrayRef<Value> strides, Type flat) {
  memref.setType(flat);
  for (Operation *op : llvm::to_vector(memref.getUsers())) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (auto dim = dyn_cast<memref::DimOp>(op)) {
      dim.replaceAllUsesWith(sizes[*dim.getConstantIndex()]);
      dim.erase();
    } else if (isa<memref::CastOp>(op)) {
      op->getResult(0).replaceAllUsesWith(memref);
      op->erase();
    } else if (isa<memref::LoadOp, memref::StoreOp>(op)) {
      auto offset = OffsetOp::create(
          b, b.getIndexType(), op->getOperands().take_back(strides.size()),
          sizes, strides, nullptr);
      offset->setDiscardableAttrs(op->getDiscardableAttrDictionary());
      replaceAccess(b, op, memref, offset.getResult());
    }
  }
}

static LogicalResult flattenArguments(func::FuncOp function) {
  Block &entry = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &entry);
  function.removeArgAttrsAttr();
  for (BlockArgument argument : llvm::to_vector(entry.getArguments())) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type)
      continue;
    SmallVector<int64_t> strides;
    int64_t offset;
    if (failed(type.getStridesAndOffset(strides, offset)) || offset)
      return function.emitOpError()
             << "takes " << type << "; expected strides and no offset";
    unsigned position = argument.getArgNumber();
    auto getValue = [&](int64_t number) -> Value {
      if (ShapedType::isStatic(number))
        return makeIndex(b, number);
      return entry.insertArgument(++position, b.getIndexType(), b.getLoc());
    };
    b.setInsertionPointToStart(&entry);
    auto sizes = llvm::map_to_vector(type.getShape(), getValue);
    flattenUses(argument, sizes, llvm::map_to_vector(strides, getValue),
                MemRefType::get(ShapedType::kDynamic, type.getElementType()));
  }
  function.setType(
      b.getFunctionType(entry.getArgumentTypes(), function.getResultTypes()));
  return success();
}

static void flatten(memref::AllocOp alloc) {
  ImplicitLocOpBuilder b(alloc.getLoc(), alloc);
  MemRefType type = alloc.getType();
  SmallVector<Value> sizes, strides(type.getRank());
  for (auto [axis, size] : llvm::enumerate(type.getShape()))
    sizes.push_back(ShapedType::isStatic(size)
                        ? makeIndex(b, size)
                        : alloc->getOperand(type.getDynamicDimIndex(axis)));
  Value count = makeIndex(b, 1);
  for (auto [size, stride] : llvm::reverse(llvm::zip(sizes, strides)))
    count = b.createOrFold<arith::MulIOp>(size, stride = count);
  alloc.getDynamicSizesMutable().assign(count);
  flattenUses(alloc, sizes, strides,
              MemRefType::get(ShapedType::kDynamic, type.getElementType()));
}

namespace {
struct Raise : LoopPass<jit::impl::RaiseAffinePassBase<Raise>> {
  void run(func::FuncOp function) override { raise(function); }
};

struct Lower : LoopPass<jit::impl::LowerAffinePassBase<Lower>> {
  void run(func::FuncOp function) override { function.walk(lower); }
};

struct Flatten : LoopPass<jit::impl::FlattenPassBase<Flatten>> {
  void run(func::FuncOp function) override {
    function.walk(lower);
    if (failed(flattenArguments(function)))
      return signalPassFailure();
    SmallVector<memref::AllocOp> allocs;
    function.walk([&](memref::AllocOp alloc) { allocs.push_back(alloc); });
    llvm::for_each(allocs, flatten);
  }
};
} // namespace
