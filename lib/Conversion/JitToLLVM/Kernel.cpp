//===- Kernel.cpp - Loops as a runtime kernel -----------------------------===//

#include "Kernel.h"

#include "cel/Runtime/Loops.h"
#include "cel/Target/Machine.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::jit;
using ::cel::runtime::Services;

/// A local array up to this size lives on the stack.
static constexpr int64_t maxStackBytes = 4096;
/// A cache line, which is also the widest vector.
static constexpr unsigned stackAlignment = 64;
/// A store's address, size and old bits.
static constexpr int64_t journalEntryWords = 3;

func::FuncOp jit::outline(ChunksOp chunks, SymbolTable &symbols) {
  Region &region = chunks.getRegion();
  SetVector<Value> used;
  getUsedValuesDefinedAbove(region, used);
  Block &body = region.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(chunks.getLoc(), &body);
  for (Value value : used) {
    Value inner;
    if (matchPattern(value, m_Constant())) {
      inner = b.clone(*value.getDefiningOp())->getResult(0);
    } else {
      inner = body.insertArgument(body.getNumArguments() - 1, value.getType(),
                                  value.getLoc());
      chunks->insertOperands(chunks->getNumOperands(), value);
    }
    replaceAllUsesInRegionWith(value, inner, region);
  }
  b.setInsertionPointToEnd(&body);
  func::ReturnOp::create(b);
  auto function =
      func::FuncOp::create(b.getLoc(), (chunks.getStream() + ".chunk").str(),
                           b.getFunctionType(body.getArgumentTypes(), {}));
  function.getBody().takeBody(region);
  symbols.insert(function);
  return function;
}

namespace {
/// The function's first two arguments are the frame and its list of arrays.
class Lowering {
public:
  Lowering(func::FuncOp function, ArrayRef<StringRef> streams)
      : function(function), streams(streams),
        b(function.getLoc(), function.getContext()),
        pointer(LLVM::LLVMPointerType::get(b.getContext())),
        i64(b.getI64Type()) {}
  void lowerBody();
  func::FuncOp buildEntry(bool isMain, SymbolTable &symbols);

private:
  Type getStored(Type type);
  Value convert(Value value, Type type);
  Value toStored(Value value) {
    return convert(value, getStored(value.getType()));
  }
  Value number(int64_t value) { return makeInteger(b, i64, value); }
  Value getWord(Value frame, int32_t position);
  Value allocateStack(Type element, int64_t count);
  Value callService(size_t offset, Type result, ArrayRef<Value> arguments);
  void returnIf(Value condition);
  void record(Value address, Type type);
  Value lowerGather(Operation *op);
  Value lowerAccess(Operation *op);
  Value lowerAlloc(memref::AllocOp alloc);
  void lower(Operation *op);

  func::FuncOp function;
  ArrayRef<StringRef> streams;
  ImplicitLocOpBuilder b;
  Type pointer, i64;
  Value frame, arrays;
  Block *exit = nullptr;
  int64_t sites = 0;
  /// Element types, noted before memrefs become pointers.
  DenseMap<Operation *, Type> prefetched;
};
} // namespace

Type Lowering::getStored(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.clone(getStored(vector.getElementType()));
  return isa<MemRefType>(type) ? pointer : type.isIndex() ? i64 : type;
}

/// Casts between `index` and i64. Memrefs need no cast, as their values are
/// retyped to pointers in place.
Value Lowering::convert(Value value, Type type) {
  if (value.getType() == type || isa<MemRefType>(value.getType()))
    return value;
  return arith::IndexCastOp::create(b, type, value);
}

Value Lowering::getWord(Value words, int32_t position) {
  return LLVM::GEPOp::create(b, pointer, i64, words,
                             ArrayRef<LLVM::GEPArg>{position});
}

Value Lowering::allocateStack(Type element, int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&b.getBlock()->getParent()->front());
  return LLVM::AllocaOp::create(b, pointer, element, number(count),
                                stackAlignment);
}

