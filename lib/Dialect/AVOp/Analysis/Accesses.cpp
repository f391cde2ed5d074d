//===- Accesses.cpp - Every load and store of a kernel --------------------===//

#include "Accesses.h"

#include "Integers.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::avop;

/// Well inside the stack of any thread.
static constexpr int64_t maxStackBytes = 1 << 20;
static constexpr size_t maxCallDepth = 16;
/// Calls are followed as if inlined, which could take exponential time.
static constexpr int64_t maxCalledOps = 1 << 20;

static bool isNumbers(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return !vector.isScalable() && isNumbers(vector.getElementType());
  return type.isIntOrIndexOrFloat();
}

/// The distance between neighbours in an array of this type.
static Wide getBytes(Type type) {
  Wide count = 1;
  if (auto vector = dyn_cast<VectorType>(type)) {
    count = vector.getNumElements();
    type = vector.getElementType();
  }
  return count * (type.isIndex() ? 8 : type.getIntOrFloatBitWidth() / 8);
}

/// Whether the lowering lays out an array of this type as `getBytes` does.
static bool isStorable(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (vector && (vector.getRank() != 1 || vector.isScalable() ||
                 !llvm::isPowerOf2_64(vector.getNumElements())))
    return false;
  type = getElementTypeOrSelf(type);
  return type.isIndex() || (type.isIntOrFloat() &&
                            llvm::is_contained({8u, 16u, 32u, 64u},
                                               type.getIntOrFloatBitWidth()));
}

Wide avop::getMemoryBytes(Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  Wide bytes = getBytes(type.getElementType());
  for (int64_t extent : type.getShape())
    bytes = std::min<Wide>(bytes, INT64_MAX) * extent;
  return bytes;
}

static InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc())
         << "cannot tell what memory " << op->getName() << " touches: ";
}

namespace {
/// A memref, as the memory that it is part of.
struct View {
  Value memory;
  /// In bytes: where its pointer is in `memory`, and its first element from
  /// there.
  Form base, offset;
};

class Walker {
public:
  Walker(KernelAccesses &found, SymbolTable &symbols)
      : found(found), integers(found.atoms), symbols(symbols) {}

  LogicalResult walkKernel(func::FuncOp kernel, ArrayRef<Bounds> indices);

private:
  LogicalResult walk(Region &region, ArrayRef<Form> facts = {});
  LogicalResult visit(Operation *op);
  LogicalResult visitOther(Operation *op);
  LogicalResult visitLoop(Operation *op, const Form &begin, const Form &end,
                          const Form &step);
  LogicalResult visitForall(ForallOp op);
  LogicalResult visitBranch(Operation *op, const Condition &condition);
  LogicalResult visitWhile(scf::WhileOp op);
  LogicalResult visitCall(func::CallOp call);
  LogicalResult addView(Value memref, View view);
  LogicalResult addMemory(Operation *op);
  LogicalResult record(Operation *op, Value memref, ArrayRef<Form> position,
                       Type data, Value mask = nullptr, Value lanes = nullptr);
  SmallVector<Form> getForms(ValueRange values) const {
    return llvm::map_to_vector(values,
                               [&](Value x) { return integers.get(x); });
  }
  void forget(ValueRange values) {
    for (Value value : values)
      integers.forget(value);
  }

  KernelAccesses &found;
  Integers integers;
  SymbolTable &symbols;
  DenseMap<Value, View> views;
  std::map<std::tuple<void *, bool, int64_t, Form, Facts, Operation *>, size_t>
      groups;
  SmallVector<func::FuncOp> callers;
  Operation *forall = nullptr;
  int64_t calledOps = 0;
  Wide stackBytes = 0;
};
} // namespace

LogicalResult Walker::addView(Value memref, View view) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  if (!type || !type.hasStaticShape() || type.getMemorySpace() ||
      !isStorable(type.getElementType()) ||
      !(type.getLayout().isIdentity() ||
        isa<StridedLayoutAttr>(type.getLayout())) ||
      ShapedType::isDynamicShape(type.getStridesAndOffset().first))
    return emitError(memref.getLoc())
           << "a kernel cannot use " << memref.getType() << "; expected static "
           << "sizes and strides, and elements of 8, 16, 32 or 64 bits";
  // The lowering believes the type.
  if (int64_t offset = type.getStridesAndOffset().second;
      ShapedType::isStatic(offset))
    view.offset = Form(offset) * getBytes(type.getElementType());
  views[memref] = std::move(view);
  return success();
}

