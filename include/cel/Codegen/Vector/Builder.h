//===- Builder.h - What every part of a kernel's emitter shares -*- C++ -*-===//

#ifndef CEL_CODEGEN_VECTOR_BUILDER_H
#define CEL_CODEGEN_VECTOR_BUILDER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/SymbolTable.h"

#include <array>
#include <map>

namespace mlir::plan {

/// One vector of a field. A missing part is known to be zero, or false.
struct Lanes {
  Value re = nullptr, im = nullptr;
  Value &operator[](int64_t part) { return part == 0 ? re : im; }
};

/// The tables and library functions that kernels share.
class Globals {
public:
  explicit Globals(ModuleOp module) : symbols(module) {}

  /// Adds `op` to the module, under a name of its own.
  StringAttr insert(Operation *op) { return symbols.insert(op); }
  StringAttr getTable(DenseElementsAttr values, Location loc);
  func::FuncOp getFunction(StringRef name, FunctionType type, Location loc);

private:
  SymbolTable symbols;
  DenseMap<Attribute, StringAttr> tables;
};

/// Builds one kernel, and remembers values for as long as they dominate.
class KernelBuilder : public ImplicitLocOpBuilder {
public:
  using Key = SmallVector<int64_t, 16>;
  enum Tag : uint8_t {
    Field,
    Sum,
    Offset,
    Bounds,
    Divide,
    Modulo,
    Clamp,
    Turn
  };

  KernelBuilder(func::FuncOp kernel, Globals &globals);

  /// A builder for values that the whole kernel can use.
  ImplicitLocOpBuilder atEntry();
  Value constant(TypedAttr value);
  Value index(int64_t value) { return constant(getIndexAttr(value)); }
  VectorType vectorOf(Type element) { return VectorType::get(width, element); }
  Value splat(double value, Type element);
  Value broadcast(Value scalar);
  /// A flat memref over a constant table.
  Value table(Type element, ArrayRef<double> values);

  Lanes remember(const Key &key, function_ref<Lanes()> build);
  /// Runs `build` in a region; what it remembers is forgotten afterwards.
  void inScope(Block *block, function_ref<void()> build);

  Globals &globals;
  /// The lanes of the stage being built.
  int64_t width = 1;

private:
  Block &entry;
  DenseMap<Attribute, Value> constants;
  std::map<Key, Lanes> memory;
  SmallVector<std::map<Key, Lanes>::iterator> history;
};

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_BUILDER_H
