//===- Storage.h - Which fields are stored, and which recomputed *- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_STAGES_STORAGE_H
#define CEL_LIB_DIALECT_PLAN_STAGES_STORAGE_H

#include "cel/Dialect/Plan/IR/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::plan {

struct FieldInfo {
  bool stored = false;
  /// The cost of one element, computed from the nearest stored fields.
  double cost = 0;
  /// The arguments that it depends on. Depending on a variable sets them all.
  llvm::BitVector arguments;
  /// The phase that it is computed for, or during.
  int64_t phase = 0;
  bool variable = false;
  bool afterTransform = false;
  bool beforeTransform = false;

  bool isNearTransform() const { return afterTransform || beforeTransform; }
};

/// Reports what keeps `function` from being a graph of ops that stages can
/// hold.
LogicalResult checkLowerable(func::FuncOp function);

/// The same, and reports a transform over several axes.
LogicalResult checkSplit(func::FuncOp function);

void eraseDeadOps(func::FuncOp function);

template <typename T>
Value createTable(ImplicitLocOpBuilder &b, Type element, ArrayRef<T> values) {
  auto type = RankedTensorType::get(std::ssize(values), element);
  return TableOp::create(b, type, DenseElementsAttr::get(type, values));
}

/// Fills in what each field depends on, and nothing else.
DenseMap<Value, FieldInfo> findDependences(func::FuncOp function);
DenseMap<Value, FieldInfo> chooseStoredFields(func::FuncOp function);

/// Whether `op` is a sum that runs as a loop into a buffer, rather than being
/// unrolled where it is used.
bool isAccumulated(Operation *op, const DenseMap<Value, FieldInfo> &fields);

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_STAGES_STORAGE_H
