//===- Builder.cpp - What every part of a kernel's emitter shares ---------===//

#include "cel/Codegen/Vector/Builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

static MemRefType getTableType(DenseElementsAttr values) {
  return MemRefType::get(values.size(), values.getElementType());
}

StringAttr Globals::getTable(DenseElementsAttr values, Location loc) {
  StringAttr &name = tables[values];
  if (!name) {
    OpBuilder b(loc.getContext());
    name = insert(memref::GlobalOp::create(
        b, loc, "table", b.getStringAttr("private"), getTableType(values),
        values, /*constant=*/true, b.getI64IntegerAttr(64)));
  }
  return name;
}

func::FuncOp Globals::getFunction(StringRef name, FunctionType type,
                                  Location loc) {
  auto function = symbols.lookup<func::FuncOp>(name);
  if (!function) {
    function = func::FuncOp::create(loc, name, type);
    function.setPrivate();
    function->setAttr("llvm.readnone", UnitAttr::get(loc.getContext()));
    insert(function);
  }
  return function;
}

KernelBuilder::KernelBuilder(func::FuncOp kernel, Globals &globals)
    : ImplicitLocOpBuilder(kernel.getLoc(), kernel.getContext()),
      globals(globals), entry(*kernel.addEntryBlock()) {
  setInsertionPointToStart(&entry);
  setInsertionPoint(func::ReturnOp::create(*this));
}

ImplicitLocOpBuilder KernelBuilder::atEntry() {
  return ImplicitLocOpBuilder::atBlockBegin(getLoc(), &entry);
}

Value KernelBuilder::constant(TypedAttr value) {
  Value &known = constants[value];
  if (!known) {
    ImplicitLocOpBuilder b = atEntry();
    known = arith::ConstantOp::create(b, value);
  }
  return known;
}

Value KernelBuilder::splat(double value, Type element) {
  Attribute scalar = isa<FloatType>(element)
                         ? Attribute(getFloatAttr(element, value))
                         : getIntegerAttr(element, static_cast<int64_t>(value));
  return constant(DenseElementsAttr::get(vectorOf(element), scalar));
}

Value KernelBuilder::broadcast(Value scalar) {
  return vector::BroadcastOp::create(*this, vectorOf(scalar.getType()), scalar);
}

Value KernelBuilder::table(Type element, ArrayRef<double> values) {
  auto type = RankedTensorType::get(std::ssize(values), element);
  DenseElementsAttr attr;
  if (element.isF64())
    attr = DenseElementsAttr::get(type, values);
  else if (element.isF32())
    attr = DenseElementsAttr::get(type,
                                  ArrayRef(llvm::to_vector_of<float>(values)));
  else
    attr = DenseElementsAttr::get(
        type, llvm::map_to_vector(values, [&](double value) {
          return APInt(element.getIntOrFloatBitWidth(),
                       static_cast<int64_t>(value), /*isSigned=*/true);
        }));
  Value &known = constants[attr];
  if (!known) {
    ImplicitLocOpBuilder b = atEntry();
    known = memref::GetGlobalOp::create(b, getTableType(attr),
                                        globals.getTable(attr, getLoc()));
  }
  return known;
}

Lanes KernelBuilder::remember(const Key &key, function_ref<Lanes()> build) {
  auto found = memory.find(key);
  if (found == memory.end()) {
    found = memory.emplace(key, build()).first;
    history.push_back(found);
  }
  return found->second;
}

void KernelBuilder::inScope(Block *block, function_ref<void()> build) {
  InsertionGuard guard(*this);
  setInsertionPoint(block->getTerminator());
  size_t mark = history.size();
  build();
  while (history.size() > mark)
    memory.erase(history.pop_back_val());
}