LogicalResult Walker::addMemory(Operation *op) {
  Value memref = op->getResult(0);
  if (failed(addView(memref, {memref, 0, Form::ofUnknown()})))
    return failure();
  if (isa<memref::AllocaOp>(op) &&
      (stackBytes += getMemoryBytes(memref)) > maxStackBytes)
    return emitError(op->getLoc())
           << "a kernel can have at most " << maxStackBytes
           << " bytes of stack; use a local buffer";
  return success();
}

/// `data` is what is loaded or stored. Its lanes follow one another, unless
/// `lanes` gives the distance of each from `position`.
LogicalResult Walker::record(Operation *op, Value memref,
                             ArrayRef<Form> position, Type data, Value mask,
                             Value lanes) {
  auto vector = dyn_cast<VectorType>(data);
  if (vector && (vector.getRank() != 1 || vector.isScalable()))
    return refuse(op) << "its vector is not a fixed row";
  auto type = cast<MemRefType>(memref.getType());
  Wide unit = getBytes(type.getElementType());
  const View &view = views.at(memref);
  Form address = view.base + view.offset;
  for (auto [index, stride] :
       llvm::zip(position, type.getStridesAndOffset().first))
    address = address + index * stride * unit;

  size_t depth = integers.facts.size();
  if (mask) {
    integers.facts.append(integers.getCondition(mask).ifTrue);
    address =
        address + (lanes ? integers.get(lanes) : integers.getLane(data)) * unit;
  }
  address = integers.unwrap(address);
  Wide constant = std::exchange(address.constant, 0);
  auto bytes = int64_t(mask ? unit : std::min<Wide>(getBytes(data), INT64_MAX));
  bool writes = !hasSingleEffect<MemoryEffects::Read>(op);
  auto [entry, added] =
      groups.try_emplace({view.memory.getAsOpaquePointer(), writes, bytes,
                          address, integers.facts, forall},
                         found.groups.size());
  if (added)
    found.groups.push_back(
        {view.memory, writes, bytes, address, integers.facts, {}, forall});
  auto &ops = found.groups[entry->second].ops;
  if (!llvm::is_contained(llvm::make_first_range(ArrayRef(ops).take_back(64)),
                          constant))
    ops.emplace_back(constant, op);
  integers.facts.truncate(depth);
  integers.visit(op);
  return success();
}

LogicalResult Walker::walk(Region &region, ArrayRef<Form> facts) {
  if (region.empty())
    return success();
  if (!region.hasOneBlock())
    return refuse(region.getParentOp()) << "it has several blocks";
  size_t depth = integers.facts.size();
  for (const Form &fact : facts)
    if (Bounds range = found.atoms.getRange(fact);
        !fact.unknown && (range.isEmpty() || range.low < 0))
      integers.facts.push_back(fact);
  for (Operation &op : region.front()) {
    if (callers.size() > 1 && ++calledOps > maxCalledOps)
      return refuse(callers.front())
             << "its calls run over " << maxCalledOps << " ops";
    if (failed(visit(&op)))
      return failure();
  }
  integers.facts.truncate(depth);
  return success();
}

LogicalResult Walker::visitLoop(Operation *op, const Form &begin,
                                const Form &end, const Form &step) {
  Region &body = op->getRegion(0);
  forget(body.getArguments());
  forget(op->getResults());
  // A counter that could pass the largest integer could be anything.
  Value counter = body.getArgument(0);
  unsigned bits = getTrackedBits(counter.getType());
  if (bits == 0 || !integers.isNatural(step - 1) ||
      !integers.isWithin(end - 1 + step,
                         {INT64_MIN, Bounds::ofBits(bits).high}))
    return walk(body);
  Form last = end - 1;
  if (step.isConstant() && step.constant > 1)
    integers.set(counter,
                 begin + found.atoms.add(
                             {Definition::Between, 0,
                              integers.divide(last - begin, step.constant)}) *
                             step.constant);
  else
    integers.set(counter, found.atoms.add({Definition::Between, begin, last}));
  Form index = integers.get(counter);
  found.counters[op] = {index};
  return walk(body, {last - index, index - begin});
}

