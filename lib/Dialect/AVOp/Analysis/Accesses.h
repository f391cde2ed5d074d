//===- Accesses.h - Every load and store of a kernel ------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_ACCESSES_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_ACCESSES_H

#include "Atoms.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::avop {

/// Accesses that differ only by a constant, as those of unrolled code do.
struct AccessGroup {
  /// The kernel's argument, or the op that gives a table or a stack slot.
  Value memory;
  bool writes;
  /// Each op touches this many bytes, from `address` plus its own constant.
  int64_t bytes;
  Form address;
  /// What holds whenever they happen.
  Facts facts;
  SmallVector<std::pair<Wide, Operation *>, 1> ops;
  /// The innermost `avop.forall` around them, if there is one.
  Operation *forall = nullptr;
};

struct KernelAccesses {
  Atoms atoms;
  /// The kernel's indices: each an atom or a constant.
  SmallVector<Form> indices;
  std::vector<AccessGroup> groups;
  /// The counters of each `avop.forall`, and of each other loop.
  DenseMap<Operation *, SmallVector<Form>> counters;
};

/// Describes a kernel whose indices lie in the given ranges. Fails, with an
/// error, on an op that could reach memory in any other way.
FailureOr<KernelAccesses> findAccesses(func::FuncOp kernel,
                                       ArrayRef<Bounds> indices,
                                       SymbolTable &symbols);

/// The size of a statically shaped memref with the default layout.
Wide getMemoryBytes(Value memref);

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_ACCESSES_H
