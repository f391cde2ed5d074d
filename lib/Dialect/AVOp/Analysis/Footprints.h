//===- Footprints.h - Proves that kernels keep to their boxes ---*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_FOOTPRINTS_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_FOOTPRINTS_H

#include "Accesses.h"
#include "Comb.h"

namespace mlir::avop {

/// The proof for one kernel. It reads the kernel's body and the operations'
/// indices, and believes nothing else.
class Footprint {
public:
  Footprint(func::FuncOp kernel, SymbolTable &symbols)
      : kernel(kernel), symbols(symbols) {}

  /// Call this for all operations that run the kernel, before `prove`. Their
  /// arguments must match its type.
  void expect(RunOp run);
  /// Fails, with an error, unless every access lies in `run`'s box for it.
  /// `shapes` are those of its boxes.
  LogicalResult prove(RunOp run, ArrayRef<Shape> shapes);

private:
  LogicalResult summarize();
  LogicalResult proveAlone(RunOp run, ArrayRef<Shape> shapes);

  func::FuncOp kernel;
  SymbolTable &symbols;
  /// Over all operations: the range of each index, and each box unless it
  /// varies.
  SmallVector<Bounds> indices;
  SmallVector<BoxAttr> boxes;
  bool isExpected = false;

  /// Holds only the accesses that must be proved for each operation.
  std::optional<KernelAccesses> summary;
  /// The atoms that they need and whose ranges narrow with the indices.
  std::vector<Atom> dependents;
  std::vector<Bounds> ranges;
};

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_FOOTPRINTS_H