LogicalResult Walker::visitForall(ForallOp op) {
  for (auto [counter, extent] :
       llvm::zip(op.getBody()->getArguments(), op.getExtents())) {
    integers.set(counter, found.atoms.addFree({0, extent - 1}));
    found.counters[op].push_back(integers.get(counter));
  }
  llvm::SaveAndRestore<Operation *> inside(forall, op);
  return walk(op.getRegion());
}

LogicalResult Walker::visitBranch(Operation *op, const Condition &condition) {
  if (failed(walk(op->getRegion(0), condition.ifTrue)) ||
      failed(walk(op->getRegion(1), condition.ifFalse)))
    return failure();
  for (OpResult result : op->getResults()) {
    auto yielded = [&](unsigned region) {
      return op->getRegion(region).front().getTerminator()->getOperand(
          result.getResultNumber());
    };
    integers.choose(result, condition, yielded(0), yielded(1));
  }
  return success();
}

LogicalResult Walker::visitWhile(scf::WhileOp op) {
  forget(op.getBeforeArguments());
  forget(op.getResults());
  if (failed(walk(op.getBefore())))
    return failure();
  scf::ConditionOp test = op.getConditionOp();
  for (auto [from, to] : llvm::zip(test.getArgs(), op.getAfterArguments()))
    integers.copy(from, to);
  return walk(op.getAfter(), integers.getCondition(test.getCondition()).ifTrue);
}

LogicalResult Walker::visitCall(func::CallOp call) {
  auto callee = symbols.lookup<func::FuncOp>(call.getCalleeAttr().getAttr());
  if (callee.isExternal())
    return visitOther(call);
  if (llvm::is_contained(callers, callee) || callers.size() > maxCallDepth)
    return refuse(call) << "calls recurse, or nest deeper than "
                        << maxCallDepth;
  for (auto [from, to] : llvm::zip(call.getOperands(), callee.getArguments()))
    if (!isa<BaseMemRefType>(from.getType()))
      integers.copy(from, to);
    else if (failed(addView(to, views.at(from))))
      return failure();
  callers.push_back(callee);
  if (failed(walk(callee.getBody())))
    return failure();
  callers.pop_back();
  for (auto [from, to] : llvm::zip(
           callee.front().getTerminator()->getOperands(), call.getResults()))
    integers.copy(from, to);
  return success();
}

LogicalResult Walker::visitOther(Operation *op) {
  bool isControl =
      isa_and_nonnull<scf::SCFDialect, affine::AffineDialect>(op->getDialect());
  if (!llvm::all_of(op->getOperandTypes(), isNumbers))
    return refuse(op) << "it takes more than numbers";
  if (!isControl && !isa<func::CallOp, LLVM::CallIntrinsicOp>(op) &&
      (op->getNumRegions() != 0 || !isMemoryEffectFree(op)))
    return refuse(op) << "it has unknown effects";
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
    return refuse(op) << "it makes a memref";
  for (Region &region : op->getRegions()) {
    if (!region.empty())
      forget(region.getArguments());
    if (failed(walk(region)))
      return failure();
  }
  integers.visit(op);
  return success();
}