Value Lowering::callService(size_t offset, Type result,
                            ArrayRef<Value> arguments) {
  Value call = LLVM::LoadOp::create(b, pointer, frame);
  SmallVector<Value> operands{
      LLVM::LoadOp::create(b, pointer, getWord(call, offset / sizeof(void *))),
      call};
  llvm::append_range(operands, arguments);
  auto type = LLVM::LLVMFunctionType::get(
      result ? result : LLVM::LLVMVoidType::get(b.getContext()),
      llvm::to_vector(ValueRange(operands).drop_front().getTypes()));
  return LLVM::CallOp::create(b, type, operands).getResult();
}

void Lowering::returnIf(Value condition) {
  Block *block = b.getBlock();
  Block *rest = block->splitBlock(b.getInsertionPoint());
  b.setInsertionPointToEnd(block);
  cf::CondBranchOp::create(b, condition, exit, rest);
  b.setInsertionPointToStart(rest);
}

/// Adds a store to the undo journal, which the word before the frame points to.
/// The journal holds the count of free words, then the free words, and then an
/// entry for each store, newest first.
void Lowering::record(Value address, Type type) {
  Value journal = LLVM::LoadOp::create(b, pointer, getWord(frame, -1));
  Value room = LLVM::LoadOp::create(b, i64, journal);
  returnIf(arith::CmpIOp::create(b, arith::CmpIPredicate::eq, room, number(0)));
  room = arith::SubIOp::create(b, room, number(journalEntryWords));
  LLVM::StoreOp::create(b, room, journal);
  Value entry = LLVM::GEPOp::create(b, pointer, i64, journal, room);
  LLVM::StoreOp::create(b, LLVM::PtrToIntOp::create(b, i64, address),
                        getWord(entry, 1));
  LLVM::StoreOp::create(b, number(type.getIntOrFloatBitWidth() / 8),
                        getWord(entry, 2));
  LLVM::StoreOp::create(b, LLVM::LoadOp::create(b, type, address, 1),
                        getWord(entry, 3));
}

/// Before AVX-512, LLVM gives a masked gather a branch for each lane. Here all
/// lanes load. The inactive ones take element 0, or the stack if none is
/// active.
Value Lowering::lowerGather(Operation *op) {
  Value base = op->getOperand(0), first = toStored(op->getOperand(1));
  Value mask = op->getOperand(3), otherwise = toStored(op->getOperand(4));
  auto type = cast<VectorType>(otherwise.getType());
  Value offsets = toStored(op->getOperand(2));
  if (getBits(offsets.getType()) < 64)
    offsets = arith::ExtSIOp::create(b, type.clone(i64), offsets);
  if (!matchPattern(mask, m_One())) {
    offsets = arith::AddIOp::create(
        b, offsets, vector::BroadcastOp::create(b, offsets.getType(), first));
    offsets = arith::SelectOp::create(b, mask, offsets,
                                      makeInteger(b, offsets.getType(), 0));
    first = number(0);
    base = LLVM::SelectOp::create(
        b, vector::ReductionOp::create(b, vector::CombiningKind::OR, mask),
        base, allocateStack(i64, 1));
  }
  Type element = type.getElementType();
  base = LLVM::GEPOp::create(b, pointer, element, base, first);
  Value all = otherwise;
  // Volatile loads keep LLVM from extracting the lanes, which is slower.
  Value slots = allocateStack(offsets.getType(), 1);
  LLVM::StoreOp::create(b, offsets, slots);
  for (int64_t lane : llvm::seq(type.getNumElements())) {
    Value offset = LLVM::LoadOp::create(
        b, i64, getWord(slots, lane), 8,
        /*isVolatile=*/!matchPattern(offsets, m_Constant()));
    Value address = LLVM::GEPOp::create(b, pointer, element, base, offset);
    all = LLVM::InsertElementOp::create(
        b, all, LLVM::LoadOp::create(b, element, address, 1), number(lane));
  }
  return convert(LLVM::SelectOp::create(b, mask, all, otherwise),
                 op->getResult(0).getType());
}

