//===- Objective.h - What the passes on objectives share --------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_AUTODIFF_OBJECTIVE_H
#define CEL_DIALECT_CEL_AUTODIFF_OBJECTIVE_H

#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::cel {

inline SmallVector<Value> getVariables(func::FuncOp function) {
  SmallVector<Value> variables;
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), variableAttrName))
      variables.push_back(argument);
  return variables;
}

/// `sources`, and every value in `block` that is computed from one.
inline DenseSet<Value> findDependents(Block &block, ArrayRef<Value> sources) {
  DenseSet<Value> found(sources.begin(), sources.end());
  for (Operation &op : block)
    if (llvm::any_of(op.getOperands(),
                     [&](Value x) { return found.contains(x); }))
      found.insert_range(op.getResults());
  return found;
}

/// Checks that an objective returns `count` real scalars, then replaces them
/// with what `rewrite` builds at its end.
LogicalResult rewriteObjectives(ModuleOp module, unsigned count,
                                function_ref<FailureOr<SmallVector<Value>>(
                                    OpBuilder &, func::FuncOp, ValueRange)>
                                    rewrite);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_AUTODIFF_OBJECTIVE_H