LogicalResult Walker::visit(Operation *op) {
  // Every memref must come from one of the cases below.
  if (op->getNumRegions() != 0 &&
      !llvm::all_of(op->getOperandTypes(), isNumbers))
    return refuse(op) << "it takes more than numbers";
  auto affinePosition = [&](auto access) {
    AffineMap map = access.getAffineMap();
    return llvm::map_to_vector(map.getResults(), [&](AffineExpr expr) {
      return integers.evaluate(expr, map.getNumDims(), access.getMapOperands());
    });
  };
  auto at = [&](auto access) { return getForms(access.getIndices()); };
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp>([&](auto x) {
        return record(op, x.getMemref(), at(x),
                      x.getMemRefType().getElementType());
      })
      .Case<vector::LoadOp, vector::StoreOp, vector::ExpandLoadOp,
            vector::CompressStoreOp>([&](auto x) {
        return record(op, x.getBase(), at(x), x.getVectorType());
      })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto x) {
        return record(op, x.getBase(), at(x), x.getVectorType(), x.getMask());
      })
      .Case<vector::GatherOp, vector::ScatterOp>([&](auto x) -> LogicalResult {
        if (!isa<MemRefType>(x.getBase().getType()))
          return refuse(op) << "it takes a tensor";
        return record(op, x.getBase(), getForms(x.getOffsets()),
                      x.getVectorType(), x.getMask(), x.getIndices());
      })
      .Case([&](affine::AffineReadOpInterface x) {
        return record(op, x.getMemRef(), affinePosition(x),
                      x.getValue().getType());
      })
      .Case([&](affine::AffineWriteOpInterface x) {
        return record(op, x.getMemRef(), affinePosition(x),
                      x.getValueToStore().getType());
      })
      .Case<memref::PrefetchOp, affine::AffinePrefetchOp>(
          [](auto) { return success(); })
      .Case<memref::AllocaOp, memref::GetGlobalOp>(
          [&](auto) { return addMemory(op); })
      .Case<memref::CastOp, memref::AssumeAlignmentOp>([&](auto) {
        return addView(op->getResult(0), views.at(op->getOperand(0)));
      })
      .Case([&](memref::ViewOp x) {
        View view = views.at(x.getSource());
        view.base = view.base + integers.get(x.getByteShift());
        return addView(x, view);
      })
      .Case([&](memref::ReinterpretCastOp x) {
        View view = views.at(x.getSource());
        view.offset = x.getOffsets().empty() ? x.getStaticOffsets()[0]
                                             : integers.get(x.getOffsets()[0]);
        if (isStorable(x.getType().getElementType()))
          view.offset = view.offset * getBytes(x.getType().getElementType());
        return addView(x, view);
      })
      .Case([&](affine::AffineForOp x) {
        return visitLoop(
            op,
            integers.evaluate(Definition::Max, x.getLowerBoundMap(),
                              x.getLowerBoundOperands()),
            integers.evaluate(Definition::Min, x.getUpperBoundMap(),
                              x.getUpperBoundOperands()),
            x.getStepAsInt());
      })
      .Case([&](scf::ForOp x) {
        Form begin = integers.get(x.getLowerBound());
        Form end = integers.get(x.getUpperBound());
        if (x.getUnsignedCmp() &&
            !(integers.isNatural(begin) && integers.isNatural(end)))
          return visitOther(op);
        return visitLoop(op, begin, end, integers.get(x.getStep()));
      })
      .Case([&](scf::IfOp x) {
        return visitBranch(op, integers.getCondition(x.getCondition()));
      })
      .Case([&](affine::AffineIfOp x) {
        IntegerSet set = x.getIntegerSet();
        Condition condition;
        for (auto [expr, isEq] :
             llvm::zip(set.getConstraints(), set.getEqFlags())) {
          Form form =
              integers.evaluate(expr, set.getNumDims(), op->getOperands());
          condition.ifTrue.append({form, isEq ? form * -1 : 0});
          if (!isEq && set.getNumConstraints() == 1)
            condition.ifFalse = {-1 - form};
        }
        return visitBranch(op, condition);
      })
      .Case([&](ForallOp x) { return visitForall(x); })
      .Case([&](scf::WhileOp x) { return visitWhile(x); })
      .Case([&](func::CallOp x) { return visitCall(x); })
      .Default([&](Operation *) { return visitOther(op); });
}

LogicalResult Walker::walkKernel(func::FuncOp kernel,
                                 ArrayRef<Bounds> indices) {
  for (auto [argument, range] : llvm::zip(kernel.getArguments(), indices)) {
    found.indices.push_back(found.atoms.addFree(range));
    integers.set(argument, found.indices.back());
  }
  for (Value memref : kernel.getArguments().drop_front(indices.size()))
    views[memref] = {memref, 0, 0};
  callers.push_back(kernel);
  return walk(kernel.getBody());
}

FailureOr<KernelAccesses> avop::findAccesses(func::FuncOp kernel,
                                             ArrayRef<Bounds> indices,
                                             SymbolTable &symbols) {
  KernelAccesses found;
  if (failed(Walker(found, symbols).walkKernel(kernel, indices)))
    return failure();
  return found;
}