/// Indices may be negative here, while upstream's lowering assumes they are
/// not.
Value Lowering::lowerAccess(Operation *op) {
  OperandRange operands = op->getOperands();
  bool valueFirst = isa<memref::StoreOp, vector::StoreOp>(op);
  Value data = op->getNumResults() ? op->getResult(0)
               : valueFirst        ? operands.front()
                                   : operands.back();
  Type type = getStored(data.getType()), element = getElementTypeOrSelf(type);
  // An array that is mapped from a file may be unaligned.
  unsigned alignment = 1;
  Value address = LLVM::GEPOp::create(b, pointer, element, operands[valueFirst],
                                      toStored(operands[valueFirst + 1]));
  if (isa<vector::GatherOp, vector::ScatterOp>(op))
    address = LLVM::GEPOp::create(b, cast<VectorType>(type).clone(pointer),
                                  element, address, toStored(operands[2]));
  if (isa<memref::StoreOp>(op) && isa<BlockArgument>(operands[1]) &&
      function->getParentOp()->hasAttr(journalAttrName))
    record(address, type);
  Value mask = operands[operands.size() - 2], loaded;
  if (isa<memref::LoadOp, vector::LoadOp>(op))
    loaded = LLVM::LoadOp::create(b, type, address, alignment);
  else if (isa<vector::MaskedLoadOp>(op))
    loaded = LLVM::MaskedLoadOp::create(b, type, address, mask,
                                        toStored(operands.back()), alignment);
  else if (isa<vector::GatherOp>(op))
    loaded = LLVM::masked_gather::create(b, type, address, mask,
                                         toStored(operands.back()), alignment);
  else if (valueFirst)
    LLVM::StoreOp::create(b, toStored(data), address, alignment);
  else if (isa<vector::MaskedStoreOp>(op))
    LLVM::MaskedStoreOp::create(b, toStored(data), address, mask, alignment);
  else
    LLVM::masked_scatter::create(b, toStored(data), address, mask, alignment);
  return loaded ? convert(loaded, data.getType()) : nullptr;
}

Value Lowering::lowerAlloc(memref::AllocOp alloc) {
  Type element = getStored(alloc.getType().getElementType());
  int64_t bytes = llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  Value count = alloc->getOperand(0);
  if (auto known = getConstantIntValue(count);
      known && *known >= 0 && *known <= maxStackBytes / bytes &&
      llvm::none_of(alloc->getUsers(),
                    llvm::IsaPred<memref::ExtractAlignedPointerAsIndexOp>))
    return allocateStack(element, *known);
  Value data =
      callService(offsetof(Services, reserve), pointer,
                  {arrays, number(sites++), toStored(count), number(bytes)});
  returnIf(LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, data,
                                LLVM::ZeroOp::create(b, pointer)));
  return data;
}

static void markUnlikely(Block *block) {
  constexpr int32_t odds = 1 << 20;
  if (Block *before = block->getSinglePredecessor())
    if (auto branch = dyn_cast<cf::CondBranchOp>(before->getTerminator());
        branch && branch.getTrueDest() == block)
      branch.setBranchWeights(ArrayRef({1, odds}));
}

void Lowering::lower(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  auto isNonzero = [&](Value x) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, x, number(0));
  };
  auto fill = [&](Value words, ValueRange values) {
    for (auto [i, value] : llvm::enumerate(values))
      LLVM::StoreOp::create(b, toStored(value), getWord(words, i + 1));
  };
  Value result;
  if (isa<vector::GatherOp>(op) &&
      target::getMachine(op).getVectorBits() < 512) {
    result = lowerGather(op);
  } else if (isa<memref::LoadOp, memref::StoreOp, vector::LoadOp,
                 vector::StoreOp, vector::MaskedLoadOp, vector::MaskedStoreOp,
                 vector::GatherOp, vector::ScatterOp>(op)) {
    result = lowerAccess(op);
  } else if (auto prefetch = dyn_cast<memref::PrefetchOp>(op)) {
    Type element = prefetched.lookup(op);
    Value address =
        LLVM::GEPOp::create(b, pointer, getStored(element), op->getOperand(0),
                            toStored(op->getOperand(1)));
    LLVM::Prefetch::create(b, address, prefetch.getIsWrite(),
                           prefetch.getLocalityHint(),
                           prefetch.getIsDataCache());
  } else if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
    result = lowerAlloc(alloc);
  } else if (isa<memref::ExtractAlignedPointerAsIndexOp>(op)) {
    result = convert(LLVM::PtrToIntOp::create(b, i64, op->getOperand(0)),
                     b.getIndexType());
  } else if (auto chunks = dyn_cast<ChunksOp>(op)) {
    Value words = allocateStack(i64, op->getNumOperands());
    LLVM::StoreOp::create(b, LLVM::LoadOp::create(b, pointer, frame), words);
    fill(words, op->getOperands().drop_front(2));
    returnIf(isNonzero(callService(
        offsetof(Services, launch), i64,
        {number(llvm::find(streams, chunks.getStream()) - streams.begin()),
         words, toStored(op->getOperand(0)),
         arith::ExtUIOp::create(b, i64, op->getOperand(1))})));
  } else if (auto fail = dyn_cast<FailOp>(op)) {
    markUnlikely(op->getBlock());
    if (fail.getSiteAttr().getInt() == ::cel::runtime::failedInterrupt) {
      returnIf(isNonzero(callService(offsetof(Services, poll), i64, {})));
    } else {
      SmallVector<Value> arguments{number(fail.getSite()), number(0),
                                   number(0)};
      for (auto [detail, argument] :
           llvm::zip(op->getOperands(), llvm::drop_begin(arguments)))
        argument = toStored(detail);
      callService(offsetof(Services, fail), nullptr, arguments);
      returnIf(makeInteger(b, b.getI1Type(), -1));
    }
  } else if (isa<func::ReturnOp>(op)) {
    fill(frame, op->getOperands());
    func::ReturnOp::create(b);
  } else {
    return;
  }
  if (result)
    op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}

