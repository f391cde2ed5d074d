//===- ScheduleTables.h - A schedule as constant data -----------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_SCHEDULETABLES_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_SCHEDULETABLES_H

#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Runtime/Schedule.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::cel {

/// What the schedule has to know about a segment's program.
struct SegmentInfo {
  SmallVector<Type> arguments, results;
  /// For each result, the argument that it updates in place, or `noOperand`.
  SmallVector<int64_t> updates;
  std::string explanation;
  bool communicates = false;
  LLVM::GlobalOp program;
};
using Segments = llvm::MapVector<StringAttr, SegmentInfo>;

/// The tables of cel/Runtime/Schedule.h.
class ScheduleTables {
public:
  explicit ScheduleTables(const Segments &segments) : segments(segments) {}

  /// Checks each call in `block` against its segment, and adds its rows.
  LogicalResult addBlock(Block &block, unsigned depth = 0);

  /// Adds the tables, and returns the `runtime::Schedule`.
  LLVM::GlobalOp emit(SymbolTable &symbols) const;

  std::string explanation;

private:
  LogicalResult checkCall(SegmentOp call) const;
  int64_t addBox(PadOp pad);
  void explain(StringRef text, unsigned depth);

  const Segments &segments;
  SmallVector<::cel::runtime::Block> blocks;
  SmallVector<::cel::runtime::Action> actions;
  SmallVector<::cel::runtime::Register> registers;
  SmallVector<int64_t> integers;
};

} // namespace mlir::cel

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_SCHEDULETABLES_H