void Lowering::lowerBody() {
  SmallVector<Operation *> ops(llvm::make_pointer_range(function.getOps()));
  for (auto prefetch : function.getOps<memref::PrefetchOp>())
    prefetched[prefetch] = prefetch.getMemRefType().getElementType();
  Block &entry = function.front();
  for (BlockArgument argument : entry.getArguments())
    if (isa<MemRefType>(argument.getType()))
      argument.setType(pointer);
  frame = entry.insertArgument(0u, pointer, b.getLoc());
  arrays = entry.insertArgument(1, pointer, b.getLoc());
  exit = b.createBlock(&function.getBody(), function.getBody().end());
  func::ReturnOp::create(b);
  for (Operation *op : ops)
    lower(op);
  if (exit->hasNoPredecessors())
    exit->erase();
  function.setFunctionType(b.getFunctionType(entry.getArgumentTypes(), {}));
  function.removeArgAttrsAttr();
  for (BlockArgument argument : entry.getArguments())
    if (argument.getType() == pointer)
      function.setArgAttr(argument.getArgNumber(),
                          LLVM::LLVMDialect::getNoAliasAttrName(),
                          b.getUnitAttr());
}

func::FuncOp Lowering::buildEntry(bool isMain, SymbolTable &symbols) {
  auto entry =
      func::FuncOp::create(b.getLoc(), (function.getName() + ".entry").str(),
                           b.getFunctionType({pointer, pointer}, {}));
  symbols.insert(entry);
  b.setInsertionPointToStart(entry.addEntryBlock());
  b.setInsertionPoint(func::ReturnOp::create(b));
  frame = LLVM::LoadOp::create(b, pointer, entry.getArgument(0));
  arrays = allocateStack(pointer, 1);
  LLVM::StoreOp::create(b, LLVM::ZeroOp::create(b, pointer), arrays);
  SmallVector<Value> arguments{frame, arrays};
  for (Type type : function.getArgumentTypes().drop_front(2)) {
    bool isChunk =
        !isMain && arguments.size() + 1 == function.getNumArguments();
    Value place =
        isChunk ? entry.getArgument(1) : getWord(frame, arguments.size() - 1);
    arguments.push_back(
        convert(LLVM::LoadOp::create(b, getStored(type), place), type));
  }
  func::CallOp::create(b, function, arguments);
  if (sites)
    callService(offsetof(Services, release), nullptr,
                {LLVM::LoadOp::create(b, pointer, arrays), number(isMain)});
  return entry;
}

func::FuncOp jit::lowerToKernel(func::FuncOp function, bool isMain,
                                ArrayRef<StringRef> streams,
                                SymbolTable &symbols) {
  Lowering lowering(function, streams);
  lowering.lowerBody();
  return lowering.buildEntry(isMain, symbols);
}
